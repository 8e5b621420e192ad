-- Paths with their ids taken out.

CREATE OR REPLACE FUNCTION spoor._bare_path(url text)
RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
AS $body$
    SELECT pg_catalog.split_part(pg_catalog.split_part(pg_catalog.split_part(
        CASE WHEN pg_catalog.starts_with(url COLLATE pg_catalog."C", '/') THEN url
        ELSE pg_catalog.regexp_replace(url COLLATE pg_catalog."C", '^[A-Za-z][-+.A-Za-z0-9]*://[^/?#]*/?', '/') END,
        '?', 1), '#', 1), ';', 1)
$body$;

-- JSON Web Tokens, and random text in base 64. That changes between capitals, small letters and
-- digits in ways that words seldom do, even in CamelCase.
CREATE OR REPLACE FUNCTION spoor._without_tokens(path text)
RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
DECLARE
    template text COLLATE "C" := regexp_replace(
        path COLLATE "C", $re$eyJ[-\w]{12,}(?:\.[-\w]*){2,4}$re$, '{id}', 'g');
    run text COLLATE "C";
BEGIN
    FOR run IN SELECT (regexp_matches(left(template, 4000), $re$[-\w]{16,}$re$, 'g'))[1] LOOP
        IF run ~ '[a-z]' AND run ~ '[A-Z]' AND (
            SELECT count(*) >= greatest(3, length(run) / 10)
            FROM regexp_matches(run,
                $re$[a-z][A-Z0-9](?![a-z]{2}|[A-Z]{2,}[a-z]{3}|[0-9]*(?:[-_]|$))|[0-9][A-Za-z]|[A-Z]{2}[a-z](?![a-z]{2})$re$, 'g')
        ) THEN
            template := replace(template, run, '{id}');
        END IF;
    END LOOP;
    RETURN template;
END
$body$;

CREATE OR REPLACE FUNCTION spoor.path_template(path text)
RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
DECLARE
    template text COLLATE "C" := spoor._bare_path(path);
BEGIN
    -- A query string that was encoded into the path, or that lost its question mark.
    IF template LIKE '%&%' OR template LIKE '%!%3_%' ESCAPE '!' THEN
        template := regexp_replace(template, $re$(?:%3[Ff]|&)[^/=]+(?:=|%3[Dd]).*$re$, '');
    END IF;
    IF template LIKE '%@%' OR template LIKE '%!%%40%' ESCAPE '!' THEN
        template := regexp_replace(template,
            $re$[^/]+(?:@|%(?:25)?40)(?![0-9.]+x\.)[0-9A-Za-z][^/]*\.[A-Za-z]{2,}(?![^/])$re$, '{email}', 'g');
    END IF;
    IF template ~ '[A-Z]' THEN
        template := spoor._without_tokens(template);
    END IF;
    IF template !~ '[0-9]' THEN
        RETURN template;
    END IF;
    -- UUIDs, and hexadecimal hashes. A digit is required, since "facade" is a word.
    template := regexp_replace(template,
        $re$[[:xdigit:]]{8}(?:-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}$re$, '{id}', 'g');
    template := regexp_replace(template,
        $re$(\m|_)(?=[a-fA-F]*[0-9])[[:xdigit:]]{8,}(?![0-9A-Za-z])$re$, $re$\1{id}$re$, 'g');
    -- Long runs that mix digits with letters of both cases, or very long ones.
    template := regexp_replace(template,
        $re$(\m|_)(?=[A-Za-z]*[0-9])(?:(?=[a-z0-9]*[A-Z])(?=[A-Z0-9]*[a-z])[A-Za-z0-9]{16,}|[A-Za-z0-9]{24,})(?![0-9A-Za-z])$re$,
        $re$\1{id}$re$, 'g');
    -- Numbers that stand alone, as in /orders/17 or /post-17.html but not /v2.
    RETURN regexp_replace(template, $re$(^|[^%0-9A-Za-z])[0-9]+(?![0-9A-Za-z])$re$, $re$\1{id}$re$, 'g');
END
$body$;
COMMENT ON FUNCTION spoor.path_template(text) IS
'A URL or path without its host, query string and fragment. Numbers, UUIDs, hashes and tokens
become {id}, and e-mail addresses become {email}.';

-- {name} stands for text within one segment, and * for any text.
CREATE OR REPLACE FUNCTION spoor._path_rule_pattern(rule text)
RETURNS text
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
DECLARE
    escaped text := regexp_replace(rtrim(rule, '/') COLLATE "C", $re$[].[()+?^$|\\]$re$, $re$\\\&$re$, 'g');
    pattern text := regexp_replace(replace(escaped, '*', '.*'), $re$\{\w+\}$re$, '[^/]+', 'g');
BEGIN
    IF (rule LIKE '/%' AND pattern !~ '[{}]') IS NOT TRUE THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('%L is not a path rule', rule),
            HINT = 'Write a path with {name} for a part of one segment or * for any text, as in /blog/{slug}.';
    END IF;
    RETURN '^' || pattern || '/?$';
END
$body$;

CREATE OR REPLACE FUNCTION spoor.path_template(path text, rules text[])
RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
DECLARE
    rule text;
    bare text COLLATE "C";
BEGIN
    FOREACH rule IN ARRAY rules LOOP
        bare := coalesce(bare, spoor._bare_path(path));
        IF bare ~ spoor._path_rule_pattern(rule) THEN
            RETURN rule;
        END IF;
    END LOOP;
    RETURN spoor.path_template(path);
END
$body$;
COMMENT ON FUNCTION spoor.path_template(text, text[]) IS
'The first of the rules that the path fits, or else its usual template. In a rule such as
/blog/{slug} or /files/*, {name} stands for text within one segment and * for any text.';
