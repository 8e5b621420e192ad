-- The SQL engine's trials on the sample.

-- The loss of a model on held-out points, and their weight, as one row. A point's loss is the mean
-- of its error (0 or 1)
-- and half its Brier score. $1 is each class's place in the model, and $2 its importance.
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

-- The trials of one of the search's fits. A small sample is validated on all four folds, a large one on as few as
-- hold 1000 rows.
CREATE OR REPLACE FUNCTION spoor._bkm_trials(points regclass, bkm spoor._bkm, init text, candidates jsonb, fit jsonb)
RETURNS SETOF jsonb
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    labels text[] := ARRAY(SELECT jsonb_array_elements_text(candidates -> 'labels'));
    calibrates boolean := candidates -> 'calibrates';
    form jsonb := spoor._bkm_sample_form(points, bkm);
    importance float8[];
    folds integer[];
    fold integer;
    training text;
    fitted spoor._bkm;
    tried spoor._bkm;
    mixture text;
    scored jsonb;
    cells jsonb := '[]';
BEGIN
    EXECUTE format($sql$
        SELECT ARRAY(SELECT $3 / CASE WHEN $1 THEN $2 * sum(w) ELSE sum(sum(w)) OVER () END
                     FROM generate_series(1, $2) AS class LEFT JOIN %1$s USING (class) GROUP BY class ORDER BY class),
               CASE WHEN count(DISTINCT fold) > 1
                    THEN (array_agg(DISTINCT fold))[:ceil(4000.0 / count(*))] ELSE '{}' END
        FROM %1$s
    $sql$, points) INTO importance, folds USING bkm.balanced, cardinality(labels), (candidates -> 'sampled')::float8;

    FOREACH fold IN ARRAY folds LOOP
        training := format('(SELECT * FROM %s WHERE fold <> %s) AS training', points, fold);
        bkm.clusters := spoor._bkm_seeds(training, bkm, labels, init);
        fitted := spoor._bkm_completed(training, spoor._bkm_settle(training, bkm, form, 4, 1e-3), form);
        FOR turn IN 0..jsonb_array_length(fit -> 'regularisations') - 1 LOOP
            tried := spoor._bkm_regularised(spoor._bkm_with(fitted, fit -> 'regularisations' -> turn));
            mixture := spoor._bkm_mixture(format('(SELECT * FROM %s WHERE fold = %s) AS held_out', points, fold),
                                          tried, 'class, w, ', (form -> 'complete')::boolean);
            EXECUTE format('SELECT jsonb_agg(cell) FROM (SELECT *, $3 AS turn FROM (%s) AS scored) AS cell', CASE
                WHEN calibrates THEN spoor._bkm_bins_query(mixture, tried) ELSE spoor._bkm_loss_query(mixture, tried) END)
            INTO scored USING ARRAY(SELECT array_position(known, label)
                                    FROM spoor._bkm_labels(tried) AS known, unnest(labels) AS label), importance, turn + 1;
            cells := cells || scored;
        END LOOP;
    END LOOP;
    RETURN QUERY
        SELECT fit - 'regularisations' || regularisation || CASE WHEN calibrates
            THEN jsonb_build_object('evidence', jsonb_build_object(
                'classes', array_agg(class) FILTER (WHERE total > 0), 'bins', array_agg(bin) FILTER (WHERE total > 0),
                'hits', array_agg(hit) FILTER (WHERE total > 0), 'totals', array_agg(total) FILTER (WHERE total > 0)))
            ELSE jsonb_build_object('loss', round(coalesce(sum(loss) / sum(total), 1)::numeric, 6)) END
        FROM jsonb_array_elements(fit -> 'regularisations') WITH ORDINALITY AS listed (regularisation, turn)
        LEFT JOIN jsonb_to_recordset(cells)
            AS cell (turn bigint, class integer, bin integer, hit float8, total float8, loss float8) USING (turn)
        GROUP BY turn, regularisation ORDER BY turn;
END
$$;

-- The model with a trial's settings.
CREATE OR REPLACE FUNCTION spoor._bkm_with(bkm spoor._bkm, trial jsonb)
RETURNS spoor._bkm
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT jsonb_populate_record(bkm, trial || CASE trial -> 'correlation' WHEN '0' THEN '{"correlated": null}'::jsonb ELSE '{}' END)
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
    RETURN ARRAY(SELECT unnest(array_positions(suits, TRUE)) EXCEPT SELECT feature FROM unnest(bkm.categories) ORDER BY 1);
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
    axes jsonb := '{}';  -- by transform and focus
    transform text;
    points regclass;
    trials jsonb := '[]';
    step record;
    fit jsonb;
BEGIN
    FOR transform IN SELECT jsonb_array_elements_text(candidates -> 'transforms') LOOP
        bkm.axes := spoor._bkm_axes(sample, bkm, transform = 'log');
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
        trials := step.trials;
        FOR fit IN SELECT jsonb_array_elements(step.fits) LOOP
            bkm := jsonb_populate_record(bkm, jsonb_build_object(
                'k', fit -> 'k', 'axes', axes -> (fit ->> 'transform') -> (fit ->> 'focus'),
                'correlated', CASE WHEN fit @? '$.regularisations[*] ? (@.correlation > 0)' THEN candidates -> 'correlated' END));
            PERFORM spoor._progress(format('validating k = %s', bkm.k));
            points := spoor._bkm_sample_points(sample, bkm.axes);
            trials := trials || to_jsonb(ARRAY(SELECT spoor._bkm_trials(points, bkm, settings ->> 'init', candidates, fit)));
            PERFORM spoor._drop_tables(points);
        END LOOP;
    END LOOP;
    RETURN spoor._bkm_with(bkm, step.best || jsonb_build_object(
        'axes', axes -> (step.best ->> 'transform') -> (step.best ->> 'focus'),
        'correlated', candidates -> 'correlated', 'validation', step.trials));
END
$$;
