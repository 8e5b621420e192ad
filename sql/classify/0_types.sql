-- Types. A model is stored as the JSON of a spoor._bkm, so reading it back makes every
-- number a number before it can reach a generated query.

-- All vectors are in standard units, with one element for each feature.
DROP TYPE IF EXISTS spoor._bkm_cluster CASCADE;
CREATE TYPE spoor._bkm_cluster AS (
    label text COLLATE "C",
    cluster integer,                 -- counts from 1 within the class
    members bigint,
    weight double precision,         -- 0 in a cluster that has just been seeded
    counts double precision [],      -- the weight of the members that have this feature
    means double precision [],
    variances double precision [],
    share double precision,          -- the class's prior times the cluster's weight within it
    spreads double precision []      -- the regularised variances; NULL for a constant feature
);

-- A value x is (x - centre) / scale in standard units. Where a feature has a width,
-- asinh((x - origin) / width) takes the place of x.
DROP TYPE IF EXISTS spoor._bkm_axis CASCADE;
CREATE TYPE spoor._bkm_axis AS (
    centre double precision,
    scale double precision,
    origin double precision,
    width double precision
);

DROP TYPE IF EXISTS spoor._bkm CASCADE;
CREATE TYPE spoor._bkm AS (
    label_column text,
    label_type text,
    label_typmod integer,
    features text [],
    is_array boolean,                -- the one column in `features` is an array
    booleans text [],                -- the features that were boolean in training
    dimensions integer,
    weights text,
    balanced boolean,
    k integer,
    variance_floor double precision, -- NULL: plain naive Bayes's smoothing
    shrinkage double precision,
    axes spoor._bkm_axis [],
    clusters spoor._bkm_cluster [],  -- in order of label and number
    skipped bigint,                  -- rows without a label or a weight
    iterations integer,
    movement double precision,       -- the mean squared step of a centre's coordinate in the last iteration
    validation jsonb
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
    squares double precision []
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
END
$$;
