-- The numbers that a model gives to events.

CREATE OR REPLACE FUNCTION spoor._extend_vocabulary(version_id bigint, events text)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    -- A table first, since an INSERT cannot scan in parallel.
    seen regclass := spoor._work_table(format('SELECT event FROM (%s) AS events GROUP BY 1', events));
BEGIN
    EXECUTE format($sql$
        WITH known AS (SELECT token, event FROM spoor._vocabulary WHERE version_id = $1)
        INSERT INTO spoor._vocabulary (version_id, token, event)
        SELECT $1, (SELECT count(*) FROM known) + row_number() OVER (ORDER BY event), event
        FROM (SELECT event FROM %s EXCEPT SELECT event FROM known) AS unknown
    $sql$, seen) USING version_id;
    PERFORM spoor._drop_tables(seen);
END
$$;

-- A query like `events` with the token of each event under a model; 0 if it has none.
CREATE OR REPLACE FUNCTION spoor._tokens_query(events text, version_id bigint)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format($sql$
        SELECT id, actor, seconds, duration, label, words, key, coalesce(token, 0) AS token
        FROM (%s) AS events
        -- Grouping keeps the planner from probing the table once for each event.
        LEFT JOIN (SELECT event, min(token) AS token FROM spoor._vocabulary
                   WHERE version_id = %s GROUP BY event) AS vocabulary USING (event)
    $sql$, events, version_id)
$$;
