-- What kind of log a table holds.

-- The share of a query's first events that begin like SQL, or NULL if it has none.
CREATE OR REPLACE FUNCTION spoor._share_of_statements(events text)
RETURNS double precision
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    -- "Select 'Pro' plan" and "Delete from cart" are names, so a verb alone does not make a statement.
    statement CONSTANT text := $re$(?xi) ^ \W* (?: /\* .*? \*/ \s* )? (?:
        select \s+ (?: [\d?$*] | '[^']*' \s* (?:$|[,;:]|as\s) | [\w.]+\( | [^\s,]+, \s* \S+ (?:,|\s+from\s) | ["`]?\w+["`]?\.
                     | .* \s from \s+ (?: \S+ $ | ["`(] | .* \m (?:where|join|limit|order|group) \M ) )
      | insert \s+ into \s | update \s .* \s set \s .* = | delete \s+ from \s .* \s where \s | with \s .* \s as \s* \(
      | set \s .* = | (?:exec|execute|call) \s+ (?: [\w.]+\( | \S+ \s* (?:[?@]|N?') )
      | (?:begin|commit|rollback) ;? $ )$re$;
    share float8;
BEGIN
    EXECUTE format($sql$
        SELECT avg((left(event::text, 2000) COLLATE "C" ~ $1)::integer)
        FROM (SELECT event FROM (%s) AS events LIMIT 1000) AS few
    $sql$, events) INTO share USING statement;
    RETURN share;
END
$$;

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
        WHEN spoor._share_of_statements(format('SELECT event FROM %s', source)) <= 0.1 THEN 'event table'
        ELSE 'query log' END
    FROM spoor._column_names(source) AS columns
$$;
