-- The work table {calls}, which every finding reads.

-- A row for each event, with what its template does and where it stands on its connection.
--   arguments    a hash of a read's or write's values and database; NULL where the log does not hold all the values
--   transaction  numbers the explicit transactions of a connection; NULL outside them
--   pause_ms     the time until the connection's next statement, whichever end of a statement its time marks
CREATE OR REPLACE FUNCTION spoor._calls_query()
RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
    SELECT $sql$
        WITH roles AS MATERIALIZED (
            SELECT template, role IN ('read', 'write') AS is_work,
                   role = 'begin' OR left(event, 80) ~ '^(?:begin|start transaction)[^;]*;' AS opens,
                   role = 'end' OR right(event, 12) ~ '; (?:commit|end|rollback)$' AS closes,
                   role = 'housekeeping' OR role = 'read' AND main_table ~ '^(?:pg_|information_schema\.|sys\.)'
                       AS sets_up,
                   strpos(event, '?') > 0 AS has_values
            FROM {templates}
        ), described AS (
            SELECT id, own_id, session, confidence, actor, seconds, duration_ms AS ms, template, is_work, opens, closes,
                   sets_up, database, prepared, CASE WHEN duration_ms IS NOT NULL THEN plan_ms END AS plan_ms,
                   CASE WHEN NOT is_work OR spoor._is_cut(raw, parameters) THEN NULL
                        WHEN NOT has_values THEN database
                        WHEN parameters IS NOT NULL OR NOT spoor._has_placeholders(raw) THEN hashtextextended(
                            spoor._uncommented(raw, tags) COLLATE "C",
                            hashtextextended(coalesce(parameters::text, '') COLLATE "C", database))
                   END AS arguments
            FROM {events} AS events JOIN roles USING (template) OFFSET 0
        ), numbered AS (
            SELECT *, row_number() OVER connection AS place,
                   1000 * (lead(seconds) OVER connection - seconds) - greatest(ms, lead(ms) OVER connection) AS pause_ms
            FROM described WINDOW connection AS (PARTITION BY actor ORDER BY seconds, own_id ROWS UNBOUNDED PRECEDING)
        )
        SELECT *, CASE WHEN max(place) FILTER (WHERE opens) OVER connection
                            > coalesce(max(place) FILTER (WHERE closes) OVER connection, 0)
                       THEN max(place) FILTER (WHERE opens) OVER connection END AS transaction
        FROM numbered WINDOW connection AS (PARTITION BY actor ORDER BY seconds, own_id ROWS UNBOUNDED PRECEDING)
    $sql$
$body$;

-- The functions below are not pinned and have no backslash, so that they are inlined.

CREATE OR REPLACE FUNCTION spoor._has_placeholders(statement text)
RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
AS $body$
    SELECT (statement COLLATE "C" LIKE '%$1%' OR statement COLLATE "C" LIKE '%?%')
           AND regexp_replace(statement COLLATE "C", $re$'[^']*'$re$, '', 'g') ~ '[$]1|[=(,<>] ?[?]'
$body$;

-- Whether a statement or a parameter was cut short, as log_parameter_max_length does, or a value was replaced by a
-- note such as pgAudit's <long param suppressed>.
CREATE OR REPLACE FUNCTION spoor._is_cut(statement text, parameters text[])
RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
AS $body$
    SELECT statement COLLATE "C" LIKE '%...'
           OR parameters::text COLLATE "C" ~ '[.]{3}"?[,}]|[{,]"?(?:<[A-Za-z ]+>|[[](?:FILTERED|REDACTED)[]])"?[,}]'
$body$;

-- A statement without the comments at its start and end, whose tags may differ between calls with equal values.
CREATE OR REPLACE FUNCTION spoor._uncommented(statement text, tags jsonb)
RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
AS $body$
    SELECT CASE WHEN tags IS NULL THEN statement ELSE regexp_replace(regexp_replace(statement COLLATE "C",
        '^[[:space:]]*[A-Za-z]*[[:space:]]*(?:(?:/[*][^*]*[*]+(?:[^/*][^*]*[*]+)*/|--[^[:cntrl:]]*)[[:space:]]*)+', ''),
        '(?:/[*][^*]*[*]+(?:[^/*][^*]*[*]+)*/[[:space:];]*)+$', '') END
$body$;
