-- Statements with their values taken out.

-- Folds what differs between runs of one statement: signs, truth values, the names of
-- savepoints and cursors, and the lengths of lists. No pattern looks behind, since in a long
-- statement that takes quadratic time.
CREATE OR REPLACE FUNCTION spoor._folded_template(masked text)
RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
DECLARE
    item CONSTANT text := $re$(?:(?:\w+ )?\?(?: :: [\w ."]+(?:\([^()]*\))?)?|cast \( \? as [\w ."]+(?:\([^()]*\) )?\))$re$;
    tuple CONSTANT text := $re$\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)$re$;
    template text COLLATE "C" := rtrim(masked, '; ');
BEGIN
    -- Where the quotes do not pair up, any text after the first value may be a string's contents.
    IF strpos(template, chr(1)) > 0 THEN
        template := split_part(split_part(template, chr(1), 1), '?', 1) || '?';
    END IF;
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
    IF template ~ '^(?:savepoint|release|rollback|declare|fetch|move|close|deallocate) ' THEN
        template := regexp_replace(template,
            $re$^(savepoint|release(?: savepoint)?|rollback(?: work| transaction)? to(?: savepoint)?|declare|close|deallocate(?: prepare)?|(?:fetch|move)(?: [\w?]+)*? (?:from|in)) (?!all$)(?:"[^"]*"|[\w$]+)$re$,
            $re$\1 ?$re$);
    END IF;
    IF template LIKE '% in ( %' OR template LIKE '%array [ %' THEN
        template := regexp_replace(template,
            format($re$( (?:in \(|array \[) %1$s)(?: , %1$s)+$re$, item), $re$\1$re$, 'g');
    END IF;
    IF template LIKE '%) , (%' THEN
        template := regexp_replace(template,
            format($re$((?:values| in \() %1$s)(?: , %1$s)+$re$, tuple), $re$\1$re$, 'g');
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
          | sp_prep(?:exec|are) \s+ @\w+ \s+ output \s*,\s* (?:N?'(?:[^']|'')*'|NULL) \s*,\s* )
        N?' ((?:[^']|'')*) '(?!')$re$))[1], $$''$$, $$'$$), statement)
$body$;

CREATE OR REPLACE FUNCTION spoor.sql_template(statement text, dialect text)
RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
BEGIN
    IF dialect = 'sqlserver' THEN
        statement := spoor._unwrapped_call(statement);
    ELSIF dialect NOT IN ('postgresql', 'mysql') THEN
        PERFORM spoor._choice('dialect', dialect, ARRAY['postgresql', 'mysql', 'sqlserver']);
    END IF;
    RETURN spoor._folded_template(spoor._masked_tokens(spoor._flattened(statement, dialect), dialect));
END
$body$;
COMMENT ON FUNCTION spoor.sql_template(text, text) IS
'The template of a statement by the quoting and comments of a dialect: postgresql, mysql or sqlserver.';

CREATE OR REPLACE FUNCTION spoor.sql_template(statement text)
RETURNS text
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
AS $body$ SELECT spoor.sql_template(statement, 'postgresql') $body$;
COMMENT ON FUNCTION spoor.sql_template(text) IS
'A statement without its values and comments. Each literal or parameter becomes ?, lists of
values shrink to one item, and spacing and the case of unquoted words are made regular.';

CREATE OR REPLACE FUNCTION spoor.sql_literals(statement text)
RETURNS text[]
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
    SELECT ARRAY(
        SELECT replace(regexp_replace(token, $re$^[^']*'|'$$re$, '', 'g'), $re$''$re$, $re$'$re$)
        FROM (
            SELECT (regexp_matches(
                spoor._flattened(statement, 'postgresql') COLLATE "C", spoor._sql_token_pattern('postgresql'), 'g'))[1]
        ) AS tokens (token)
        WHERE token ~ $re$^(?:\.?[0-9]|[A-Za-z&]*')$re$)
$body$;
COMMENT ON FUNCTION spoor.sql_literals(text) IS
'The numbers and quoted strings of a statement, in order and without their quotes.
A dollar-quoted string counts as an empty one.';
