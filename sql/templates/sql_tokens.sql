-- Splits statements into tokens, in each dialect.

-- Takes out what no regular expression can match: nested comments and dollar-quoted strings.
-- Other strings and quoted names are tracked only so that their contents are not mistaken
-- for those.
CREATE OR REPLACE FUNCTION spoor._without_nesting(statement text, dialect text)
RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
DECLARE
    atoms text[] := ARRAY(
        SELECT atom[1]
        FROM regexp_matches(statement, E'[0-9A-Za-z_\\u0080-\\U0010ffff]+| +|.', 'g') AS atom);
    kept text[] := '{}';
    i integer := 1;
    inside text;          -- NULL between tokens, else the atom that opened this one
    tag text;
    depth integer;
    escapes boolean;
    in_name boolean := FALSE;   -- a dollar sign within a name opens nothing
    atom text;
    pair text;
BEGIN
    WHILE i <= cardinality(atoms) LOOP
        atom := atoms[i];
        pair := atom || atoms[i + 1];
        IF inside IS NULL THEN
            IF pair = '/*' THEN
                inside := pair; depth := 1; i := i + 1; atom := ' ';
            ELSIF pair = '--' THEN
                inside := pair; atom := ' ';
            ELSIF atom IN ('''', '"') THEN
                inside := atom; escapes := atom = '''' AND atoms[i - 1] IN ('e', 'E') AND dialect = 'postgresql';
            ELSIF atom = '[' AND dialect = 'sqlserver' THEN
                inside := ']'; escapes := FALSE;
            ELSIF atom = '$' AND NOT in_name AND dialect = 'postgresql'
                  AND pair || (CASE WHEN atoms[i + 1] = '$' THEN '' ELSE atoms[i + 2] END)
                      ~ E'^\\$(?:[A-Za-z_\\u0080-\\U0010ffff].*)?\\$$' THEN
                inside := atom; tag := nullif(atoms[i + 1], '$'); atom := ' '''' ';
                i := i + CASE WHEN tag IS NULL THEN 1 ELSE 2 END;
            END IF;
            in_name := atom ~ E'^[A-Za-z_\\u0080-\\U0010ffff]' OR (in_name AND atom ~ '^[$0-9]');
            kept := kept || atom;
        ELSIF inside = '/*' THEN
            IF pair IN ('/*', '*/') THEN
                depth := depth + CASE pair WHEN '/*' THEN 1 ELSE -1 END;
                inside := CASE WHEN depth > 0 THEN inside END;
                i := i + 1;
            END IF;
        ELSIF inside = '--' THEN
            inside := CASE WHEN atom NOT IN (E'\n', E'\r') THEN inside END;
        ELSIF inside = '$' THEN
            IF atom = '$' AND (atoms[i + 1] = coalesce(tag, '$')) AND (tag IS NULL OR atoms[i + 2] = '$')
            THEN
                inside := NULL; i := i + CASE WHEN tag IS NULL THEN 1 ELSE 2 END;
            END IF;
        ELSIF (escapes AND atom = E'\\') OR pair = inside || inside THEN
            kept := kept || pair; i := i + 1;
        ELSE
            kept := kept || atom; inside := nullif(inside, atom);
        END IF;
        i := i + 1;
    END LOOP;
    RETURN array_to_string(kept, '');
END
$body$;

-- The slow scan is spent only on statements that may need it. MySQL's comments do not nest.
CREATE OR REPLACE FUNCTION spoor._flattened(statement text, dialect text)
RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
BEGIN
    IF (dialect = 'postgresql' AND statement COLLATE "C" LIKE '%$%$%'
        AND statement COLLATE "C" ~ $re$\$(?:[A-Za-z_\u0080-\U0010ffff][\w\u0080-\U0010ffff]*)?\$$re$)
       OR (dialect <> 'mysql' AND statement COLLATE "C" LIKE '%/*%/*%'
           AND statement COLLATE "C" ~ $re$/\*(?:[^*]|\*+[^*/])*\**/\*$re$) THEN
        RETURN spoor._without_nesting(statement COLLATE "C", dialect);
    END IF;
    RETURN statement;
END
$body$;

-- One token. PostgreSQL takes the longest alternative, as its own scanner does. A string or
-- comment that a log cut short runs to the end, so that its contents never pass for names.
CREATE OR REPLACE FUNCTION spoor._sql_token_pattern(dialect text)
RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
AS $body$
    SELECT CASE WHEN pg_catalog.texteq(dialect, 'postgresql') THEN $re$(?x)
        (?: "[^"]*" (?:"[^"]*")* \. )* "[^"]*" (?:"[^"]*")*                # quoted names
      | "[^"]*$
      | [A-Za-z_\u0080-\U0010ffff] [0-9A-Za-z_$\u0080-\U0010ffff]*         # a word
      | (?:[bBxXnN]|[uU]&)? '[^']* (?:''[^']*)* (?:'|$)                    # a string
      | [eE]' (?:[^'\\] | \\. | '' | '[\ \t]*[\r\n]\s*')* (?:'|\\?$)       # with escapes
      | \$[0-9]+                                                           # a parameter
      | (?:[0-9][0-9_]*\.?|\.[0-9]) [0-9_]* (?:[eE][-+]?[0-9]+)?           # a number
      | 0[xXoObB][0-9A-Fa-f_]+
      | --[^\r\n]*
      | /\* (?:[^*]|\*+[^*/])* (?:\*+/|\**$)
      | (?:[+*<>=]|-(?!-)|/(?!\*))*                                        # an operator
        (?: [*<>=] | /(?!\*) | [~!@\#%^&|`?] (?:[+*<>=~!@\#%^&|`?]|-(?!-)|/(?!\*))* )
      | :: | \S$re$
    WHEN pg_catalog.texteq(dialect, 'mysql') THEN $re$(?x)
        `[^`]*` (?:`[^`]*`)* | `[^`]*$                                     # a quoted name
      | @{0,2} [A-Za-z_$\u0080-\U0010ffff] [0-9A-Za-z_$\u0080-\U0010ffff]* # a word or variable
      | (?:[bBxXnN]|_[0-9A-Za-z]+)? ' (?:[^'\\] | \\. | '')* (?:'|$)       # strings
      | " (?:[^"\\] | \\. | "")* (?:"|$)
      | (?:[0-9]+\.?|\.[0-9]) [0-9]* (?:[eE][-+]?[0-9]+)?                  # a number
      | 0[xXbB][0-9A-Fa-f]+
      | (?:\#|--(?=\s|$)) [^\n]*
      | /\* (?:[^*]|\*+[^*/])* (?:\*+/|\**$)
      | <=> | [<>!:]= | <> | << | >> | && | \|\| | ->>? | \S$re$
    ELSE $re$(?x)
        \[ (?:[^]]|\]\])* (?:\]|$) | "[^"]*" (?:"[^"]*")* | "[^"]*$        # a quoted name
      | [A-Za-z_@\#\u0080-\U0010ffff] [0-9A-Za-z_$@\#\u0080-\U0010ffff]*   # a word or variable
      | [nN]? '[^']* (?:''[^']*)* (?:'|$)                                  # a string
      | \$? (?:[0-9]+\.?|\.[0-9]) [0-9]* (?:[eE][-+]?[0-9]+)?              # a number or money
      | [\u00a2-\u00a5\u20a0-\u20cf] [0-9.]+
      | 0[xX][0-9A-Fa-f]* (?:\\\r?\n[0-9A-Fa-f]+)*
      | --[^\n]*
      | /\* (?:[^*]|\*+[^*/])* (?:\*+/|\**$)
      | [-+*/%<>!]= | <> | :: | \S$re$
    END
$body$;

-- The tokens with one space between them, words in lower case and a ? for each value. A string that
-- nothing closes ends with the added space, and becomes U+0001.
CREATE OR REPLACE FUNCTION spoor._masked_tokens(statement text, dialect text)
RETURNS text
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
    SELECT array_to_string(ARRAY(
        SELECT CASE
            WHEN ascii(token) = 34 THEN CASE
                WHEN right(token, 1) = ' ' THEN chr(1)
                WHEN dialect = 'mysql' THEN '?'
                ELSE token
            END
            WHEN ascii(token) = 44 THEN token
            WHEN starts_with(token, '--') OR starts_with(token, '/*') THEN NULL
            WHEN dialect <> 'postgresql' AND token ~ $$^[#`[\u00a2-\u00a5\u20a0-\u20cf]$$ THEN CASE
                WHEN ascii(token) = 35 THEN CASE dialect WHEN 'sqlserver' THEN lower(token) END
                WHEN token ~ $re$^`.*`$|^\[.*\]$$re$ THEN token
                ELSE '?'
            END
            WHEN strpos(token, $$'$$) > 0 THEN CASE right(token, 1) WHEN ' ' THEN chr(1) ELSE '?' END
            WHEN ascii(token) BETWEEN 48 AND 57 THEN '?'
            WHEN ascii(token) IN (36, 46) AND length(token) > 1 THEN '?'
            ELSE lower(token)
        END
        FROM (
            SELECT (regexp_matches(statement COLLATE "C" || ' ', spoor._sql_token_pattern(dialect), 'g'))[1]
        ) AS tokens (token)
    ), ' ')
$body$;
