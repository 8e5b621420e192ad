CREATE SCHEMA spoor;
COMMENT ON SCHEMA spoor IS 'pg_spoor: usage mining inside PostgreSQL';

-- Roles are kept by name, so that a dump restores into a cluster that lacks them.
CREATE TABLE spoor._models (
    name text PRIMARY KEY,
    kind text NOT NULL,
    owner name NOT NULL DEFAULT current_user,
    readers name[] NOT NULL DEFAULT '{}',
    current_version integer NOT NULL,
    kept_versions integer NOT NULL DEFAULT 5 CHECK (kept_versions >= 2),
    UNIQUE (name, owner)
);

-- A version with no model is either a draft, which lives only within its transaction, or a part
-- of another version, such as the classifier inside a bot model. A part names that model in
-- `inside`, for its readers. Foreign keys pass row-level security, so they include the owner:
-- otherwise any role could hang its own rows on another's model.
CREATE TABLE spoor._model_versions (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    model text,
    version integer,
    part_of bigint,
    inside text,
    kind text NOT NULL,
    owner name NOT NULL DEFAULT current_user,
    trained_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    promoted_at timestamptz,
    source text NOT NULL,
    settings jsonb NOT NULL,
    parameters jsonb NOT NULL DEFAULT '{}',
    summary jsonb NOT NULL DEFAULT '{}',
    UNIQUE (model, version),
    UNIQUE (id, owner),
    FOREIGN KEY (model, owner) REFERENCES spoor._models (name, owner) ON UPDATE CASCADE ON DELETE CASCADE,
    FOREIGN KEY (part_of, owner) REFERENCES spoor._model_versions (id, owner) ON UPDATE CASCADE ON DELETE CASCADE
);
CREATE INDEX ON spoor._model_versions (part_of);
