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

-- The words that may stand beside a value, or in its place, without being one.
CREATE OR REPLACE FUNCTION spoor._sql_keywords()
RETURNS text[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE
AS $body$
    SELECT '{
        all, alter, and, any, array, as, asc, at, begin, between, bigint, binary, bit, bool, boolean, both, break, by,
        bytea, call, case, cast, char, character, charset, cidr, collate, comment, commit, continue, create, cross,
        current_date, current_role, current_schema, current_time, current_timestamp, current_user, date, datetime,
        day, decimal, declare, default, delay, delete, delimiter, desc, distinct, div, do, double, drop, else, elseif,
        elsif, encoding, end, epoch, escape, except, exec, execute, exists, false, fetch, float, for, from, full,
        go, group, having, hour, if, ilike, in, inet, inner, insert, int, integer, intersect, interval, into, is,
        join, json, jsonb, key, language, leading, left, like, limit, localtime, localtimestamp, member, minute, mod,
        money, month, name, names, not, "null", numeric, nvarchar, of, off, offset, on, or, order, out, output,
        overlaps, passing, password, path, percent, placing, precision, print, quote, real, regclass, regexp, return,
        returning, right, rlike, rollback, row, rows, second, select, separator, session_user, set, similar, some,
        symmetric, sysdate, system_user, table, text, then, throw, time, timestamp, timestamptz, to, top, trailing,
        true, tsquery, tsvector, uescape, union, until, update, user, using, utc_timestamp, uuid, value, values,
        varchar, variadic, varying, week, when, where, while, window, with, without, xml, xor, year, zone
    }'::pg_catalog.text[]
$body$;

-- A string or number with the words that touch it. Those are keywords, as in LIKE'a%'AND, or
-- else they show that the quotes are not where the writer meant them: U+0001.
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

-- The tokens with one space between them, words in lower case and a ? for each value. U+0001
-- stands where the quoting went wrong. A string that nothing closes takes in the U+0001 added here.
CREATE OR REPLACE FUNCTION spoor._masked_tokens(statement text, dialect text)
RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan
AS $body$
DECLARE
    masked text[] := '{}';
    token text COLLATE "C";
    last integer;
BEGIN
    -- A loop, since a query with this expression would set it up anew for each statement.
    FOR token IN SELECT (regexp_matches(statement COLLATE "C" || ' ' || chr(1), spoor._sql_token_pattern(dialect), 'g'))[1] LOOP
        last := ascii(right(token, 1));
        masked := array_append(masked, CASE
            WHEN token IN (', ', ',', '=', ')', '::', '.', '*', ' ') THEN nullif(rtrim(token), '')
            WHEN starts_with(token, '--') OR starts_with(token, '/*') OR token = chr(1)
                OR (ascii(token) = 35 AND dialect = 'mysql') THEN NULL
            WHEN last = 1 THEN chr(1)
            WHEN last IN (32, 44) AND (ascii(token) BETWEEN 48 AND 57 OR ascii(token) = 36)
                THEN rtrim(repeat('? , ', cardinality(string_to_array(token, ',')) - 1))
            WHEN last IN (9, 10, 13, 32, 40, 41, 44) THEN nullif(btrim(spoor._spaced(CASE
                WHEN strpos(token, '"') = 0 OR token !~ '"\w*[A-Z]\w*"' THEN lower(token)
                ELSE spoor._lower_outside_quotes(token)
            END)), '')
            WHEN (ascii(token) = 34 AND dialect <> 'mysql') OR (ascii(token) = 96 AND dialect = 'mysql')
                OR (ascii(token) = 91 AND dialect = 'sqlserver') THEN
                CASE WHEN strpos(token, $$'$$) > 0 AND token ~ $$[ (=,]'$$ THEN chr(1) ELSE token END
            WHEN strpos(token, $$'$$) > 0 OR strpos(token, '"') > 0 THEN CASE
                WHEN ascii(token) = 39 AND last = 39 THEN '?'
                ELSE spoor._masked_value(token, dialect)
            END
            WHEN ascii(token) BETWEEN 48 AND 57 THEN
                CASE WHEN ltrim(token, '0123456789.') = '' THEN '?' ELSE spoor._masked_value(token, dialect) END
            WHEN ascii(token) IN (36, 46) AND length(token) > 1 THEN '?'
            WHEN dialect = 'sqlserver' AND token ~ '^[\u00a2-\u00a5\u20a0-\u20cf]' THEN '?'
            WHEN token = '*/' AND dialect = 'mysql' AND statement LIKE '%/*%!%' THEN NULL
            ELSE lower(token)
        END);
    END LOOP;
    RETURN array_to_string(masked, ' ');
END
$body$;
