-- The numbers that a model gives to events.

-- A version's rows. Neither this nor the next is pinned, so that they are inlined.
CREATE OR REPLACE FUNCTION spoor._vocabulary_of(version bigint)
RETURNS SETOF spoor._vocabulary
LANGUAGE sql STABLE PARALLEL SAFE
AS $$
    SELECT * FROM spoor._vocabulary
    WHERE version_id = (SELECT spoor._base_version(version)) AND spoor._has_row(version, added_in)
$$;

-- Token 0 is an unknown event, -1 starts a sequence and -2 ends one.
CREATE OR REPLACE FUNCTION spoor._ngrams_of(version bigint)
RETURNS SETOF spoor._ngrams
LANGUAGE sql STABLE PARALLEL SAFE
AS $$
    SELECT * FROM spoor._ngrams
    WHERE version_id = (SELECT spoor._base_version(version)) AND spoor._has_row(version, added_in, replaced_in)
$$;

-- For a join. The statistics do not know of a new version's rows, and the planner would loop over them for each event.
CREATE OR REPLACE FUNCTION spoor._whole_vocabulary(version bigint)
RETURNS SETOF spoor._vocabulary
LANGUAGE sql STABLE PARALLEL SAFE ROWS 1000
SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off
SET jit = off
AS $$ SELECT * FROM spoor._vocabulary_of(version) $$;

-- Gives a draft the events of a query. Those that the version `earlier` knows keep their tokens.
CREATE OR REPLACE FUNCTION spoor._fill_vocabulary(version_id bigint, events text, earlier bigint DEFAULT NULL)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
DECLARE
    -- A table first, since an INSERT cannot scan in parallel.
    seen regclass := spoor._work_table(format('SELECT event FROM (%s) AS events GROUP BY 1', events));
BEGIN
    EXECUTE format($sql$
        WITH looked_up AS MATERIALIZED (
            SELECT event, CASE WHEN $2 IS NOT NULL THEN spoor._token_of($2, event) END AS token FROM %s
        )
        INSERT INTO spoor._vocabulary (version_id, token, event)
        SELECT $1, coalesce(token, $3 + count(*) FILTER (WHERE token IS NULL) OVER (ORDER BY event)), event
        FROM looked_up
    $sql$, seen) USING version_id, earlier, spoor._last_token(earlier);
END
$$;

-- NULL for an event that the version does not know.
CREATE OR REPLACE FUNCTION spoor._token_of(version bigint, given text)
RETURNS integer
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off
SET plan_cache_mode = force_generic_plan
SET jit = off
AS $$
BEGIN
    RETURN (SELECT token FROM spoor._vocabulary_of(version)
            WHERE hash = hashtextextended(given COLLATE "C", 0) AND event = given COLLATE "C" LIMIT 1);
END
$$;

CREATE OR REPLACE FUNCTION spoor._last_token(version bigint)
RETURNS integer
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET enable_sort = off
SET jit = off
AS $$ SELECT coalesce((SELECT token FROM spoor._vocabulary_of(version) ORDER BY token DESC LIMIT 1), 0) $$;

-- A query like `events` with the token of each event under a model; 0 if it has none. If the number of
-- `rows` is given and small, looking each one up costs less than reading the vocabulary.
CREATE OR REPLACE FUNCTION spoor._tokens_query(events text, version_id bigint, rows double precision DEFAULT NULL)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format($sql$
        SELECT id, actor, seconds, duration, label, words, key, coalesce(token, 0) AS token FROM (%s) AS events %s
    $sql$, events, format(CASE WHEN 20 * rows < spoor._last_token(version_id)
        THEN 'CROSS JOIN spoor._token_of(%L, event) AS token'
        -- Grouping lets the planner drop the join where no token is read.
        ELSE 'LEFT JOIN (SELECT event, min(token) AS token FROM spoor._whole_vocabulary(%L) GROUP BY event) AS known
              USING (event)' END, version_id))
$$;
