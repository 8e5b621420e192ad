-- A job is the name of a function and its arguments, never SQL text. A job that teaches a model
-- notes the newest row that version `seen_version` of the model has learnt from.
CREATE TABLE spoor._jobs (
    name text PRIMARY KEY,
    owner name NOT NULL DEFAULT current_user,
    schedule text NOT NULL,
    action text NOT NULL,
    arguments jsonb NOT NULL,
    holdout text,
    newest_by text,
    tolerance double precision NOT NULL,
    active boolean NOT NULL DEFAULT TRUE,
    next_run timestamptz NOT NULL,
    seen_through text,
    seen_version bigint,
    UNIQUE (name, owner)
);

CREATE TABLE spoor._job_runs (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    job text NOT NULL,
    owner name NOT NULL DEFAULT current_user,
    started_by text NOT NULL,
    started_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    finished_at timestamptz,
    status text,
    rows bigint,
    measure text,
    quality double precision,
    previous_quality double precision,
    result jsonb,
    error text,
    FOREIGN KEY (job, owner) REFERENCES spoor._jobs (name, owner) ON DELETE CASCADE
);
CREATE INDEX ON spoor._job_runs (job, id);
