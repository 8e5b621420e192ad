-- A load's source, how it was read, and the digests of an event table's rows.

-- The new columns are NULL for the loads of release 0.1.0.
ALTER TABLE spoor._loads
DROP COLUMN witnesses,
ADD COLUMN source text,
-- The options and choices that later loads of this source follow.
ADD COLUMN reading jsonb,
-- How the table's events were made from its raw text.
ADD COLUMN templates jsonb,
-- The file of the table and of each partition. TRUNCATE changes these, and DELETE does not.
ADD COLUMN storage jsonb;

-- A digest has eight bytes.
CREATE TABLE spoor._load_digests (
    load_id bigint NOT NULL REFERENCES spoor._loads ON DELETE CASCADE,
    digests bytea NOT NULL
);
CREATE INDEX ON spoor._load_digests (load_id);
-- Without a key, a publication for all tables would forbid its deletes.
ALTER TABLE spoor._load_digests REPLICA IDENTITY FULL;
