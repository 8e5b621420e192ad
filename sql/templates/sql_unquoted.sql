-- Masks what may be a value although it is not quoted as one. Each rule is for one place where that happens.
-- These functions take and give the tokens of spoor._masked_tokens.

-- Masks the names in `region`, which is the part of `statement` from position `start`.
CREATE OR REPLACE FUNCTION spoor._mask_region(statement text, start integer, region text)
RETURNS text
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
DECLARE
    name_as_an_item CONSTANT text := '(?:^|[(,=>]) (?!null |default |true |false |\w+ \( )[^?(@)]';
    masked text;
BEGIN
    IF (region COLLATE "C" ~ name_as_an_item) IS NOT TRUE THEN
        RETURN statement;
    END IF;
    masked := overlay(statement PLACING ' ' || spoor._mask_names(region) || ' ' FROM start FOR length(region));
    RETURN rtrim(replace(masked, '  ', ' '));
END
$body$;

-- In the rows of an INSERT, a name can only be a value.
CREATE OR REPLACE FUNCTION spoor._mask_inserted_rows(statement text)
RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
DECLARE
    start integer := strpos(statement, ' values ( ');
    inserted text := substr(statement, start);
BEGIN
    inserted := split_part(split_part(split_part(inserted, ') on ', 1), ' returning ', 1), ') as ', 1);
    RETURN spoor._mask_region(statement, start, inserted);
END
$body$;

-- So it is in the arguments of a procedure.
CREATE OR REPLACE FUNCTION spoor._mask_arguments(statement text)
RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
DECLARE
    procedure_name CONSTANT text :=
        $re$^(?:(?:call|exec|execute) (?:@\w+ = )?)?(?:\[[^]]*\]|"[^"]*"|[^ ]| \.(?: \.)? )+$re$;
    given text COLLATE "C" := statement;
    start integer := 1;
BEGIN
    IF split_part(given, ' ', 1) NOT IN ('exec', 'execute') THEN
        start := 1 + coalesce(nullif(strpos(given, ' exec '), 0), strpos(given, ' execute '));
    END IF;
    start := start + length(substring(substr(given, start) FROM procedure_name));
    RETURN spoor._mask_region(given, start, substr(given, start));
END
$body$;

-- The value of an application's own setting, or of a user's variable.
CREATE OR REPLACE FUNCTION spoor._mask_setting(statement text)
RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
DECLARE
    own_setting CONSTANT text := $re$(?x)
        ^ ( (?:alter\ .*\ )? set\ (?:session\ |local\ )? (?: \w+(?:\ \.\ \w+)+ | "[^"]*\.[^"]*" | application_name )
            \ (?:=|to) ) \ (?!default$) .*$re$;
    variable CONSTANT text := $re$^(set @\w+ :?=) [\w\u0080-\U0010ffff]+$$re$;
BEGIN
    RETURN regexp_replace(regexp_replace(statement COLLATE "C", own_setting, $re$\1 ?$re$), variable, $re$\1 ?$re$);
END
$body$;

-- A channel with more than letters in its name, which may hold an id, and a notification's payload.
CREATE OR REPLACE FUNCTION spoor._mask_channel(statement text)
RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
DECLARE
    odd_channel CONSTANT text := $re$^(\w+) (?!"?[A-Za-z_]+"?(?: , \?)?$|\*$).*$re$;
    payload CONSTANT text := $re$^(notify \S+ ,) .*$re$;
BEGIN
    RETURN regexp_replace(regexp_replace(statement COLLATE "C", odd_channel, $re$\1 ?$re$), payload, $re$\1 ?$re$);
END
$body$;

-- The password of an account, and whatever is compared with or assigned to a column that is named for a secret.
CREATE OR REPLACE FUNCTION spoor._mask_secrets(statement text, verb text)
RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
DECLARE
    defines_an_object CONSTANT text := '^\w+(?: \w+){0,3} (?:table|index|view|function|procedure|trigger|type) ';
    account_password CONSTANT text := $re$(?x)
        ( \ (?: (?:old_|master_|source_)?password | secret ) (?:\ =)?
        | \ identified (?:\ with\ \S+)? \ (?:by|as) (?:\ password)? )
        \ (?! [?=(),] | (?:null|for|expire|password|random|history|reuse|require)\M ) .*$re$;
    secret_column CONSTANT text := $re$(?x)
        ( (?: password|passwd|pwd|secret|token|api_?key|\mpass|\mpw|passphrase|passcode|(?:access|private|secret)_?key )
          ["`\]]? \ = )
        \ (?! (?:null|true|false|default|case)\M ) (?: "[^"]*" | [\w\u0080-\U0010ffff]+ ) (?! [^ ] | \ [.(?] )$re$;
    masked text COLLATE "C" := statement;
BEGIN
    IF verb IN ('create', 'alter', 'grant', 'set', 'change') AND masked !~ defines_an_object THEN
        masked := regexp_replace(masked, account_password, $re$\1 ?$re$);
    END IF;
    IF masked LIKE 'set password for %' THEN
        masked := regexp_replace(masked, ' = (?!password \( \? \)$).*', ' = ?');
    END IF;
    IF masked ~ '(?:pass|pw|secret|token|key)\w*["`\]]? = [^?]' THEN  -- A quick test for the slow pattern.
        masked := regexp_replace(masked, secret_column, $re$\1 ?$re$, 'g');
    END IF;
    RETURN masked;
END
$body$;

-- Applies these rules to each statement of a message, and ends the message at one that cannot be trusted.
-- `malformed` says that the server could not make sense of it.
CREATE OR REPLACE FUNCTION spoor._mask_unquoted_values(tokens text, dialect text, malformed boolean)
RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
DECLARE
    procedure_first CONSTANT text := $re$^(?:(?:[sx]p_|usp|\[)|\w+ (?:\. |[?@]))$re$;
    has_bad_quoting boolean := spoor._has_bad_quoting(tokens);
    kept text[] := '{}';
    statement text COLLATE "C";
    verb text COLLATE "C";
    has_verb boolean;
    may_lack_verb boolean;
    is_call boolean;
BEGIN
    FOREACH statement IN ARRAY string_to_array(tokens, ' ; ') LOOP
        verb := split_part(statement, ' ', 1);
        has_verb := verb = ANY(spoor._sql_verbs());
        -- SQL Server runs a procedure whose name comes first. In the body of one of its routines, or of MySQL's,
        -- a statement may begin with any word.
        may_lack_verb := verb IN (')', ';') OR CASE
            WHEN kept = '{}' THEN dialect = 'sqlserver' AND statement ~ procedure_first
            ELSE dialect <> 'postgresql'
        END;
        IF NOT (has_verb OR may_lack_verb) THEN
            RETURN array_to_string(kept || '?'::text, ' ; ');
        ELSIF malformed THEN
            statement := spoor._mask_names(spoor._cut_at_first_value(statement));
            RETURN verb || coalesce(substring(statement FROM ' .*'), ' ?');
        ELSIF has_bad_quoting OR spoor._has_split_string(statement) THEN
            RETURN array_to_string(kept || spoor._cut_at_first_value(statement), ' ; ');
        END IF;

        is_call := verb IN ('call', 'exec', 'execute') OR (kept = '{}' AND NOT has_verb) OR statement LIKE '% exec %'
            OR (statement LIKE '% execute %' AND verb NOT IN ('create', 'alter', 'grant', 'revoke', 'explain'));
        statement := CASE
            WHEN verb IN ('insert', 'replace') AND statement LIKE '% values ( %' AND statement NOT LIKE '% select %'
                THEN spoor._mask_inserted_rows(statement)
            WHEN is_call THEN spoor._mask_arguments(statement)
            WHEN verb IN ('set', 'alter') THEN spoor._mask_setting(statement)
            WHEN verb IN ('listen', 'unlisten', 'notify') THEN spoor._mask_channel(statement)
            ELSE statement
        END;
        kept := kept || spoor._mask_secrets(statement, verb);
    END LOOP;
    RETURN array_to_string(kept, ' ; ');
END
$body$;

-- Where a log does not tell that a statement failed, the word in a = word may be a value that lacks
-- its quotes. It stays if the statement names it elsewhere, if it shares a part with the other side,
-- as in created_at = updated_at, or if it may join two tables. This takes and gives a whole template.
CREATE OR REPLACE FUNCTION spoor._mask_compared_words(template text)
RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
DECLARE
    comparison CONSTANT text :=
        $re$ (?:=|<>|!=|like|in) \(?[A-Za-z_\u0080-\U0010ffff][\w$\u0080-\U0010ffff]*(?:$|[,;)]| (?!\())$re$;
    piece CONSTANT text := $re$(?:"[^"]*"|`[^`]*`|\[[^]]*\]|[^ ,;()])+(?: \()?| |.$re$;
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
    IF given !~ comparison
       OR split_part(given, ' ', 1) NOT IN ('select', 'update', 'delete', 'insert', 'replace', 'with') THEN
        RETURN template;
    END IF;
    has_joins := given ~ $re$ join | using |.select |(?:from|^update) [^ ]+(?: as)?(?: \w+)?, |^update .* from $re$;
    tokens := ARRAY(SELECT (regexp_matches(given, piece, 'g'))[1]);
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
        IF rtrim(token, ' (') IN ('where', 'set', 'on', 'having', 'update') THEN
            clause := rtrim(token, ' (');
        END IF;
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
