-- Reading embeddings. None of this needs PL/Python.

CREATE OR REPLACE FUNCTION spoor._dimensions(version spoor._model_versions)
RETURNS integer
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF (version.parameters ->> 'dimensions' ~ '^([1-9][0-9]{0,2}|1000)$') IS NOT TRUE THEN
        PERFORM spoor._damaged_model('it has no valid number of dimensions');
    END IF;
    RETURN version.parameters ->> 'dimensions';
END
$$;

CREATE OR REPLACE FUNCTION spoor.embedding(model text, event text)
RETURNS real[]
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    version bigint := (spoor._current_version(model, 'embeddings')).id;
BEGIN
    -- Adding zero keeps the planner off the primary key, which would read the whole version.
    RETURN (SELECT e.vector FROM spoor._embeddings e
            WHERE e.event = embedding.event COLLATE "C" AND e.version_id + 0 = version LIMIT 1);
END
$$;
COMMENT ON FUNCTION spoor.embedding IS
'An event''s vector, or NULL if the model has none for it. It casts to pgvector''s type.';

CREATE OR REPLACE FUNCTION spoor.embeddings(model text)
RETURNS TABLE (event text, count bigint, vector real[])
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT e.event, e.count, e.vector
    FROM spoor._embeddings e
    WHERE e.version_id = (SELECT id FROM spoor._current_version(model, 'embeddings'))
    ORDER BY e.count DESC, e.event
$$;
COMMENT ON FUNCTION spoor.embeddings IS 'Every event of a model with its count and vector, commonest first.';

CREATE OR REPLACE FUNCTION spoor._nearest(model text, wanted text, n integer)
RETURNS TABLE (event text, similarity double precision)
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
DECLARE
    version spoor._model_versions := spoor._current_version(model, 'embeddings');
    direction float8[] := spoor.embedding(model, wanted);
BEGIN
    PERFORM spoor._in_range('n', coalesce(n, 0), 0, 2147483647);
    IF direction IS NULL THEN
        RAISE no_data_found USING
            MESSAGE = format('model %L has no vector for %L', model, wanted),
            HINT = 'In training, it was unseen, rarer than min_count or always alone in its session. '
                   'spoor.embeddings lists the events that have one.';
    END IF;
    -- Written-out arithmetic on an array's elements is several times as fast as unnest.
    RETURN QUERY EXECUTE format($sql$
        SELECT event COLLATE "default", (%s) / nullif(norm * $2, 0) AS similarity
        FROM spoor._embeddings e WHERE version_id = $3 AND event <> $4
        ORDER BY similarity DESC NULLS LAST, e.event LIMIT $5
    $sql$, spoor._for_each('vector[%1$s] * $1[%1$s]', spoor._dimensions(version), ' + '))
    USING direction, (SELECT sqrt(sum(x * x)) FROM unnest(direction) AS x), version.id, wanted, n;
END
$$;

CREATE OR REPLACE FUNCTION spoor.nearest(model text, event text, n integer DEFAULT 10)
RETURNS TABLE (event text, similarity double precision)
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT * FROM spoor._nearest(model, event, n) $$;
COMMENT ON FUNCTION spoor.nearest IS
'The n other events closest to an event, by exact cosine similarity; n => NULL lists all.';

CREATE OR REPLACE FUNCTION spoor._embed_sessions(
    model text, source regclass, target text, replace boolean, session text, event text, placed regclass,
    OUT sessions bigint, OUT without_vector bigint, OUT unusable bigint
)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
SET enable_nestloop = off
AS $$
DECLARE
    version spoor._model_versions := spoor._current_version(model, 'embeddings');
    events text;
BEGIN
    event := coalesce(event, version.settings ->> 'event');
    IF placed IS NULL THEN
        session := coalesce(session, version.settings ->> 'session', 'session');
        PERFORM spoor._column_type(source, session);
        events := format('SELECT %I AS session, %s AS event FROM %s', session, spoor._text_expression(source, event),
            source);
    ELSE
        PERFORM spoor._require(session IS NULL, 'give session or sessions, not both');
        events := spoor._events_query(
            spoor._find_events(source, actor => NULL, event => event, sessions => placed, needs => '{event}'),
            all_rows => TRUE);
    END IF;
    PERFORM spoor._write_output(target, format($sql$
        SELECT session, count(*) AS events, count(vector) AS embedded,
               CASE WHEN count(vector) > 0 AND session IS NOT NULL THEN ARRAY[%s]::real[] END AS vector
        FROM (%s) AS events
        LEFT JOIN (SELECT event, vector FROM spoor._embeddings WHERE version_id = %s) AS known USING (event)
        GROUP BY session
    $sql$, spoor._for_each('avg(vector[%1$s])', spoor._dimensions(version), ', '), events, version.id), replace);
    EXECUTE format(
        'SELECT count(session), count(session) - count(vector),'
        ' coalesce(sum(events) FILTER (WHERE session IS NULL), 0) FROM %s', target)
    INTO sessions, without_vector, unusable;
END
$$;

CREATE OR REPLACE FUNCTION spoor.embed_sessions(
    model text, source regclass, output text, replace boolean DEFAULT FALSE,
    session text DEFAULT NULL, event text DEFAULT NULL, sessions regclass DEFAULT NULL
)
RETURNS TABLE (sessions bigint, without_vector bigint, unusable bigint)
LANGUAGE sql VOLATILE PARALLEL UNSAFE
AS $$
    SELECT * FROM spoor._embed_sessions(
        model, source, spoor._output_table(output, pg_catalog.current_schema(), replace, source,
            embed_sessions.sessions),
        replace, session, event, embed_sessions.sessions)
$$;
COMMENT ON FUNCTION spoor.embed_sessions IS
'Writes (session, events, embedded, vector): the mean vector of each session''s events that have
one, or NULL if none has. It reads the columns that the model was trained on, unless others are named.
sessions, an output of sessionize, takes the place of the column session.';

CREATE OR REPLACE FUNCTION spoor.export_word2vec(model text)
RETURNS SETOF text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET extra_float_digits = 1
AS $$
    WITH vectors AS (SELECT * FROM spoor.embeddings(model) WITH ORDINALITY)
    SELECT line FROM (
        SELECT 0, format('%s %s', count(*), max(cardinality(vector))) FROM vectors
        UNION ALL
        SELECT ordinality, spoor.arpa_word(event) || ' ' || array_to_string(vector, ' ') FROM vectors
    ) AS lines (place, line)
    ORDER BY place
$$;
COMMENT ON FUNCTION spoor.export_word2vec IS
'The lines of the model in word2vec''s text format, with events spelt by spoor.arpa_word.
Write it with psql -At -o FILE.';
