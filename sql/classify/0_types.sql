-- Types. A model is stored as the JSON of a spoor._bkm, so reading it back makes every
-- number a number before it can reach a generated query.

-- All vectors are in standard units and, unless noted, have one element for each feature.
DROP TYPE IF EXISTS spoor._bkm_cluster CASCADE;
CREATE TYPE spoor._bkm_cluster AS (
    label text COLLATE "C",
    cluster integer,                 -- counts from 1 within the class
    members bigint,
    weight double precision,         -- 0 in a cluster that has just been seeded
    counts double precision [],      -- the weight of the members that have this feature
    means double precision [],
    variances double precision [],
    products double precision [],    -- see covariance.sql; NULL with a diagonal covariance
    tallies double precision [],     -- the weight of the members with each level; NULL without categories
    share double precision,          -- the class's prior times the cluster's weight within it
    spreads double precision [],     -- the regularised variances; NULL for a constant feature or a category
    interactions double precision [],
    log_frequencies double precision []
);

DROP TYPE IF EXISTS spoor._bkm_category CASCADE;
CREATE TYPE spoor._bkm_category AS (
    feature integer,
    after integer,                   -- the number of levels in the categories before it
    levels text []                   -- commonest first
);

DROP TYPE IF EXISTS spoor._bkm_calibration CASCADE;
CREATE TYPE spoor._bkm_calibration AS (label text COLLATE "C", slope double precision, shift double precision);

-- A value x is (x - centre) / scale in standard units. Where a feature has a width,
-- asinh((x - origin) / width) takes the place of x.
DROP TYPE IF EXISTS spoor._bkm_axis CASCADE;
CREATE TYPE spoor._bkm_axis AS (
    centre double precision,
    scale double precision,
    origin double precision,
    width double precision
);

-- See parts.sql. A feature that is a whole column has no kind.
DROP TYPE IF EXISTS spoor._bkm_part CASCADE;
CREATE TYPE spoor._bkm_part AS (
    kind text,                       -- missing, trend, hour, weekday, month or key
    key text,
    is_text boolean,                 -- the time was text in training
    first_day double precision,      -- the ends of a trend, in days since 1970
    last_day double precision
);

DROP TYPE IF EXISTS spoor._bkm_feature CASCADE;
CREATE TYPE spoor._bkm_feature AS (name text, part spoor._bkm_part);

-- See profile.sql. Only a number has a width. The NULL bin counts NULLs.
DROP TYPE IF EXISTS spoor._bkm_histogram CASCADE;
CREATE TYPE spoor._bkm_histogram AS (
    feature integer,
    centre double precision,
    width double precision,
    bins integer [],
    sizes integer []
);

DROP TYPE IF EXISTS spoor._bkm CASCADE;
CREATE TYPE spoor._bkm AS (
    label_column text,
    label_type text,
    label_typmod integer,
    features text [],                -- each feature's column
    parts spoor._bkm_part [],        -- and its part; NULL if all are whole columns
    is_array boolean,                -- the one column in `features` is an array
    booleans text [],                -- the features that were boolean in training
    categories spoor._bkm_category [],
    left_out jsonb,                  -- the reason for each column that is no feature
    dimensions integer,
    weights text,
    balanced boolean,
    classic boolean,
    k integer,
    variance_floor double precision, -- NULL: plain naive Bayes's smoothing
    shrinkage double precision,
    correlated integer [],           -- the features of the full covariance; NULL: it is diagonal
    correlation double precision,
    focus boolean,                   -- the axes are scaled by relevance
    calibration spoor._bkm_calibration [],
    axes spoor._bkm_axis [],
    clusters spoor._bkm_cluster [],  -- in order of label and number
    skipped bigint,                  -- rows without a label or a weight
    iterations integer,
    movement double precision,       -- the mean squared step of a centre's coordinate in the last iteration
    profile spoor._bkm_histogram [],
    -- These are not stored with the rest.
    validation jsonb,
    ordering text [],                -- columns whose newest values a scan is to find, for update jobs
    newest jsonb
);

DROP TYPE IF EXISTS spoor._bkm_trial_plan CASCADE;
CREATE TYPE spoor._bkm_trial_plan AS (
    labels text [],
    importance double precision [],  -- of each class
    folds integer [],                -- those to hold out, in turn
    init text,
    iterations integer,
    tolerance double precision,
    calibrates boolean
);

-- Row (label, cluster) of an E step: N, the sum of z and the sum of z squared, all weighted.
DROP TYPE IF EXISTS spoor._bkm_sums CASCADE;
CREATE TYPE spoor._bkm_sums AS (
    label text COLLATE "C",
    cluster integer,
    members bigint,
    weight double precision,
    counts double precision [],
    sums double precision [],
    squares double precision [],
    products double precision [],
    tallies double precision [],
    newest jsonb
);

-- What every function that makes a version returns.
-- It is never dropped, since users' views depend on it.
DO $$
BEGIN
    IF to_regtype('spoor.bkm_summary') IS NULL THEN
        CREATE TYPE spoor.bkm_summary AS (
            version integer,
            rows bigint,
            skipped bigint,
            classes integer,
            features integer,
            k integer,
            transform text,
            variance_floor double precision,
            shrinkage double precision,
            iterations integer,
            movement double precision,
            converged boolean,
            engine text
        );
    END IF;
    IF 'left_out' <> ALL(spoor._column_names('spoor.bkm_summary')) THEN
        ALTER TYPE spoor.bkm_summary ADD ATTRIBUTE covariance text, ADD ATTRIBUTE left_out jsonb;
    END IF;
END
$$;

-- Rows that fared alike with one class.
DROP TYPE IF EXISTS spoor._bkm_outcome CASCADE;
CREATE TYPE spoor._bkm_outcome AS (
    class text,
    is_actual boolean,
    is_predicted boolean,
    score double precision,
    size bigint,
    loss double precision
);
