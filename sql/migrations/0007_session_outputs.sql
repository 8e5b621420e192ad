-- What each output of sessionize was made from. Tables are held by oid and by name, not as regclass,
-- so that a dump restores without them. The oids hold only while `registry` is this table's own oid.
CREATE TABLE spoor._session_outputs (
    output oid NOT NULL,
    output_name text NOT NULL,
    source oid,
    source_name text NOT NULL,
    registry oid NOT NULL,
    columns jsonb NOT NULL DEFAULT '{}',
    made_by text,       -- the model's version; NULL without a model
    fingerprint text,   -- of what triggers cannot see; NULL unless update_sessions wrote it while tracking
    owner name NOT NULL DEFAULT current_user,
    written_at timestamptz NOT NULL DEFAULT clock_timestamp()
);
-- Without a key, a publication for all tables would forbid its deletes.
ALTER TABLE spoor._session_outputs REPLICA IDENTITY FULL;

-- Release 0.1.0 said this in the output's comment.
INSERT INTO spoor._session_outputs (output, output_name, source_name, registry, owner)
SELECT
    c.oid AS output,
    c.oid::regclass::text AS output_name,
    substring(d.description FROM '^Sessions of ((?:"[^"]*"|[^ "])+)') AS source_name,
    'spoor._session_outputs'::regclass AS registry,
    pg_get_userbyid(c.relowner) AS table_owner
FROM pg_class AS c
INNER JOIN pg_description AS d ON c.oid = d.objoid AND d.classoid = 'pg_class'::regclass AND d.objsubid = 0
WHERE c.relkind = 'r' AND d.description ~ '^Sessions of ("[^"]*"|[^ "])+';

-- For next_events: single events, likeliest first, and an event's token.
CREATE INDEX ON spoor._ngrams (version_id, probability DESC, gram) WHERE cardinality(gram) = 1;
CREATE INDEX ON spoor._vocabulary (version_id, hashtextextended(event, 0));
