-- Change capture for update_sessions. The queue and its trigger function are the user's own
-- objects, beside the output, so writers to the source need no rights on anything of ours.

-- The name of a tracked output's queue, and of the function that fills it.
CREATE OR REPLACE FUNCTION spoor._queue_name(target text)
RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format('%I.%I', parts[1], CASE
        WHEN octet_length(parts[2]) <= 50 THEN parts[2] ELSE md5(parts[2]) END || '_changes')
    FROM parse_ident(target) AS parts
$$;

-- The columns that give an event's place in its stream, as a list with a prefix on each.
CREATE OR REPLACE FUNCTION spoor._place_columns(settings jsonb, parts text[], prefix text DEFAULT '')
RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT string_agg(prefix || quote_ident(name), ', ' ORDER BY place)
    FROM (SELECT settings ->> part AS name, min(place) AS place
          FROM unnest(parts) WITH ORDINALITY AS given (part, place) GROUP BY 1) AS names
$$;

CREATE OR REPLACE FUNCTION spoor._ensure_index(target regclass, columns text)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF NOT EXISTS (
        SELECT FROM pg_index WHERE indrelid = target AND indisvalid AND indpred IS NULL
        AND strpos(pg_get_indexdef(indexrelid), format(' USING btree (%s)', columns)) > 0
    ) THEN
        EXECUTE format('CREATE INDEX ON %s (%s)', target, columns);
    END IF;
END
$$;

-- The queue's comment: which source it follows, and by which columns.
CREATE OR REPLACE FUNCTION spoor._queue_purpose(source regclass, settings jsonb)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format('Changes to %s (%s) that await spoor.update_sessions',
                  source, spoor._place_columns(settings, '{actor, ts, id}'))
$$;

CREATE OR REPLACE FUNCTION spoor._untrack_sessions(target text)
RETURNS boolean
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET client_min_messages = warning
AS $$
DECLARE
    queue text := spoor._queue_name(target);
BEGIN
    IF obj_description(to_regclass(queue), 'pg_class') LIKE '% await spoor.update\_sessions' IS NOT TRUE THEN
        RETURN FALSE;
    END IF;
    EXECUTE format('DROP FUNCTION IF EXISTS %1$s() CASCADE; DROP TABLE %1$s', queue);
    RETURN TRUE;
END
$$;

CREATE OR REPLACE FUNCTION spoor._track_sessions(source regclass, target text, model text)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    settings jsonb := (spoor._with_overrides(spoor._current_version(model, 'sessions'), '{}')).settings;
    place text := spoor._place_columns(settings, '{actor, ts, id}');
    queue text := spoor._queue_name(target);
    trigger_name text := 'spoor_' || left(md5(queue), 12);
BEGIN
    PERFORM spoor._stream_columns(source, settings);
    IF (SELECT relkind <> 'p' AND (relkind <> 'r' OR relhassubclass) FROM pg_class WHERE oid = source) THEN
        RAISE wrong_object_type USING
            MESSAGE = format('%s is not a plain or partitioned table, so its changes cannot be captured', source);
    ELSIF spoor._is_distributed(source) THEN
        RAISE feature_not_supported USING
            MESSAGE = format('%s is distributed, so its changes cannot be captured', source),
            HINT = 'spoor.update_sessions works without tracking: the workers then read the whole table.';
    END IF;
    PERFORM spoor._untrack_sessions(target);
    PERFORM spoor._ensure_index(source, place), spoor._ensure_index(source, quote_ident(settings ->> 'id'));
    -- The WHEN ties the triggers to the queue, so that dropping it cannot break the source's writers.
    EXECUTE format($sql$
        CREATE TABLE %1$s AS SELECT FALSE AS spoor_truncated, %2$s FROM %3$s WITH NO DATA;
        COMMENT ON TABLE %1$s IS %4$L;
        CREATE FUNCTION %1$s() RETURNS trigger
        LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS %5$L;
        REVOKE ALL ON FUNCTION %1$s() FROM PUBLIC;
        CREATE TRIGGER %6$s_rows AFTER INSERT OR DELETE OR UPDATE ON %3$s
        FOR EACH ROW WHEN (%1$L::regclass IS NOT NULL) EXECUTE FUNCTION %1$s();
        CREATE TRIGGER %6$s_truncate AFTER TRUNCATE ON %3$s
        FOR EACH STATEMENT WHEN (%1$L::regclass IS NOT NULL) EXECUTE FUNCTION %1$s();
    $sql$, queue, place, source, spoor._queue_purpose(source, settings), format($body$
        BEGIN
            IF TG_OP = 'TRUNCATE' THEN INSERT INTO %1$s VALUES (TRUE); END IF;
            IF TG_OP IN ('UPDATE', 'DELETE') THEN INSERT INTO %1$s VALUES (FALSE, %2$s); END IF;
            IF TG_OP IN ('UPDATE', 'INSERT') THEN INSERT INTO %1$s VALUES (FALSE, %3$s); END IF;
            RETURN NULL;
        END
    $body$, queue, spoor._place_columns(settings, '{actor, ts, id}', 'OLD.'),
        spoor._place_columns(settings, '{actor, ts, id}', 'NEW.')), trigger_name);
    -- Rows that came before the trigger are in no queue, so the first update must read them all.
    EXECUTE format('INSERT INTO %s VALUES (TRUE)', queue);
END
$$;

CREATE OR REPLACE FUNCTION spoor.track_sessions(source regclass, output text, model text)
RETURNS void
LANGUAGE sql VOLATILE PARALLEL UNSAFE
AS $$
    SELECT spoor._track_sessions(source, spoor._output_table(output, pg_catalog.current_schema(), TRUE, source), model)
$$;
COMMENT ON FUNCTION spoor.track_sessions IS
'Lets update_sessions keep `output` current at a cost that follows the changed rows. It puts a
change-capture trigger on the source, a queue named <output>_changes beside the output, and indexes
on the model''s (actor, ts, id) and on its id unless they exist. Writers wait while it runs.';

CREATE OR REPLACE FUNCTION spoor.untrack_sessions(output text)
RETURNS boolean
LANGUAGE sql VOLATILE PARALLEL UNSAFE
AS $$ SELECT spoor._untrack_sessions(spoor._output_table(output, pg_catalog.current_schema(), TRUE, NULL)) $$;
COMMENT ON FUNCTION spoor.untrack_sessions IS
'Removes the trigger and the queue of track_sessions, and says whether there were any. The output
and the indexes stay.';
