-- The keys of the rows of a job's source that a version has learnt.
CREATE TABLE spoor._learnt_rows (
    version_id bigint NOT NULL REFERENCES spoor._model_versions ON DELETE CASCADE,
    source text NOT NULL,
    newest_by text NOT NULL,
    keys int8multirange NOT NULL,
    PRIMARY KEY (version_id, source, newest_by)
);

-- The best quality that a job's versions have had, by each way of measuring it.
ALTER TABLE spoor._jobs ADD best_qualities jsonb;
ALTER TABLE spoor._job_runs ADD best_qualities jsonb;

-- A version without a record has read its own source, and what the version before it had read.
UPDATE spoor._model_versions AS v
SET
    learnt = coalesce((
        SELECT earlier.learnt FROM spoor._model_versions AS earlier
        WHERE earlier.model = v.model AND earlier.id < v.id AND earlier.learnt IS NOT NULL
        ORDER BY earlier.id DESC LIMIT 1
    ), '{}') || jsonb_build_object(v.source, '{}'::jsonb)
WHERE v.learnt IS NULL;
