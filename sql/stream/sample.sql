-- The sample that sessions are trained on.

-- The places where slices start: evenly spread markers, labelled ones where there are any.
CREATE OR REPLACE FUNCTION spoor._slice_starts(markers regclass, slices integer)
RETURNS TABLE (n bigint, place text, starts bigint)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN QUERY EXECUTE format($sql$
        WITH numbered AS (
            SELECT *, row_number() OVER (ORDER BY actor, seconds, tie) AS n FROM %1$s
        ), starts AS (
            SELECT DISTINCT unnest(percentile_disc(ARRAY(
                SELECT generate_series(0, %2$s - 1) / %2$s::float8)) WITHIN GROUP (ORDER BY n)) AS n
            FROM numbered
            WHERE label IS NOT NULL OR (SELECT count(label) = 0 FROM numbered)
        )
        SELECT n, format('(%%s, %%L, %%L)', actor, seconds, tie), count(*) OVER ()
        FROM starts JOIN numbered USING (n) ORDER BY n
    $sql$, markers, slices);
END
$$;

-- The place that is `steps` markers after `place`, or the last if there are fewer.
CREATE OR REPLACE FUNCTION spoor._slice_end(markers text, place text, steps bigint)
RETURNS text
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    last text;
BEGIN
    EXECUTE format($sql$
        SELECT format('(%%s, %%L, %%L)', actor, seconds, tie)
        FROM (SELECT actor, seconds, tie FROM (%s) AS markers WHERE (actor, seconds, tie) > %s
              ORDER BY 1, 2, 3 LIMIT %s) AS next
        ORDER BY actor DESC, seconds DESC, tie DESC LIMIT 1
    $sql$, markers, place, steps) INTO last;
    RETURN coalesce(last, place);
END
$$;

-- Which of a few slices of the stream a row of `events` is in, as an SQL expression, or NULL where
-- the whole source is small enough. `events` is an _events_query with the column `tie`. One row in
-- 256, chosen by its id, maps the stream. About `most` of those markers at most are gathered from shards.
CREATE OR REPLACE FUNCTION spoor._slice_expression(
    events text, size integer, seed bigint, has_labels boolean, distributed boolean, most integer DEFAULT 16384,
    OUT slice text, OUT usable bigint
)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET extra_float_digits = 1
AS $$
DECLARE
    every CONSTANT integer := 256;
    markers text := format(
        'SELECT actor, seconds, tie, label, hashint8extended(id, %2$s) / %3$s AS luck FROM (%1$s) AS events'
        ' WHERE hashint8extended(id, %2$s) %% %3$s = 0', events, seed, every);
    kept regclass := CASE WHEN NOT distributed THEN spoor._work_table(markers) END;
    few regclass;
    found bigint;
    labelled bigint;
BEGIN
    markers := coalesce('TABLE ' || kept, markers);
    EXECUTE format('SELECT count(*), count(label) FROM (%s) AS markers', markers) INTO found, labelled;
    usable := found * every;
    IF usable > size THEN
        few := spoor._work_table(format(
            'SELECT actor, seconds, tie, label FROM (%s) AS markers'
            ' WHERE abs(luck %% CASE WHEN label IS NULL THEN %s ELSE %s END) < %s',
            markers, found, greatest(labelled, 1), most));
        IF has_labels AND labelled = 0 THEN
            EXECUTE format(
                'INSERT INTO %s SELECT actor, seconds, tie, label FROM (%s) AS events'
                ' WHERE label IS NOT NULL ORDER BY 1, 2, 3 LIMIT 1', few, events);
        END IF;
        SELECT 'CASE ' || string_agg(format(
            'WHEN (actor, seconds, tie) >= %s AND (actor, seconds, tie) <= %s THEN %s', place,
            spoor._slice_end(CASE WHEN found <= most THEN 'TABLE ' || few ELSE markers END,
                             place, size / every / starts),
            n), ' ' ORDER BY n) || ' END'
        INTO slice FROM spoor._slice_starts(few, 8);
    END IF;
    PERFORM spoor._drop_tables(kept, few);
END
$$;

-- A work table with the columns of an _events_query. Each slice of an actor is an actor there, and an
-- id that is no integer becomes its rank. An array of such an id compares as ORDER BY would, whatever its type.
-- `usable` counts the source's usable rows: exactly if they were all taken, else by estimate.
CREATE OR REPLACE FUNCTION spoor._sample_events(
    source regclass, settings jsonb, size integer, OUT sample regclass, OUT sampled bigint, OUT usable bigint
)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET extra_float_digits = 1
AS $$
DECLARE
    is_integer boolean := spoor._is_integer(spoor._column_type(source, settings ->> 'id'));
    distributed boolean := spoor._is_distributed(source);
    events text := format('SELECT *, %s AS tie FROM (%s) AS events',
        CASE WHEN is_integer THEN 'id' ELSE 'ARRAY[own_id]' END, spoor._events_query(source, settings));
    slice text;
BEGIN
    SELECT * INTO slice, usable
    FROM spoor._slice_expression(
        events, size, coalesce((settings ->> 'seed')::bigint, 0), settings ->> 'labels' IS NOT NULL, distributed);
    -- OFFSET 0 has each column computed once, but would keep the filter from the shards.
    sample := spoor._work_table(format($sql$
        SELECT %4$s AS id, hashint8extended(actor, %1$s) AS actor, seconds, duration, event, label, words, key
        FROM (%2$s %3$s) AS events WHERE %1$s IS NOT NULL
    $sql$, coalesce(slice, '0'), events, CASE WHEN NOT distributed THEN 'OFFSET 0' END,
    CASE WHEN is_integer THEN 'id' ELSE 'row_number() OVER (ORDER BY own_id)' END));
    sampled := spoor._count_rows(sample);
    usable := CASE WHEN slice IS NULL THEN sampled ELSE usable END;
END
$$;

-- Whether ts is an event's start or its end, and the unit of a bare number of a duration.
-- An actor does one thing at a time, so the right reading is the one under which events
-- overlap least; a smaller unit always overlaps less, so it is taken only if seconds clearly fail.
CREATE OR REPLACE FUNCTION spoor._settle_durations(source regclass, sample regclass, settings jsonb)
RETURNS jsonb
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    unit_is_open boolean;
    reading record;
BEGIN
    IF settings ->> 'duration' IS NULL THEN
        RETURN settings;
    END IF;
    unit_is_open := spoor._is_number(spoor._column_type(source, settings ->> 'duration'))
                    AND spoor._duration_unit(settings) IS NULL;
    EXECUTE format($sql$
        WITH steps AS (
            SELECT seconds - lag(seconds) OVER stream AS step, duration, lag(duration) OVER stream AS earlier
            FROM %s WINDOW stream AS (PARTITION BY actor ORDER BY seconds, id)
        ), readings AS (
            SELECT marks, unit, scale, avg((scale * CASE marks WHEN 'end' THEN duration ELSE earlier END
                > step + (SELECT least(min(step), 1) FROM steps WHERE step > 1e-6))::integer) AS overlap
            FROM steps, unnest('{end, start}'::text[]) AS marks,
                 (VALUES ('s', 1::float8), ('ms', 1e-3)) AS units (unit, scale)
            WHERE $1 IN ('auto', marks) AND ($2 OR unit = 's')
            GROUP BY marks, unit, scale
        )
        SELECT * FROM readings
        ORDER BY overlap + CASE unit WHEN 's' THEN 0 ELSE 0.1 END, marks, scale DESC LIMIT 1
    $sql$, sample) INTO reading USING settings ->> 'ts_marks', unit_is_open;

    IF unit_is_open THEN
        EXECUTE format('UPDATE %s SET duration = duration * $1', sample) USING reading.scale;
        settings := settings || jsonb_build_object('duration_unit', reading.unit);
    END IF;
    RETURN settings || jsonb_build_object('ts_marks', reading.marks);
END
$$;

CREATE OR REPLACE FUNCTION spoor._extend_vocabulary(version_id bigint, events text)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    -- A table first, since an INSERT cannot scan in parallel.
    seen regclass := spoor._work_table(format('SELECT event FROM (%s) AS events GROUP BY 1', events));
BEGIN
    EXECUTE format($sql$
        WITH known AS (SELECT token, event FROM spoor._vocabulary WHERE version_id = $1)
        INSERT INTO spoor._vocabulary (version_id, token, event)
        SELECT $1, (SELECT count(*) FROM known) + row_number() OVER (ORDER BY event), event
        FROM (SELECT event FROM %s EXCEPT SELECT event FROM known) AS unknown
    $sql$, seen) USING version_id;
    PERFORM spoor._drop_tables(seen);
END
$$;

-- A query like `events` with the token of each event under a model; 0 if it has none.
CREATE OR REPLACE FUNCTION spoor._tokens_query(events text, version_id bigint)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format($sql$
        SELECT id, actor, seconds, duration, label, words, key, coalesce(token, 0) AS token
        FROM (%s) AS events
        -- Grouping keeps the planner from probing the table once for each event.
        LEFT JOIN (SELECT event, min(token) AS token FROM spoor._vocabulary
                   WHERE version_id = %s GROUP BY event) AS vocabulary USING (event)
    $sql$, events, version_id)
$$;

-- What labels say of each gap. Rows between two with one label share it. Where labels come as
-- whole sessions dotted among unknown rows, the edges of a labelled run are boundaries too.
CREATE OR REPLACE FUNCTION spoor._truth_of_labels(labels bigint[], marks integer[])
RETURNS integer[]
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    truth integer[] := array_fill(-1, ARRAY[cardinality(labels)]);
    last_labelled integer;
    edges integer[] := '{}';
    openings integer := 0;
    interruptions integer := 0;
BEGIN
    FOR i IN 1..cardinality(labels) LOOP
        IF marks[i] = 2 THEN
            last_labelled := NULL;
        ELSIF (labels[i] IS NULL) <> (labels[i - 1] IS NULL) THEN
            edges := edges || i;
            openings := openings + (labels[i] IS NOT NULL)::integer;
        END IF;
        CONTINUE WHEN labels[i] IS NULL;
        IF labels[i] = labels[last_labelled] THEN
            interruptions := interruptions + (last_labelled < i - 1)::integer;
            FOR j IN last_labelled + 1..i LOOP
                truth[j] := 0;
            END LOOP;
        ELSIF marks[i] = 2 OR last_labelled = i - 1 THEN
            truth[i] := 1;
        END IF;
        last_labelled := i;
    END LOOP;

    IF interruptions = 0 AND 3 * openings > cardinality(edges) AND 0 = ANY(truth) THEN
        FOR edge IN 1..cardinality(edges) LOOP
            truth[edges[edge]] := 1;
        END LOOP;
    END IF;
    RETURN truth;
END
$$;

CREATE OR REPLACE FUNCTION spoor._sample_stream(sample regclass, settings jsonb, version_id bigint)
RETURNS spoor._stream
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    stream spoor._stream;
    labels bigint[];
BEGIN
    EXECUTE format(
        'SELECT array_agg(token), array_agg(gap), array_agg(%s), array_agg(%s), array_agg(label) FROM (%s) AS gaps',
        spoor._mark_expression(settings, 'splitting'), spoor._mark_expression(settings, 'training'),
        spoor._gaps_query(spoor._tokens_query(format('TABLE %s', sample), version_id), settings))
    INTO stream.tokens, stream.gaps, stream.marks, stream.taught, labels;
    stream.truth := CASE WHEN settings ->> 'labels' IS NULL THEN array_fill(-1, ARRAY[cardinality(labels)])
                         ELSE spoor._truth_of_labels(labels, stream.marks) END;
    RETURN stream;
END
$$;
