-- Where events come from. A column argument is a name, NULL for "there is none", or '' (the
-- default, which no column can be called) for "the model's, or else the one with a usual name".

-- The columns that could be the 'id', 'actor', 'ts', 'event' or 'duration', best first. A column called
-- actor or ts is the only one, as is one called event beside them. Times may be known by their type.
CREATE OR REPLACE FUNCTION spoor._likely_columns(source regclass, part text, taken text[])
RETURNS text[]
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH usual AS MATERIALIZED (
        SELECT CASE part
            WHEN 'actor' THEN spoor._usual_columns(source, 'user') || spoor._usual_columns(source, 'visitor')
            ELSE spoor._usual_columns(source, part) END AS names
    ), ranked AS (
        SELECT attname, array_position(names, attname::text COLLATE "default") AS place, attnum, CASE
            WHEN attname = part AND (part IN ('id', 'actor', 'ts') OR part = 'event' AND has_actor) THEN 1
            WHEN part = 'id' AND EXISTS (
                SELECT FROM pg_constraint WHERE conrelid = source AND contype = 'p' AND conkey = ARRAY[attnum]) THEN 2
            WHEN (part, spoor._bare_name(attname)) IN (('id', 'id'), ('duration', 'durationms')) THEN 3
            WHEN attname = ANY(names) THEN CASE spoor._bare_name(attname) WHEN 'date' THEN 5 ELSE 3 END
            WHEN part = 'ts' AND atttypid = ANY('{timestamp, timestamptz}'::regtype[]) THEN 4 END AS rank
        FROM pg_attribute, usual, (SELECT 'actor' = ANY(spoor._column_names(source))) AS named (has_actor)
        WHERE attrelid = source AND attnum > 0 AND NOT attisdropped
          AND (attname = part OR part = 'id' OR array_position(taken, attname::text COLLATE "default") IS NULL)
    )
    SELECT array_agg(attname::text ORDER BY place, attnum) FROM ranked WHERE rank = (SELECT min(rank) FROM ranked)
$$;

-- Of several columns with usual names, the first that is filled nearly as often as any. So a user_id
-- that anonymous visitors lack gives way to a visitor_id.
CREATE OR REPLACE FUNCTION spoor._fullest_column(source regclass, names text[])
RETURNS text
LANGUAGE plpgsql STABLE PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    nearly CONSTANT float8 := 0.9;
    readable text[] := ARRAY(SELECT name FROM unnest(names) AS name WHERE has_column_privilege(source, name, 'SELECT'));
    blanks text[] := spoor._defined_list('missing_ids') || spoor._defined_list('vague_events');
    filled bigint[];
BEGIN
    IF cardinality(readable) < 2 THEN
        RETURN coalesce(readable[1], names[1]);
    END IF;
    EXECUTE format('SELECT ARRAY[%s] FROM %s', (
        SELECT string_agg(format('count(*) FILTER (WHERE %I::text COLLATE "C" <> ALL(%L))', name, blanks), ', ')
        FROM unnest(readable) AS name), source) INTO filled;
    RETURN (SELECT name FROM unnest(readable, filled) WITH ORDINALITY AS columns (name, times, place)
            WHERE times >= nearly * (SELECT max(n) FROM unnest(filled) AS n) ORDER BY place LIMIT 1);
END
$$;

-- The column for one part of an event. One that is not needed is NULL if it is missing or ambiguous.
CREATE OR REPLACE FUNCTION spoor._find_column(
    source regclass, part text, given text, is_needed boolean, taken text[] DEFAULT '{}'
)
RETURNS text
LANGUAGE plpgsql STABLE PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    likely text[];
    fullest text;
BEGIN
    IF given IS DISTINCT FROM '' THEN
        PERFORM spoor._column_type(source, given) WHERE given IS NOT NULL;
        RETURN given;
    END IF;
    likely := spoor._likely_columns(source, part, taken);
    IF cardinality(likely) = 1 THEN
        RETURN likely[1];
    ELSIF part IN ('actor', 'event') AND likely IS NOT NULL OR likely <@ spoor._usual_columns(source, part) THEN
        fullest := spoor._fullest_column(source, likely);
        IF part = 'actor' AND likely && spoor._usual_columns(source, 'user')
           AND likely && spoor._usual_columns(source, 'visitor') THEN
            RAISE NOTICE 'the actor is %, and visitors are not tied to users', fullest
                USING HINT = 'Name the actor to silence this. spoor.tie_visitors ties them.';
        END IF;
        RETURN fullest;
    ELSIF NOT is_needed THEN
        RETURN NULL;
    ELSIF likely IS NOT NULL THEN
        RAISE ambiguous_column USING
            MESSAGE = format('the %s of %s could be %s', part, source, array_to_string(likely, ' or ')),
            HINT = format('Name one, as in %s => %L.', part, likely[1]);
    END IF;
    RAISE undefined_column USING
        MESSAGE = format('%s has no column %s', source, part),
        HINT = format('Its columns are %s. Name one, as in %s => ''name''%s.',
                      array_to_string(spoor._column_names(source), ', '), part,
                      CASE WHEN part IN ('actor', 'ts') THEN ', or pass NULL if there is none' END);
END
$$;

-- A column of a loaded query log, if the source has it with that type and the caller may read it.
CREATE OR REPLACE FUNCTION spoor._log_column(source regclass, wanted text, wanted_type regtype)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT wanted FROM pg_attribute
    WHERE attrelid = source AND attname = wanted AND atttypid = wanted_type
      AND has_column_privilege(source, attnum, 'SELECT')
$$;

-- The units under which a column's epoch numbers are dates between 1973 and 5138, commonest first.
CREATE OR REPLACE FUNCTION spoor._epoch_units(source regclass, ts text)
RETURNS text[]
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
DECLARE
    units text[];
BEGIN
    IF spoor._column_type(source, ts) NOT IN ('smallint'::regtype, 'integer'::regtype) THEN
        EXECUTE format($sql$
            SELECT array_agg(('{s, ms, us, ns}'::text[])[size + 1] ORDER BY times DESC, size)
            FROM (SELECT width_bucket(%1$I::float8, '{1e11, 1e14, 1e17}'::float8[]) AS size, count(*) AS times FROM %2$s
                  WHERE abs(%1$I::float8) < 1e20::float8 AND %1$I <> 0 GROUP BY 1) AS sizes
        $sql$, ts, source) INTO units;
    END IF;
    RETURN units;
END
$$;

-- A whole column has one unit.
CREATE OR REPLACE FUNCTION spoor._epoch_unit(source regclass, ts text)
RETURNS text
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT coalesce((spoor._epoch_units(source, ts))[1], 's') $$;

-- Fills in whether ts is an event's start or its end, and the unit of a duration that is a bare number.
-- An actor does one thing at a time, so the right reading is the one under which events overlap least.
-- A smaller unit always overlaps less, so it is taken only if seconds clearly fail.
CREATE OR REPLACE FUNCTION spoor._settle_durations(INOUT events spoor._event_source, unit_is_open boolean)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
DECLARE
    unplaced spoor._event_source := events;
    best record;
BEGIN
    unplaced.sessions := NULL;
    EXECUTE format($sql$
        WITH sample AS MATERIALIZED (
            SELECT actor, seconds, id, duration FROM (%s) AS events ORDER BY 1, 2, 3 LIMIT 20000
        ), steps AS (
            SELECT seconds - lag(seconds) OVER stream AS step, duration, lag(duration) OVER stream AS earlier
            FROM sample WINDOW stream AS (PARTITION BY actor ORDER BY seconds, id)
        ), readings AS (
            SELECT marks, unit, scale, avg((scale * CASE marks WHEN 'end' THEN duration ELSE earlier END
                > step + (SELECT least(min(step), 1) FROM steps WHERE step > 1e-6))::integer) AS overlap
            FROM steps, unnest('{end, start}'::text[]) AS marks,
                 (VALUES ('s', 1::float8), ('ms', 1e-3)) AS units (unit, scale)
            WHERE marks = coalesce(%L, marks) AND (%L OR unit = 's')
            GROUP BY marks, unit, scale
        )
        SELECT * FROM readings
        ORDER BY overlap + CASE unit WHEN 's' THEN 0 ELSE 0.1 END, marks, scale DESC LIMIT 1
    $sql$, spoor._events_query(unplaced), events.ts_marks, unit_is_open) INTO best;
    events.ts_marks := coalesce(events.ts_marks, best.marks, 'end');
    events.duration_unit := CASE WHEN unit_is_open THEN coalesce(best.unit, 's') ELSE events.duration_unit END;
END
$$;

-- Resolves a function's arguments.
--   needs     the parts for which finding no column, or several, is an error. By default these are
--             ts and event, and actor unless there are sessions.
--   ts_marks  'auto' has it worked out, at the cost of a scan.
--   model     gives the columns that are not named. Without one, so does the record of how `sessions` was made.
--   ts_unit   saves the scan for the unit of epoch numbers.
--   in_row_order  allows a source with neither ids nor times.
CREATE OR REPLACE FUNCTION spoor._find_events(
    source regclass, id text DEFAULT '', actor text DEFAULT '', ts text DEFAULT '', event text DEFAULT '',
    duration text DEFAULT NULL, sessions regclass DEFAULT NULL, needs text[] DEFAULT NULL,
    duration_unit text DEFAULT NULL, ts_marks text DEFAULT NULL, model spoor._model_versions DEFAULT NULL,
    ts_unit text DEFAULT NULL, in_row_order boolean DEFAULT FALSE, OUT events spoor._event_source
)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    known spoor._event_source := spoor._events_in(source, model.settings - 'sessions');
    taken text[] := ARRAY[actor, ts, event, duration];
    made spoor._session_outputs;
    present text[] := spoor._column_names(source);
    unit_is_open boolean;
BEGIN
    PERFORM spoor._check_source(source), spoor._choice('ts_marks', coalesce(ts_marks, 'auto'), '{auto, start, end}'),
            spoor._choice('duration_unit', coalesce(duration_unit, 'auto'), '{auto, s, ms, us}');
    needs := coalesce(needs, '{ts, event}'::text[] || CASE WHEN sessions IS NULL THEN '{actor}'::text[] END);
    IF model.settings IS NOT NULL THEN
        id := CASE WHEN id = '' AND known.id = ANY(present) THEN known.id ELSE id END;
        actor := CASE actor WHEN '' THEN known.actor ELSE actor END;
        ts := CASE ts WHEN '' THEN known.ts ELSE ts END;
        event := CASE event WHEN '' THEN known.event ELSE event END;
        duration := CASE duration WHEN '' THEN known.duration ELSE duration END;
    ELSIF sessions IS NOT NULL THEN
        made := spoor._session_output(sessions);
        known := spoor._events_in(source, made.columns);
        id := CASE WHEN id = '' AND known.id = ANY(present) THEN known.id ELSE id END;
        actor := CASE WHEN actor = '' AND known.actor = ANY(present) THEN known.actor ELSE actor END;
        ts := CASE WHEN ts = '' AND known.ts = ANY(present) THEN known.ts ELSE ts END;
        event := CASE WHEN event = '' AND known.event = ANY(present) AND 'event' <> ALL(present) THEN known.event
            ELSE event END;
        duration := CASE WHEN duration = '' AND known.duration = ANY(present) THEN known.duration ELSE duration END;
        -- Sessions that were found without times need none to be read.
        needs := CASE WHEN made.columns @> '{"ts": null}' THEN array_remove(needs, 'ts') ELSE needs END;
    END IF;
    IF sessions IS NOT NULL THEN
        PERFORM spoor._column_type(sessions, 'session');
        IF spoor._column_names(sessions) @> '{ts}' AND NOT spoor._column_names(sessions) @> '{id}' THEN
            id := NULL;
            needs := needs || spoor._column_names(sessions);
        ELSE
            PERFORM spoor._column_type(sessions, 'id'),
                    spoor._require(id IS NOT NULL, format('%s has ids, so id cannot be NULL', sessions));
            needs := needs || '{id}';
        END IF;
    END IF;

    events.source := source;
    events.sessions := sessions;
    events.id := spoor._find_column(source, 'id', id, 'id' = ANY(needs));
    events.actor := spoor._find_column(source, 'actor', actor, 'actor' = ANY(needs), taken);
    events.ts := spoor._find_column(source, 'ts', ts, 'ts' = ANY(needs), taken);
    events.event := spoor._find_column(source, 'event', event, 'event' = ANY(needs), taken);
    events.duration := spoor._find_column(source, 'duration', duration, FALSE, taken);
    events.plan_ms := spoor._log_column(source, 'plan_ms', 'float8');
    events.parameters := spoor._log_column(source, 'parameters', 'text[]');
    events.tags := spoor._log_column(source, 'tags', 'jsonb');
    events.raw := spoor._log_column(source, 'raw', 'text');
    PERFORM spoor._require(coalesce(events.id, events.ts) IS NOT NULL OR in_row_order,
        format('%s has neither an id nor a time to order its rows by', source),
            'Name one, as in id => ''name'' or ts => ''name''.');

    IF events.ts IS NOT NULL AND spoor._is_number(spoor._column_type(source, events.ts)) THEN
        events.ts_unit := coalesce(ts_unit, spoor._epoch_unit(source, events.ts));
    END IF;
    IF events.duration IS NOT NULL THEN
        events.duration_unit := coalesce(
            nullif(duration_unit, 'auto'), CASE events.duration WHEN known.duration
                THEN nullif(known.duration_unit, 'auto') END,
            substring(lower(events.duration) FROM '(?:^|_|^duration)(s|ms|us)$'));
        events.ts_marks := coalesce(nullif(ts_marks, 'auto'), CASE
            WHEN (events.ts, events.duration) = (known.ts, known.duration) THEN nullif(known.ts_marks, 'auto') END);
        unit_is_open := events.duration_unit IS NULL AND spoor._is_number(spoor._column_type(source, events.duration));
        IF events.ts IS NOT NULL AND (unit_is_open OR ts_marks = 'auto' AND events.ts_marks IS NULL) THEN
            events := spoor._settle_durations(events, unit_is_open);
        END IF;
    END IF;
    PERFORM spoor._event_expressions(events);   -- It checks the columns' types.
END
$$;

-- What a model's settings keep of its source, for _find_events to read again.
CREATE OR REPLACE FUNCTION spoor._stored_columns(events spoor._event_source)
RETURNS jsonb
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT to_jsonb(events) - '{source, sessions, plan_ms, parameters, tags, raw, has_blanks}'::text[] $$;

-- The same events in another table that has their columns, such as a shard.
CREATE OR REPLACE FUNCTION spoor._events_in(source regclass, stored_columns jsonb)
RETURNS spoor._event_source
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT jsonb_populate_record(NULL::spoor._event_source, stored_columns || jsonb_build_object('source', source))
$$;
