-- A synthetic twin. Items are numbered from 0, and each is also the block of that number.
-- shape and scale are of the Gamma distribution of its customers' purchases over the whole period.
CREATE TABLE spoor._basket_items (
    version_id bigint NOT NULL REFERENCES spoor._model_versions ON DELETE CASCADE,
    number integer NOT NULL,
    item text COLLATE "C" NOT NULL,
    support double precision NOT NULL,
    loyalty double precision NOT NULL,
    shape double precision,
    scale double precision,
    PRIMARY KEY (version_id, number)
);

-- Items that enter a basket together. Their numbers go on from the items'.
CREATE TABLE spoor._basket_blocks (
    version_id bigint NOT NULL REFERENCES spoor._model_versions ON DELETE CASCADE,
    number integer NOT NULL,
    items integer[] NOT NULL,
    PRIMARY KEY (version_id, number)
);

-- A kind of basket: how many had each length, and the weight of each block in it.
CREATE TABLE spoor._basket_groups (
    version_id bigint NOT NULL REFERENCES spoor._model_versions ON DELETE CASCADE,
    number integer NOT NULL,
    anonymous boolean NOT NULL,
    lengths integer[] NOT NULL,
    length_counts bigint[] NOT NULL,
    blocks integer[] NOT NULL,
    weights double precision[] NOT NULL,
    PRIMARY KEY (version_id, number)
);

-- A row of spoor.fit_counts. It is made once, because users' views may depend on it.
CREATE TYPE spoor.count_fit AS (
    family text, parameters jsonb, log_likelihood double precision, aic double precision,
    ks double precision, chi_square double precision, degrees_of_freedom integer, p_value double precision,
    note text, bins int8range [], observed bigint [], expected double precision []
);
