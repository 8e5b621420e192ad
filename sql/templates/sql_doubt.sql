-- Masks what may be a value although it is not quoted as one. These functions take and give the
-- tokens of spoor._masked_tokens.

CREATE OR REPLACE FUNCTION spoor._sql_verbs()
RETURNS text[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE
AS $body$
    SELECT '{
        select, insert, update, delete, with, begin, commit, rollback, set, show, savepoint, release, abort, alter,
        analyse, analyze, backup, base_backup, binlog, bulk, cache, call, change, check, checkpoint, checksum, clone,
        close, cluster, comment, copy, create, create_replication_slot, dbcc, deallocate, declare, deny, desc,
        describe, disable, discard, do, drop, drop_replication_slot, enable, end, exec, execute, explain, fetch,
        flush, get, grant, handler, help, identify_system, if, import, install, kill, listen, load, lock, merge, move,
        notify, open, optimize, prepare, print, purge, raiserror, reassign, reconfigure, refresh, reindex, rename,
        repair, replace, reset, restore, return, revert, revoke, save, security, shutdown, signal, start,
        start_replication, stop, table, throw, timeline_history, truncate, uninstall, unlisten, unlock, use, vacuum,
        values, waitfor, while, xa, (, "{"
    }'::pg_catalog.text[]
$body$;

-- A ? for each name but those of functions, types, variables, tables and arguments.
CREATE OR REPLACE FUNCTION spoor._without_names(tokens text)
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

-- Where a quote is missing or astray, anything from the first place for a value may be one.
CREATE OR REPLACE FUNCTION spoor._before_values(tokens text)
RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
DECLARE
    head text COLLATE "C" := split_part(split_part(tokens, chr(1), 1), '?', 1) || ' ';
    words text[];
    kept integer;
BEGIN
    head := substring(head FROM $re$^(?:[\w .,*(<>=!@#]|"\w+"|`\w+`|\[\w+\]|\)(?= values ))*$re$);
    head := substring(head FROM $re$^(?:[^(]*\([^()]*\) values )?[^(]*\(?$re$);
    head := regexp_replace(head, $re$( (?:[<>!=]+|r?i?like|between|password|identified|to|is|then|values(?! \())) .*$re$, $re$\1$re$);
    words := string_to_array(rtrim(regexp_replace(head, ' +', ' ', 'g')), ' ');
    kept := cardinality(words);
    WHILE kept > 1 AND words[kept] !~ '^[(,<>=!]' AND words[kept] <> ALL(spoor._sql_keywords()) LOOP
        kept := kept - 1;
    END LOOP;
    RETURN array_to_string(words[:kept] || '?'::text, ' ');
END
$body$;

-- Places where a name can only be a value: the rows of an INSERT, the arguments of a procedure, an
-- application's own settings, a channel with more than letters in its name, and passwords.
CREATE OR REPLACE FUNCTION spoor._without_bare_values(tokens text, verb text, is_first boolean)
RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
DECLARE
    template text COLLATE "C" := tokens;
    start integer := 0;
    region text COLLATE "C";
BEGIN
    IF verb IN ('insert', 'replace') AND strpos(template, ' values ( ') > 0 AND strpos(template, ' select ') = 0 THEN
        start := strpos(template, ' values ( ');
        region := split_part(split_part(split_part(substr(template, start), ') on ', 1), ' returning ', 1), ') as ', 1);
    ELSIF verb IN ('call', 'exec', 'execute') OR template LIKE '% exec %' OR (verb NOT IN ('create', 'alter', 'grant', 'revoke', 'explain') AND template LIKE '% execute %')
        OR (is_first AND verb <> ALL(spoor._sql_verbs())) THEN
        start := greatest(1, CASE WHEN verb NOT IN ('exec', 'execute') THEN
            1 + coalesce(nullif(strpos(template, ' exec '), 0), strpos(template, ' execute ')) END);
        start := start + length(substring(substr(template, start)
            FROM $re$^(?:(?:call|exec|execute) (?:@\w+ = )?)?(?:\[[^]]*\]|"[^"]*"|[^ ]| \.(?: \.)? )+$re$));
        region := substr(template, start);
    ELSIF verb IN ('set', 'alter') THEN
        template := regexp_replace(template,
            $re$^((?:alter .* )?set (?:session |local )?(?:\w+(?: \. \w+)+|"[^"]*\.[^"]*"|application_name) (?:=|to)) (?!default$).*$re$,
            $re$\1 ?$re$);
        template := regexp_replace(template, $re$^(set @\w+ :?=) [\w\u0080-\U0010ffff]+$$re$, $re$\1 ?$re$);
    ELSIF verb IN ('listen', 'unlisten', 'notify') THEN
        template := regexp_replace(template, $re$^(\w+) (?!"?[A-Za-z_]+"?(?: , \?)?$|\*$).*$re$, $re$\1 ?$re$);
        template := regexp_replace(template, $re$^(notify \S+ ,) .*$re$, $re$\1 ?$re$);
    END IF;
    IF region ~ '(?:^|[(,=>]) (?!null |default |true |false |\w+ \( )[^?(@)]' THEN
        template := overlay(template PLACING ' ' || spoor._without_names(region) || ' ' FROM start FOR length(region));
        template := rtrim(replace(template, '  ', ' '));
    END IF;
    IF verb IN ('create', 'alter', 'grant', 'set', 'change') AND template !~ '^\w+(?: \w+){0,3} (?:table|index|view|function|procedure|trigger|type) ' THEN
        template := regexp_replace(template,
            $re$( (?:(?:old_|master_|source_)?password|secret)(?: =)?| identified(?: with \S+)? (?:by|as)(?: password)?) (?![?=(),]|(?:null|for|expire|password|random|history|reuse|require)\M).*$re$,
            $re$\1 ?$re$);
    END IF;
    IF template LIKE 'set password for %' THEN
        template := regexp_replace(template, ' = (?!password \( \? \)$).*', ' = ?');
    END IF;
    IF template ~ '(?:pass|pw|secret|token|key)\w*["`\]]? = [^?]' THEN
        template := regexp_replace(template,
            $re$((?:password|passwd|pwd|secret|token|api_?key|\mpass|\mpw|passphrase|passcode|(?:access|private|secret)_?key)["`\]]? =) (?!(?:null|true|false|default|case)\M)(?:"[^"]*"|[\w\u0080-\U0010ffff]+)(?![^ ]| [.(?])$re$,
            $re$\1 ?$re$, 'g');
    END IF;
    RETURN template;
END
$body$;

-- Where a log does not tell that a statement failed, the word in a = word may be a value that lacks
-- its quotes. It stays if the statement names it elsewhere, if it shares a part with the other side,
-- as in created_at = updated_at, or if it may join two tables. This takes and gives a whole template.
CREATE OR REPLACE FUNCTION spoor._without_lone_words(template text)
RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
DECLARE
    comparison CONSTANT text :=
        $re$ (?:=|<>|!=|like|in) \(?[A-Za-z_\u0080-\U0010ffff][\w$\u0080-\U0010ffff]*(?:$|[,;)]| (?!\())$re$;
    given text COLLATE "C" := template;
    tokens text[];
    names text[];
    known jsonb;
    has_joins boolean;
    clause text;
    operand text COLLATE "C";
    token text COLLATE "C";
    before text;
    is_compared boolean := FALSE;
    in_list boolean := FALSE;
    places integer[] := '{}';
    place integer;
BEGIN
    IF given !~ comparison OR split_part(given, ' ', 1) NOT IN ('select', 'update', 'delete', 'insert', 'replace', 'with') THEN
        RETURN template;
    END IF;
    has_joins := given ~ $re$ join | using |.select |(?:from|^update) [^ ]+(?: as)?(?: \w+)?, |^update .* from $re$;
    tokens := ARRAY(SELECT (regexp_matches(given, $re$(?:"[^"]*"|`[^`]*`|\[[^]]*\]|[^ ,;()])+(?: \()?| |.$re$, 'g'))[1]);
    FOR i IN 1..cardinality(tokens) LOOP
        token := tokens[i];
        CONTINUE WHEN token = ' ';
        IF NOT is_compared OR token !~ '^[A-Za-z_\u0080-\U0010ffff][\w$\u0080-\U0010ffff]*$' THEN
            names := array_append(names, lower(token));
        ELSIF clause IS NOT NULL AND token <> ALL(spoor._sql_keywords())
            AND NOT string_to_array(token, '_') && regexp_split_to_array(lower(operand), '[]_."`[]')
            AND NOT (has_joins AND (clause = 'on' OR token ~ '^(?:[a-z]+(?:_[a-z]+)+|[a-z]*id)$')) THEN
            places := array_append(places, i);
        END IF;
        clause := CASE WHEN rtrim(token, ' (') IN ('where', 'set', 'on', 'having', 'update') THEN rtrim(token, ' (') ELSE clause END;
        in_list := token = 'in (' OR (in_list AND token NOT IN (')', 'select'));
        is_compared := token IN ('=', '<>', '!=', 'like', 'in (') OR (in_list AND token = ',');
        operand := CASE WHEN is_compared AND token <> ',' THEN before ELSE operand END;
        before := token;
    END LOOP;
    SELECT jsonb_object_agg(name, TRUE) INTO known
    FROM unnest(string_to_array(translate(array_to_string(names, '.'), '"`[]', ''), '.')) AS name;
    FOREACH place IN ARRAY places LOOP
        IF NOT known ? tokens[place] THEN
            tokens[place] := '?';
        END IF;
    END LOOP;
    RETURN regexp_replace(array_to_string(tokens, ''), $re$ in \(\?(?:, \?)+\)$re$, ' in (?)', 'g');
END
$body$;

-- `malformed` says that the server could not make sense of the statement.
CREATE OR REPLACE FUNCTION spoor._without_doubt(tokens text, dialect text, malformed boolean)
RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
DECLARE
    -- Marks that only a string or comment can hold, such as a backslash or a curly quote.
    stray_mark CONSTANT text := $re$ (?:\\|\* ?/|[\u00ab\u2018-\u201f])$re$;
    -- SQL Server runs a procedure whose name comes first.
    bare_call CONSTANT text := $re$^(?:(?:[sx]p_|usp|\[)|\w+ (?:\. |[?@]))$re$;
    kept text[] := '{}';
    statement text COLLATE "C";
    verb text COLLATE "C";
    damaged boolean := malformed OR strpos(tokens, chr(1)) > 0 OR tokens COLLATE "C" ~ stray_mark;
BEGIN
    FOREACH statement IN ARRAY string_to_array(tokens, ' ; ') LOOP
        verb := split_part(statement, ' ', 1);
        IF NOT damaged AND statement ~ '\? [a-z_][^ ]* \?' AND verb IN ('select', 'insert', 'update', 'delete', 'with') THEN
            damaged := EXISTS (
                SELECT FROM regexp_matches(statement, '\? ([a-z_][^ ]*)(?= \?)', 'g') AS between_values (word)
                WHERE word[1] <> ALL(spoor._sql_keywords()));
        END IF;
        -- The bodies of MySQL's and SQL Server's routines have statements that begin with any word.
        IF verb <> ALL(spoor._sql_verbs()) AND verb NOT IN (')', ';')
            AND (CASE WHEN kept = '{}' THEN dialect <> 'sqlserver' OR statement !~ bare_call ELSE dialect = 'postgresql' END)
        THEN
            RETURN array_to_string(kept || '?'::text, ' ; ');
        ELSIF malformed THEN
            RETURN verb || coalesce(substring(spoor._without_names(spoor._before_values(statement)) FROM ' .*'), ' ?');
        ELSIF damaged THEN
            RETURN array_to_string(kept || spoor._before_values(statement), ' ; ');
        END IF;
        kept := kept || spoor._without_bare_values(statement, verb, kept = '{}');
    END LOOP;
    RETURN array_to_string(kept, ' ; ');
END
$body$;
