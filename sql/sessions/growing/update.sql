-- Bringing an output up to date. Each run of nearby changes is sessionized again within a margin
-- of unchanged events. If the middle third of each margin comes out exactly as before, neither
-- the changes nor the margin's cut-off edge reach that far, so all between is what a full run
-- would give. If not, that actor is done again with wider margins.

-- A work table of the events around `changes`, with spoor_window, which stands for the actor, and
-- spoor_offset: 0 among the changes, and counting down before them and up after them.
CREATE OR REPLACE FUNCTION spoor._windows_around(source regclass, settings jsonb, changes regclass, margin integer)
RETURNS regclass
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off
SET enable_bitmapscan = off
SET jit = off
AS $$
    WITH names AS (
        SELECT spoor._place_columns(settings, '{ts, id}') AS place,
               spoor._place_columns(settings, '{ts, id}', 'one.') AS one,
               spoor._place_columns(settings, '{ts, id}', 'other.') AS other,
               spoor._place_columns(settings, '{id, actor, ts, event, duration, key}') AS used,
               coalesce(quote_ident(settings ->> 'actor'), 'NULL::integer') AS actor,
               format('FROM %s AS events WHERE %s AND %s', source, spoor._stream_columns(source, settings) ->> 'usable',
                      CASE WHEN settings ->> 'actor' IS NULL THEN 'TRUE'
                           ELSE format('%1$I = one.%1$I', settings ->> 'actor') END) AS of_actor
    )
    SELECT spoor._work_table(format($sql$
        WITH numbered AS MATERIALIZED (
            SELECT *, row_number() OVER stream AS spoor_n, dense_rank() OVER (ORDER BY %5$s) AS spoor_actor
            FROM %7$s WINDOW stream AS (ORDER BY %5$s, %1$s)
        ), islands AS (
            SELECT min(spoor_n) AS low, max(spoor_n) AS high
            FROM (
                SELECT one.spoor_n, count(*) FILTER (WHERE other.spoor_n IS NULL OR EXISTS (
                           SELECT %6$s AND (%1$s) > (%3$s) AND (%1$s) < (%2$s) ORDER BY %1$s OFFSET 2 * %8$s
                       )) OVER (ORDER BY one.spoor_n) AS island
                FROM numbered AS one
                LEFT JOIN numbered AS other ON other.spoor_n = one.spoor_n - 1 AND other.spoor_actor = one.spoor_actor
            ) AS grouped
            GROUP BY island
        )
        SELECT low AS spoor_window, around.*
        FROM islands JOIN numbered AS one ON one.spoor_n = low JOIN numbered AS other ON other.spoor_n = high,
        LATERAL (
            SELECT -row_number() OVER () AS spoor_offset, *
            FROM (SELECT %4$s %6$s AND (%1$s) < (%2$s) ORDER BY %9$s LIMIT %8$s) AS earlier
            UNION ALL
            SELECT 0, %4$s %6$s AND (%1$s) >= (%2$s) AND (%1$s) <= (%3$s)
            UNION ALL
            SELECT row_number() OVER (), *
            FROM (SELECT %4$s %6$s AND (%1$s) > (%3$s) ORDER BY %1$s LIMIT %8$s) AS later
        ) AS around
    $sql$, place, one, other, used, actor, of_actor, changes, margin,
    concat(quote_ident(settings ->> 'ts') || ' DESC, ', quote_ident(settings ->> 'id'), ' DESC')))
    FROM names
$$;

-- A work table of (actor, id, session, confidence, is_settled) for the rows worth rewriting.
CREATE OR REPLACE FUNCTION spoor._redo_windows(
    version spoor._model_versions, windows regclass, output regclass, margin integer, engine text
)
RETURNS regclass
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
DECLARE
    settings jsonb := version.settings;
    found text := spoor._draft_table();
    redone regclass;
BEGIN
    version.settings := settings || '{"actor": "spoor_window"}';
    EXECUTE format('ANALYZE %s (spoor_window)', windows);
    PERFORM spoor._apply_to_stream(
        version, windows, found, spoor._session_engine(engine, windows, 'entropy'));
    redone := spoor._work_table(format($sql$
        WITH compared AS (
            SELECT events.*, fresh.session, fresh.confidence, old.session AS old_session,
                   (fresh.session = number, fresh.confidence) = (old.session = number, old.confidence) AS agrees,
                   min(spoor_offset) OVER whole = -%5$s AS open_before, max(spoor_offset) OVER whole = %5$s AS open_after
            FROM (SELECT spoor_window, spoor_offset, %1$I AS id, %6$s AS number, %7$s AS actor, %8$s <> 0 AS has_key
                  FROM %2$s) AS events
            JOIN %3$s AS fresh USING (id)
            LEFT JOIN LATERAL (SELECT session, confidence FROM %4$s WHERE id = events.id LIMIT 1) AS old ON TRUE
            WINDOW whole AS (PARTITION BY spoor_window)
        ), kept AS (
            -- The session that is open where the rewrite begins started out of sight.
            SELECT *, 3 * abs(spoor_offset) > %5$s AND CASE WHEN spoor_offset < 0 THEN open_before ELSE open_after END AS checks,
                   CASE WHEN open_before AND session = first_value(session) OVER rewrite
                        THEN first_value(old_session) OVER rewrite ELSE session END AS new_session
            FROM compared
            WHERE 3 * abs(spoor_offset) <= 2 * %5$s OR NOT CASE WHEN spoor_offset < 0 THEN open_before ELSE open_after END
            WINDOW rewrite AS (PARTITION BY spoor_window ORDER BY spoor_offset)
        ), unsettled AS (
            SELECT DISTINCT actor FROM kept WHERE checks
            GROUP BY actor, spoor_window, spoor_offset < 0
            HAVING NOT bool_and((agrees AND new_session = old_session) IS TRUE) OR NOT bool_or(has_key)
                   OR count(*) FILTER (WHERE session = number) < %9$s
        )
        SELECT actor, id, new_session AS session, confidence, actor NOT IN (TABLE unsettled) AS is_settled FROM kept
    $sql$, settings ->> 'id', windows, found, output, margin, spoor._key_expression(windows, settings ->> 'id'),
    coalesce(quote_ident(settings ->> 'actor'), '0'), coalesce(spoor._stream_columns(windows, settings) ->> 'key', '1'),
    CASE version.parameters ->> 'method' WHEN 'timeout' THEN 0 ELSE 2 END));
    PERFORM spoor._drop_tables(found::regclass);
    RETURN redone;
END
$$;

-- Makes the output's rows for the changed ids match the source: present, with no session as yet.
CREATE OR REPLACE FUNCTION spoor._reset_changed_rows(source regclass, output regclass, id text, changes regclass)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off
SET jit = off
AS $$
DECLARE
    present regclass := spoor._work_table(format(
        'SELECT %1$I AS id FROM %2$s WHERE %1$I = ANY(ARRAY(SELECT %1$I FROM %3$s)) OR %1$I IS NULL', id, source, changes));
BEGIN
    PERFORM spoor._check_unique_ids(present, 'id', 'sql', source);
    EXECUTE format($sql$
        DELETE FROM %1$s WHERE id = ANY(ARRAY(SELECT %2$I FROM %3$s)) OR id IS NULL;
        INSERT INTO %1$s TABLE %4$s;
    $sql$, output, id, changes, present);
    PERFORM spoor._drop_tables(present);
END
$$;

-- Returns the number of events that were read again.
CREATE OR REPLACE FUNCTION spoor._apply_changes(
    version spoor._model_versions, source regclass, output regclass, changes regclass, engine text
)
RETURNS bigint
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
DECLARE
    settings jsonb := version.settings;
    -- A third of the margin must hold an n-gram's context and a rule's lookahead.
    margin integer := CASE version.parameters ->> 'method' WHEN 'timeout' THEN 6
                      ELSE 96 + 3 * coalesce((version.parameters ->> 'lookahead')::integer, 0) END;
    windows regclass;
    redone regclass;
    pending boolean := TRUE;
    read bigint;
    reread bigint := 0;
BEGIN
    PERFORM spoor._reset_changed_rows(source, output, settings ->> 'id', changes);
    EXECUTE format('DELETE FROM %s WHERE NOT (ROW(%s) IS NOT NULL)', changes, spoor._place_columns(settings, '{actor, ts, id}'));
    WHILE pending LOOP
        windows := spoor._windows_around(source, settings, changes, margin);
        redone := spoor._redo_windows(version, windows, output, margin, engine);
        EXECUTE format($sql$
            WITH missing AS (   -- Rows committed since the queue was read.
                INSERT INTO %1$s SELECT id, session, confidence FROM %2$s AS redone
                WHERE is_settled AND (SELECT TRUE FROM %1$s WHERE id = redone.id LIMIT 1) IS NULL
            )
            UPDATE %1$s AS old SET session = redone.session, confidence = redone.confidence
            FROM %2$s AS redone
            WHERE is_settled AND old.id = redone.id AND old.id = ANY(ARRAY(SELECT id FROM %2$s WHERE is_settled))
              AND (old.session, old.confidence) IS DISTINCT FROM (redone.session, redone.confidence);
            DELETE FROM %3$s WHERE %4$s NOT IN (SELECT DISTINCT actor FROM %2$s WHERE NOT is_settled);
        $sql$, output, redone, changes, coalesce(quote_ident(settings ->> 'actor'), '0'));
        EXECUTE format('SELECT EXISTS (TABLE %s), (SELECT count(*) FROM %s)', changes, windows) INTO pending, read;
        PERFORM spoor._drop_tables(windows, redone);
        reread := reread + read;
        margin := 4 * margin;
    END LOOP;
    RETURN reread;
END
$$;

CREATE OR REPLACE FUNCTION spoor._update_sessions(
    source regclass, target text, model text, engine text, OUT changes bigint, OUT events bigint, OUT full_run text
)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    version spoor._model_versions := spoor._with_overrides(spoor._current_version(model, 'sessions'), '{}');
    queue regclass := to_regclass(spoor._queue_name(target));
    made_by text;
    taken regclass;
    truncated boolean;
BEGIN
    PERFORM spoor._stream_columns(source, version.settings), spoor._engine(engine, FALSE);
    PERFORM pg_advisory_xact_lock(hashtext('spoor output'), hashtext(target));
    made_by := obj_description(to_regclass(target), 'pg_class');
    IF to_regclass(target) IS NOT NULL AND made_by LIKE 'Sessions of %' IS NOT TRUE THEN
        RAISE duplicate_table USING
            MESSAGE = format('%s exists, and is not an output of sessionize', target),
            HINT = 'Name another output, or overwrite this one with sessionize and replace => true.';
    END IF;

    IF obj_description(queue, 'pg_class') = spoor._queue_purpose(source, version.settings) AND EXISTS (
        SELECT FROM pg_trigger WHERE tgrelid = source AND tgfoid = to_regproc(queue::text) AND tgenabled <> 'D'
        HAVING count(*) = 2
    ) THEN
        -- Taking rows out of the queue, rather than reading up to an id, is what catches late commits.
        taken := spoor._work_table(format(
            'WITH taken AS (DELETE FROM %s RETURNING *) SELECT DISTINCT * FROM taken', queue));
        EXECUTE format('SELECT count(*) FILTER (WHERE NOT spoor_truncated), bool_or(spoor_truncated) FROM %s', taken)
        INTO changes, truncated;
    END IF;
    full_run := CASE
        WHEN taken IS NULL THEN 'changes are not tracked; see spoor.track_sessions'
        WHEN made_by IS NULL OR truncated THEN 'the output or the tracking is new, or the source was truncated'
        WHEN made_by <> spoor._provenance(source, version) THEN 'the output was made by another model or version'
        WHEN changes > greatest(spoor._estimated_rows(source) / 10, 10000) THEN 'so much changed that this is faster' END;

    IF full_run IS NULL THEN
        events := spoor._apply_changes(version, source, target::regclass, taken, engine);
    ELSE
        SELECT whole.events INTO events FROM spoor._sessionize(source, target, model, TRUE, '{}', engine) AS whole;
        PERFORM spoor._ensure_index(target::regclass, 'id') WHERE taken IS NOT NULL;
    END IF;
    PERFORM spoor._drop_tables(taken);
END
$$;

CREATE OR REPLACE FUNCTION spoor.update_sessions(
    source regclass, output text, model text, engine text DEFAULT 'auto'
)
RETURNS TABLE (changes bigint, events bigint, full_run text)
LANGUAGE sql VOLATILE PARALLEL UNSAFE
AS $$
    SELECT * FROM spoor._update_sessions(
        source, spoor._output_table(output, pg_catalog.current_schema(), TRUE, source), model, engine)
$$;
COMMENT ON FUNCTION spoor.update_sessions IS
'Makes `output` what sessionize would write now, creating it if need be. After track_sessions, it
reads only the events around those inserted, updated or deleted since the last call. events counts
those read, and full_run is NULL, or else says why the whole source was read.';
