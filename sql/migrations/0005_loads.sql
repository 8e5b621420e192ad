-- What `spoor load` has read into each table, so that no line is loaded twice.

-- The name finds the table after a restore, and the oid after a rename. A regclass column would
-- make a dump fail to restore without the table.
CREATE TABLE spoor._loads (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    owner name NOT NULL DEFAULT current_user,
    target_schema name NOT NULL,
    target_name name NOT NULL,
    target_oid oid NOT NULL,
    loaded_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    file text NOT NULL,
    format text NOT NULL,
    kind text NOT NULL,
    lines bigint NOT NULL CHECK (lines > 0),
    events bigint NOT NULL CHECK (events > 0),
    -- The lines and times at which its events start and end, as the loader describes them.
    outline jsonb NOT NULL,
    -- The ids of the rows that came from this file, or from those that it took the place of.
    ids int8range[] NOT NULL,
    -- Digests of a few of those rows, by id. They show whether the table still holds this load.
    witnesses jsonb NOT NULL DEFAULT '{}',
    -- The marks of the first lines.
    beginning bytea NOT NULL,
    -- The oid that this table had when the row was written. A restore changes it, and then the row's
    -- target_oid may be some other table's.
    origin oid NOT NULL DEFAULT 0
);

-- A mark is the CRC-32 of a line, in four bytes.
CREATE TABLE spoor._load_marks (
    load_id bigint REFERENCES spoor._loads ON DELETE CASCADE,
    part integer,
    marks bytea NOT NULL,
    PRIMARY KEY (load_id, part)
);
