-- The last step to a template: folding what differs between runs of one statement. The tokens come with a space
-- between them. No pattern looks behind, since in a long statement that takes quadratic time, and each is tried only
-- where a cheap test says that it may match.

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
            WHEN right(' ' || previous, length(repeated) + 1) = ' ' || repeated
                THEN substr(piece, length(repeated) + 1)
            ELSE separator || piece
        END;
        previous := piece;
    END LOOP;
    RETURN array_to_string(kept, '');
END
$body$;

-- NULL, TRUE and FALSE are values, and a sign belongs to its number.
CREATE OR REPLACE FUNCTION spoor._fold_constants(tokens text)
RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
DECLARE
    before_a_sign CONSTANT text := $re$(?x)
        ( [-+*/<>=(,\[%^~&|] | \m (?:select|where|and|or|not|between|when|then|else|limit|offset|default|to|by) )$re$;
    template text COLLATE "C" := tokens;
BEGIN
    IF template LIKE '%null%' OR template LIKE '%true%' OR template LIKE '%false%' THEN
        -- After IS or NOT they are no values, so U+0001 shields them for a moment.
        template := replace(replace(template, ' not ', ' not' || chr(1)), ' is ', ' is' || chr(1));
        template := replace(regexp_replace(template, ' (?:null|true|false)(?![^ ])', ' ?', 'g'), chr(1), ' ');
    END IF;
    IF template LIKE '%- ?%' OR template LIKE '%+ ?%' THEN
        template := regexp_replace(template, before_a_sign || $re$ \ [-+] \ \?$re$, $re$\1 ?$re$, 'g');
    END IF;
    RETURN template;
END
$body$;

-- The names that drivers give to savepoints, cursors and prepared statements, and the date, counter or hash
-- in a name such as visits_20260314.
CREATE OR REPLACE FUNCTION spoor._fold_generated_names(tokens text)
RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
DECLARE
    command_and_name CONSTANT text := $re$(?x)
        ( (?:^|;\ ) (?: savepoint | release (?:\ savepoint)? | rollback (?:\ work|\ transaction)? \ to (?:\ savepoint)?
                      | declare | close | deallocate (?:\ prepare)? | (?:fetch|move) (?:\ [\w?]+)* \ (?:from|in) ) )
        \ (?!all(?:\ |$)) (?: "[^"]*" | `[^`]*` | \[[^]]*\] | [\w$]+ )$re$;
    suffix CONSTANT text := $re$(?x)
        _ (?: [0-9a-f]{8} (?:[-_][0-9a-f]{4}){3} [-_][0-9a-f]{12}
            | (?=[a-f]*[0-9]) [0-9a-f]{8,}
            | [py]? (?: [0-9]{5,} | 20[0-9]{2} (?:[-_mdwq][0-9]{1,2})+ ) (?:_[0-9]+)*
          ) (?![0-9A-Za-z])$re$;
    template text COLLATE "C" := tokens;
BEGIN
    IF strpos(template, ' ; ') > 0 OR split_part(template, ' ', 1) IN (
        'savepoint', 'release', 'rollback', 'declare', 'fetch', 'move', 'close', 'deallocate'
    ) THEN
        template := regexp_replace(template, command_and_name, $re$\1 ?$re$, 'g');
    END IF;
    IF template ~ '[0-9]{4}|_[0-9a-f]{8}' THEN
        template := regexp_replace(template, suffix, '_?', 'g');
    END IF;
    RETURN template;
END
$body$;

-- Lists of values or rows, and runs of equal branches, shrink to one item.
CREATE OR REPLACE FUNCTION spoor._fold_lists(tokens text)
RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
DECLARE
    type_name CONSTANT text := $re$[\w ."]+$re$;
    item CONSTANT text := $re$(?:(?:\w+ )?\?(?: :: $re$ || type_name || $re$(?:\([^()]*\))?)?$re$
        || $re$|cast \( \? as $re$ || type_name || $re$(?:\([^()]*\) )?\))$re$;
    tuple CONSTANT text := $re$\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)$re$;
    template text COLLATE "C" := tokens;
BEGIN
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
    RETURN template;
END
$body$;

-- Takes out the spaces that people do not write.
CREATE OR REPLACE FUNCTION spoor._closed_up(tokens text)
RETURNS text
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
AS $body$
    SELECT pg_catalog.replace(pg_catalog.replace(pg_catalog.replace(pg_catalog.replace(
        pg_catalog.replace(pg_catalog.replace(pg_catalog.replace(pg_catalog.replace(tokens,
        ' , ', ', '), '( ', '('), ' )', ')'), ' . ', '.'), ' :: ', '::'), ' [ ', '['), ' ]', ']'), ' ;', ';')
$body$;
