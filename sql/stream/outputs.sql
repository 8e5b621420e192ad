-- The record of which source, columns and model each output of sessionize was made from.

SELECT spoor._protect_table(
    'spoor._session_outputs', $$has_table_privilege(output, 'SELECT')$$, 'spoor._acts_as(ARRAY[owner])'
);

-- NULLs if `sessions` is no such output. A record counts if the caller or the table's owner wrote it.
CREATE OR REPLACE FUNCTION spoor._session_output(sessions regclass)
RETURNS spoor._session_outputs
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT o.* FROM spoor._session_outputs o JOIN pg_class c ON c.oid = sessions
    WHERE CASE WHEN o.registry = o.tableoid THEN o.output = c.oid ELSE o.output_name = sessions::text END
      AND spoor._column_names(sessions) @> '{session, confidence}'
      AND (o.owner = pg_get_userbyid(c.relowner) OR spoor._acts_as(ARRAY[o.owner]))
    ORDER BY o.written_at DESC LIMIT 1
$$;

CREATE OR REPLACE FUNCTION spoor._was_made_from(made spoor._session_outputs, source regclass)
RETURNS boolean
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT (made.source_name = source::text
            OR made.source = source AND made.registry = 'spoor._session_outputs'::regclass) IS TRUE
$$;

-- Replaces an output's record, and clears away those of tables that are gone.
CREATE OR REPLACE FUNCTION spoor._record_session_output(
    sessions regclass, events spoor._event_source, made_by text, fingerprint text DEFAULT NULL
)
RETURNS void
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    DELETE FROM spoor._session_outputs WHERE ctid = ANY(ARRAY(
        SELECT o.ctid FROM spoor._session_outputs o
        WHERE o.output_name = sessions::text AND o.registry <> o.tableoid OR o.registry = o.tableoid
          AND (o.output = sessions OR NOT EXISTS (SELECT FROM pg_class c WHERE c.oid = o.output))
        FOR UPDATE SKIP LOCKED));
    INSERT INTO spoor._session_outputs (output, output_name, source, source_name, registry, columns, made_by,
        fingerprint)
    VALUES (sessions, sessions::text, events.source, events.source::text, 'spoor._session_outputs'::regclass,
            spoor._stored_columns(events), made_by, fingerprint);
$$;
