-- A version records the newest rows that it has learnt from, as {table: {column: value}}.
-- Jobs used to keep that for themselves, and so knew nothing of a training by hand.
ALTER TABLE spoor._model_versions ADD learnt jsonb;

WITH newest AS (
    SELECT
        v.id,
        j.newest_by,
        j.arguments ->> 'source' AS source,
        (array_agg(j.seen_through ORDER BY j.seen_version DESC))[1] AS seen
    FROM spoor._jobs AS j
    INNER JOIN spoor._model_versions AS v ON j.arguments ->> 'model' = v.model AND j.owner = v.owner
    WHERE
        j.seen_through IS NOT NULL
        AND (v.id = j.seen_version OR (v.id > j.seen_version AND v.source <> j.arguments ->> 'source'))
    GROUP BY v.id, j.newest_by, j.arguments ->> 'source'
),

tables AS (
    SELECT
        id,
        source,
        jsonb_object_agg(
            newest_by, CASE WHEN seen ~ '^-?[0-9.]+$' THEN seen::jsonb ELSE to_jsonb(replace(seen, ' ', 'T')) END
        ) AS seen
    FROM newest
    GROUP BY id, source
)

UPDATE spoor._model_versions AS v
SET learnt = (
    SELECT jsonb_object_agg(t.source, t.seen) FROM tables AS t
    WHERE t.id = v.id
);

ALTER TABLE spoor._jobs DROP seen_through, DROP seen_version;
