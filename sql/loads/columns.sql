-- Which of a table's columns hold the time, the actor and the event. Each may stand in several, and a row
-- takes the first that is not blank. The loader reads a file by the same definition, columns.json.

CREATE OR REPLACE FUNCTION spoor._column_definition()
RETURNS jsonb
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT '@DATA loads/columns.json@'::jsonb $$;

-- One of the definition's lists.
CREATE OR REPLACE FUNCTION spoor._defined_list(VARIADIC path text[])
RETURNS text[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT ARRAY(SELECT jsonb_array_elements_text(spoor._column_definition() #> path)) $$;

-- Case and punctuation do not count in a name, so userId is user_id.
CREATE OR REPLACE FUNCTION spoor._bare_name(name text)
RETURNS text
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT regexp_replace(lower(name), '[^[:alnum:]]', '', 'g') $$;

-- The columns that have a usual name for the 'ts', 'user', 'visitor' or 'event', best first.
CREATE OR REPLACE FUNCTION spoor._usual_columns(source regclass, role text)
RETURNS text[]
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH columns AS MATERIALIZED (
        SELECT name, spoor._bare_name(name) AS bare FROM unnest(spoor._column_names(source)) AS name
    )
    SELECT coalesce(array_agg(columns.name ORDER BY place, columns.name <> usual.name), '{}')
    FROM unnest(spoor._defined_list('names', role)) WITH ORDINALITY AS usual (name, place)
    JOIN columns ON columns.bare = replace(usual.name, '_', '')
    WHERE coalesce(
        replace(spoor._column_definition() #>> ARRAY['only_beside', usual.name], '_', '') IN (SELECT bare FROM columns),
        TRUE)
$$;

-- The SQL for a column as text without the blanks around it, and NULL if it is then one of `missing`.
CREATE OR REPLACE FUNCTION spoor._cleaned(name text, missing text[])
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    -- Trimming is slow, and a text of single bytes that begins and ends visibly needs none.
    SELECT repeat('nullif(', cardinality(missing))
        || spoor._fill($sql$
            CASE WHEN ascii({text}) > 32 AND ascii(right({text}, 1)) > 32 AND octet_length({text}) = length({text})
                 THEN {text} ELSE btrim(replace({text}, {hard_space}, ' '), {blanks}) END$sql$,
            'text', format('%I::text COLLATE "C"', name),
            'blanks', quote_literal(concat(' ', chr(9), chr(10), chr(13))),
            'hard_space', CASE getdatabaseencoding() WHEN 'UTF8' THEN 'chr(160)' ELSE 'chr(32)' END)
        || (SELECT string_agg(format(', %L)', value), '') FROM unnest(missing) AS value)
$$;

-- The SQL for a row's first id. Visitor 7 is not user 7, so a visitor's number is marked.
-- Mixpanel's "$device:7" in one column is "7" in another, so with several the prefix is dropped.
-- A user such as "undefined" stands for everyone who has not signed in, so it gives way.
CREATE OR REPLACE FUNCTION spoor._first_id(users text[], visitors text[] DEFAULT '{}')
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format('replace(coalesce(%s), %L, %L)', string_agg(
        CASE WHEN place <= cardinality(users) THEN id
             ELSE format($sql$CASE WHEN ltrim(%1$s, '0123456789') = '' THEN 'visitor ' || %1$s ELSE %1$s END$sql$, id)
        END, ', ' ORDER BY place),
        CASE WHEN count(*) > 1 THEN spoor._column_definition() ->> 'id_prefix' ELSE '' END, '')
    FROM unnest(users || visitors) WITH ORDINALITY AS ids (name, place),
         spoor._cleaned(name, spoor._defined_list('missing_ids') || CASE
             WHEN place <= cardinality(users) AND visitors <> '{}' THEN spoor._defined_list('placeholder_users')
         END) AS id
$$;

-- The SQL for a row's first event. Snowplow calls an event "unstruct", and has its name in another column.
CREATE OR REPLACE FUNCTION spoor._first_event(names text[])
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format('coalesce(%s)', string_agg(
        spoor._cleaned(name, ''::text || CASE WHEN NOT is_last_resort THEN spoor._defined_list('vague_events') END),
        ', ' ORDER BY is_last_resort, place))
    FROM unnest(names) WITH ORDINALITY AS events (name, place), unnest('{f, t}'::boolean[]) AS is_last_resort
    WHERE is_last_resort OR cardinality(names) > 1
$$;

-- A query of the anonymous ids that rows tie to one user, with that user. A shared device stays anonymous.
CREATE OR REPLACE FUNCTION spoor._ties_query(source regclass, users text[], visitors text[])
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._fill($sql$
        SELECT visitor, min(person) AS person
        FROM (SELECT {visitor} AS visitor, {person} AS person FROM {source} OFFSET 0) AS ids
        WHERE visitor <> person GROUP BY visitor HAVING min(person) = max(person)
    $sql$, 'source', source::text,
        'visitor', spoor._first_id('{}', visitors), 'person', spoor._first_id(users, visitors))
$$;

-- Takes back the events that an earlier load gave to a user, where the device has since proved to be shared.
CREATE OR REPLACE FUNCTION spoor._unlink_shared_devices(target regclass, users text[], visitors text[])
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    -- No loaded column has a space in its name.
    EXECUTE spoor._fill($sql$
        UPDATE {target} SET actor = "shared device"
        FROM (SELECT visitor, unnest(array_agg(person))
              FROM (SELECT DISTINCT {visitor} AS visitor, {person} AS person FROM {target}) AS ids
              WHERE visitor <> person GROUP BY visitor HAVING count(*) > 1) AS shared ("shared device", "its user")
        WHERE actor = "its user" AND {person} = "shared device"
    $sql$, 'target', target::text,
        'visitor', spoor._first_id('{}', visitors), 'person', spoor._first_id(users, visitors));
END
$$;

-- Gives a visitor's events to the user who they turned out to be.
CREATE OR REPLACE FUNCTION spoor._link_visitors(target regclass, users text[], visitors text[])
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    EXECUTE format('UPDATE %s AS t SET actor = ties.person FROM (%s) AS ties WHERE t.actor = ties.visitor',
                   target, spoor._ties_query(target, users, visitors));
END
$$;
