-- Private types, made anew with the functions that use them.

-- How good a model is on some rows: from 0 to 1, with the variance that chance gives it.
DROP TYPE IF EXISTS spoor._quality CASCADE;
CREATE TYPE spoor._quality AS (
    measure text,
    value double precision,
    variance double precision,
    beats_chance boolean    -- NULL where guessing has no known score
);

-- The rows of a source that a model can be updated with.
DROP TYPE IF EXISTS spoor._offered_rows CASCADE;
CREATE TYPE spoor._offered_rows AS (
    query text,             -- the columns that the model reads, and spoor_id, spoor_sequence and spoor_place
    reach integer,          -- how many neighbours in its sequence, on either side, a row is learnt with
    rows_learnt bigint      -- by the model, from all its sources
);

-- The rows that one run learns from.
DROP TYPE IF EXISTS spoor._batch CASCADE;
CREATE TYPE spoor._batch AS (
    source regclass,        -- the job's own or, for an update, a table of spoor._new_rows
    size bigint,
    unseen bigint,          -- how many of them the current version has not learnt
    starts_anew boolean,    -- an update that must train on all rows
    keys int8multirange,    -- of all that an update will have learnt
    held_back bigint,       -- the source's rows that an update cannot learn yet
    unverified bigint       -- those that it takes as learnt, though they may have come late
);

-- A share of some cases in training, and the same share in another table.
DROP TYPE IF EXISTS spoor._shift CASCADE;
CREATE TYPE spoor._shift AS (
    feature text,
    trained_share double precision,
    trained_cases double precision,
    share double precision,
    cases double precision
);
