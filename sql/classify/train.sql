-- Training.

-- Up to `scans` iterations on the whole source. Where the user bounds them, each gathers all statistics.
CREATE OR REPLACE FUNCTION spoor._bkm_refined(source regclass, bkm spoor._bkm, settings jsonb, scans integer)
RETURNS spoor._bkm
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    bkm.iterations := 0;
    FOR scan IN 1..scans LOOP
        PERFORM spoor._progress(format('scan %s of %s', scan, source));
        bkm := spoor._bkm_maximise(bkm, spoor._bkm_scan(
            source, bkm, CASE WHEN settings ? 'scans' THEN settings ELSE settings || '{"bare": true}' END));
        EXIT WHEN bkm.k = 1 OR bkm.movement <= (settings ->> 'tolerance')::float8;
    END LOOP;
    RETURN CASE WHEN settings ? 'scans' THEN bkm ELSE spoor._bkm_completed(NULL, bkm, settings, source) END;
END
$$;

CREATE OR REPLACE FUNCTION spoor._bkm_naive_bayes(source regclass, bkm spoor._bkm, settings jsonb)
RETURNS spoor._bkm
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    sums spoor._bkm_sums[];
BEGIN
    bkm.shrinkage := 0;
    bkm.ordering := spoor._ordering_columns(source, settings);
    bkm.axes := array_fill((NULL, 1, NULL, NULL)::spoor._bkm_axis, ARRAY[bkm.dimensions]);
    bkm := spoor._bkm_centred(source, bkm);
    sums := spoor._bkm_scan(source, bkm, '{}');
    PERFORM spoor._bkm_check_classes(source, bkm, count(label), 1),
            spoor._bkm_refuse_measurement(source, bkm, array_agg(label), array_agg(members))
    FROM unnest(sums) WHERE label IS NOT NULL;
    RETURN spoor._bkm_maximise(bkm, sums);
END
$$;

-- The SQL engine seeds and settles on the sample, then iterates on all rows if the sample `is_partial`.
CREATE OR REPLACE FUNCTION spoor._bkm_fit_in_sql(
    source regclass, sample regclass, is_partial boolean, bkm spoor._bkm, settings jsonb, labels text[]
)
RETURNS spoor._bkm
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    max_iterations integer := settings -> 'max_iterations';
    points regclass := spoor._bkm_sample_points(sample, bkm.axes);
    form jsonb := settings || spoor._bkm_sample_form(points, bkm);
BEGIN
    bkm.clusters := spoor._bkm_seeds(points::text, bkm, labels, settings ->> 'init');
    bkm := spoor._bkm_settle(points::text, bkm, form, max_iterations, (settings ->> 'tolerance')::float8);
    IF is_partial THEN
        bkm := spoor._bkm_refined(source, bkm, settings - 'scans', max_iterations);
    ELSE
        bkm := spoor._bkm_completed(points::text, bkm, form);
    END IF;
    RETURN bkm;
END
$$;

-- The Python engine does the same with one read. An array column is first spread into a work table,
-- since each subscript on the source itself would unpack the whole array again.
CREATE OR REPLACE FUNCTION spoor._bkm_fit_in_python(
    source regclass, sample regclass, is_partial boolean, bkm spoor._bkm, settings jsonb, labels text[]
)
RETURNS spoor._bkm
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    carried jsonb := spoor._bkm_sampling(source, bkm, settings, labels) - '{label, key, grouping}'::text[];
    all_rows jsonb;
    fitted jsonb;
BEGIN
    IF is_partial AND bkm.is_array THEN
        all_rows := jsonb_build_object(
            'source', spoor._work_table('SELECT * FROM ' || spoor._bkm_features(source, bkm, carried)),
            'class', 'class', 'w', 'w', 'features', string_to_array(spoor._for_each('x%s', bkm.dimensions), ', '));
    ELSIF is_partial THEN
        all_rows := carried
                    || jsonb_build_object('source', source, 'features', spoor._bkm_column_expressions(source, bkm));
    END IF;
    fitted := spoor._kernel('classify.routines.fit', jsonb_build_object(
        'sample', sample, 'all_rows', all_rows, 'bkm', bkm, 'settings', settings, 'labels', labels));
    IF fitted = '{}' THEN
        PERFORM spoor._bkm_refuse_bad_values(source, bkm);
        RAISE serialization_failure USING MESSAGE = format('%s changed while it was read', source);
    END IF;
    RETURN jsonb_populate_record(bkm, fitted);
END
$$;

CREATE OR REPLACE FUNCTION spoor._bkm_fit(source regclass, bkm spoor._bkm, settings jsonb, with_profile boolean)
RETURNS spoor._bkm
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    census record;
    sample regclass;
    fitted spoor._bkm;
BEGIN
    bkm := spoor._bkm_with_levels(source, spoor._bkm_surveyed(source, bkm, settings), settings);
    IF spoor._bkm_is_naive(settings) THEN
        fitted := spoor._bkm_naive_bayes(source, bkm, settings);
        IF with_profile THEN
            fitted.profile := spoor._bkm_profile(spoor._bkm_drawn_rows(source, fitted, only_labelled => TRUE), fitted);
        END IF;
        RETURN fitted;
    END IF;
    census := spoor._bkm_census(source, bkm, spoor._ordering_columns(source, settings));
    sample := spoor._bkm_checked_sample(source, bkm, settings, census.labels, census.rates);
    bkm := spoor._bkm_centred(source, spoor._bkm_validated(sample, bkm, settings, census.labels));
    fitted := CASE settings ->> 'engine'
        WHEN 'python' THEN spoor._bkm_fit_in_python(source, sample, 1 > ANY(census.rates), bkm, settings, census.labels)
        ELSE spoor._bkm_fit_in_sql(source, sample, 1 > ANY(census.rates), bkm, settings, census.labels) END;
    IF with_profile THEN
        fitted.profile := spoor._bkm_profile(spoor._bkm_thinned_rows(sample, bkm, census.rates, census.labelled), bkm);
    END IF;
    fitted.skipped := census.skipped;
    -- Rows may have arrived since the census.
    fitted.newest := CASE (SELECT sum(members) FROM unnest(fitted.clusters))
        WHEN census.labelled THEN census.newest END;
    RETURN fitted;
END
$$;

CREATE OR REPLACE FUNCTION spoor._bkm_is_naive(settings jsonb)
RETURNS boolean
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT settings @> '{"k": 1}' AND NOT settings ?| '{variance_floor, shrinkage}'
       AND settings ->> 'transform' <> 'log' AND settings ->> 'covariance' <> 'full'
$$;

-- One scan needs no Python, and a call that names an SQL form of the distance step wants that form.
-- Python would gather a distributed source, while in SQL its shards send only their sums.
CREATE OR REPLACE FUNCTION spoor._bkm_engine(source regclass, bkm spoor._bkm, settings jsonb)
RETURNS text
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT CASE WHEN spoor._bkm_is_naive(settings) OR spoor._is_distributed(source) THEN 'sql' ELSE engine END
    FROM spoor._engine(settings ->> 'engine',
        settings ->> 'distance' = 'horizontal' AND NOT settings ? 'nearest'
        AND spoor._estimated_rows(source) * bkm.dimensions > CASE WHEN bkm.k IS NULL THEN 500 ELSE 5000 END) AS engine
$$;

-- `given` holds arguments of train_bkm by name, and `settings` is that with the defaults and the engine.
-- Compiling the generated expressions would take far longer than running them, so JIT is off.
CREATE OR REPLACE FUNCTION spoor._bkm_trained(
    source regclass, given jsonb, with_profile boolean DEFAULT FALSE, OUT bkm spoor._bkm, OUT settings jsonb
)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
SET extra_float_digits = 3
SET datestyle = 'ISO'
SET intervalstyle = 'iso_8601'
AS $$
BEGIN
    settings := spoor._bkm_settings(source, given);
    bkm := spoor._bkm_blank(source, settings);
    settings := settings || jsonb_build_object('engine', spoor._bkm_engine(source, bkm, settings));
    bkm := CASE WHEN settings ? 'scans' THEN spoor._bkm_fit_in_scans(source, bkm, settings)
                ELSE spoor._bkm_fit(source, bkm, settings, with_profile) END;
    bkm.left_out := bkm.left_out - bkm.features;
    settings := settings - 'left_out' || jsonb_build_object('features', spoor._bkm_columns(bkm));
END
$$;

-- Trains and publishes a model of its own, which also records its rows and their profile.
CREATE OR REPLACE FUNCTION spoor._bkm_train(model text, source regclass, given jsonb)
RETURNS spoor.bkm_summary
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    trained record := spoor._bkm_trained(source, given, with_profile => TRUE);
BEGIN
    RETURN spoor._bkm_publish(spoor._bkm_store_learnt(trained.bkm, source, trained.settings), model);
END
$$;

-- Trains a draft version and returns its id.
CREATE OR REPLACE FUNCTION spoor._bkm_draft(source regclass, given jsonb, part_of bigint DEFAULT NULL)
RETURNS bigint
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$ SELECT spoor._bkm_store(bkm, source, settings, part_of) FROM spoor._bkm_trained(source, given) $$;

CREATE OR REPLACE FUNCTION spoor.train_bkm(
    model text,
    source regclass,
    label text,
    features text[] DEFAULT NULL,
    k integer DEFAULT NULL,
    engine text DEFAULT 'auto',
    id text DEFAULT 'id',
    weights text DEFAULT NULL,
    balanced boolean DEFAULT FALSE,
    groups text DEFAULT NULL,
    transform text DEFAULT 'auto',
    variance_floor double precision DEFAULT NULL,
    shrinkage double precision DEFAULT NULL,
    init text DEFAULT 'kmeans++',
    max_iterations integer DEFAULT 50,
    tolerance double precision DEFAULT 1e-4,
    distance text DEFAULT 'horizontal',
    nearest text DEFAULT NULL,
    scans integer DEFAULT NULL,
    seed bigint DEFAULT 0,
    covariance text DEFAULT 'auto',
    classic boolean DEFAULT FALSE
)
RETURNS SETOF spoor.bkm_summary
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._check_model_name(model, 'bkm');
    SELECT * FROM spoor._bkm_train(model, source, (
        SELECT to_jsonb(arguments) FROM (
            SELECT label, features, k, engine, id, weights, balanced, groups, transform, variance_floor, shrinkage,
                   init, max_iterations, tolerance, distance, nearest, scans, seed, covariance, classic
        ) AS arguments
    ));
$$;
COMMENT ON FUNCTION spoor.train_bkm IS
'Trains a Bayesian classifier with k K-means clusters in each class. features names numeric, text, enum, boolean,
time or jsonb columns, or one array column; NULL means every such column with no other job, and left_out names the rest.
k, variance_floor, shrinkage, the covariance (diagonal or full) and the transform of skewed features are chosen by
validation unless given, which also calibrates the probabilities. k => 1 alone is naive Bayes, and classic => true
is the published algorithm: numbers only, diagonal and uncalibrated. weights names a column of row weights,
balanced gives every class the same prior, and validation never splits the rows that agree in the column groups.
scans (0 to 3) reads the source at most that often; 0 and 1 start from a sample of pages.';
