-- Statements whose quoting went wrong, or that the server refused. Any word in them may be a value, so little is kept.
-- These functions take and give the tokens of spoor._masked_tokens.

-- Whether the tokens show a quote that is missing or astray.
CREATE OR REPLACE FUNCTION spoor._has_bad_quoting(tokens text)
RETURNS boolean
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
DECLARE
    -- Only a string or comment can hold a backslash, a comment's end or a curly quote.
    stray_mark CONSTANT text := $re$ (?:\\|\* ?/|[\u00ab\u2018-\u201f])$re$;
BEGIN
    RETURN strpos(tokens, chr(1)) > 0 OR tokens COLLATE "C" ~ stray_mark;
END
$body$;

-- Whether a name stands right between two values, as when 'a ' quote ' splits' a string.
CREATE OR REPLACE FUNCTION spoor._has_split_string(statement text)
RETURNS boolean
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
DECLARE
    between_values CONSTANT text := '\? ([a-z_][^ ]*)(?= \?)';
    given text COLLATE "C" := statement;
BEGIN
    IF given !~ '\? [a-z_][^ ]* \?'
       OR split_part(given, ' ', 1) NOT IN ('select', 'insert', 'update', 'delete', 'with') THEN
        RETURN FALSE;
    END IF;
    RETURN EXISTS (SELECT FROM regexp_matches(given, between_values, 'g') AS found (word)
                   WHERE word[1] <> ALL(spoor._sql_keywords()));
END
$body$;

-- The statement up to the first place where a value can stand, and then a ?.
CREATE OR REPLACE FUNCTION spoor._cut_at_first_value(tokens text)
RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
DECLARE
    plain_names CONSTANT text := $re$^(?:[\w .,*(<>=!@#]|"\w+"|`\w+`|\[\w+\]|\)(?= values ))*$re$;
    up_to_a_parenthesis CONSTANT text := $re$^(?:[^(]*\([^()]*\) values )?[^(]*\(?$re$;
    word_before_a_value CONSTANT text :=
        $re$( (?:[<>!=]+|r?i?like|between|password|identified|to|is|then|values(?! \())) .*$re$;
    head text COLLATE "C" := split_part(split_part(tokens, chr(1), 1), '?', 1) || ' ';
    words text[];
    kept integer;
BEGIN
    head := substring(substring(head FROM plain_names) FROM up_to_a_parenthesis);
    head := regexp_replace(head, word_before_a_value, $re$\1$re$);
    -- The names at the end may be the first words of a string that lost its opening quote.
    words := string_to_array(rtrim(regexp_replace(head, ' +', ' ', 'g')), ' ');
    kept := cardinality(words);
    WHILE kept > 1 AND words[kept] !~ '^[(,<>=!]' AND words[kept] <> ALL(spoor._sql_keywords()) LOOP
        kept := kept - 1;
    END LOOP;
    RETURN array_to_string(words[:kept] || '?'::text, ' ');
END
$body$;

-- A ? for each name but those of functions, types, variables, tables and arguments.
CREATE OR REPLACE FUNCTION spoor._mask_names(tokens text)
RETURNS text
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
    SELECT regexp_replace(coalesce(string_agg(CASE
        WHEN token !~ '^(?:["`\w\u0080-\U0010ffff]|\[.)' OR token = ANY(spoor._sql_keywords())
            OR before IN ('::', ':', 'as', 'collate', 'exec', 'from', 'into', 'join', 'table', 'update')
            OR after IN ('(', '=>', ':') OR (token IN ('_binary', '_utf8', '_utf8mb4') AND after = '?') THEN token
        ELSE '?'
    END, ' ' ORDER BY place), ''), '\?(?: \?)+', '?', 'g')
    FROM (
        SELECT found[1], place, lag(found[1]) OVER in_order, lead(found[1]) OVER in_order
        FROM regexp_matches(tokens COLLATE "C",
            $re$(?:"[^"]*"|`[^`]*`|\[[^] ][^]]*\]|[^ "`]| \. )+$re$, 'g') WITH ORDINALITY AS matches (found, place)
        WINDOW in_order AS (ORDER BY place)
    ) AS neighbours (token, place, before, after)
$body$;
