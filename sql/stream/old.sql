-- For callers that still hold their columns as jsonb.

CREATE OR REPLACE FUNCTION spoor._events_query(source regclass, settings jsonb, sessions regclass DEFAULT NULL)
RETURNS text
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._events_query(events, ARRAY[format('(%s)::bigint AS label', coalesce(
        (spoor._cut_expressions(events, jsonb_populate_record(NULL::spoor._known_cuts, settings))).label, 'NULL'))])
    FROM spoor._find_events(source, settings ->> 'id', settings ->> 'actor', settings ->> 'ts', settings ->> 'event',
        settings ->> 'duration', sessions, NULL, settings ->> 'duration_unit') AS events
$$;

CREATE OR REPLACE FUNCTION spoor._placed_events_query(source regclass, sessions regclass, settings jsonb)
RETURNS text
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT spoor._events_query(source, settings, sessions) $$;

CREATE OR REPLACE FUNCTION spoor._gap_expression(settings jsonb)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT spoor._gap_expression(jsonb_populate_record(NULL::spoor._event_source, settings)) $$;
