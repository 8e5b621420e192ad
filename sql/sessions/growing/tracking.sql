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

-- What is indexed in place of a column. A value of any length is hashed, since an index refuses one of a few kB.
CREATE OR REPLACE FUNCTION spoor._index_key(source regclass, wanted text, prefix text DEFAULT '')
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format(CASE WHEN typlen > 0 THEN '%s%I' ELSE 'hash_array_extended(ARRAY[%s%I], (0)::bigint)' END, prefix,
        wanted)
    FROM pg_attribute JOIN pg_type t ON t.oid = atttypid WHERE attrelid = source AND attname = wanted
$$;

CREATE OR REPLACE FUNCTION spoor._ensure_index(target regclass, columns text)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF columns <> '' AND NOT EXISTS (
        SELECT FROM pg_index WHERE indrelid = target AND indisvalid AND indpred IS NULL
        AND strpos(pg_get_indexdef(indexrelid), format(' USING btree (%s)', columns)) > 0
    ) THEN
        EXECUTE format('CREATE INDEX ON %s (%s)', target, columns);
    END IF;
END
$$;

-- The queue of an output, or NULL. A row there is an event's place, or says that everything must be read again.
CREATE OR REPLACE FUNCTION spoor._queue_of(target text)
RETURNS regclass
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT queue FROM to_regclass(spoor._queue_name(target)) AS queue
    WHERE (spoor._column_names(queue))[1] = 'spoor_truncated'
$$;

-- The queue's columns after the first, for the columns that give an event's place. Domains could refuse a NULL.
CREATE OR REPLACE FUNCTION spoor._queue_columns(events spoor._event_source)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT string_agg(format('%I %s', name, format_type(spoor._column_type(events.source, name), -1))
                      || coalesce(' COLLATE ' || nullif(attcollation, 0)::regcollation, ''), ', ' ORDER BY place)
    FROM (SELECT name, min(place) AS place
          FROM unnest(ARRAY[events.actor, events.ts, events.id]) WITH ORDINALITY AS given (name, place)
          GROUP BY 1) AS names
    JOIN pg_attribute ON attrelid = events.source AND attname = name
$$;

-- Changes when rows could have changed unseen by the triggers: a table is rewritten or truncated, a partition comes
-- or goes, a column or an enum is altered, or a trigger is switched off for a while. NULL if any write would go unseen.
CREATE OR REPLACE FUNCTION spoor._source_fingerprint(task spoor._session_task, queue regclass)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH RECURSIVE family (oid, link) AS (
        SELECT (task.events).source::oid, ''
        UNION ALL
        SELECT inhrelid, i.xmin::text FROM pg_inherits i JOIN family ON inhparent = family.oid
    ), members AS (
        SELECT c.oid, c.relkind IN ('r', 'p') AND t.oid IS NOT NULL AND NOT used.is_virtual AS is_watched,
               concat_ws(' ', c.oid, c.relfilenode, link, t.oid, t.xmin, used.state) AS state
        FROM family JOIN pg_class c USING (oid)
        LEFT JOIN pg_trigger t ON tgrelid = c.oid AND tgfoid = to_regproc(queue::text) AND tgname LIKE '%rows'
            AND tgenabled = 'A',
        LATERAL (
            SELECT bool_or(attgenerated = 'v') AS is_virtual, string_agg(concat_ws(' ', attnum, a.xmin, ARRAY(
                       SELECT enumlabel FROM pg_enum
                       WHERE enumtypid = spoor._column_type(c.oid, attname) ORDER BY enumsortorder)
                   ), ' ' ORDER BY attnum) AS state
            FROM pg_attribute a, LATERAL (SELECT (task.events).*) AS e
            WHERE attrelid = c.oid AND attname IN (e.id, e.actor, e.ts, e.event, e.duration, (task.cuts).key)
        ) AS used
    )
    SELECT md5(string_agg(state, ',' ORDER BY oid) || (
        SELECT concat_ws(' ', q.relfilenode, t.xmin, n.xmin)   -- While the queue has another name, changes are lost.
        FROM pg_class q JOIN pg_type t ON t.oid = reltype JOIN pg_namespace n ON n.oid = relnamespace
        WHERE q.oid = queue))
    FROM members
    HAVING bool_and(is_watched) AND NOT row_security_active((task.events).source)
       AND spoor._queue_columns(task.events) = spoor._queue_columns(spoor._events_in(queue,
           spoor._stored_columns(task.events)))
$$;

-- The trigger that reports any write to an output but update_sessions' own, in a form that changes if it is
-- switched off, or if the output's columns are altered.
CREATE OR REPLACE FUNCTION spoor._output_fingerprint(output regclass, queue regclass)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT concat_ws(' ', t.oid, t.xmin, c.relfilenode, ARRAY(
        SELECT attnum FROM pg_attribute
        WHERE attrelid = output AND attname IN ('id', 'session', 'confidence') ORDER BY attname))
    FROM pg_trigger t JOIN pg_class c ON c.oid = tgrelid
    WHERE tgrelid = output AND tgfoid = to_regproc(queue::text) AND tgenabled = 'A'
$$;

CREATE OR REPLACE FUNCTION spoor._watch_output(output regclass, queue regclass)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM spoor._ensure_index(output, 'id');
    IF spoor._output_fingerprint(output, queue) IS NULL THEN
        EXECUTE format($sql$
            CREATE OR REPLACE TRIGGER spoor_written AFTER INSERT OR DELETE OR UPDATE OR TRUNCATE ON %1$s
                FOR EACH STATEMENT
            WHEN (%2$L::regclass IS NOT NULL AND current_setting('spoor.updating', TRUE) IS DISTINCT FROM 'on')
            EXECUTE FUNCTION %2$s();
            ALTER TABLE %1$s ENABLE ALWAYS TRIGGER spoor_written
        $sql$, output, queue);
    END IF;
END
$$;

-- An existing table is overwritten unasked only if it holds the sessions of the same source.
CREATE OR REPLACE FUNCTION spoor._check_own_output(source regclass, target text)
RETURNS void
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    made spoor._session_outputs := spoor._session_output(to_regclass(target));
BEGIN
    IF to_regclass(target) IS NOT NULL AND NOT spoor._was_made_from(made, source) THEN
        RAISE duplicate_table USING
            MESSAGE = format('%s exists, and %s', target,
                             coalesce('holds the sessions of ' || made.source_name, 'is not an output of sessionize')),
            HINT = 'Name another output, or overwrite this one with sessionize and replace => true.';
    END IF;
END
$$;

CREATE OR REPLACE FUNCTION spoor._untrack_sessions(target text)
RETURNS boolean
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET client_min_messages = warning
AS $$
DECLARE
    queue regclass := spoor._queue_of(target);
BEGIN
    IF queue IS NULL THEN
        RETURN FALSE;
    END IF;
    EXECUTE format('DROP FUNCTION IF EXISTS %1$s() CASCADE; DROP TABLE %1$s', queue);
    RETURN TRUE;
END
$$;

-- The body of the trigger function. Nothing may fail the writer, so a renamed queue or column only brings a full
-- run. The row is written outside the guarded block, since a block that writes uses up a transaction id.
CREATE OR REPLACE FUNCTION spoor._capture_body(queue text, place text[])
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._fill($body$
        DECLARE
            was record;
            became record;
        BEGIN
            BEGIN
                PERFORM FROM {queue} WHERE FALSE;
                was := ROW(TG_LEVEL = 'STATEMENT', {old})::{queue};
                became := ROW(FALSE, {new})::{queue};
            EXCEPTION WHEN OTHERS THEN
                BEGIN
                    INSERT INTO {queue} VALUES (TRUE);
                EXCEPTION WHEN OTHERS THEN
                    NULL;
                END;
                RETURN NULL;
            END;
            IF TG_LEVEL = 'STATEMENT' OR TG_OP <> 'INSERT' THEN INSERT INTO {queue} SELECT was.*; END IF;
            IF TG_LEVEL = 'ROW' AND TG_OP <> 'DELETE' THEN INSERT INTO {queue} SELECT became.*; END IF;
            RETURN NULL;
        END
    $body$, 'queue', queue, 'old', spoor._column_list(place, 'OLD.'), 'new', spoor._column_list(place, 'NEW.'))
$$;

CREATE OR REPLACE FUNCTION spoor._track_sessions(source regclass, target text, model text)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    events spoor._event_source := (spoor._model_task(spoor._session_version(model), source)).events;
    queue text := spoor._queue_name(target);
    id_key text := spoor._index_key(source, events.id);
    place_key text := concat_ws(', ', spoor._index_key(source, events.actor), quote_ident(events.ts),
                                CASE id_key WHEN quote_ident(events.id) THEN id_key END);
BEGIN
    IF (SELECT relkind <> 'p' AND (relkind <> 'r' OR relhassubclass) FROM pg_class WHERE oid = source) THEN
        RAISE wrong_object_type USING
            MESSAGE = format('%s is not a plain or partitioned table, so its changes cannot be captured', source);
    ELSIF spoor._is_distributed(source) OR events.id IS NULL THEN
        RAISE feature_not_supported USING
            MESSAGE = format('%s %s, so its changes cannot be captured', source,
                             CASE WHEN events.id IS NULL THEN 'has no id' ELSE 'is distributed' END),
            HINT = 'spoor.update_sessions works without tracking: it then reads the whole table.';
    END IF;
    PERFORM spoor._check_own_output(source, target), spoor._untrack_sessions(target);
    -- A type that cannot be hashed must fail here, and not at the first insert.
    EXECUTE format('SELECT %s FROM (SELECT (NULL::%s).*) AS nothing', concat_ws(', ', id_key, nullif(place_key, '')),
        source);
    PERFORM spoor._ensure_index(source, place_key), spoor._ensure_index(source, id_key);
    -- The WHEN ties the triggers to the queue, so that it cannot be dropped without them.
    -- ALWAYS makes them fire for logical replication too. Whoever else takes rows out of the queue brings a full run.
    EXECUTE spoor._fill($sql$
        CREATE TABLE {queue} (spoor_truncated boolean, {columns});
        CREATE FUNCTION {queue}() RETURNS trigger
        LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS {body};
        REVOKE ALL ON FUNCTION {queue}() FROM PUBLIC;
        CREATE TRIGGER spoor_emptied AFTER DELETE OR UPDATE ON {queue} FOR EACH STATEMENT
        WHEN (current_setting('spoor.updating', TRUE) IS DISTINCT FROM 'on') EXECUTE FUNCTION {queue}();
        CREATE TRIGGER {name}_rows AFTER INSERT OR DELETE OR UPDATE ON {source}
        FOR EACH ROW WHEN ({literal}::regclass IS NOT NULL) EXECUTE FUNCTION {queue}();
        CREATE TRIGGER {name}_truncate AFTER TRUNCATE ON {source}
        FOR EACH STATEMENT WHEN ({literal}::regclass IS NOT NULL) EXECUTE FUNCTION {queue}();
        ALTER TABLE {source} ENABLE ALWAYS TRIGGER {name}_rows, ENABLE ALWAYS TRIGGER {name}_truncate
    $sql$, 'queue', queue, 'literal', quote_literal(queue), 'source', source::text,
    'columns', spoor._queue_columns(events),
    'name', 'spoor_' || left(md5(queue), 12),
    'body', quote_literal(spoor._capture_body(queue, ARRAY[events.actor, events.ts, events.id])));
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
for the model''s (actor, ts, id) and for its id unless they exist. Writers wait while it runs.';

CREATE OR REPLACE FUNCTION spoor.untrack_sessions(output text)
RETURNS boolean
LANGUAGE sql VOLATILE PARALLEL UNSAFE
AS $$ SELECT spoor._untrack_sessions(spoor._output_table(output, pg_catalog.current_schema(), TRUE, NULL)) $$;
COMMENT ON FUNCTION spoor.untrack_sessions IS
'Removes the trigger and the queue of track_sessions, and says whether there were any. The output
and the indexes stay.';
