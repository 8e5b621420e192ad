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

CREATE OR REPLACE FUNCTION spoor._without_addresses(path text)
RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
BEGIN
    IF strpos(path, '@') = 0 AND strpos(path, '40') = 0 THEN
        RETURN path;
    END IF;
    -- First the user and password of a URL. After logo@2x.png and jquery@3.1.js stands no domain.
    RETURN regexp_replace(
        regexp_replace(path COLLATE "C", $re$(?i)(//|%2F%2F)[^/@]*(?::|%3A)[^/]*(?:@|%40)$re$, $re$\1$re$, 'g'),
        $re$(?x) [^/\s(=,:'"] [^/\s(=,:]* (?:@|%(?:25)?40) (?![0-9.]+x\.|v?[0-9]+\.[0-9])
            (?: [-\w%\u0080-\U0010ffff]+ (?:\.|%(?:25)?2[Ee]) )+ [A-Za-z\u0080-\U0010ffff][-\w\u0080-\U0010ffff]+$re$,
        '{email}', 'g');
END
$body$;

-- Numbers that stand alone, as in /orders/17 or /post-17.html but not /v2. In a slug of three words
-- or more, a small number or a year after a word belongs to the title.
CREATE OR REPLACE FUNCTION spoor._without_numbers(path text)
RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
DECLARE
    slug CONSTANT text := '[A-Za-z]{2}[^/]*[-_][A-Za-z][^/]*[-_][A-Za-z]';
    template text COLLATE "C" := path;
    segment text COLLATE "C";
BEGIN
    -- U+0001 shields a title's numbers for a moment.
    IF template ~ '[A-Za-z][-_][0-9]' AND template ~ slug THEN
        template := '';
        FOREACH segment IN ARRAY string_to_array(path, '/') LOOP
            template := template || '/' || CASE WHEN segment !~ slug THEN segment ELSE regexp_replace(segment,
                $re$(?x) ([A-Za-z][-_])
                    ( (?:[0-9]{1,2}(?:[-_.][0-9]{1,2})? | (?:19|20)[0-9]{2}) (?![0-9]|[-_.][0-9])
                    | [0-9]{3}(?=[-_][A-Za-z]) )$re$,
                $re$\1$re$ || chr(1) || $re$\2$re$ || chr(1), 'g') END;
        END LOOP;
        template := substr(template, 2);
    END IF;
    RETURN replace(regexp_replace(template,
        $re$(^|[^%0-9A-Za-z\u0001])[0-9]+(?![0-9A-Za-z\u0001])$re$, $re$\1{id}$re$, 'g'), chr(1), '');
END
$body$;

CREATE OR REPLACE FUNCTION spoor.path_template(path text)
RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
DECLARE
    template text COLLATE "C" := spoor._bare_path(path);
    has_long_run boolean;
BEGIN
    -- A query string that was encoded into the path, or that lost its question mark.
    IF template LIKE '%&%' OR template LIKE '%!%%3_%' ESCAPE '!' THEN
        template := regexp_replace(template, $re$(?i)(?:%(?:25)?3[FB]|&)[^/=]+(?:=|%(?:25)?3D).*$re$, '');
    END IF;
    IF strpos(template, '@') > 0 OR strpos(template, '%') > 0 THEN
        template := spoor._without_addresses(template);
    END IF;
    IF strpos(template, '=') > 0 OR strpos(template, '%') > 0 THEN
        template := regexp_replace(template, $re$(?i)(=|%(?:25)?3D)(?!=|%3D|\{email})[^/]+$re$, $re$\1{id}$re$, 'g');
    END IF;
    -- A quoted value, as in OData's Users('ann'), a secret after its name, and an IPv6 address.
    IF strpos(template, ':') > 0 OR strpos(template, '(') > 0 OR strpos(template, '%') > 0 THEN
        template := regexp_replace(template,
            $re$(?i)((?:[(:,]|%28|%3A|%2C)(?:['"]|%2[27]))(?!\{email})(?:(?!%2[27])[^'"])+$re$, $re$\1{id}$re$, 'g');
        template := regexp_replace(template,
            $re$(?xi) ((?:password|passwd|pwd|secret|token|api_?key) (?::|%3A)) (?!:) [^/]+
                    | (/) [[:xdigit:]]{4} : [[:xdigit:]]* : [[:xdigit:]:]+ (?![^/])$re$,
            $re$\1\2{id}$re$, 'g');
    END IF;
    IF template LIKE '%-____-____-____-%' THEN
        template := regexp_replace(template,
            $re$[[:xdigit:]]{8}(?:-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}$re$, '{id}', 'g');
    END IF;
    has_long_run := template ~ CASE WHEN template <> lower(template) THEN '[-\w]{12}' ELSE '[a-z0-9]{12}' END;
    IF has_long_run THEN
        template := spoor._without_tokens(template);
    END IF;
    IF template !~ '[0-9]' THEN
        RETURN template;
    END IF;
    -- Hashes. A digit is required, since "facade" is a word.
    IF template ~ '[0-9A-Fa-f]{8}' OR (has_long_run AND template ~ '[A-Za-z0-9]{24}') THEN
        template := regexp_replace(template,
            $re$(\m|_)(?=[A-Za-z]*[0-9])(?:[[:xdigit:]]{8,}|[A-Za-z0-9]{24,})(?![0-9A-Za-z])$re$, $re$\1{id}$re$, 'g');
    END IF;
    RETURN spoor._without_numbers(template);
END
$body$;
COMMENT ON FUNCTION spoor.path_template(text) IS
'A URL or path without its host, query string and fragment. Numbers, UUIDs, hashes, tokens
and the value of a name=value become {id}, and e-mail addresses become {email}.';

-- {name} stands for text within one segment, and * for any text. The pattern is for a bare path
-- and its query string, each of whose parameters follows a line break. Those may be in any order.
CREATE OR REPLACE FUNCTION spoor._path_rule_pattern(rule text)
RETURNS text
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
DECLARE
    escaped text := regexp_replace(rule COLLATE "C", $re$[].[()+^$|\\]$re$, $re$\\\&$re$, 'g');
    pattern text := regexp_replace(replace(escaped, '*', '[^\n]*'), $re$\{\w+\}$re$, '[^/\\n]+', 'g');
    wanted text := '';
    parameter text;
BEGIN
    IF (rule LIKE '/%' AND pattern !~ '[{}]' AND rule NOT LIKE '%?%?%') IS NOT TRUE THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('%L is not a path rule', rule),
            HINT = 'Write a path with {name} for a part of one segment or * for any text, as in /blog/{slug}.';
    END IF;
    FOREACH parameter IN ARRAY string_to_array(split_part(pattern, '?', 2), '&') LOOP
        wanted := wanted || '(?=.*\n' || spoor._query_with_plain_punctuation(parameter) || '(?:=[^\n]*)?(?:\n|$))';
    END LOOP;
    RETURN '^' || wanted || rtrim(split_part(pattern, '?', 1), '/') || '/?(?:\n|$)';
END
$body$;

-- Decodes only / : and the comma, which some clients encode and others do not. _url_decoded would also turn
-- an encoded & or = within a value into the start of another parameter.
CREATE OR REPLACE FUNCTION spoor._query_with_plain_punctuation(query text)
RETURNS text
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
AS $body$
    SELECT pg_catalog.regexp_replace(pg_catalog.regexp_replace(pg_catalog.regexp_replace(
        query COLLATE pg_catalog."C", '%2[Ff]', '/', 'g'), '%3[Aa]', ':', 'g'), '%2[Cc]', ',', 'g')
$body$;

CREATE OR REPLACE FUNCTION spoor.path_template(path text, rules text[])
RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
DECLARE
    rule text;
    subject text COLLATE "C";
BEGIN
    FOREACH rule IN ARRAY rules LOOP
        subject := coalesce(subject, spoor._bare_path(path) || coalesce(E'\n' || replace(
            spoor._query_with_plain_punctuation(substring(path FROM '^[^?#]*\?([^#]*)')), '&', E'\n'), ''));
        IF subject ~ spoor._path_rule_pattern(rule) THEN
            RETURN rule;
        END IF;
    END LOOP;
    RETURN spoor.path_template(path);
END
$body$;
COMMENT ON FUNCTION spoor.path_template(text, text[]) IS
'The first of the rules that the path fits, or else its usual template. In a rule such as
/blog/{slug} or /files/*, {name} stands for text within one segment and * for any text.
A rule such as /index.php?route=cart/* also needs those parameters, among any others.';
