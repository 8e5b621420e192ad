-- An update stores only what it changes, among the rows of its `base`, the version that was trained in full.
-- A row belongs to the versions whose ids run from `added_in` up to, but not including, `replaced_in`.
ALTER TABLE spoor._model_versions
ADD base bigint,
ADD FOREIGN KEY (base, owner) REFERENCES spoor._model_versions (id, owner) ON UPDATE CASCADE ON DELETE CASCADE;
CREATE INDEX ON spoor._model_versions (base);

-- Row-level security lets an index serve only leakproof conditions, and neither comparing arrays nor hashing
-- is one. So the keys of both tables are columns of plain integers.
DROP INDEX spoor._vocabulary_version_id_hashtextextended_idx;
ALTER TABLE spoor._vocabulary
ADD added_in bigint NOT NULL DEFAULT 0,
ADD hash bigint GENERATED ALWAYS AS (hashtextextended(event, 0)) STORED;
CREATE INDEX ON spoor._vocabulary (version_id, hash);

-- A few more counts can change every probability, so only the counts are stored.
DELETE FROM spoor._ngrams
WHERE count <= 0 OR gram[cardinality(gram)] IS NULL;
ALTER TABLE spoor._ngrams
DROP CONSTRAINT _ngrams_pkey,
DROP probability,
DROP backoff,
ADD added_in bigint NOT NULL DEFAULT 0,
ADD replaced_in bigint,
ADD context bigint GENERATED ALWAYS AS (hash_array_extended(trim_array(gram, 1), 0)) STORED,
ADD token integer GENERATED ALWAYS AS (gram[cardinality(gram)]) STORED,
ADD PRIMARY KEY (version_id, context, token, added_in);
-- A table that is published cannot change its rows if its key has generated columns.
ALTER TABLE spoor._ngrams ALTER context DROP EXPRESSION, ALTER token DROP EXPRESSION;
CREATE INDEX ON spoor._ngrams (version_id, count DESC, token) WHERE cardinality(gram) = 1;
CREATE INDEX ON spoor._ngrams (version_id, replaced_in) WHERE replaced_in IS NOT NULL;

-- How many of a version's n-grams of each size were seen `times` times, and the sum of their counts.
-- 7 stands for seven or more.
CREATE TABLE spoor._ngram_totals (
    version_id bigint NOT NULL REFERENCES spoor._model_versions ON DELETE CASCADE,
    size integer NOT NULL,
    times integer NOT NULL,
    grams bigint NOT NULL,
    total bigint NOT NULL,
    PRIMARY KEY (version_id, size, times)
);

-- What smoothing gives for the contexts with many followers. It only saves time, and may be missing.
CREATE TABLE spoor._ngram_hubs (
    version_id bigint NOT NULL REFERENCES spoor._model_versions ON DELETE CASCADE,
    context bigint NOT NULL,
    denominator double precision NOT NULL,
    backoff double precision NOT NULL,
    PRIMARY KEY (version_id, context)
);
