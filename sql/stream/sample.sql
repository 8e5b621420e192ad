-- The sample that sessions are trained on.

-- The places where slices start: evenly spread markers, labelled ones where there are any.
CREATE OR REPLACE FUNCTION spoor._slice_starts(markers regclass, slices integer)
RETURNS TABLE (n bigint, actor bigint, place text, starts bigint)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN QUERY EXECUTE spoor._fill($sql$
        WITH numbered AS (
            SELECT *, row_number() OVER (ORDER BY actor, seconds, tie) AS n FROM {markers}
        ), starts AS (
            SELECT DISTINCT unnest(percentile_disc(ARRAY(
                SELECT generate_series(0, {slices} - 1) / {slices}::float8)) WITHIN GROUP (ORDER BY n)) AS n
            FROM numbered
            WHERE label IS NOT NULL OR (SELECT count(label) = 0 FROM numbered)
        )
        SELECT n, actor::bigint, format('(%s, %L, %L)', actor, seconds, tie), count(*) OVER ()
        FROM starts JOIN numbered USING (n) ORDER BY n
    $sql$, 'markers', markers::text, 'slices', slices::text);
END
$$;

-- The marker that is `steps` after `start`, or the last if there are fewer. NULLs if there is none.
CREATE OR REPLACE FUNCTION spoor._slice_end(markers text, start text, steps bigint, OUT actor bigint, OUT place text)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    EXECUTE format($sql$
        SELECT actor, format('(%%s, %%L, %%L)', actor, seconds, tie)
        FROM (SELECT actor, seconds, tie FROM (%s) AS markers WHERE (actor, seconds, tie) > %s
              ORDER BY 1, 2, 3 LIMIT %s) AS next
        ORDER BY actor DESC, seconds DESC, tie DESC LIMIT 1
    $sql$, markers, start, steps) INTO actor, place;
END
$$;

-- Which of a few slices of the stream a row of `events` is in, as an SQL expression, or NULL where
-- the whole source is small enough. `events` is a _sequences_query with the column `tie`. One row in
-- 256, chosen by its id, maps the stream. About `most` of those markers at most are gathered from shards.
-- `actors` holds the actors of all slices.
CREATE OR REPLACE FUNCTION spoor._slice_expression(
    events text, size integer, seed bigint, has_labels boolean, distributed boolean, most integer DEFAULT 16384,
    OUT slice text, OUT actors int8multirange, OUT usable bigint
)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET extra_float_digits = 1
AS $$
DECLARE
    every CONSTANT integer := 256;
    markers text := spoor._fill($sql$
        SELECT actor, seconds, tie, label, hashint8extended(id, {seed}) / {every} AS draw FROM ({events}) AS events
        WHERE hashint8extended(id, {seed}) % {every} = 0
    $sql$, 'events', events, 'seed', seed::text, 'every', every::text);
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
            ' WHERE abs(draw %% CASE WHEN label IS NULL THEN %s ELSE %s END) < %s',
            markers, found, greatest(labelled, 1), most));
        IF has_labels AND labelled = 0 THEN
            EXECUTE format(
                'INSERT INTO %s SELECT actor, seconds, tie, label FROM (%s) AS events'
                ' WHERE label IS NOT NULL ORDER BY 1, 2, 3 LIMIT 1', few, events);
        END IF;
        SELECT 'CASE ' || string_agg(format(
                   'WHEN (actor, seconds, tie) >= %s AND (actor, seconds, tie) <= %s THEN %s',
                   first.place, coalesce(last.place, first.place), n), ' ' ORDER BY n) || ' END',
               range_agg(int8range(first.actor, nullif(coalesce(last.actor, first.actor), 9223372036854775807), '[]'))
        INTO slice, actors
        FROM spoor._slice_starts(few, 8) AS first, spoor._slice_end(
            CASE WHEN found <= most THEN 'TABLE ' || few ELSE markers END, first.place, size / every / starts) AS last;
    END IF;
END
$$;

-- A work table with the columns of a _sequences_query. Each slice of an actor is an actor there, and an
-- id that is no integer becomes its rank. An array of such an id compares as ORDER BY would, whatever its type.
-- `usable` counts the source's usable rows: exactly if they were all taken, else by estimate.
CREATE OR REPLACE FUNCTION spoor._sample_events(
    events spoor._event_source, cuts spoor._known_cuts, size integer, seed bigint,
    OUT sample regclass, OUT sampled bigint, OUT usable bigint
)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET extra_float_digits = 1
AS $$
DECLARE
    is_integer boolean := spoor._has_integer_ids(events);
    distributed boolean := spoor._is_distributed(events.source);
    query text := format('SELECT *, %s AS tie FROM (%s) AS events',
        CASE WHEN is_integer THEN 'id' ELSE 'ARRAY[own_id]' END, spoor._sequences_query(events, cuts));
    slice text;
    actors int8multirange;
BEGIN
    SELECT * INTO slice, actors, usable
    FROM spoor._slice_expression(query, size, coalesce(seed, 0), cuts.labels IS NOT NULL, distributed);
    -- OFFSET 0 has each column computed once, but would keep the filter from the shards.
    sample := spoor._work_table(spoor._fill($sql$
        SELECT {id} AS id, hashint8extended(actor, {slice}) AS actor, seconds, duration, event, label, words, key
        FROM ({query} WHERE actor::bigint <@ {actors}::int8multirange {fence}) AS events WHERE {slice} IS NOT NULL
    $sql$, 'slice', coalesce(slice, '0'), 'query', query, 'fence', CASE WHEN NOT distributed THEN 'OFFSET 0' END,
    'id', CASE WHEN is_integer THEN 'id' ELSE 'row_number() OVER (ORDER BY own_id)' END,
    'actors', quote_literal(coalesce(actors, '{(,)}'))));
    sampled := spoor._count_rows(sample);
    usable := CASE WHEN slice IS NULL THEN sampled ELSE usable END;
END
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

CREATE OR REPLACE FUNCTION spoor._sample_stream(
    sample regclass, events spoor._event_source, cuts spoor._known_cuts, version_id bigint
)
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
        spoor._mark_expression(cuts, 'splitting'), spoor._mark_expression(cuts, 'training'),
        spoor._gaps_query(spoor._tokens_query(format('TABLE %s', sample), version_id), events, cuts))
    INTO stream.tokens, stream.gaps, stream.marks, stream.training_marks, labels;
    stream.truth := CASE WHEN cuts.labels IS NULL THEN array_fill(-1, ARRAY[cardinality(labels)])
                         ELSE spoor._truth_of_labels(labels, stream.marks) END;
    RETURN stream;
END
$$;
