-- The tags that applications put in the comments of their statements.

-- Escapes that spell no UTF-8 character, or a NUL, stay as they are.
CREATE OR REPLACE FUNCTION spoor._url_decoded(encoded text)
RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
BEGIN
    IF strpos(encoded, '%') = 0 THEN
        RETURN encoded;
    END IF;
    RETURN (
        SELECT string_agg(CASE WHEN piece[1] LIKE '\%_%'
            THEN convert_from(decode(replace(piece[1], '%', ''), 'hex'), 'UTF8') ELSE piece[1] END, '' ORDER BY place)
        FROM regexp_matches(encoded COLLATE "C", $re$(?xi)
            (?: %0[1-9a-f] | %[1-7][0-9a-f]
              | (?: %c[2-9a-f] | %d[0-9a-f] | %e0%[ab][0-9a-f] | %ed%[89][0-9a-f]
                  | (?:%e[1-9abcef] | %f0%[9ab][0-9a-f] | %f[1-3]%[89ab][0-9a-f] | %f4%8[0-9a-f]) %[89ab][0-9a-f]
                ) %[89ab][0-9a-f] )+
            | [^%]+ | %$re$, 'g') WITH ORDINALITY AS pieces (piece, place));
END
$body$;

CREATE OR REPLACE FUNCTION spoor._comment_tags(comment text)
RETURNS jsonb
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
DECLARE
    -- As sqlcommenter writes it, key='value', or with other quotes or none.
    assignment CONSTANT text := $re$[\w.%-]+=(?:'(?:[^'\\]|\\.)*'|"[^"]*"|[^\s,'"]*)$re$;
    body text COLLATE "C" := btrim(comment, E' \t\r\n');
    tags jsonb := '{}';
    pair text;
    value text;
BEGIN
    IF body ~ ('^' || assignment || '(?:[\s,]+' || assignment || ')*,?$') THEN
        FOR pair IN SELECT (regexp_matches(body, assignment, 'g'))[1] LOOP
            value := substr(pair, strpos(pair, '=') + 1);
            IF left(value, 1) IN ('''', '"') THEN
                value := replace(substr(value, 2, length(value) - 2), E'\\''', '''');
            END IF;
            tags := tags || jsonb_build_object(spoor._url_decoded(split_part(pair, '=', 1)), spoor._url_decoded(value));
        END LOOP;
    -- As marginalia writes it, key:value. Class::method and a URL are no such list.
    ELSIF body ~ $re$^[\w.-]+:(?![:\s]|//|$)$re$ THEN
        FOREACH pair IN ARRAY regexp_split_to_array(body, $re$,\s*(?=[\w.-]+:(?!:))$re$) LOOP
            tags := tags || jsonb_build_object(split_part(pair, ':', 1), substr(pair, strpos(pair, ':') + 1));
        END LOOP;
    -- A planner's hint, /*+ */, and MySQL's /*! */ are parts of the statement.
    ELSIF body <> '' AND left(comment, 1) NOT IN ('+', '!') THEN
        tags := jsonb_build_object('comment', body);
    END IF;
    RETURN tags;
END
$body$;

CREATE OR REPLACE FUNCTION spoor.sql_tags(statement text, dialect text DEFAULT 'postgresql')
RETURNS jsonb
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
DECLARE
    token text COLLATE "C";
    tags jsonb := '{}';
BEGIN
    IF statement NOT LIKE '%/*%' AND statement NOT LIKE '%--%' THEN
        RETURN NULL;
    END IF;
    FOREACH token IN ARRAY spoor._sql_tokens(statement, dialect) LOOP
        CONTINUE WHEN spoor._token_kind(token, dialect) <> 'comment';
        IF token LIKE '/*%*/' THEN
            tags := spoor._comment_tags(substr(token, 3, length(token) - 4)) || tags;
        ELSIF token LIKE '--%' THEN
            tags := spoor._comment_tags(rtrim(substr(token, 3), chr(1))) || tags;
        END IF;
    END LOOP;
    RETURN nullif(tags, '{}');
END
$body$;
COMMENT ON FUNCTION spoor.sql_tags(text, text) IS
'The keys and values in a statement''s comments, as sqlcommenter, marginalia and Rails write them, or
NULL if it has none. The first comment that is no list of keys is under the key "comment".';
