-- The query that reads events, with or without their sessions.

CREATE OR REPLACE FUNCTION spoor._units_per_second(unit text)
RETURNS double precision
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT CASE unit WHEN 'ms' THEN 1e3 WHEN 'us' THEN 1e6 WHEN 'ns' THEN 1e9 ELSE 1 END::float8 $$;

-- A time column as seconds since 1970 in a float8, as a timestamptz, and the test that it is finite.
-- A timestamp without a time zone is read as UTC.
CREATE OR REPLACE FUNCTION spoor._time_expressions(
    source regclass, wanted text, unit text, OUT seconds text, OUT ts text, OUT is_finite text
)
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    column_type regtype := spoor._column_type(source, wanted);
BEGIN
    IF column_type = ANY('{timestamp, timestamptz, date}'::regtype[]) THEN
        seconds := format($sql$date_part('epoch', %I)$sql$, wanted);
        ts := format(CASE WHEN column_type = 'timestamptz'::regtype THEN '%I::timestamptz'
                          ELSE $sql$timezone('UTC', %I::timestamp)$sql$ END, wanted);
        -- The planner guesses that isfinite passes a third of the rows.
        is_finite := format($sql$%1$I > '-infinity' AND %1$I < 'infinity'$sql$, wanted);
    ELSIF spoor._is_number(column_type) THEN
        seconds := format('(%I::float8 / %s::float8)', wanted, spoor._units_per_second(unit));
        ts := format('to_timestamp(%s)', seconds);
        is_finite := format('%s BETWEEN -2e11::float8 AND 9e12::float8', seconds);   -- The range of timestamps.
    ELSE
        PERFORM spoor._wrong_column_type(source, wanted, 'a timestamp or an epoch number');
    END IF;
END
$$;

-- An event's length in milliseconds; NULL if unknown or negative. A timestamp is the event's other end.
CREATE OR REPLACE FUNCTION spoor._milliseconds_expression(events spoor._event_source, seconds text)
RETURNS text
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    column_type regtype := spoor._column_type(events.source, events.duration);
    ms text;
BEGIN
    IF column_type = 'interval'::regtype THEN
        ms := format($sql$date_part('epoch', %I) * 1000$sql$, events.duration);
    ELSIF spoor._is_number(column_type) THEN
        ms := format('%I::float8 %s', events.duration,
                     CASE events.duration_unit WHEN 'ms' THEN '' WHEN 'us' THEN '/ 1000' ELSE '* 1000' END);
    ELSE
        ms := format('abs(%s - %s) * 1000', (spoor._time_expressions(events.source, events.duration, NULL)).seconds,
            seconds);
        PERFORM spoor._require(events.ts IS NOT NULL,
            'a duration that is the time of an event''s other end needs a ts column');
    END IF;
    RETURN format('CASE WHEN %1$s BETWEEN 0 AND 1e15::float8 THEN %1$s END', ms);
END
$$;

CREATE OR REPLACE FUNCTION spoor._is_text(source regclass, wanted text)
RETURNS boolean
LANGUAGE sql STABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT spoor._column_type(source, wanted) = ANY('{text, varchar}'::regtype[]) $$;

-- SQL expressions over the source for the parts of an event; NULL for a part that it lacks.
-- `usable` is the test for rows that can be placed. A row that has a session needs no actor.
CREATE OR REPLACE FUNCTION spoor._event_expressions(
    events spoor._event_source,
    OUT id text, OUT actor text, OUT seconds text, OUT ts text, OUT event text, OUT duration_ms text, OUT usable text
)
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    is_finite text;
    content text;
    given_actor text := quote_ident(events.actor);
    given_event text := quote_ident(events.event);
BEGIN
    IF events.ts IS NOT NULL THEN
        SELECT * INTO seconds, ts, is_finite FROM spoor._time_expressions(events.source, events.ts, events.ts_unit);
    END IF;
    actor := CASE WHEN events.actor IS NOT NULL THEN spoor._group_expression(events.source, events.actor) END;
    event := CASE WHEN events.event IS NOT NULL THEN spoor._text_expression(events.source, events.event) END;
    IF events.has_blanks AND spoor._is_text(events.source, events.actor) THEN
        given_actor := spoor._cleaned(events.actor, '{""}');
        actor := format('hashtextextended(%s, 0)', given_actor);
    END IF;
    IF events.has_blanks AND spoor._is_text(events.source, events.event) THEN
        given_event := spoor._cleaned(events.event, '{""}');
        event := given_event;
    END IF;
    duration_ms := CASE WHEN events.duration IS NOT NULL THEN spoor._milliseconds_expression(events, seconds) END;
    usable := format('(%s)', concat_ws(' AND ', quote_ident(events.id) || ' IS NOT NULL', is_finite,
        CASE WHEN events.sessions IS NULL THEN given_actor || ' IS NOT NULL' END, given_event || ' IS NOT NULL'));
    IF events.id IS NOT NULL THEN
        id := spoor._key_expression(events.source, events.id);
    ELSE
        -- A hash of what the row holds, and of its number among rows that hold the same, so no other row changes it.
        content := format('hashtextextended(%s, hashfloat8extended(%s, %s))', coalesce(event, $sql$''$sql$), seconds,
                          coalesce(actor, '0'));
        id := format('hashint8extended(row_number() OVER (PARTITION BY %1$s%2$s), %1$s)', content,
            ' ORDER BY ' || duration_ms);
    END IF;
END
$$;

-- What follows JOIN to give `events` their sessions, and a select-list item that `events` needs for it, if any.
CREATE OR REPLACE FUNCTION spoor._sessions_join(events spoor._event_source, OUT item text, OUT key text)
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    columns text[] := spoor._column_names(events.sessions);
    output spoor._event_source;
    made spoor._event_source;
    condition text := 'placed.id = events.id';
    id text;
    sharding record := spoor._distribution(events.source);
    output_key text;
BEGIN
    IF events.id IS NULL THEN
        output.source := events.sessions;
        output.actor := CASE WHEN 'actor' = ANY(columns) THEN 'actor' END;
        output.event := CASE WHEN 'event' = ANY(columns) THEN 'event' END;
        output.ts := 'ts';
        output.ts_unit := events.ts_unit;
        id := (spoor._event_expressions(output)).id;
        -- The caller may read other columns than those that the output was made from, or fewer.
        made := spoor._events_in(events.source, coalesce(
            nullif((spoor._session_output(events.sessions)).columns, '{}'), spoor._stored_columns(events)));
        made.ts_unit := events.ts_unit;
        PERFORM spoor._require(
            (output.actor IS NULL, output.event IS NULL, FALSE) = (made.actor IS NULL, made.event IS NULL,
                made.ts IS NULL),
            format('%s has no ids, so the source must be read by the columns that it was made from', events.sessions));
        key := (spoor._event_expressions(made)).id || ' AS spoor_key';
        condition := 'placed.id = events.spoor_key';
    ELSIF spoor._is_integer(spoor._column_type(events.source, events.id))
          AND spoor._is_integer(spoor._column_type(events.sessions, 'id')) THEN
        -- The planner has statistics for the bare columns.
        id := 'id';
        condition := 'placed.id = events.own_id';
    ELSE
        id := spoor._key_expression(events.sessions, 'id');
    END IF;
    -- Citus joins on the workers when the condition has both distribution columns.
    SELECT d.key INTO output_key FROM spoor._distribution(events.sessions) AS d
    WHERE d.colocation = sharding.colocation AND events.id IS NOT NULL
        AND d.key IN (sharding.key, 'source_' || sharding.key);
    key := CASE WHEN output_key IS NOT NULL THEN format('%I AS spoor_key', sharding.key) ELSE key END;
    item := spoor._fill($sql$
        (SELECT {id} AS id, {session} AS session, {confidence}::real AS confidence {key}
         FROM {sessions} WHERE session IS NOT NULL) AS placed ON {condition} {same_key}
    $sql$, 'id', id, 'session', spoor._group_expression(events.sessions, 'session'),
    'confidence', CASE WHEN 'confidence' = ANY(columns) THEN 'confidence' ELSE 'NULL' END,
    'key', ', ' || quote_ident(output_key) || ' AS spoor_key', 'sessions', events.sessions::text,
    'condition', condition,
    'same_key', CASE WHEN output_key IS NOT NULL THEN 'AND placed.spoor_key = events.spoor_key' END);
END
$$;

-- A query for the usable events, in no order, with the same columns whatever the source has:
--   id, actor           bigint: the value, or a hash of it. actor is 0 where there is no such column.
--   own_id, own_actor   the same in their own types. Order events by (seconds, own_id).
--   seconds, ts         the time as float8 (0 if there is none) and as timestamptz (NULL if there is none)
--   event               text that compares byte by byte
--   duration_ms         NULL if unknown; `duration` is the same in seconds, and 0 if unknown
--   plan_ms, parameters, tags, raw   NULL outside a loaded query log
-- `extras` are further select-list items over the source's columns, each with its alias.
-- With events.sessions, it has only the events that have a session, and also session and confidence.
-- With `all_rows`, the other rows come too, and the column `usable` tells them apart.
-- A session may span actors. The planner drops the columns that the caller does not use.
CREATE OR REPLACE FUNCTION spoor._events_query(
    events spoor._event_source, extras text[] DEFAULT '{}', all_rows boolean DEFAULT FALSE
)
RETURNS text
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    part record := spoor._event_expressions(events);
    joined text;
    key text;
    query text;
BEGIN
    IF events.sessions IS NOT NULL THEN
        SELECT * INTO joined, key FROM spoor._sessions_join(events);
    END IF;
    query := format('SELECT %s FROM %s WHERE %s', array_to_string(ARRAY[
        part.id || ' AS id',
        coalesce(quote_ident(events.id), part.id) || ' AS own_id',
        coalesce(part.actor, '0::bigint') || ' AS actor',
        coalesce(quote_ident(events.actor), 'NULL::text') || ' AS own_actor',
        coalesce(part.seconds, '0::float8') || ' AS seconds',
        coalesce(part.ts, 'NULL::timestamptz') || ' AS ts',
        coalesce(part.event, $sql$''::text$sql$) || ' AS event',
        coalesce(part.duration_ms, 'NULL::float8') || ' AS duration_ms',
        coalesce('coalesce(' || part.duration_ms || ' / 1000, 0)', '0::float8') || ' AS duration',
        coalesce(events.plan_ms, 'NULL::float8') || ' AS plan_ms',
        coalesce(events.parameters, 'NULL::text[]') || ' AS parameters',
        coalesce(events.tags, 'NULL::jsonb') || ' AS tags',
        coalesce(events.raw, 'NULL::text') || ' AS raw',
        CASE WHEN all_rows THEN part.usable || ' IS TRUE AS usable' END,
        key] || extras, ', '), events.source, CASE WHEN all_rows THEN 'TRUE' ELSE part.usable END);
    RETURN CASE WHEN joined IS NULL THEN query ELSE format(
        'SELECT events.*, placed.session, placed.confidence FROM (%s) AS events %s JOIN %s',
        query, CASE WHEN all_rows THEN 'LEFT' END, joined) END;
END
$$;

-- A summary row's counts: the source's rows, and those of them that _events_query leaves out.
CREATE OR REPLACE FUNCTION spoor._count_events(stream spoor._event_source, OUT events bigint, OUT unusable bigint)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
BEGIN
    IF stream.sessions IS NULL THEN
        EXECUTE format('SELECT count(*), count(*) FILTER (WHERE %s IS NOT TRUE) FROM %s',
                       (spoor._event_expressions(stream)).usable, stream.source) INTO events, unusable;
    ELSE
        events := spoor._count_rows(stream.source);
        EXECUTE format('SELECT %s - count(*) FROM (%s) AS events', events, spoor._events_query(stream)) INTO unusable;
    END IF;
END
$$;

CREATE OR REPLACE FUNCTION spoor._no_events(source regclass)
RETURNS void
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RAISE no_data_found USING
        MESSAGE = format('%s has no usable event to train on', source),
        HINT = 'A row needs an actor, an event and a finite time. Pass actor => NULL or '
               'ts => NULL for a column that is empty.';
END
$$;
