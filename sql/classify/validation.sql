-- The choice of transform, k and regularisation, by validation on the sample.

-- What may be tried, simplest first. Both engines search this.
CREATE OR REPLACE FUNCTION spoor._bkm_candidates(bkm spoor._bkm, settings jsonb, classes integer)
RETURNS jsonb
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH pairs AS (
        SELECT coalesce(bkm.variance_floor, variance_floor) AS variance_floor,
               coalesce(bkm.shrinkage, shrinkage) AS shrinkage, min(turn) AS turn
        FROM unnest('{0.03, 0, 0.4, 0}'::float8[], '{0.3, 0.05, 0.7, 0}'::float8[])
            WITH ORDINALITY AS tried (variance_floor, shrinkage, turn)
        GROUP BY 1, 2
    )
    SELECT jsonb_build_object(
        'transforms', CASE settings ->> 'transform'
            WHEN 'auto' THEN '["none", "log"]' ELSE jsonb_build_array(settings ->> 'transform') END,
        'ks', CASE WHEN bkm.k IS NOT NULL THEN ARRAY[bkm.k] ELSE ARRAY(
            SELECT k FROM unnest('{1, 2, 4, 8, 16, 32}'::integer[]) AS k
            WHERE k = 1 OR k * classes * bkm.dimensions <= 12000) END,
        'regularisations', (SELECT jsonb_agg(to_jsonb(pairs) - 'turn' ORDER BY turn) FROM pairs))
$$;

-- The loss of a model on held-out points, and their weight. A point's loss is the mean of its
-- error (0 or 1) and half its Brier score. `importance` is each class's factor.
CREATE OR REPLACE FUNCTION spoor._bkm_loss(
    points text, bkm spoor._bkm, labels text[], importance double precision[], complete boolean,
    OUT loss double precision, OUT weight double precision
)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    known text[] := spoor._bkm_labels(bkm);
BEGIN
    EXECUTE format($sql$
        SELECT sum(w * $2[class] * ((best IS DISTINCT FROM $1[class])::integer / 2::float8
                   + (1 - 2 * coalesce(odds[$1[class]], 0) / total + (%s) / total ^ 2) / 4)),
               sum(w * $2[class])
        FROM %s
    $sql$,
        spoor._for_each('odds[%1$s] * odds[%1$s]', cardinality(known), ' + '),
        spoor._bkm_posterior(points, spoor._bkm_regularised(bkm), 'class, w, ', complete))
    INTO loss, weight
    USING ARRAY(SELECT array_position(known, label) FROM unnest(labels) AS label), importance;
END
$$;

-- The loss of each regularisation at the model's k. A small sample is validated on all four folds,
-- a large one on as few as hold 1000 rows.
CREATE OR REPLACE FUNCTION spoor._bkm_trials(
    points regclass, bkm spoor._bkm, settings jsonb, labels text[], regularisations jsonb
)
RETURNS SETOF jsonb
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    form jsonb := spoor._bkm_sample_form(points, bkm);
    importance float8[];
    folds integer[];
    fold integer;
    training text;
    fitted spoor._bkm;
    losses jsonb := '[]';
BEGIN
    EXECUTE format($sql$
        SELECT ARRAY(SELECT CASE WHEN $1 THEN 1 / sum(w) ELSE 1 END
                     FROM generate_series(1, $2) AS class LEFT JOIN %1$s USING (class) GROUP BY class ORDER BY class),
               CASE WHEN count(DISTINCT fold) > 1
                    THEN (array_agg(DISTINCT fold))[:ceil(4000.0 / count(*))] ELSE '{}' END
        FROM %1$s
    $sql$, points) INTO importance, folds USING bkm.balanced, cardinality(labels);

    FOREACH fold IN ARRAY folds LOOP
        training := format('(SELECT * FROM %s WHERE fold <> %s) AS training', points, fold);
        bkm.clusters := spoor._bkm_seeds(training, bkm, labels, settings ->> 'init');
        fitted := spoor._bkm_settle(training, bkm, form, 4, 1e-3);
        losses := losses || (
            SELECT jsonb_agg(jsonb_build_object('turn', turn, 'loss', loss, 'weight', weight))
            FROM jsonb_array_elements(regularisations) WITH ORDINALITY AS tried (pair, turn), spoor._bkm_loss(
                format('(SELECT * FROM %s WHERE fold = %s) AS held_out', points, fold),
                jsonb_populate_record(fitted, pair), labels, importance, (form -> 'complete')::boolean));
    END LOOP;
    RETURN QUERY
        SELECT pair || jsonb_build_object('k', bkm.k, 'loss', round(coalesce(sum(loss) / sum(weight), 1)::numeric, 6))
        FROM jsonb_array_elements(regularisations) WITH ORDINALITY AS tried (pair, turn)
        LEFT JOIN jsonb_to_recordset(losses) AS scored (turn bigint, loss float8, weight float8) USING (turn)
        GROUP BY turn, pair ORDER BY turn;
END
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

-- The search, for both engines: the best of the trials so far, and the k and transforms to try next.
-- k doubles until three doublings have brought nothing, and is NULL at the end. Beyond 4, only the leading
-- transform goes on. A trial is charged for each doubling of k and for the transform: the fewer rows
-- were held out, the likelier a gain is luck, and the higher the charge.
CREATE OR REPLACE FUNCTION spoor._bkm_search(
    candidates jsonb, trials jsonb, sampled bigint, OUT best jsonb, OUT k integer, OUT transforms jsonb
)
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    SELECT trial INTO best
    FROM jsonb_array_elements(trials) WITH ORDINALITY AS tried (trial, turn)
    ORDER BY (trial -> 'loss')::float8 * (
        greatest(least(sampled, 1000), sampled / 4)
        + 25 * (log(2, (trial -> 'k')::numeric) + (trial ->> 'transform' = 'log')::integer)), turn
    LIMIT 1;
    SELECT min(size::integer) INTO k FROM jsonb_array_elements(candidates -> 'ks') AS size
    WHERE best IS NULL OR size::integer BETWEEN (trials -> -1 -> 'k')::integer + 1 AND 8 * (best -> 'k')::integer;
    transforms := CASE WHEN best IS NULL OR k <= 4 THEN candidates -> 'transforms'
                       ELSE jsonb_build_array(best -> 'transform') END;
END
$$;

-- Runs the trials that the search asks for, and gives the model the best one's settings.
CREATE OR REPLACE FUNCTION spoor._bkm_validated(sample regclass, bkm spoor._bkm, settings jsonb, labels text[])
RETURNS spoor._bkm
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    candidates jsonb := spoor._bkm_candidates(bkm, settings, cardinality(labels));
    transforms text[] := '{}';
    points regclass[] := '{}';
    transform text;
    axes spoor._bkm_axis[];
    trials jsonb := '[]';
    step record;
    sampled bigint;
BEGIN
    sampled := spoor._count_rows(sample);
    FOR transform IN SELECT jsonb_array_elements_text(candidates -> 'transforms') LOOP
        axes := spoor._bkm_axes(sample, bkm.dimensions, transform = 'log');
        CONTINUE WHEN points <> '{}' AND NOT EXISTS (SELECT FROM unnest(axes) WHERE width > 0);
        transforms := transforms || transform;
        points := points || spoor._bkm_sample_points(sample, axes);
    END LOOP;
    LOOP
        step := spoor._bkm_search(candidates, trials, sampled);
        EXIT WHEN step.k IS NULL;
        bkm.k := step.k;
        PERFORM spoor._progress(format('validating k = %s', bkm.k));
        trials := trials || to_jsonb(ARRAY(
            SELECT trial || jsonb_build_object('transform', name)
            FROM unnest(transforms, points) AS scaled (name, work),
                 spoor._bkm_trials(work, bkm, settings, labels, candidates -> 'regularisations') AS trial
            WHERE step.transforms ? name));
    END LOOP;
    PERFORM spoor._drop_tables(VARIADIC points);
    bkm := jsonb_populate_record(bkm, step.best);
    bkm.axes := spoor._bkm_axes(sample, bkm.dimensions, step.best ->> 'transform' = 'log');
    bkm.validation := trials;
    RETURN bkm;
END
$$;
