-- What a statement does, read from its template and its tags.

CREATE OR REPLACE FUNCTION spoor._table_pattern()
RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$ SELECT $re$(?:only )?((?:"[^"]*"|`[^`]*`|\[[^]]*\]|[^] "`(),;?[])+)$re$ $body$;

-- The table after the first FROM in the fewest brackets. A WITH query is no table, and neither is
-- what follows FROM in a call such as extract(epoch from ts).
CREATE OR REPLACE FUNCTION spoor._table_read(template text)
RETURNS text
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
    WITH pieces AS (
        SELECT place, substring(left(piece, 400) FROM '^' || spoor._table_pattern()) AS name,
               lag(right(piece, 80)) OVER (ORDER BY place) AS before,
               sum(octet_length(replace(piece, ')', '')) - octet_length(replace(piece, '(', '')))
                   OVER (ORDER BY place ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS depth
        FROM string_to_table(replace(template COLLATE "C", ' from[', ' from ['), ' from ')
             WITH ORDINALITY AS parts (piece, place)
    )
    SELECT name FROM pieces
    WHERE place > 1 AND name IS NOT NULL
      AND before !~ '(?:extract|substring|trim|overlay) \([^()]*$|(?:is|not) distinct$'
    ORDER BY strpos(template, ' ' || name || ' as (') > 0 OR strpos(template, ' ' || btrim(name, '"') || ' as (') > 0,
             depth, place
    LIMIT 1
$body$;

-- The role and main table of a single statement. role is 'read' or 'write' for those that do an application's work,
-- 'begin', 'end' or 'savepoint' for transaction control, 'housekeeping' for what a driver sends by itself (settings,
-- pings, cursor fetches, sequence values, locks), and 'other' for the rest, such as events that are no SQL.
CREATE OR REPLACE FUNCTION spoor._single_statement_parts(template text, OUT role text, OUT main_table text)
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
DECLARE
    head text COLLATE "C" := left(template, 400);
    writing CONSTANT text := '(?:(?:insert|replace|merge)(?: ignore)? into|update|delete from) ?'
                             || spoor._table_pattern();
    copying CONSTANT text := '^copy ' || spoor._table_pattern() || ' (?:[(][^()]*[)] )?';
    built_in CONSTANT text := 'lastval|currval|nextval|last_insert_id|scope_identity|found_rows|set_config|current_\w+|'
                              'version|database|now|pg_\w+|txid_\w+|get_lock|release_lock';
BEGIN
    IF strpos(head, ' ') = 0 AND head NOT IN ('', 'begin', 'commit', 'end', 'rollback', 'abort') THEN
        role := 'other';
        RETURN;
    ELSIF head ~ '^(?:insert|replace|merge|update|delete) ?(?:["`[]|.* )' THEN
        main_table := substring(head FROM '^' || writing);
    ELSIF head ~ (copying || 'from ') THEN
        main_table := substring(head FROM copying);
    ELSIF head LIKE 'with %' THEN
        main_table := substring(template COLLATE "C" FROM '(?:[(]|[)] )' || writing);
    END IF;
    IF main_table IS NOT NULL THEN
        role := 'write';
    ELSIF head ~ (copying || 'to ') THEN
        role := 'read';
        main_table := substring(head FROM copying);
    ELSIF head ~ '^(?:copy )?[(]*(?:select|with|declare .* for)[ (["`]' THEN
        main_table := nullif(spoor._table_read(template), 'dual');
        -- Without a table, only the call of a function that is not built in does any work.
        role := CASE WHEN main_table IS NOT NULL OR (head ~ '\w"? \(' AND head !~ ('\m(?:' || built_in || ')\M'))
                     THEN 'read' ELSE 'housekeeping' END;
    ELSE
        role := CASE
            WHEN head ~ '^(?:savepoint|release|save tran\w*|rollback(?: work| transaction)? to)(?: savepoint)? \S+$'
                THEN 'savepoint'
            WHEN head ~ '^(?:begin|start transaction)(?:$|;| (?:work|tran|isolation|read|deferrable))' THEN 'begin'
            WHEN head ~ '^(?:commit|end|rollback|abort|prepare transaction)(?:$|;| (?:work|tran|and|prepared|\?))'
                THEN 'end'
            WHEN head ~ '^(?:(?:set|show|reset|discard|deallocate|prepare|fetch|move|close|listen|unlisten|use) |$)'
                THEN 'housekeeping'
            WHEN head ~ '^(?:call|exec|execute|copy) ' THEN 'read'
            ELSE 'other' END;
    END IF;
    main_table := translate(main_table, '"`[]', '');
END
$body$;

-- The same for a template, which may join several statements. Its first write counts, or else its first read.
CREATE OR REPLACE FUNCTION spoor._statement_parts(template text, OUT role text, OUT main_table text)
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF strpos(template, '; ') = 0 THEN
        SELECT * INTO role, main_table FROM spoor._single_statement_parts(template);
    ELSE
        SELECT parts.role, parts.main_table INTO role, main_table
        FROM string_to_table(template COLLATE "C", '; ') WITH ORDINALITY AS joined (statement, place),
             spoor._single_statement_parts(statement) AS parts
        ORDER BY parts.role <> 'write', parts.role <> 'read', place LIMIT 1;
    END IF;
END
$$;

-- A template has its keywords in lower case, and no literals.
CREATE OR REPLACE FUNCTION spoor._is_raw_statement(event text)
RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
    SELECT left(event, 2000) COLLATE "C"
           ~ $re$^\s*(?:(?:SELECT|INSERT|UPDATE|DELETE|WITH)\s|(?:select|update|delete)\s.*=\s*['\d])$re$
$body$;

-- The place in the code that a tag gives or a free comment starts with, such as Page::load or app/models/post.rb:12.
-- The rest of a comment may hold values, and so may a name such as ann.smith, or an IPv6 address.
CREATE OR REPLACE FUNCTION spoor._caller(tags jsonb)
RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
    SELECT place
    FROM unnest(ARRAY[
        tags ->> 'source_location', tags ->> 'line', tags ->> 'caller', tags ->> 'source', tags ->> 'location',
        (tags ->> 'file') || coalesce(':' || (tags ->> 'line'), ''), tags ->> 'comment'
    ]) WITH ORDINALITY AS given (said, rank),
    substring(regexp_replace(btrim(left(said, 300)) COLLATE "C", '^File: ', '') FROM $re$(?x)
        ^(?![[:xdigit:]:]+(?:$|\s)) (
            [\w/\\.@-]+ \. (?:rb|erb|haml|slim|py|php|[cm]?js|jsx|tsx?|go|java|kt|scala|cs|exs?|rs) : \d+
            | [A-Za-z_][\w\\.]* (?: (?:::|\#|->) [A-Za-z_]\w* )+
            | (?=\S*(?:[a-z][A-Z]|\.\w+\.\w+_|\(\))) [A-Za-z_]\w* (?: \. [A-Za-z_]\w* )+
        ) (?:$|[\s(:])$re$) AS place
    WHERE place IS NOT NULL ORDER BY rank LIMIT 1
$body$;
