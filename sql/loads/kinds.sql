-- What kind of log a table holds.

-- The share of a query's first events that are SQL, or NULL if it has none.
CREATE OR REPLACE FUNCTION spoor._share_of_statements(events text)
RETURNS double precision
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    share float8;
BEGIN
    EXECUTE format($sql$
        SELECT avg(spoor._is_statement(left(event::text, 2000))::integer)
        FROM (SELECT event FROM (%s) AS events LIMIT 1000) AS few
    $sql$, events) INTO share;
    RETURN share;
END
$$;

-- Whether a column holds statements, though there may be other events among them. NULL if it is empty.
CREATE OR REPLACE FUNCTION spoor._holds_sql(source regclass, wanted text)
RETURNS boolean
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT spoor._share_of_statements(format('SELECT %I AS event FROM %s', wanted, source)) > 0.1 $$;

-- 'access log', 'query log' or 'event table'. An event table with durations has the same columns as a
-- query log without `malformed`, so then the events decide.
CREATE OR REPLACE FUNCTION spoor._table_kind(source regclass)
RETURNS text
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT CASE
        WHEN columns @> '{ip, method, path, status, user_agent}' THEN 'access log'
        WHEN NOT columns @> '{actor, ts, event, raw, duration_ms}' THEN 'event table'
        WHEN 'malformed' = ANY(columns) OR NOT has_column_privilege(source, 'event', 'SELECT') THEN 'query log'
        -- A short template, such as "select ? from t", reads like a name, where its text does not.
        WHEN has_column_privilege(source, 'raw', 'SELECT') AND spoor._holds_sql(source, 'raw') THEN 'query log'
        WHEN NOT spoor._holds_sql(source, 'event') THEN 'event table'
        ELSE 'query log' END
    FROM spoor._column_names(source) AS columns
$$;
