-- `context` is the output layer's row as little-endian floats; only further training reads it.
-- Vectors do not compress, and a search reads every one, so they stay whole in the row.
CREATE TABLE spoor._embeddings (
    version_id bigint NOT NULL REFERENCES spoor._model_versions ON DELETE CASCADE,
    token integer NOT NULL,
    event text COLLATE "C" NOT NULL,
    count bigint NOT NULL,
    norm double precision NOT NULL,
    vector real[] NOT NULL,
    context bytea NOT NULL,
    PRIMARY KEY (version_id, token)
) WITH (toast_tuple_target = 8160);
ALTER TABLE spoor._embeddings ALTER COLUMN vector SET STORAGE PLAIN;
ALTER TABLE spoor._embeddings ALTER COLUMN context SET STORAGE EXTERNAL;
-- A hash index, because an event may be longer than a B-tree allows.
CREATE INDEX ON spoor._embeddings USING hash (event);
