-- The events that a model knows, numbered from 1.
CREATE TABLE spoor._vocabulary (
    version_id bigint NOT NULL REFERENCES spoor._model_versions ON DELETE CASCADE,
    token integer NOT NULL,
    event text COLLATE "C" NOT NULL,
    PRIMARY KEY (version_id, token)
);

-- A back-off model, as in an ARPA file. Token 0 is an unknown event, -1 starts a sequence
-- and -2 ends one. `backoff` applies when the gram is the context of an unseen event.
CREATE TABLE spoor._ngrams (
    version_id bigint NOT NULL REFERENCES spoor._model_versions ON DELETE CASCADE,
    gram integer[] NOT NULL,
    count bigint NOT NULL,
    probability double precision NOT NULL,
    backoff double precision NOT NULL,
    PRIMARY KEY (version_id, gram)
);
