CREATE OR REPLACE FUNCTION spoor.event_columns(
    source regclass, id text DEFAULT '', actor text DEFAULT '', ts text DEFAULT '', event text DEFAULT ''
)
RETURNS TABLE (id text, actor text, ts text, ts_unit text, event text)
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT found.id, found.actor, found.ts, found.ts_unit, found.event
    FROM spoor._find_ordered_columns(source, id, actor, ts, event, NULL) AS found
$$;
COMMENT ON FUNCTION spoor.event_columns IS
'The columns by which other functions read a table of events, given the same arguments. id or ts is NULL
if there is none. ts_unit is s, ms, us or ns where times are epoch numbers.';
