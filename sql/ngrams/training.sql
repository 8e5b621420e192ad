-- Training an n-gram model, and adding to one.

-- Fills a draft version with the n-grams of a source, on top of those of the version `earlier`.
-- `settings` are the version's, with every column resolved. `known` holds those of the source's rows that
-- `earlier` has learnt: their n-grams are taken away, so that a sequence can go on where it seemed to end.
CREATE OR REPLACE FUNCTION spoor._fill_ngrams(
    version_id bigint, source regclass, settings jsonb, parameters jsonb, engine text,
    earlier bigint DEFAULT NULL, sessions regclass DEFAULT NULL, known regclass DEFAULT NULL
)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
#variable_conflict use_variable
DECLARE
    events spoor._event_source := spoor._events_in(source, settings || jsonb_build_object('sessions', sessions));
    -- An update counts under a vocabulary of its own events alone, so that no engine reads the model's.
    counting bigint := CASE WHEN earlier IS NULL THEN version_id ELSE spoor._draft_version('ngrams', source, '{}') END;
    cuts spoor._known_cuts := jsonb_populate_record(NULL::spoor._known_cuts, settings);
    size integer := parameters -> 'order';
    counts regclass;
BEGIN
    PERFORM spoor._fill_vocabulary(counting, spoor._events_query(events), earlier);
    IF earlier IS NULL AND spoor._last_token(counting) = 0 THEN
        PERFORM spoor._no_events(source);
    END IF;
    counts := spoor._count_ngrams(counting, events, cuts, size, engine);
    IF known IS NOT NULL AND spoor._count_rows(known) > 0 THEN
        events.source := known;
        -- Every update replaces the count of sequences' ends, by which _inherit_ngrams sees that there was one.
        counts := spoor._work_table(format($sql$
            SELECT gram, sum(count)::bigint AS count
            FROM (SELECT gram, count FROM %s UNION ALL SELECT gram, -count FROM %s) AS signed
            GROUP BY gram HAVING sum(count) <> 0 OR gram = '{-2}'
        $sql$, counts, spoor._count_ngrams(counting, events, cuts, size, engine)));
    END IF;
    IF earlier IS NULL THEN
        PERFORM spoor._store_ngrams(version_id, counts), spoor._note_hubs(version_id, parameters);
    ELSE
        PERFORM spoor._add_ngrams(version_id, earlier, counting, counts), spoor._discard_version(counting);
    END IF;
END
$$;

-- Publishes a version with the n-grams of a source, on top of those of the version `earlier`.
-- `draft` gives its name, kind, parameters, and the settings and summary to start from.
CREATE OR REPLACE FUNCTION spoor._publish_ngrams(
    draft spoor._model_versions, stream spoor._event_source, earlier bigint, INOUT engine text,
    known regclass DEFAULT NULL,
    OUT version integer, OUT events bigint, OUT vocabulary bigint, OUT ngrams bigint, OUT unusable bigint
)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    counted record := spoor._count_events(stream);
BEGIN
    PERFORM spoor._require(stream.event IS NOT NULL, 'event must name a column');
    engine := spoor._session_engine(engine, stream.source, 'entropy');
    draft.id := spoor._draft_version(draft.kind, stream.source, draft.settings, draft.parameters);
    PERFORM spoor._fill_ngrams(
        draft.id, stream.source, draft.settings || spoor._stored_columns(stream), draft.parameters, engine, earlier,
        stream.sessions, known);

    SELECT * INTO events, vocabulary, ngrams FROM spoor._ngram_summary(draft.id);
    unusable := counted.unusable;
    PERFORM spoor._note_learnt_rows(
        draft.id, stream.source, (spoor._event_expressions(stream)).usable,
        CASE WHEN coalesce(stream.sessions, known) IS NULL
             THEN events - coalesce((spoor._ngram_summary(earlier)).events, 0) END,
        earlier, stream.sessions);
    version := spoor._publish_version(draft.id, draft.model, draft.summary || jsonb_build_object(
        'engine', engine, 'events', events, 'vocabulary', vocabulary, 'ngrams', ngrams, 'unusable', unusable));
    PERFORM spoor._drop_replaced_ngrams(draft.model);
END
$$;

CREATE OR REPLACE FUNCTION spoor.train_ngrams(
    model text,
    source regclass,
    id text DEFAULT '',
    actor text DEFAULT '',
    ts text DEFAULT '',
    event text DEFAULT '',
    labels text DEFAULT NULL,
    ngram_order integer DEFAULT 3,
    smoothing text DEFAULT 'witten_bell',
    weight double precision DEFAULT 0.8,
    start_words text[] DEFAULT NULL,
    end_words text[] DEFAULT NULL,
    engine text DEFAULT 'auto',
    sessions regclass DEFAULT NULL
)
RETURNS TABLE (engine text, version integer, events bigint, vocabulary bigint, ngrams bigint, unusable bigint)
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._check_model_name(model, 'ngrams'), spoor._check_smoothing(smoothing),
           spoor._require(weight = 0.8 OR smoothing = 'interpolation',
                          format('weight is an option of interpolation, not of %s smoothing', smoothing));
    SELECT trained.*
    FROM spoor._find_events(source, id, actor, ts, event, sessions => sessions) AS stream,
         spoor._publish_ngrams(jsonb_populate_record(NULL::spoor._model_versions, jsonb_build_object(
             'model', model, 'kind', 'ngrams', 'summary', '{}'::jsonb,
             'settings', spoor._stored_columns(stream) || jsonb_build_object(
                 'labels', labels, 'start_words', start_words, 'end_words', end_words,
                 'by_session', sessions IS NOT NULL),
             'parameters', jsonb_build_object('order', spoor._in_range('ngram_order', ngram_order, 1, 8),
                 'smoothing', smoothing, 'weight', spoor._in_range('weight', weight, 0.001, 0.999))
         )), stream, NULL, engine) AS trained
$$;
COMMENT ON FUNCTION spoor.train_ngrams IS
'Trains an n-gram model of order 1 to 8 on each actor''s events, or on each session if given
sessions, an output of sessionize. smoothing is witten_bell, absolute,
linear, good_turing or interpolation, where weight goes to the longer context.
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

-- A source, read as a model's own was.
CREATE OR REPLACE FUNCTION spoor._ngram_events(version spoor._model_versions, source regclass, sessions regclass)
RETURNS spoor._event_source
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._require(sessions IS NOT NULL OR NOT version.settings @> '{"by_session": true}',
                          format('model %L was trained on sessions', version.model),
                              'Pass sessions, an output of sessionize.');
    SELECT spoor._find_events(source, duration => NULL, sessions => sessions, model => version)
$$;

CREATE OR REPLACE FUNCTION spoor.update_ngrams(
    model text, source regclass, engine text DEFAULT 'auto', sessions regclass DEFAULT NULL
)
RETURNS TABLE (engine text, version integer, events bigint, vocabulary bigint, ngrams bigint, unusable bigint)
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    -- The lock makes updates add up: without it, two at once would each drop the other's counts.
    SELECT spoor._lock_model(model);
    SELECT updated.*
    FROM spoor._ngram_version(model) AS v,
         spoor._publish_ngrams(v, spoor._ngram_events(v, update_ngrams.source, sessions), v.id, engine) AS updated
$$;
COMMENT ON FUNCTION spoor.update_ngrams IS
'Adds the counts of new events to a model, as a new version, without reading the old events.
The source needs the columns that the model was trained on, and should hold only new rows.';
