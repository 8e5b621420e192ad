-- Training an n-gram model, and adding to one.

-- Fills a draft version with the n-grams of a source, on top of those of the version `earlier`.
CREATE OR REPLACE FUNCTION spoor._fill_ngrams(
    version_id bigint, source regclass, settings jsonb, parameters jsonb, engine text, earlier bigint DEFAULT NULL
)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
#variable_conflict use_variable
DECLARE
    size integer := parameters ->> 'order';
    counts regclass;
BEGIN
    INSERT INTO spoor._vocabulary (version_id, token, event)
    SELECT version_id, v.token, v.event FROM spoor._vocabulary v WHERE v.version_id = earlier;
    PERFORM spoor._extend_vocabulary(version_id, spoor._events_query(source, settings));
    IF NOT EXISTS (SELECT FROM spoor._vocabulary v WHERE v.version_id = version_id) THEN
        PERFORM spoor._no_events(source);
    END IF;
    counts := spoor._count_ngrams(version_id, source, settings, size, engine, earlier);
    PERFORM spoor._estimate_ngrams(
        version_id, counts, size, parameters ->> 'smoothing', coalesce((parameters ->> 'weight')::float8, 0.8));
    PERFORM spoor._drop_tables(counts);
END
$$;

CREATE OR REPLACE FUNCTION spoor._publish_ngrams(
    model text, kind text, source regclass, settings jsonb, parameters jsonb, summary jsonb, earlier bigint,
    INOUT engine text, OUT version integer, OUT events bigint, OUT vocabulary bigint, OUT ngrams bigint
)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    draft bigint;
BEGIN
    PERFORM spoor._stream_columns(source, settings);
    engine := spoor._session_engine(engine, source, 'entropy');
    draft := spoor._draft_version(kind, source, settings, parameters);
    PERFORM spoor._fill_ngrams(draft, source, settings, parameters, engine, earlier);
    SELECT sum(count) FILTER (WHERE cardinality(gram) = 1 AND gram[1] > 0),
           count(*) FILTER (WHERE cardinality(gram) = 1 AND gram[1] > 0), count(*) FILTER (WHERE count > 0)
    INTO events, vocabulary, ngrams
    FROM spoor._ngrams WHERE version_id = draft;
    version := spoor._publish_version(draft, model, summary || jsonb_build_object(
        'engine', engine, 'events', events, 'vocabulary', vocabulary, 'ngrams', ngrams));
END
$$;

CREATE OR REPLACE FUNCTION spoor.train_ngrams(
    model text,
    source regclass,
    id text DEFAULT 'id',
    actor text DEFAULT 'actor',
    ts text DEFAULT 'ts',
    event text DEFAULT 'event',
    labels text DEFAULT NULL,
    ngram_order integer DEFAULT 3,
    smoothing text DEFAULT 'witten_bell',
    weight double precision DEFAULT 0.8,
    start_words text[] DEFAULT NULL,
    end_words text[] DEFAULT NULL,
    engine text DEFAULT 'auto'
)
RETURNS TABLE (engine text, version integer, events bigint, vocabulary bigint, ngrams bigint)
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._check_model_name(model, 'ngrams'), spoor._require(event IS NOT NULL, 'event must name a column');
    SELECT * FROM spoor._publish_ngrams(
        model, 'ngrams', source,
        jsonb_build_object('id', id, 'actor', actor, 'ts', ts, 'event', event, 'labels', labels,
                           'start_words', start_words, 'end_words', end_words),
        jsonb_build_object('order', spoor._in_range('ngram_order', ngram_order, 1, 8),
                           'smoothing', spoor._check_smoothing(smoothing),
                           'weight', spoor._in_range('weight', weight, 0.001, 0.999)),
        '{}', NULL, engine)
$$;
COMMENT ON FUNCTION spoor.train_ngrams IS
'Trains an n-gram model of order 1 to 8 on each actor''s events. smoothing is witten_bell,
absolute, linear, good_turing or interpolation, where weight goes to the longer context.
No n-gram spans a change in labels, or a boundary word.';

-- A model that holds n-grams: one from train_ngrams, or a session model of the entropy method.
CREATE OR REPLACE FUNCTION spoor._ngram_version(model text)
RETURNS spoor._model_versions
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    version spoor._model_versions := spoor._current_version(
        model, coalesce((SELECT kind FROM spoor._models WHERE name = model AND kind = 'sessions'), 'ngrams'));
BEGIN
    IF NOT version.parameters ? 'order' THEN
        RAISE wrong_object_type USING
            MESSAGE = format('model %L has no n-grams, since its method is %s', model, version.parameters ->> 'method'),
            HINT = 'Use spoor.train_ngrams, or spoor.train_sessions with method => ''entropy''.';
    END IF;
    RETURN spoor._whole_stream_model(version);
END
$$;

CREATE OR REPLACE FUNCTION spoor.update_ngrams(model text, source regclass, engine text DEFAULT 'auto')
RETURNS TABLE (engine text, version integer, events bigint, vocabulary bigint, ngrams bigint)
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    -- The lock makes updates add up: without it, two at once would each drop the other's counts.
    SELECT spoor._lock_model(model);
    SELECT updated.*
    FROM spoor._ngram_version(model) AS v,
         spoor._publish_ngrams(v.model, v.kind, update_ngrams.source, v.settings, v.parameters, v.summary, v.id,
                               engine) AS updated
$$;
COMMENT ON FUNCTION spoor.update_ngrams IS
'Adds the counts of new events to a model, as a new version, without reading the old events.
The source needs the columns that the model was trained on, and should hold only new rows.';
