-- The first step to a template: one space between tokens, words in lower case, and a ? for each quoted value and
-- number. U+0001 stands where the quoting went wrong.

-- Masks a string or number with the words that touch it. Those are keywords, as in LIKE'a%'AND, or else they show
-- that the quotes are not where the writer meant them.
CREATE OR REPLACE FUNCTION spoor._masked_value(token text, dialect text)
RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
DECLARE
    lowered text COLLATE "C" := lower(token COLLATE "C");
    before text COLLATE "C";
    after text COLLATE "C";
BEGIN
    IF lowered ~ $re$['"]$re$ THEN
        before := regexp_replace(lowered, $re$^(?:[benx]|u&|_\w+)?['"].*|['"].*$re$, '');
        after := substring(lowered FROM $re$[^'"]*$$re$);
    ELSE
        after := regexp_replace(lowered, $re$^(?:0[xob][0-9a-f_\\\s]*|[0-9._]+(?:e[-+]?[0-9]+)?)$re$, '');
        IF dialect = 'mysql' AND after ~ '^[a-z]{2,}(?:_[a-z]+)*$' AND after <> ALL(spoor._sql_keywords()) THEN
            RETURN lowered;  -- A name may begin with a digit.
        END IF;
    END IF;
    IF array_remove(ARRAY[nullif(before, ''), nullif(after, '')], NULL) <@ spoor._sql_keywords() THEN
        RETURN concat_ws(' ', nullif(before, ''), '?', nullif(after, ''));
    END IF;
    RETURN chr(1);
END
$body$;

-- A run of names with one space around each mark. It is not strict, so that it can be inlined.
CREATE OR REPLACE FUNCTION spoor._spaced(run text)
RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
AS $body$
    SELECT pg_catalog.replace(pg_catalog.replace(pg_catalog.replace(
        pg_catalog.replace(pg_catalog.replace(pg_catalog.replace(pg_catalog.replace(
            pg_catalog.replace(pg_catalog.replace(pg_catalog.replace(run, E'\n', ' '), E'\t', ' '), E'\r', ' '),
            ',', ' , '), '(', ' ( '), ')', ' ) '), '.', ' . '),
        '  ', ' ~'), '~ ', ''), '~', '')
$body$;

CREATE OR REPLACE FUNCTION spoor._lower_outside_quotes(run text)
RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
DECLARE
    pieces text[] := string_to_array(run, '"');
BEGIN
    FOR place IN 1..cardinality(pieces) BY 2 LOOP
        pieces[place] := lower(pieces[place] COLLATE "C");
    END LOOP;
    RETURN array_to_string(pieces, '"');
END
$body$;

CREATE OR REPLACE FUNCTION spoor._masked_tokens(statement text, dialect text)
RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
DECLARE
    bad_quoting CONSTANT text := chr(1);
    -- MySQL runs the code between /*! and */, so those marks are tokens of their own.
    has_versioned_code boolean := dialect = 'mysql' AND statement LIKE '%/*%!%';
    masked text[] := '{}';
    token text COLLATE "C";
    kind text;
BEGIN
    -- A loop, since a query with this expression would set it up anew for each statement.
    FOREACH token IN ARRAY spoor._sql_tokens(statement, dialect) LOOP
        kind := spoor._token_kind(token, dialect);
        masked := array_append(masked, CASE kind
            WHEN 'names' THEN nullif(btrim(spoor._spaced(CASE
                WHEN strpos(token, '"') = 0 OR token !~ '"\w*[A-Z]\w*"' THEN lower(token)
                ELSE spoor._lower_outside_quotes(token)
            END)), '')
            WHEN 'word' THEN CASE WHEN NOT (has_versioned_code AND token = '*/') THEN lower(token) END
            -- A name that holds the start of a string has lost its own closing quote.
            WHEN 'quoted name' THEN
                CASE WHEN strpos(token, $$'$$) > 0 AND token ~ $$[ (=,]'$$ THEN bad_quoting ELSE token END
            WHEN 'string' THEN CASE WHEN token LIKE $$'%'$$ THEN '?' ELSE spoor._masked_value(token, dialect) END
            WHEN 'number' THEN
                CASE WHEN token ~ '^[0-9].*[^0-9.]' THEN spoor._masked_value(token, dialect) ELSE '?' END
            WHEN 'parameter' THEN '?'
            WHEN 'list' THEN rtrim(repeat('? , ', cardinality(string_to_array(token, ',')) - 1))
            WHEN 'unclosed' THEN bad_quoting
        END);
    END LOOP;
    RETURN array_to_string(masked, ' ');
END
$body$;
