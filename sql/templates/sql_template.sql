-- Statements with their values taken out.

-- Keeps one of each run of equal terms, as in a = ? or a = ?. `term` matches at a term's start.
CREATE OR REPLACE FUNCTION spoor._without_repeats(template text, separator text, term text)
RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
DECLARE
    kept text[] := '{}';
    piece text COLLATE "C";
    previous text COLLATE "C";
    repeated text COLLATE "C";
BEGIN
    FOREACH piece IN ARRAY string_to_array(template, separator) LOOP
        repeated := CASE WHEN previous IS NOT NULL THEN substring(piece FROM term) END;
        kept := kept || CASE
            WHEN previous IS NULL THEN piece
            WHEN right(' ' || previous, length(repeated) + 1) = ' ' || repeated THEN substr(piece, length(repeated) + 1)
            ELSE separator || piece
        END;
        previous := piece;
    END LOOP;
    RETURN array_to_string(kept, '');
END
$body$;

-- Folds what differs between runs of one statement: signs, truth values, generated names,
-- repeated branches, and the lengths of lists. No pattern looks behind, since in a
-- long statement that takes quadratic time.
CREATE OR REPLACE FUNCTION spoor._folded_template(masked text)
RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
DECLARE
    item CONSTANT text := $re$(?:(?:\w+ )?\?(?: :: [\w ."]+(?:\([^()]*\))?)?|cast \( \? as [\w ."]+(?:\([^()]*\) )?\))$re$;
    tuple CONSTANT text := $re$\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)$re$;
    template text COLLATE "C" := masked;
BEGIN
    IF template LIKE '%null%' OR template LIKE '%true%' OR template LIKE '%false%' THEN
        -- After IS or NOT they are no values, so U+0001 shields them for a moment.
        template := replace(replace(template, ' not ', ' not' || chr(1)), ' is ', ' is' || chr(1));
        template := replace(regexp_replace(template, ' (?:null|true|false)(?![^ ])', ' ?', 'g'), chr(1), ' ');
    END IF;
    IF template LIKE '%- ?%' OR template LIKE '%+ ?%' THEN
        template := regexp_replace(template,
            $re$([-+*/<>=(,\[%^~&|]|\m(?:select|where|and|or|not|between|when|then|else|limit|offset|default|to|by)) [-+] \?$re$,
            $re$\1 ?$re$, 'g');
    END IF;
    IF strpos(template, ' ; ') > 0 OR split_part(template, ' ', 1) IN (
        'savepoint', 'release', 'rollback', 'declare', 'fetch', 'move', 'close', 'deallocate'
    ) THEN
        template := regexp_replace(template,
            $re$((?:^|; )(?:savepoint|release(?: savepoint)?|rollback(?: work| transaction)? to(?: savepoint)?|declare|close|deallocate(?: prepare)?|(?:fetch|move)(?: [\w?]+)* (?:from|in))) (?!all(?: |$))(?:"[^"]*"|`[^`]*`|\[[^]]*\]|[\w$]+)$re$,
            $re$\1 ?$re$, 'g');
    END IF;
    -- The date, counter or hash in a name such as visits_20260314.
    IF template ~ '[0-9]{4}|_[0-9a-f]{8}' THEN
        template := regexp_replace(template, $re$(?x)
            _ (?: [0-9a-f]{8} (?:[-_][0-9a-f]{4}){3} [-_][0-9a-f]{12}
                | (?=[a-f]*[0-9]) [0-9a-f]{8,}
                | [py]? (?: [0-9]{5,} | 20[0-9]{2} (?:[-_mdwq][0-9]{1,2})+ ) (?:_[0-9]+)*
              ) (?![0-9A-Za-z])$re$, '_?', 'g');
    END IF;
    IF template LIKE '% in ( %' OR template LIKE '%array [ %' THEN
        template := regexp_replace(template,
            format($re$( (?:in \(|array \[) %1$s)(?: , %1$s)+$re$, item), $re$\1$re$, 'g');
    END IF;
    IF template LIKE '%) , (%' THEN
        template := regexp_replace(template,
            format($re$((?:values| in \() %1$s)(?: , %1$s)+$re$, tuple), $re$\1$re$, 'g');
    END IF;
    IF template LIKE '% when % when %' THEN
        template := spoor._without_repeats(template, ' when ', '^.*? then .*?(?= else | end(?: |$)|$)');
    END IF;
    IF template LIKE '%? or %' OR template LIKE '%) or (%' THEN
        template := spoor._without_repeats(template, ' or ', '^(?:' || tuple || $re$|\S+(?: \. \S+)* \S+ \?)$re$);
    END IF;
    IF template LIKE '% union all select ?%' THEN
        template := spoor._without_repeats(template, ' union all ', '^select ' || item || '(?: , ' || item || ')*');
    END IF;
    RETURN replace(replace(replace(replace(replace(replace(replace(replace(template,
        ' , ', ', '), '( ', '('), ' )', ')'), ' . ', '.'), ' :: ', '::'), ' [ ', '['), ' ]', ']'),
        ' ;', ';');
END
$body$;

-- SQL Server's drivers send a statement with parameters as a string in a call. Without this, all
-- such statements would have one template.
CREATE OR REPLACE FUNCTION spoor._unwrapped_call(statement text)
RETURNS text
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
    SELECT coalesce(replace((regexp_match(statement COLLATE "C", $re$(?xi)
        ^\s* (?: declare \s+ @\w+ \s+ int \s+ set \s+ @\w+ \s*=\s* [-\w]+ \s+ )*
        exec(?:ute)? \s+ (?:sys\.)?
        (?: sp_executesql \s+ (?:@(?:stmt|statement) \s*=\s*)?
          | sp_cursoropen \s+ @\w+ \s+ output \s*,\s*
          | sp_(?:cursor)?prep(?:exec|are) \s+ (?:@\w+ \s+ output \s*,\s*)+ (?:N?'(?:[^']|'')*'|NULL) \s*,\s* )
        N?' ((?:[^']|'')*) '(?!')$re$))[1], $$''$$, $$'$$), statement)
$body$;

CREATE OR REPLACE FUNCTION spoor.sql_template(statement text, dialect text, malformed boolean)
RETURNS text
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
DECLARE
    template text COLLATE "C" := statement;
BEGIN
    IF statement IS NULL OR dialect IS NULL THEN
        RETURN NULL;
    ELSIF dialect = 'sqlserver' THEN
        template := spoor._unwrapped_call(template);
    ELSIF dialect NOT IN ('postgresql', 'mysql') THEN
        PERFORM spoor._choice('dialect', dialect, ARRAY['postgresql', 'mysql', 'sqlserver']);
    END IF;
    template := spoor._flattened(template, dialect);
    IF strpos(template, '@') > 0 THEN  -- An e-mail address is a value wherever it stands.
        template := regexp_replace(template,
            $re$[\w\u0080-\U0010ffff]+(?:[-+.][\w\u0080-\U0010ffff]+)*@\w+(?:-\w+)*(?:\.\w+(?:-\w+)*)+$re$, '0', 'g');
    END IF;
    IF strpos(template, 'eyJ') > 0 THEN  -- So is a JSON Web Token.
        template := regexp_replace(template, $re$\meyJ\w[-\w]{11,}(?:\.[-\w]*\w){2,4}$re$, '0', 'g');
    END IF;
    template := btrim(spoor._masked_tokens(template, dialect), '; ');
    template := spoor._folded_template(spoor._without_doubt(template, dialect, malformed IS TRUE));
    -- Only PostgreSQL's logs always tell which statements were malformed.
    RETURN CASE WHEN dialect = 'postgresql' THEN template ELSE spoor._without_lone_words(template) END;
END
$body$;
COMMENT ON FUNCTION spoor.sql_template(text, text, boolean) IS
'With malformed, the template of a statement that the server refused for its syntax or for an
unknown column. Any of its names may be a value without quotes, so only keywords and tables stay.';

CREATE OR REPLACE FUNCTION spoor.sql_template(statement text, dialect text)
RETURNS text
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
AS $body$ SELECT spoor.sql_template(statement, dialect, FALSE) $body$;
COMMENT ON FUNCTION spoor.sql_template(text, text) IS
'The template of a statement by the quoting and comments of a dialect: postgresql, mysql or sqlserver.';

CREATE OR REPLACE FUNCTION spoor.sql_template(statement text)
RETURNS text
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
AS $body$ SELECT spoor.sql_template(statement, 'postgresql', FALSE) $body$;
COMMENT ON FUNCTION spoor.sql_template(text) IS
'A statement without its values and comments. Each literal or parameter becomes ?, lists of
values shrink to one item, and spacing and the case of unquoted words are made regular.';

CREATE OR REPLACE FUNCTION spoor.sql_literals(statement text)
RETURNS text[]
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
    SELECT ARRAY(
        SELECT replace(regexp_replace(literal, $re$^[^']*'|'[^' ]*$$re$, '', 'g'), $re$''$re$, $re$'$re$)
        FROM (
            -- A list of numbers is one token.
            SELECT unnest(CASE WHEN strpos(token, $$'$$) > 0 THEN ARRAY[token] ELSE string_to_array(replace(token, ' ', ''), ',') END)
            FROM (
                SELECT (regexp_matches(
                    spoor._flattened(statement, 'postgresql') COLLATE "C", spoor._sql_token_pattern('postgresql'), 'g'))[1]
            ) AS tokens (token)
            WHERE token ~ $re$^(?:[.$]?[0-9]|[\w&]*')$re$
        ) AS literals (literal)
        WHERE literal ~ '^[^$]')
$body$;
COMMENT ON FUNCTION spoor.sql_literals(text) IS
'The numbers and quoted strings of a statement, in order and without their quotes.
A dollar-quoted string counts as an empty one.';
