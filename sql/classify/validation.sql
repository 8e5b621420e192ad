-- Choosing a model's settings on the sample. Only the trials themselves, which fit and predict, are left to an engine.

-- The loss of a model on held-out points, and their weight, as one row. A point's loss is the mean of its error
-- (0 or 1) and half its Brier score. $1 is each class's place in the model, and $2 its importance.
CREATE OR REPLACE FUNCTION spoor._bkm_loss_query(mixture text, bkm spoor._bkm)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format($sql$
        SELECT sum(w * $2[class] * ((best IS DISTINCT FROM $1[class])::integer / 2::float8
                   + (1 - 2 * coalesce(odds[$1[class]], 0) / total + (%s) / total ^ 2) / 4)) AS loss,
               sum(w * $2[class]) AS total
        FROM %s
    $sql$, spoor._for_each('odds[%1$s] * odds[%1$s]', cardinality(spoor._bkm_labels(bkm)), ' + '), mixture)
$$;

-- The same points in the bins that _bkm_calibrate takes.
CREATE OR REPLACE FUNCTION spoor._bkm_bins_query(mixture text, bkm spoor._bkm)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format($sql$
        SELECT array_position($1, place::integer) AS class, round(8 * asinh(x / 2)) AS bin,
               sum(CASE $1[class] WHEN place THEN w * $2[class] ELSE 0 END) AS hit, sum(w * $2[class]) AS total
        FROM %s, unnest(evidence) WITH ORDINALITY AS each (x, place) GROUP BY place, 2
    $sql$, spoor._bkm_evidence(mixture, bkm, 'class, w, '))
$$;

-- How trials are run. A small sample is validated on all four folds, a large one on as few as hold 1000 rows.
-- A held-out row counts with its weight times its class's `importance`.
CREATE OR REPLACE FUNCTION spoor._bkm_trial_plan(sample regclass, bkm spoor._bkm, settings jsonb, labels text[])
RETURNS spoor._bkm_trial_plan
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    plan spoor._bkm_trial_plan;
BEGIN
    EXECUTE spoor._fill($sql$
        SELECT ARRAY(SELECT (SELECT count(*) FROM {sample})
                            / CASE WHEN $1 THEN $2 * sum(w) ELSE sum(sum(w)) OVER () END
                     FROM generate_series(1, $2) AS class LEFT JOIN {sample} USING (class)
                     GROUP BY class ORDER BY class),
               CASE WHEN count(DISTINCT fold) > 1
                    THEN (array_agg(DISTINCT fold))[:ceil(4000.0 / count(*))] ELSE '{}' END
        FROM {sample}
    $sql$, 'sample', sample::text) INTO plan.importance, plan.folds USING bkm.balanced, cardinality(labels);
    plan.labels := labels;
    plan.init := settings ->> 'init';
    plan.iterations := 4;
    plan.tolerance := 1e-3;
    plan.calibrates := spoor._bkm_is_tuned(settings);
    RETURN plan;
END
$$;

-- The SQL engine's score for each of some regularisations of one fit: the held-out rows' evidence, or their loss.
CREATE OR REPLACE FUNCTION spoor._bkm_scores_in_sql(
    sample regclass, bkm spoor._bkm, plan spoor._bkm_trial_plan, regularisations jsonb
)
RETURNS jsonb
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    points regclass := spoor._bkm_sample_points(sample, bkm.axes);
    form jsonb := spoor._bkm_sample_form(points, bkm);
    fold integer;
    training text;
    fitted spoor._bkm;
    tried spoor._bkm;
    mixture text;
    scored jsonb;
    cells jsonb := '[]';
BEGIN
    FOREACH fold IN ARRAY plan.folds LOOP
        training := format('(SELECT * FROM %s WHERE fold <> %s) AS training', points, fold);
        bkm.clusters := spoor._bkm_seeds(training, bkm, plan.labels, plan.init);
        fitted := spoor._bkm_completed(
            training, spoor._bkm_settle(training, bkm, form, plan.iterations, plan.tolerance), form);
        FOR turn IN 1..jsonb_array_length(regularisations) LOOP
            tried := spoor._bkm_regularised(spoor._bkm_with(fitted, regularisations -> (turn - 1)));
            mixture := spoor._bkm_mixture(format('(SELECT * FROM %s WHERE fold = %s) AS held_out', points, fold),
                                          tried, 'class, w, ', (form -> 'complete')::boolean);
            EXECUTE format('SELECT jsonb_agg(cell) FROM (SELECT *, $3 AS turn FROM (%s) AS scored) AS cell',
                           CASE WHEN plan.calibrates THEN spoor._bkm_bins_query(mixture, tried)
                                ELSE spoor._bkm_loss_query(mixture, tried) END)
            INTO scored
            USING ARRAY(SELECT array_position(known, label)
                        FROM spoor._bkm_labels(tried) AS known, unnest(plan.labels) AS label), plan.importance, turn;
            cells := cells || scored;
        END LOOP;
    END LOOP;
    RETURN to_jsonb(ARRAY(
        SELECT CASE WHEN plan.calibrates
            THEN jsonb_build_object('evidence', jsonb_build_object(
                'classes', array_agg(class) FILTER (WHERE total > 0), 'bins', array_agg(bin) FILTER (WHERE total > 0),
                'hits', array_agg(hit) FILTER (WHERE total > 0), 'totals', array_agg(total) FILTER (WHERE total > 0)))
            ELSE jsonb_build_object('loss', sum(loss) / sum(total)) END
        FROM generate_series(1, jsonb_array_length(regularisations)) AS turn
        LEFT JOIN jsonb_to_recordset(cells)
            AS cell (turn integer, class integer, bin integer, hit float8, total float8, loss float8) USING (turn)
        GROUP BY turn ORDER BY turn));
END
$$;

-- The model with a trial's settings.
CREATE OR REPLACE FUNCTION spoor._bkm_with(bkm spoor._bkm, trial jsonb)
RETURNS spoor._bkm
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT jsonb_populate_record(
        bkm, trial || CASE trial -> 'correlation' WHEN '0' THEN '{"correlated": null}'::jsonb ELSE '{}' END)
$$;

-- Whether a sample's points need the slower forms for weights and missing features.
CREATE OR REPLACE FUNCTION spoor._bkm_sample_form(points regclass, bkm spoor._bkm)
RETURNS jsonb
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    form jsonb;
BEGIN
    EXECUTE format($sql$
        SELECT jsonb_build_object('weighted', bool_or(w <> 1), 'complete', bool_and((%s) IS NOT NULL)) FROM %s
    $sql$, spoor._for_each('z%s', bkm.dimensions), points) INTO form;
    RETURN form;
END
$$;

CREATE OR REPLACE FUNCTION spoor._bkm_sample_points(sample regclass, axes spoor._bkm_axis[])
RETURNS regclass
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._work_table(
        format('SELECT n, fold, label, class, key, w, %s FROM %s', spoor._bkm_standardised(axes), sample))
$$;

-- The numeric features that vary, and that nine in ten of the sample's rows have.
CREATE OR REPLACE FUNCTION spoor._bkm_correlatable(sample regclass, bkm spoor._bkm)
RETURNS integer[]
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    suits boolean[];
BEGIN
    EXECUTE format('SELECT ARRAY[%s] FROM %s', spoor._for_each(
        '10 * count(x%1$s) >= 9 * count(*) AND max(x%1$s) - min(x%1$s) > 1e-30', bkm.dimensions), sample) INTO suits;
    RETURN ARRAY(
        SELECT unnest(array_positions(suits, TRUE)) EXCEPT SELECT feature FROM unnest(bkm.categories) ORDER BY 1);
END
$$;

-- Runs the trials that the search asks for, and gives the model the best one's settings and axes.
CREATE OR REPLACE FUNCTION spoor._bkm_validated(sample regclass, bkm spoor._bkm, settings jsonb, labels text[])
RETURNS spoor._bkm
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    candidates jsonb := spoor._bkm_candidates(bkm, settings, labels) || jsonb_build_object(
        'sampled', spoor._count_rows(sample), 'correlated', spoor._bkm_correlatable(sample, bkm));
    plan spoor._bkm_trial_plan := spoor._bkm_trial_plan(sample, bkm, settings, labels);
    axes jsonb := '{}';  -- by transform and focus
    linear spoor._bkm_axis[] := spoor._bkm_linear_axes(sample, bkm.dimensions);
    transform text;
    scores jsonb;
    trials jsonb := '[]';
    step record;
    fits jsonb;
BEGIN
    FOR transform IN SELECT jsonb_array_elements_text(candidates -> 'transforms') LOOP
        bkm.axes := ARRAY(
            SELECT CASE WHEN transform = 'log' AND j NOT IN (SELECT feature FROM unnest(bkm.categories))
                        THEN spoor._bkm_logarithmic_axis(sample, j, linear[j]) ELSE linear[j] END
            FROM generate_series(1, bkm.dimensions) AS j);
        IF axes <> '{}' AND NOT EXISTS (SELECT FROM unnest(bkm.axes) WHERE width > 0) THEN
            candidates := candidates #- '{transforms, 1}';
        ELSE
            axes := axes || jsonb_build_object(transform, jsonb_build_object('false', bkm.axes, 'true',
                CASE WHEN candidates -> 'focuses' @> 'true' THEN spoor._bkm_focused(sample, bkm.axes) END));
        END IF;
    END LOOP;
    LOOP
        step := spoor._bkm_search(candidates, trials);
        EXIT WHEN step.fits = '[]';
        PERFORM spoor._progress(format('validating k = %s', step.fits -> 0 -> 'k'));
        fits := to_jsonb(ARRAY(
            SELECT fit || jsonb_build_object(
                'axes', axes -> (fit ->> 'transform') -> (fit ->> 'focus'),
                'correlated', CASE WHEN fit @? '$.regularisations[*] ? (@.correlation > 0)'
                                   THEN candidates -> 'correlated' END)
            FROM jsonb_array_elements(step.fits) AS fit));
        IF settings ->> 'engine' = 'python' THEN
            scores := spoor._kernel('classify.routines.scores', jsonb_build_object(
                'sample', sample, 'bkm', bkm, 'plan', plan, 'fits', fits));
        ELSE
            scores := to_jsonb(ARRAY(
                SELECT spoor._bkm_scores_in_sql(sample, jsonb_populate_record(bkm, fit), plan, fit -> 'regularisations')
                FROM jsonb_array_elements(fits) AS fit));
        END IF;
        trials := step.trials || to_jsonb(ARRAY(
            SELECT fit - 'regularisations' || regularisation || score
            FROM ROWS FROM (jsonb_array_elements(step.fits), jsonb_array_elements(scores)) AS fitted (fit, own),
                 ROWS FROM (jsonb_array_elements(fit -> 'regularisations'), jsonb_array_elements(own))
                     AS scored (regularisation, score)));
    END LOOP;
    RETURN spoor._bkm_with(bkm, step.best || jsonb_build_object(
        'axes', axes -> (step.best ->> 'transform') -> (step.best ->> 'focus'),
        'correlated', candidates -> 'correlated', 'validation', step.trials));
END
$$;
