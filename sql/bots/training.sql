-- Training a bot model. Its parts are embeddings, n-grams and BKM classifiers.

DO $$
BEGIN
    IF to_regtype('spoor.bot_summary') IS NULL THEN
        CREATE TYPE spoor.bot_summary AS (
            version integer, visits bigint, unusable bigint, learnt_from bigint, addresses bigint, kinds text [],
            held_out_bots bigint, held_out_browsers bigint, auc double precision, detection_rate double precision,
            false_alarm_rate double precision
        );
    END IF;
END
$$;

-- Gives a draft a classifier, from the `cases` that pass `chosen`.
-- A detector tells bots from people, with enough clusters to follow the many ways of being either. `kinds`
-- only names the kind. A floor on the variance keeps clusters smooth, since many features are constant within one.
CREATE OR REPLACE FUNCTION spoor._fit_bot_classifier(
    version_id bigint, role text, cases regclass, chosen text, settings jsonb
)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    training_rows regclass := spoor._work_table(format(
        $sql$SELECT *, CASE class WHEN 'human' THEN class ELSE 'bot' END AS side FROM %s WHERE %s$sql$, cases, chosen));
BEGIN
    PERFORM spoor._bkm_draft(training_rows, jsonb_build_object(
        'role', role, 'id', 'key', 'label', CASE role WHEN 'kinds' THEN 'class' ELSE 'side' END,
        'k', CASE role WHEN 'kinds' THEN 1 ELSE least(spoor._count_rows(cases) / 20 + 2, 8) END,
        'transform', 'none', 'max_iterations', 15, 'variance_floor', 0.7, 'shrinkage', 0.1, 'seed', settings -> 'seed',
        'features', spoor._bot_features(ARRAY(SELECT jsonb_array_elements_text(settings -> 'features')))), version_id);
END
$$;

-- A work table of (key, score) for the cases, each scored by a classifier that was fitted to the other fold.
CREATE OR REPLACE FUNCTION spoor._held_out_scores(version_id bigint, cases regclass, settings jsonb)
RETURNS regclass
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    found_scores regclass := spoor._work_table('SELECT 0::bigint AS key, 0::float8 AS score LIMIT 0');
    held_out regclass;
    scores regclass;
BEGIN
    FOR fold IN 0..1 LOOP
        PERFORM spoor._fit_bot_classifier(version_id, 'detector ' || fold, cases, format('fold <> %s', fold), settings);
        held_out := spoor._work_table(format('SELECT * FROM %s WHERE fold = %s', cases, fold));
        scores := spoor._bot_scores(version_id, held_out, fold);
        EXECUTE format('INSERT INTO %s SELECT key, score FROM %s', found_scores, scores);
    END LOOP;
    RETURN found_scores;
END
$$;

-- How the model alone does on held-out visitors. With under 20 on either side the figures would be noise.
CREATE OR REPLACE FUNCTION spoor._validate_bots(sample regclass, held_out regclass, model spoor._bot_model)
RETURNS jsonb
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    figures jsonb;
BEGIN
    EXECUTE format($sql$
        WITH ranked AS (
            SELECT class <> 'human' AS is_bot, $1 * score + $2 >= 0 AS is_flagged,
                   rank() OVER (ORDER BY score) + (count(*) OVER (PARTITION BY score) - 1) / 2.0 AS place
            FROM %s JOIN %s USING (key) WHERE variant = 0
        ), totals AS (
            SELECT count(*) FILTER (WHERE is_bot) AS bots, count(*) FILTER (WHERE NOT is_bot) AS people,
                   sum(place) FILTER (WHERE is_bot) AS places,
                   avg(is_flagged::integer) FILTER (WHERE is_bot) AS caught,
                   avg(is_flagged::integer) FILTER (WHERE NOT is_bot) AS alarms
            FROM ranked
        )
        SELECT jsonb_build_object('held_out_bots', bots, 'held_out_browsers', people) || CASE
            WHEN least(bots, people) < 20 THEN '{}'
            ELSE jsonb_build_object('detection_rate', round(caught, 4), 'false_alarm_rate', round(alarms, 4),
                                    'auc', round((places - bots * (bots + 1) / 2) / (bots * people), 4)) END
        FROM totals
    $sql$, sample, held_out) INTO figures USING model.slope, model.intercept + model.prior;
    RETURN figures;
END
$$;

-- The share of people that show each sign; none if they are too few.
CREATE OR REPLACE FUNCTION spoor._signs_among_people(visitors regclass, labelled regclass)
RETURNS jsonb
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    shares jsonb;
BEGIN
    EXECUTE format(
        $sql$SELECT jsonb_build_object(%s) FROM %s
             WHERE visitor IN (SELECT visitor FROM %s WHERE class = 'human') HAVING count(*) >= 20$sql$,
        (SELECT string_agg(format('%L, round(avg((%s)::integer), 4)', sign, test), ', ') FROM spoor._bot_signs()),
        visitors, labelled) INTO shares;
    RETURN coalesce(shares, '{}');
END
$$;

-- Fills a draft. Returns the summary, and a work table of the visitors' scores, which the prior needs anyway.
CREATE OR REPLACE FUNCTION spoor._fit_bots(
    draft bigint, source regclass, log spoor._bot_log, settings jsonb, OUT summary jsonb, OUT scores regclass
)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = off
SET enable_mergejoin = off
SET work_mem = '32MB'
AS $$
DECLARE
    seed bigint := settings ->> 'seed';
    labelled regclass := spoor._labelled_visitors(log.visitors);
    sample regclass;
    openings text := spoor._bot_openings(log);
    described regclass;
    cases regclass;
    held_out regclass;
    fitted spoor._bot_model;
BEGIN
    PERFORM spoor._check_bot_labels(source, log.visitors, labelled), spoor._progress('learning the site''s paths');
    sample := spoor._bot_cases(labelled, seed);
    PERFORM spoor._fit_bot_sequences(draft, format(
        'SELECT steps.*, ip FROM (%s) AS steps JOIN %s ON key = session',
        spoor._bot_steps(log, format('%s AND visitor IN (SELECT visitor FROM %s)', openings, sample)), sample), seed);
    described := spoor._described_visitors(
        draft, log, format('%s UNION ALL TABLE %s', openings, spoor._varied_openings(log, sample)));

    PERFORM spoor._progress('learning to tell bots from people');
    cases := spoor._work_table(format('SELECT described.*, class, fold FROM %s AS described JOIN %s USING (key)',
        described, sample));
    held_out := spoor._held_out_scores(draft, cases, settings);
    EXECUTE format($sql$
        SELECT (spoor._bot_calibration(scores, is_bot)).*
        FROM (SELECT array_agg(score ORDER BY key), array_agg(class <> 'human' ORDER BY key)
              FROM %s JOIN %s USING (key)) AS cases (scores, is_bot)
    $sql$, sample, held_out) INTO fitted.slope, fitted.intercept;
    PERFORM spoor._fit_bot_classifier(draft, role, cases, 'TRUE', settings)
        FROM unnest('{detector 2, kinds}'::text[]) AS role;
    EXECUTE format('DELETE FROM %s AS d USING %s AS s WHERE d.key = s.key AND variant > 0', described, sample);
    scores := spoor._bot_scores(draft, described);
    EXECUTE format($sql$
        SELECT spoor._bot_prior(ARRAY(SELECT $1 * score + $2 FROM %s JOIN %s ON key = visitor
                                      WHERE side = 'undeclared' ORDER BY key LIMIT 5000))
    $sql$, scores, log.visitors) INTO fitted.prior USING fitted.slope, fitted.intercept;
    fitted.signs := spoor._signs_among_people(log.visitors, labelled);
    UPDATE spoor._model_versions SET parameters = to_jsonb(fitted) WHERE id = draft;

    EXECUTE format($sql$
        SELECT jsonb_build_object('learnt_from', count(*), 'addresses', count(DISTINCT ip),
                                  'kinds', array_agg(DISTINCT class))
            || (SELECT jsonb_build_object('visits', sum(visits), 'unusable', $1 - sum(requests)) FROM %s)
        FROM %s WHERE variant = 0
    $sql$, log.visitors, sample) INTO summary USING spoor._count_rows(source);
    summary := summary || spoor._validate_bots(sample, held_out, fitted);
END
$$;

CREATE OR REPLACE FUNCTION spoor._train_bots(
    model text, source regclass, sessions regclass, ranges regclass, settings jsonb, visits_target text,
    visitors_target text, replace boolean, min_requests integer
)
RETURNS jsonb
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
SET extra_float_digits = 3
SET work_mem = '32MB'
AS $$
DECLARE
    events spoor._event_source;
    log spoor._bot_log;
    draft bigint;
    fitted record;
    judged regclass;
BEGIN
    PERFORM spoor._check_model_name(model, 'bots'), spoor._require_python('training a bot model'),
            spoor._require(settings ->> 'seed' IS NOT NULL, 'seed must not be NULL'),
            spoor._require((visits_target = visitors_target) IS NOT TRUE,
                           'output and visitors must be different tables'),
            spoor._in_range('min_requests', min_requests, 1, 3),
            spoor._bot_features(ARRAY(SELECT jsonb_array_elements_text(nullif(settings -> 'features', 'null'))));
    events := spoor._access_log(source, sessions, settings ->> 'labels');
    log := spoor._gather_evidence(events, settings ->> 'labels', ranges, '{}');
    draft := spoor._draft_version('bots', source, settings);
    fitted := spoor._fit_bots(draft, source, log, settings);
    IF coalesce(visits_target, visitors_target) IS NOT NULL THEN
        judged := spoor._bot_verdicts(log, fitted.scores, spoor._bot_parameters(draft));
        PERFORM spoor._write_visitors(judged, visitors_target, replace) WHERE visitors_target IS NOT NULL;
        PERFORM spoor._write_bot_scores(events, judged, visits_target, replace, min_requests)
            WHERE visits_target IS NOT NULL;
    END IF;
    RETURN fitted.summary || jsonb_build_object('version', spoor._publish_version(draft, model, fitted.summary));
END
$$;

CREATE OR REPLACE FUNCTION spoor.train_bots(
    model text,
    source regclass,
    labels text DEFAULT NULL,
    features text[] DEFAULT '{behaviour, order, embeddings}',
    sessions regclass DEFAULT NULL,
    output text DEFAULT NULL,
    replace boolean DEFAULT FALSE,
    min_requests integer DEFAULT 1,
    seed bigint DEFAULT 0,
    visitors text DEFAULT NULL,
    ranges regclass DEFAULT NULL
)
RETURNS SETOF spoor.bot_summary
LANGUAGE sql VOLATILE PARALLEL UNSAFE
AS $$
    SELECT * FROM pg_catalog.jsonb_populate_record(NULL::spoor.bot_summary, spoor._train_bots(
        model, source, sessions, ranges,
        pg_catalog.jsonb_build_object('labels', labels, 'features', features, 'seed', seed),
        CASE WHEN output IS NOT NULL
             THEN spoor._output_table(output, pg_catalog.current_schema(), replace, source, sessions, ranges) END,
        CASE WHEN visitors IS NOT NULL
             THEN spoor._output_table(visitors, pg_catalog.current_schema(), replace, source, sessions, ranges) END,
        replace, min_requests
    ))
$$;
COMMENT ON FUNCTION spoor.train_bots IS
'Learns to tell bots from people by behaviour, from an access log as spoor load stores it. It learns from the
declared bots, from the visitors that spoor.bot_rules shows to be bots or people, and from the column labels
where that is not NULL: human, or any kind of bot. The AUC and the rates are for held-out addresses, and NULL if
those are too few. output gets what score_bots would write, and visitors what judge_visitors would. Needs PL/Python.';
