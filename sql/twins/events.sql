-- A synthetic twin of an events table.

-- A work table of the events to learn from: those of whole actors, chosen by a hash, until there are max_rows.
-- No actor gives more than a tenth of these, so that one crawler cannot crowd out the rest.
CREATE OR REPLACE FUNCTION spoor._sample_of_actors(stream spoor._event_source, max_rows bigint, seed bigint)
RETURNS regclass
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    holes text[] := ARRAY[
        'events', spoor._events_query(stream),
        'lot', format('hashint8extended(actor, %L)', seed),
        'most', (max_rows / 10)::text,
        'max_rows', max_rows::text,
        'session', CASE WHEN stream.sessions IS NULL THEN 'actor' ELSE 'session' END,
        'utc_offset', spoor._utc_offset_expression(stream.source, stream.ts, 'ts')];
    last_lot bigint;
BEGIN
    EXECUTE spoor._fill($sql$
        WITH actors AS (
            SELECT {lot} AS lot, least(count(*), {most}) AS size FROM ({events}) AS events
            WHERE actor IS NOT NULL GROUP BY actor
        ), running AS (
            SELECT lot, sum(size) OVER (ORDER BY lot) - size AS earlier FROM actors
        )
        SELECT max(lot) FROM running WHERE earlier < {max_rows}
    $sql$, VARIADIC holes) INTO last_lot;
    PERFORM spoor._no_events(stream.source) WHERE last_lot IS NULL;
    RETURN spoor._work_table(spoor._fill($sql$
        SELECT * FROM (
            SELECT actor, {session} AS session, seconds, {utc_offset} AS utc_offset, event,
                   row_number() OVER (PARTITION BY actor ORDER BY seconds, own_id) AS place
            FROM ({events}) AS events WHERE {lot} <= {last_lot}
        ) AS placed
        WHERE place <= {most}
    $sql$, VARIADIC holes || ARRAY['last_lot', quote_literal(last_lot)]));
END
$$;

-- Returns the summary, with the new version's number.
CREATE OR REPLACE FUNCTION spoor._train_events(model text, stream spoor._event_source, max_rows bigint, seed bigint)
RETURNS jsonb
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
SET enable_nestloop = off
AS $$
DECLARE
    settings jsonb := spoor._stored_columns(stream)
        || jsonb_build_object('sessions', stream.sessions, 'max_rows', max_rows, 'seed', seed);
    total record;
    trained jsonb;
    summary jsonb;
    draft bigint;
BEGIN
    PERFORM spoor._check_limits(settings, '{"max_rows": [100, 1e7]}');
    total := spoor._count_events(stream);
    trained := spoor._kernel('twins.routines.train', jsonb_build_object(
        'sample', spoor._sample_of_actors(stream, max_rows, seed), 'has_times', stream.ts IS NOT NULL));
    summary := (trained -> 'counts') || jsonb_build_object(
        'left_out', total.events - total.unusable - (trained #> '{counts, events}')::bigint,
        'unusable', total.unusable);
    draft := spoor._draft_version('events', stream.source, settings, trained -> 'parameters');
    RETURN summary || jsonb_build_object('version', spoor._publish_version(draft, model, summary));
END
$$;

CREATE OR REPLACE FUNCTION spoor.train_events(
    model text,
    source regclass,
    sessions regclass DEFAULT NULL,
    max_rows bigint DEFAULT 500000,
    seed bigint DEFAULT 0,
    id text DEFAULT '',
    actor text DEFAULT '',
    ts text DEFAULT '',
    event text DEFAULT ''
)
RETURNS TABLE (
    version integer, events bigint, actors bigint, sessions bigint, names bigint, rare bigint,
    left_out bigint, unusable bigint
)
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._require_python('spoor.train_events'), spoor._check_model_name(model, 'events');
    SELECT * FROM jsonb_to_record(spoor._train_events(
        model, spoor._find_ordered_events(source, id, actor, ts, event, sessions), max_rows, seed
    )) AS summary (
        version integer, events bigint, actors bigint, sessions bigint, names bigint, rare bigint,
        left_out bigint, unusable bigint);
$$;
COMMENT ON FUNCTION spoor.train_events IS
'Learns a synthetic twin of an events table: the order of events, the pauses, and when actors arrive and
come back. Without `sessions`, all of an actor''s events are one session. The model holds no actor, no
other column, and no event that fewer than five actors have: `rare` counts the rows whose event got a
stand-in. `left_out` counts the rows beyond a sample of max_rows, and those later in a session, or in later
sessions, than five actors reach.';

CREATE OR REPLACE FUNCTION spoor._check_event_twin_arguments(given jsonb)
RETURNS void
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT spoor._check_limits(given, '{"actors": [0, 1e15]}') $$;

CREATE OR REPLACE FUNCTION spoor.generate_events(model text, actors bigint, seed bigint DEFAULT 0)
RETURNS TABLE (id bigint, actor bigint, ts timestamptz, event text, session bigint)
LANGUAGE sql STABLE PARALLEL UNSAFE
AS $$
    SELECT pg_catalog.generate_series(chunk[1]::bigint, chunk[2]::bigint), pg_catalog.unnest(chunk[3]::bigint[]),
           pg_catalog.to_timestamp(pg_catalog.float8div(pg_catalog.unnest(chunk[4]::bigint[]), 1e6)),
           pg_catalog.unnest(chunk[5]::pg_catalog.text[]), pg_catalog.unnest(chunk[6]::bigint[])
    FROM (SELECT spoor._chunks(spoor._generator('generate_events'), (
        SELECT pg_catalog.to_jsonb(given) FROM (SELECT model, actors, seed) AS given))) AS chunks (chunk)
$$;
COMMENT ON FUNCTION spoor.generate_events IS
'The events of any number of new actors, from a model of spoor.train_events, over the period of the real
ones. Rows come actor by actor, each in order of time. ts is NULL if the source had no times.';
