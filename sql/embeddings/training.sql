-- Training skip-gram embeddings, and going on with new data.

DO $$
BEGIN
    IF to_regtype('spoor.embedding_summary') IS NULL THEN
        CREATE TYPE spoor.embedding_summary AS (
            version integer, events bigint, unusable bigint, used bigint, sessions bigint, vocabulary bigint,
            dimensions integer, min_count integer, epochs integer
        );
    END IF;
END
$$;

CREATE OR REPLACE FUNCTION spoor._check_embedding_settings(settings jsonb)
RETURNS void
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM spoor._require_python('skip-gram training');
    PERFORM spoor._check_ranges(settings, '{
        "dimensions": [1, 1000], "window_size": [1, 1000], "min_count": [1, 2147483647], "negatives": [1, 100],
        "subsample": [0, 1], "epochs": [1, 1000], "threads": [1, 64]
    }');
    PERFORM spoor._require(settings ->> name IS NOT NULL, format('%s must not be NULL', name))
    FROM unnest('{event, window_size, negatives, threads, seed}'::text[]) AS name;
    PERFORM spoor._require(jsonb_typeof(value) IN ('number', 'null') AND (key = 'subsample' OR value::text !~ '\.'),
                           format('%s cannot be %s', key, value))
    FROM jsonb_each(settings) WHERE key NOT IN ('session', 'event', 'id', 'ts', 'role');
END
$$;

-- Fills in the settings that were left NULL and depend on the number of events.
CREATE OR REPLACE FUNCTION spoor._embedding_defaults(settings jsonb, counts regclass)
RETURNS jsonb
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    events float8;
    kept float8;
BEGIN
    EXECUTE format('SELECT greatest(sum(count), 1) FROM %s', counts) INTO events;
    settings := jsonb_build_object(
        'min_count', CASE WHEN events < 1e3 THEN 1 WHEN events < 1e4 THEN 2 WHEN events < 1e6 THEN 5 ELSE 10 END,
        'epochs', least(greatest(round(1e6 / events), 5), 50)) || jsonb_strip_nulls(settings);
    EXECUTE format('SELECT greatest(count(*), 1) FROM %s WHERE count >= $1', counts)
    INTO kept USING (settings ->> 'min_count')::integer;
    RETURN jsonb_build_object(
        'dimensions', least(16 * ceil(kept ^ 0.25 / 1.5), 128), 'subsample', least(greatest(2 / kept, 1e-3), 1)
    ) || settings;
END
$$;

-- A work table of (token, event, count) from token 0: the events of the version `earlier`, then
-- the new ones that are common enough, commonest first.
CREATE OR REPLACE FUNCTION spoor._embedding_vocabulary(counts regclass, settings jsonb, earlier bigint)
RETURNS regclass
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = off
AS $$
DECLARE
    min_count integer := settings ->> 'min_count';
    dimensions integer := settings ->> 'dimensions';
    most integer := 250000000 / greatest(dimensions, 125);
    kept bigint;
    commonest bigint;
BEGIN
    EXECUTE format('SELECT count(*) FILTER (WHERE count >= $1), max(count) FROM %s', counts)
    INTO kept, commonest USING min_count;
    PERFORM spoor._require(
        kept > 0 OR earlier IS NOT NULL,
        format('min_count %s removes every event: the commonest occurs %s times', min_count, commonest),
        'Lower min_count, or make events more alike with spoor.path_template.');
    IF kept > most THEN
        RAISE program_limit_exceeded USING
            MESSAGE = format('%s distinct events reach min_count %s, and the limit at %s dimensions is %s',
                             kept, min_count, dimensions, most),
            HINT = 'Raise min_count, or make events more alike with spoor.path_template.';
    END IF;
    RETURN spoor._work_table(format($sql$
        SELECT (row_number() OVER (ORDER BY known.token, seen.count DESC, event) - 1)::integer AS token, event,
               coalesce(known.count, 0) + coalesce(seen.count, 0) AS count
        FROM %s AS seen
        FULL JOIN (SELECT token, event, count FROM spoor._embeddings WHERE version_id = %L::bigint) AS known
            USING (event)
        WHERE known.token IS NOT NULL OR seen.count >= %s
    $sql$, counts, earlier, min_count));
END
$$;

-- The next `size` rows of a version, for an update to start from.
CREATE OR REPLACE FUNCTION spoor._next_embeddings(version bigint, after bigint, size bigint)
RETURNS TABLE (token integer, vector bytea, context bytea)
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET enable_sort = off   -- Where the statistics do not know of the version, each call would sort all the rest.
SET jit = off
AS $$
    SELECT token, array_send(vector), context FROM spoor._embeddings
    WHERE version_id = version AND token > after ORDER BY token LIMIT size
$$;

-- Events whose sessions are in `sessions`, or else in the column `session`, which then stands as the actor.
-- `settings` names the columns. Times are looked for only where ids cannot be relied on for the order.
CREATE OR REPLACE FUNCTION spoor._session_events(source regclass, sessions regclass, settings jsonb)
RETURNS spoor._event_source
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    given spoor._event_source := spoor._events_in(source, settings);
    session text := coalesce(nullif(settings ->> 'session', ''), 'session');
BEGIN
    IF sessions IS NOT NULL THEN
        RETURN spoor._find_events(source, given.id, NULL, given.ts, given.event, sessions => sessions,
            needs => '{event}');
    ELSIF session = 'session' AND session <> ALL(spoor._column_names(source)) THEN
        RAISE undefined_column USING
            MESSAGE = format('%s has no column session', source),
            HINT = 'Pass sessions, an output of sessionize, or name the column with session => ....';
    ELSIF given.ts = '' AND spoor._find_column(source, 'id', given.id, FALSE) IS NOT NULL THEN
        given.ts := NULL;
    END IF;
    RETURN spoor._find_events(source, given.id, session, given.ts, given.event);
END
$$;

-- Fills a draft version with vectors, starting from those of the version `earlier`, and returns its summary.
CREATE OR REPLACE FUNCTION spoor._fill_embeddings(
    version_id bigint, source regclass, settings jsonb, earlier bigint DEFAULT NULL, sessions regclass DEFAULT NULL
)
RETURNS jsonb
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
#variable_conflict use_variable
DECLARE
    events spoor._event_source := spoor._session_events(source, sessions, settings);
    input record := spoor._engine_input(events, NULL);
    counts regclass := spoor._work_table(format(
        'SELECT CASE WHEN %s THEN %s END AS event, count(*) FROM %s GROUP BY 1',
        input.columns ->> 'usable', input.columns ->> 'event', input.source));
    unusable bigint;
    usable bigint;
    vocabulary regclass;
    summary jsonb;
BEGIN
    EXECUTE format('DELETE FROM %s WHERE event IS NULL RETURNING count', counts) INTO unusable;
    EXECUTE format('SELECT coalesce(sum(count), 0) FROM %s', counts) INTO usable;
    IF usable = 0 AND earlier IS NULL THEN
        RAISE no_data_found USING
            MESSAGE = format('%s has no usable event to train on', source),
            HINT = 'A row needs a session and an event.';
    END IF;
    settings := spoor._embedding_defaults(settings, counts);
    vocabulary := spoor._embedding_vocabulary(counts, settings, earlier);

    summary := spoor._kernel('embeddings.routines.train', jsonb_build_object(
        'version_id', version_id, 'earlier', earlier, 'given', settings, 'source', input.source,
        'columns', input.columns,
        'vocabulary', vocabulary));
    PERFORM spoor._drop_tables(input.work_table);
    UPDATE spoor._model_versions v
    SET parameters = settings - '{session, event, id, ts}'::text[],
        settings = v.settings || jsonb_build_object('session', events.actor, 'event', events.event, 'id', events.id,
            'ts', events.ts)
    WHERE v.id = version_id;
    RETURN summary || (settings - '{session, event, id, ts, threads, seed}'::text[])
        || jsonb_build_object('events', usable + coalesce(unusable, 0), 'unusable', coalesce(unusable, 0));
END
$$;

CREATE OR REPLACE FUNCTION spoor._publish_embeddings(
    model text, source regclass, sessions regclass, settings jsonb, earlier bigint
)
RETURNS SETOF spoor.embedding_summary
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    draft bigint;
    summary jsonb;
BEGIN
    PERFORM spoor._check_source(source);
    PERFORM spoor._check_embedding_settings(settings);
    draft := spoor._draft_version('embeddings', source, settings);
    summary := spoor._fill_embeddings(draft, source, settings, earlier, sessions);
    PERFORM spoor._note_learnt_rows(draft, source, 'TRUE', NULL, earlier, sessions);
    summary := summary || jsonb_build_object('version', spoor._publish_version(draft, model, summary));
    RETURN NEXT jsonb_populate_record(NULL::spoor.embedding_summary, summary);
END
$$;

CREATE OR REPLACE FUNCTION spoor.train_embeddings(
    model text,
    source regclass,
    session text DEFAULT '',
    event text DEFAULT '',
    id text DEFAULT '',
    dimensions integer DEFAULT NULL,
    window_size integer DEFAULT 5,
    min_count integer DEFAULT NULL,
    epochs integer DEFAULT NULL,
    threads integer DEFAULT 1,
    negatives integer DEFAULT 5,
    subsample double precision DEFAULT NULL,
    seed bigint DEFAULT 0,
    ts text DEFAULT '',
    sessions regclass DEFAULT NULL
)
RETURNS SETOF spoor.embedding_summary
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._check_model_name(model, 'embeddings'),
           spoor._require(sessions IS NOT NULL OR session IS NOT NULL, 'session must not be NULL'),
           spoor._require(sessions IS NULL OR coalesce(session, '') = '', 'give session or sessions, not both');
    SELECT * FROM spoor._publish_embeddings(model, source, sessions, (
        SELECT to_jsonb(arguments) FROM (
            SELECT session, event, id, ts, dimensions, window_size, min_count, epochs, threads, negatives,
                   subsample, seed
        ) AS arguments
    ), NULL)
$$;
COMMENT ON FUNCTION spoor.train_embeddings IS
'Trains skip-gram vectors for the events in sessions, which are those of sessions, an output of
sessionize, or else of the column session. Events are ordered by ts, then by id; with the column
session and an id, ts is used only if named.
Settings left NULL are chosen from the size of the data. An event gets a vector if it occurs
min_count times and shares a session with another such event; used counts those rows.
One thread gives the same vectors every time. Needs PL/Python.';

-- The settings that a version was trained with, and those that were chosen for it.
CREATE OR REPLACE FUNCTION spoor._stored_embedding_settings(version spoor._model_versions)
RETURNS jsonb
LANGUAGE plpgsql STABLE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM spoor._check_embedding_settings(version.settings || version.parameters), spoor._dimensions(version);
    RETURN version.settings || version.parameters;
EXCEPTION WHEN data_exception THEN
    PERFORM spoor._damaged_model(SQLERRM);
END
$$;

CREATE OR REPLACE FUNCTION spoor.update_embeddings(
    model text, source regclass, epochs integer DEFAULT 5, threads integer DEFAULT NULL, sessions regclass DEFAULT NULL
)
RETURNS SETOF spoor.embedding_summary
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    -- Without the lock, two updates at once would each drop what the other learnt.
    SELECT spoor._lock_model(model);
    SELECT updated.*
    FROM spoor._current_version(model, 'embeddings') AS v,
         spoor._publish_embeddings(
             v.model, update_embeddings.source, sessions,
             spoor._stored_embedding_settings(v)
                 || jsonb_strip_nulls(jsonb_build_object('epochs', epochs, 'threads', threads)),
             v.id) AS updated
$$;
COMMENT ON FUNCTION spoor.update_embeddings IS
'Goes on training a model on new sessions, as a new version. Known events keep their vectors as the
starting point, and new ones that reach min_count in this source are added. Needs PL/Python.';
