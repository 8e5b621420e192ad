-- How a job updates each kind of model. Each has two functions, which kinds.sql lists:
--   (version, source, sessions, columns) gives the spoor._offered_rows of a source.
--   (version, arguments, source, known) publishes a version that has learnt `source`, and returns its summary.
--     `known` holds those of its rows that are learnt already and only give the others their context. If it is NULL,
--     nothing of the version is kept but its settings.

CREATE OR REPLACE FUNCTION spoor._offered_by(job spoor._jobs, version spoor._model_versions)
RETURNS spoor._offered_rows
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    offered spoor._offered_rows;
BEGIN
    EXECUTE format('SELECT * FROM %s($1, $2, $3, $4)', (spoor._updater(job.action)).offered_rows) INTO offered
    USING version, (job.arguments ->> 'source')::regclass, (job.arguments ->> 'sessions')::regclass,
          spoor._columns_learnt(job, version);
    RETURN offered;
END
$$;

-- The rows that an update job's next run has to learn.
CREATE OR REPLACE FUNCTION spoor._update_batch(job spoor._jobs, version spoor._model_versions)
RETURNS spoor._batch
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    offered spoor._offered_rows := spoor._offered_by(job, version);
    keyed regclass := spoor._keyed_rows(job, offered);
    learnt record := spoor._learnt_keys(job, version, keyed, offered.rows_learnt);
    batch spoor._batch;
BEGIN
    batch.source := spoor._new_rows(keyed, learnt.keys, offered.reach);
    batch.size := spoor._count_rows(batch.source, 'spoor_is_new');
    batch.starts_anew := learnt.keys IS NULL;
    batch.unverified := learnt.unverified;
    batch.unseen := CASE WHEN batch.starts_anew THEN greatest(batch.size - offered.rows_learnt, 0) ELSE batch.size END;
    batch.keys := coalesce(learnt.keys, '{}') + spoor._keys_of(batch.source, 'spoor_is_new');
    batch.held_back := greatest(
        spoor._count_rows((job.arguments ->> 'source')::regclass) - spoor._count_rows(keyed), 0);
    RETURN batch;
END
$$;

CREATE OR REPLACE FUNCTION spoor._offered_events(events spoor._event_source, columns text[])
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._fill(
        'SELECT {columns}, id AS spoor_id, {sequence} AS spoor_sequence, {place} AS spoor_place, event AS spoor_event'
        ' FROM ({events}) AS events',
        'columns', string_agg(format('carried_%s AS %I', n, name), ', '),
        'sequence', CASE WHEN events.sessions IS NULL THEN 'actor' ELSE 'session' END,
        'place', CASE WHEN events.ts IS NULL THEN 'own_id' ELSE 'seconds' END,
        'events', spoor._events_query(events, array_agg(format('%I AS carried_%s', name, n))))
    FROM unnest(columns) WITH ORDINALITY AS listed (name, n)
$$;

-- A key that marks boundaries is compared with the last one that was not NULL, however far back.
CREATE OR REPLACE FUNCTION spoor._offered_to_ngrams(
    version spoor._model_versions, source regclass, sessions regclass, columns text[]
)
RETURNS spoor._offered_rows
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._offered_events(spoor._ngram_events(spoor._ngram_version(version.model), source, sessions), columns),
           CASE WHEN version.settings ->> 'key' IS NULL THEN (version.parameters -> 'order')::integer ELSE 1e9 END,
           (spoor._ngram_summary(version.id)).events
$$;

CREATE OR REPLACE FUNCTION spoor._add_to_ngrams(
    version spoor._model_versions, arguments jsonb, source regclass, known regclass
)
RETURNS jsonb
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT to_jsonb(updated) FROM spoor._publish_ngrams(
        version, spoor._ngram_events(version, source, (arguments ->> 'sessions')::regclass),
        CASE WHEN known IS NOT NULL THEN version.id END, coalesce(arguments ->> 'engine', 'auto'), known) AS updated
$$;

CREATE OR REPLACE FUNCTION spoor._offered_to_bkm(
    version spoor._model_versions, source regclass, sessions regclass, columns text[]
)
RETURNS spoor._offered_rows
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._check_model_name(version.model, 'bkm');
    SELECT spoor._fill(
        'SELECT {columns}, {id} AS spoor_id, row_number() OVER () AS spoor_sequence, 0 AS spoor_place'
        ' FROM {source} WHERE {labelled}',
        'columns', spoor._column_list(columns), 'source', source::text,
        'labelled', spoor._labelled_rows(source, version.settings),
        'id', format('coalesce(%s)', concat_ws(', ',
            CASE WHEN version.settings ->> 'id' = ANY(columns)
                 THEN spoor._key_expression(source, version.settings ->> 'id') END,
            format('hashtextextended(ROW(%s)::text, 0)', spoor._column_list(ARRAY(
                SELECT name FROM unnest(columns) AS name ORDER BY name COLLATE "C")))))),
        0, spoor._rows_in_summary(version.summary);
$$;

CREATE OR REPLACE FUNCTION spoor._add_to_bkm(
    version spoor._model_versions, arguments jsonb, source regclass, known regclass
)
RETURNS jsonb
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT CASE WHEN known IS NULL
        THEN to_jsonb(spoor._bkm_train(
            version.model, source, spoor._bkm_stored_settings(version) || '{"engine": "auto"}'))
        ELSE spoor._call_action('update_bkm', jsonb_build_object('model', version.model, 'source', source)) END
$$;

-- An event without a vector is held back until it is common enough to get one.
CREATE OR REPLACE FUNCTION spoor._offered_to_embeddings(
    version spoor._model_versions, source regclass, sessions regclass, columns text[]
)
RETURNS spoor._offered_rows
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._check_model_name(version.model, 'embeddings');
    SELECT spoor._fill($sql$
               SELECT events.* FROM (
                   SELECT *, count(*) OVER (PARTITION BY spoor_event) AS spoor_count FROM ({events}) AS events
               ) AS events
               LEFT JOIN (SELECT event FROM spoor._embeddings WHERE version_id = {version} GROUP BY event) AS known
                   ON known.event = spoor_event
               WHERE known.event IS NOT NULL OR spoor_count >= {min_count}
           $sql$, 'events', spoor._offered_events(spoor._session_events(source, sessions, settings), columns),
           'version', version.id::text, 'min_count', (settings -> 'min_count')::integer::text),
           (settings -> 'window_size')::integer,
           (SELECT sum(count) FROM spoor._embeddings WHERE version_id = version.id)
    FROM spoor._stored_embedding_settings(version) AS settings;
$$;

CREATE OR REPLACE FUNCTION spoor._add_to_embeddings(
    version spoor._model_versions, arguments jsonb, source regclass, known regclass
)
RETURNS jsonb
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = off
AS $$
DECLARE
    summary jsonb;
BEGIN
    IF known IS NULL THEN
        RETURN (SELECT to_jsonb(trained) FROM spoor._publish_embeddings(
            version.model, source, (arguments ->> 'sessions')::regclass, spoor._stored_embedding_settings(version), NULL
        ) AS trained);
    END IF;
    summary := spoor._call_action('update_embeddings', arguments || jsonb_build_object('source', source));
    -- The known rows have now been counted twice.
    EXECUTE format($sql$
        UPDATE spoor._embeddings SET count = greatest(count - times, 1)
        FROM (SELECT spoor_event, count(*) AS times FROM %s GROUP BY spoor_event) AS repeated
        WHERE version_id = $1 AND event = spoor_event
    $sql$, known) USING (spoor._locked_version(version.model)).id;
    RETURN summary;
END
$$;
