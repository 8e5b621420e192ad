-- The one scanner of SQL text. Templates, literals and tags all read spoor._sql_tokens, and tell its tokens apart by
-- spoor._token_kind. So what counts as a value or a comment is decided here, and nowhere else.

-- Rewrites what no regular expression can match: a nested comment loses its inner marks, and a dollar-quoted
-- string becomes ''. Other strings and quoted names are tracked so that their contents do not pass for those.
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
                inside := pair; depth := 1; i := i + 1; atom := pair;
            ELSIF pair = '--' THEN
                inside := pair;
            ELSIF atom IN ('''', '"') THEN
                inside := atom;
                escapes := atom = '''' AND atoms[i - 1] IN ('e', 'E') AND dialect = 'postgresql';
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
                i := i + 1; atom := CASE WHEN depth > 0 THEN ' ' ELSE pair END;
            END IF;
            kept := kept || atom;
        ELSIF inside = '--' THEN
            kept := kept || atom;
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

-- One token. PostgreSQL takes the longest alternative, as its own scanner does. A string or
-- comment that a log cut short runs to the end, so that its contents never pass for names.
-- A string takes in a word that touches it, since that is how a stray quote shows.
-- Each match costs microseconds, so a run of names, commas, parentheses and spaces is one token.
CREATE OR REPLACE FUNCTION spoor._sql_token_pattern(dialect text)
RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
AS $body$
    SELECT CASE WHEN pg_catalog.texteq(dialect, 'postgresql') THEN $re$(?x)
        (?: "[^"]*" (?:"[^"]*")* \. )* "[^"]*" (?:"[^"]*")*                # quoted names
      | "[^"]*$
      | [A-Za-z_\u0080-\U0010ffff] [0-9A-Za-z_$\u0080-\U0010ffff]*         # a word
      | (?: (?: (?:[A-Za-z_]\w*|"\w+") (?:\.(?:[A-Za-z_]\w*|"\w+"))* )? [\ \t\n\r,()] (?:=\ )? )+  # a run
      | (?:[0-9A-DF-Za-df-z_\u0080-\U0010ffff] | [\w\u0080-\U0010ffff]{2,} | [uU]&)?
        '[^']* (?:''[^']*)* (?:'(?:[\w\u0080-\U0010ffff]*|[%$])|$)         # a string
      | [eE]' (?:[^'\\] | \\. | '' | '[\ \t]*[\r\n]\s*')* (?:'\w*|\\?$)    # with escapes
      | \$[0-9]+                                                           # a parameter
      | (?:\$?[0-9]+,\ ?)+                                                 # a list of values
      | (?:[0-9][0-9_]*\.?|\.[0-9]) [0-9_]* (?:[eE][-+]?[0-9]+)? \w*       # a number
      | --[^\r\n]*
      | /\* (?:[^*]|\*+[^*/])* (?:\*+/|\**$)
      | (?:[+*<>=]|-(?!-)|/(?!\*))*                                        # an operator
        (?: [*<>=] | /(?!\*) | [~!@\#%^&|`?] (?:[+*<>=~!@\#%^&|`?]|-(?!-)|/(?!\*))* )
      | :: | \S$re$
    WHEN pg_catalog.texteq(dialect, 'mysql') THEN $re$(?x)
        `[^`]*` (?:`[^`]*`)* | `[^`]*$                                     # a quoted name
      | @{0,2} [A-Za-z_$\u0080-\U0010ffff] [0-9A-Za-z_$\u0080-\U0010ffff]* # a word or variable
      | (?: (?: [A-Za-z_]\w* (?:\.[A-Za-z_]\w*)* )? [\ \t\n\r,()] (?:=\ )? )+    # a run
      | [\w\u0080-\U0010ffff]* ' (?:[^'\\] | \\. | '')* (?:'(?:[\w\u0080-\U0010ffff]*|[%$])|$)
      | [\w\u0080-\U0010ffff]* " (?:[^"\\] | \\. | "")* (?:"(?:[\w\u0080-\U0010ffff]*|[%$])|$)
      | (?:[0-9]+\.?|\.[0-9]) [0-9]* (?:[eE][-+]?[0-9]+)? \w*              # a number, or a name
      | (?:[0-9]+,\ ?)+                                                    # a list of numbers
      | (?:\#|--(?=\s|$)) [^\n]*
      | /\* (?!M?!) (?:[^*]|\*+[^*/])* (?:\*+/|\**$)
      | /\*M?! [0-9]* | \*/(?!\*)                                          # around code for some versions
      | <=> | [<>!:]= | <> | << | >> | && | \|\| | ->>? | \S$re$
    ELSE $re$(?x)
        \[ (?:[^]]|\]\])* (?:\]|$) | "[^"]*" (?:"[^"]*")* | "[^"]*$        # a quoted name
      | [A-Za-z_@\#\u0080-\U0010ffff] [0-9A-Za-z_$@\#\u0080-\U0010ffff]*   # a word or variable
      | (?: (?: [A-Za-z_]\w* (?:\.[A-Za-z_]\w*)* )? [\ \t\n\r,()] (?:=\ )? )+    # a run
      | [\w\u0080-\U0010ffff]* '[^']* (?:''[^']*)* (?:'(?:[\w\u0080-\U0010ffff]*|[%$])|$)
      | \$? (?:[0-9]+\.?|\.[0-9]) [0-9]* (?:[eE][-+]?[0-9]+)? \w*          # a number or money
      | [\u00a2-\u00a5\u20a0-\u20cf] [0-9.]+
      | 0[xX][0-9A-Fa-f]* (?:\\\r?\n[0-9A-Fa-f]+)*
      | --[^\n]*
      | /\* (?:[^*]|\*+[^*/])* (?:\*+/|\**$)
      | [-+*/%<>!]= | <> | :: | \S$re$
    END
$body$;

-- A statement's tokens, in order. A last U+0001 is added, so that whatever nothing closes ends in it.
CREATE OR REPLACE FUNCTION spoor._sql_tokens(statement text, dialect text)
RETURNS text[]
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan
AS $body$
DECLARE
    given text COLLATE "C" := statement;
    has_dollar_quote boolean := dialect = 'postgresql' AND given LIKE '%$%$%'
        AND given ~ $re$\$(?:[A-Za-z_\u0080-\U0010ffff][\w\u0080-\U0010ffff]*)?\$$re$;
    has_nested_comment boolean := dialect <> 'mysql' AND given LIKE '%/*%/*%'
        AND given ~ $re$/\*(?:[^*]|\*+[^*/])*\**/\*$re$;
BEGIN
    IF dialect NOT IN ('postgresql', 'mysql', 'sqlserver') THEN
        PERFORM spoor._choice('dialect', dialect, ARRAY['postgresql', 'mysql', 'sqlserver']);
    ELSIF has_dollar_quote OR has_nested_comment THEN
        given := spoor._without_nesting(given, dialect);
    END IF;
    RETURN ARRAY(SELECT (regexp_matches(given || ' ' || chr(1), spoor._sql_token_pattern(dialect), 'g'))[1]);
END
$body$;

-- What a token is. So that it is inlined it is not pinned, and has no backslash (see install/settings.sql).
--
--   comment       of any form
--   string        with any word that touches it
--   number
--   parameter     such as $1
--   list          numbers or parameters, each with its comma
--   names         a run of names, commas, parentheses and spaces
--   quoted name   in the dialect's quotes for names
--   word          any other name or keyword, or an operator
--   unclosed      a string or quoted name that runs to the end
--   end           the mark after the last token
CREATE OR REPLACE FUNCTION spoor._token_kind(token text, dialect text)
RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
AS $body$
    SELECT CASE
        WHEN token LIKE '--%' OR token LIKE '/*%' OR (token LIKE '#%' AND dialect = 'mysql') THEN 'comment'
        WHEN strpos(' ,()' || chr(9) || chr(10) || chr(13), right(token, 1)) > 0 THEN
            CASE WHEN ascii(token) BETWEEN ascii('0') AND ascii('9') OR token LIKE '$%' THEN 'list' ELSE 'names' END
        WHEN right(token, 1) = chr(1) THEN CASE WHEN token = chr(1) THEN 'end' ELSE 'unclosed' END
        WHEN (token LIKE '"%' AND dialect <> 'mysql') OR (token LIKE '`%' AND dialect = 'mysql')
            OR (token LIKE '[%' AND dialect = 'sqlserver') THEN 'quoted name'
        WHEN token LIKE $$%'%$$ OR token LIKE '%"%' THEN 'string'
        WHEN ascii(token) BETWEEN ascii('0') AND ascii('9') OR token LIKE '._%' THEN 'number'
        WHEN token LIKE '$_%' THEN 'parameter'
        -- Money, after the sign of a currency.
        WHEN dialect = 'sqlserver' AND (ascii(token) BETWEEN 162 AND 165 OR ascii(token) BETWEEN 8352 AND 8399)
            THEN 'number'
        ELSE 'word'
    END
$body$;
