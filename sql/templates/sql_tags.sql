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
    -- Each step copies the rest of the statement, so a huge one with many comments is not read to its end.
    characters_allowed bigint := 200000000;
    rest text COLLATE "C" := statement;
    plain_code text;
    code text COLLATE "C";
    token text COLLATE "C";
    tags jsonb := '{}';
BEGIN
    -- All that comes before a comment, a dollar quote or a string whose backslashes may be escapes.
    plain_code := CASE dialect
        WHEN 'postgresql' THEN $re$^(?:[^'"/$-]|'[^'\\]*'|"[^"]*"|/(?!\*)|-(?!-)|\$[0-9])*$re$
        WHEN 'mysql' THEN $re$^(?:[^'"`/#-]|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|`[^`]*`|/(?!\*)|-(?!-\s)|#[^\n]*\n)*$re$
        WHEN 'sqlserver' THEN $re$^(?:[^'"[/-]|'[^']*'|"[^"]*"|\[[^]]*\]|/(?!\*)|-(?!-))*$re$
        ELSE spoor._choice('dialect', dialect, ARRAY['postgresql', 'mysql', 'sqlserver'])
    END;
    WHILE (rest LIKE '%/*%' OR rest LIKE '%--%') AND characters_allowed > 0 LOOP
        characters_allowed := characters_allowed - octet_length(rest);
        code := substring(rest FROM plain_code);
        rest := substr(rest, length(code) + 1);
        IF rest LIKE '/*%' THEN
            EXIT WHEN strpos(substr(rest, 3), '*/') = 0;
            token := left(rest, strpos(substr(rest, 3), '*/') + 3);
            tags := spoor._comment_tags(substr(token, 3, length(token) - 4)) || tags;
        ELSIF rest LIKE '--%' THEN
            token := substring(rest FROM '^[^\r\n]*');
            tags := spoor._comment_tags(substr(token, 3)) || tags;
        ELSIF rest LIKE '''%' AND dialect = 'postgresql' THEN
            token := substring(rest FROM CASE WHEN code ~ $re$\m[eE](?:'[^']*')*$$re$
                THEN $re$^'(?:[^'\\]|\\.|'')*'$re$ ELSE $re$^'[^']*'$re$ END);
        ELSIF rest LIKE '$%' THEN
            token := substring(rest FROM $re$^\$[\w\u0080-\U0010ffff]*\$$re$);
            IF token IS NULL OR right(code, 1) ~ '\w' THEN
                token := '$';
            ELSE
                token := left(rest, nullif(strpos(substr(rest, length(token) + 1), token), 0) + 2 * length(token) - 1);
            END IF;
        ELSE
            token := NULL;
        END IF;
        -- After a quote that is never closed there is no token, and the loop ends.
        rest := substr(rest, length(token) + 1);
    END LOOP;
    RETURN nullif(tags, '{}');
END
$body$;
COMMENT ON FUNCTION spoor.sql_tags(text, text) IS
'The keys and values in a statement''s comments, as sqlcommenter, marginalia and Rails write them, or
NULL if it has none. The first comment that is no list of keys is under the key "comment".';
