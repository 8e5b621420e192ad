-- Bringing an output up to date. Each run of nearby changes is sessionized again within a margin
-- of unchanged events. If the middle third of each margin comes out exactly as before, neither
-- the changes nor the margin's cut-off edge reach that far, so all between is what a full run
-- would give. If not, that actor is done again with wider margins.

-- A work table of the events around `changes`, with spoor_window, which stands for the actor, and
-- spoor_offset: 0 among the changes, and counting down before them and up after them.
CREATE OR REPLACE FUNCTION spoor._windows_around(
    events spoor._event_source, cuts spoor._known_cuts, changes regclass, margin integer
)
RETURNS regclass
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off
SET enable_bitmapscan = off
SET jit = off
AS $$
    SELECT spoor._work_table(spoor._fill($sql$
        WITH numbered AS MATERIALIZED (
            SELECT *, row_number() OVER stream AS spoor_n, dense_rank() OVER (ORDER BY {actor}) AS spoor_actor
            FROM {changes} WINDOW stream AS (ORDER BY {actor}, {place})
        ), islands AS (
            SELECT min(spoor_n) AS low, max(spoor_n) AS high
            FROM (
                SELECT one.spoor_n, count(*) FILTER (WHERE other.spoor_n IS NULL OR EXISTS (
                           SELECT {of_actor} AND ({place}) > ({other}) AND ({place}) < ({one})
                           ORDER BY {place} OFFSET 2 * {margin}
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
            FROM (SELECT {used} {of_actor} AND ({place}) < ({one}) ORDER BY {backwards} LIMIT {margin}) AS earlier
            UNION ALL
            SELECT 0, {used} {of_actor} AND ({place}) >= ({one}) AND ({place}) <= ({other})
            UNION ALL
            SELECT row_number() OVER (), *
            FROM (SELECT {used} {of_actor} AND ({place}) > ({other}) ORDER BY {place} LIMIT {margin}) AS later
        ) AS around
    $sql$, 'place', spoor._column_list(place), 'one', spoor._column_list(place, 'one.'),
    'other', spoor._column_list(place, 'other.'),
    'used', spoor._column_list(ARRAY[events.id, events.actor, events.ts, events.event, events.duration, cuts.key]),
    'actor', coalesce(spoor._index_key(events.source, events.actor), 'NULL::integer'), 'changes', changes::text,
    'margin', margin::text,
    'of_actor', format('FROM %s AS events WHERE %s%s', events.source, (spoor._event_expressions(events)).usable,
        ' AND ' || spoor._index_key(events.source, events.actor) || ' = ' || spoor._index_key(events.source,
            events.actor, 'one.')),
    'backwards', concat(quote_ident(events.ts) || ' DESC, ', quote_ident(events.id), ' DESC')))
    FROM (SELECT ARRAY[events.ts, events.id]) AS names (place)
$$;

-- A work table of (actor, id, session, confidence, is_settled) for the rows worth rewriting.
CREATE OR REPLACE FUNCTION spoor._redo_windows(
    version spoor._model_versions, task spoor._session_task, windows regclass, output regclass, margin integer,
    engine text
)
RETURNS regclass
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
DECLARE
    events spoor._event_source := spoor._events_in(windows,
        spoor._stored_columns(task.events) || '{"actor": "spoor_window"}');
    found text := spoor._draft_table();
    redone regclass;
BEGIN
    EXECUTE format('ANALYZE %s (spoor_window)', windows);
    PERFORM spoor._apply_sessions(version, events, task.cuts, found, spoor._session_engine(engine, windows, 'entropy'));
    redone := spoor._work_table(spoor._fill($sql$
        WITH compared AS (
            SELECT events.*, fresh.session, fresh.confidence, old.session AS old_session,
                   (fresh.session = number, fresh.confidence) = (old.session = number, old.confidence) AS agrees,
                   min(spoor_offset) OVER whole = -{margin} AS open_before,
                       max(spoor_offset) OVER whole = {margin} AS open_after
            FROM (SELECT spoor_window, spoor_offset, {id} AS id, {number} AS number, {actor} AS actor,
                {key} <> 0 AS has_key
                  FROM {windows}) AS events
            JOIN {found} AS fresh USING (id)
            LEFT JOIN LATERAL (SELECT session, confidence FROM {output} WHERE id = events.id LIMIT 1) AS old ON TRUE
            WINDOW whole AS (PARTITION BY spoor_window)
        ), kept AS (
            -- The session that is open where the rewrite begins started out of sight.
            SELECT *, 3 * abs(spoor_offset) > {margin} AND CASE WHEN spoor_offset < 0 THEN open_before
                ELSE open_after END AS checks,
                   CASE WHEN open_before AND session = first_value(session) OVER rewrite
                        THEN first_value(old_session) OVER rewrite ELSE session END AS new_session
            FROM compared
            WHERE 3 * abs(spoor_offset) <= 2 * {margin} OR NOT CASE WHEN spoor_offset < 0 THEN open_before
                ELSE open_after END
            WINDOW rewrite AS (PARTITION BY spoor_window ORDER BY spoor_offset)
        ), unsettled AS (
            SELECT DISTINCT actor FROM kept WHERE checks
            GROUP BY actor, spoor_window, spoor_offset < 0
            HAVING NOT bool_and((agrees AND new_session = old_session) IS TRUE) OR NOT bool_or(has_key)
                   OR count(*) FILTER (WHERE session = number) < {least}
        )
        SELECT actor, id, new_session AS session, confidence, actor NOT IN (TABLE unsettled) AS is_settled FROM kept
    $sql$, 'id', quote_ident(events.id), 'windows', windows::text, 'found', found, 'output', output::text,
    'margin', margin::text,
    'number', spoor._key_expression(windows, events.id),
    'actor', coalesce(spoor._index_key(windows, (task.events).actor), '0'),
    'key', coalesce((spoor._cut_expressions(events, task.cuts)).key, '1'),
    'least', CASE task.method WHEN 'timeout' THEN '0' ELSE '2' END));
    PERFORM spoor._drop_tables(found::regclass);
    RETURN redone;
END
$$;

-- Makes the output's rows for the changed ids match the source: present, with no session as yet.
-- Returns how many of them cannot get one.
CREATE OR REPLACE FUNCTION spoor._reset_changed_rows(events spoor._event_source, output regclass, changes regclass)
RETURNS bigint
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off
SET jit = off
AS $$
DECLARE
    -- Rows without an id cannot be told apart, so a change to one of them resets them all.
    is_changed CONSTANT text :=
        '{own} = ANY(ARRAY(SELECT {changed} FROM {changes})) '
        'OR {own} IS NULL AND EXISTS (SELECT FROM {changes} WHERE {id} IS NULL)';
    holes text[] := ARRAY['changes', changes::text, 'id', quote_ident(events.id)];
    key text := spoor._index_key(events.source, events.id);
    present regclass := spoor._work_table(format(
        'SELECT %I AS id, %s IS TRUE AS usable FROM %s WHERE %s', events.id, (spoor._event_expressions(events)).usable,
        events.source, spoor._fill(is_changed, VARIADIC holes || ARRAY['own', key, 'changed', key])));
    unusable bigint := spoor._count_rows(present, 'NOT usable');
BEGIN
    PERFORM spoor._check_unique_ids(present, 'id', 'sql', events.source);
    EXECUTE format('DELETE FROM %1$s WHERE %2$s; INSERT INTO %1$s SELECT id FROM %3$s', output,
                   spoor._fill(is_changed, VARIADIC holes || ARRAY['own', 'id', 'changed', quote_ident(events.id)]),
                   present);
    RETURN unusable;
END
$$;

-- Counts the events that were read again, and the changed rows that got no session.
CREATE OR REPLACE FUNCTION spoor._apply_changes(
    version spoor._model_versions, task spoor._session_task, output regclass, changes regclass, engine text,
    OUT reread bigint, OUT unusable bigint
)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
DECLARE
    events spoor._event_source := task.events;
    -- A third of the margin must hold an n-gram's context and a rule's lookahead.
    margin integer := CASE task.method WHEN 'timeout' THEN 6
                      ELSE 96 + 3 * coalesce((version.parameters ->> 'lookahead')::integer, 0) END;
    windows regclass;
    redone regclass;
    pending boolean := TRUE;
    read bigint;
BEGIN
    reread := 0;
    unusable := spoor._reset_changed_rows(events, output, changes);
    EXECUTE format('DELETE FROM %s WHERE NOT (ROW(%s) IS NOT NULL)', changes,
        spoor._column_list(ARRAY[events.actor, events.ts, events.id]));
    WHILE pending LOOP
        windows := spoor._windows_around(events, task.cuts, changes, margin);
        redone := spoor._redo_windows(version, task, windows, output, margin, engine);
        EXECUTE spoor._fill($sql$
            WITH missing AS (   -- Rows committed since the queue was read.
                INSERT INTO {output} SELECT id, session, confidence FROM {redone} AS redone
                WHERE is_settled AND (SELECT TRUE FROM {output} WHERE id = redone.id LIMIT 1) IS NULL
            )
            UPDATE {output} AS old SET session = redone.session, confidence = redone.confidence
            FROM {redone} AS redone
            WHERE is_settled AND old.id = redone.id AND old.id = ANY(ARRAY(SELECT id FROM {redone} WHERE is_settled))
              AND (old.session, old.confidence) IS DISTINCT FROM (redone.session, redone.confidence);
            DELETE FROM {changes} WHERE {actor} NOT IN (SELECT DISTINCT actor FROM {redone} WHERE NOT is_settled);
        $sql$, 'output', output::text, 'redone', redone::text, 'changes', changes::text,
            'actor', coalesce(spoor._index_key(changes, events.actor), '0'));
        EXECUTE format('SELECT EXISTS (TABLE %s), (SELECT count(*) FROM %s)', changes, windows) INTO pending, read;
        reread := reread + read;
        margin := 4 * margin;
    END LOOP;
END
$$;

CREATE OR REPLACE FUNCTION spoor._update_sessions(
    source regclass, target text, model text, engine text, rebuild boolean,
    OUT changes bigint, OUT events bigint, OUT full_run text, OUT unusable bigint
)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    version spoor._model_versions := spoor._session_version(model);
    queue regclass := spoor._queue_of(target);
    made spoor._session_outputs;
    task spoor._session_task;
    fingerprint text;
    taken regclass;
    is_reset boolean;
    changed_units text[];
BEGIN
    PERFORM spoor._check_source(source), spoor._engine(engine, FALSE);
    PERFORM pg_advisory_xact_lock(hashtext('spoor output'), hashtext(target));
    PERFORM FROM spoor._session_outputs LIMIT 0;   -- Locking a table shows those that were made during that wait.
    PERFORM spoor._check_own_output(source, target);
    made := spoor._session_output(to_regclass(target));
    task := spoor._model_task(version, source, ts_unit => made.columns ->> 'ts_unit');
    PERFORM set_config('spoor.updating', 'on', TRUE);
    IF queue IS NOT NULL THEN
        PERFORM spoor._ensure_replica_identity(queue);
        EXECUTE format('SELECT FROM %s LIMIT 0', source);   -- Its lock holds off a rewrite from here on.
        fingerprint := spoor._source_fingerprint(task, queue);
        -- Taking rows out of the queue, rather than reading up to an id, is what catches late commits.
        taken := spoor._work_table(format(
            'WITH taken AS (DELETE FROM %s RETURNING *) SELECT DISTINCT * FROM taken', queue));
        EXECUTE format('SELECT count(*) FILTER (WHERE NOT spoor_truncated), bool_or(spoor_truncated) FROM %s', taken)
        INTO changes, is_reset;
    END IF;
    IF fingerprint IS NOT NULL AND changes > 0 AND (task.events).ts_unit IS NOT NULL THEN
        changed_units := spoor._epoch_units(taken, (task.events).ts);
    END IF;
    full_run := CASE
        WHEN rebuild THEN 'as asked'
        WHEN queue IS NULL THEN 'changes are not tracked; see spoor.track_sessions'
        WHEN fingerprint IS NULL THEN 'not every change is tracked; call spoor.track_sessions again'
        WHEN made.fingerprint IS NULL THEN 'the output or the tracking is new'
        WHEN made.made_by IS DISTINCT FROM spoor._version_label(version)
            THEN 'the output was made by another model or version'
        WHEN is_reset THEN 'the source was truncated, or something else wrote to the output or the queue'
        WHEN made.fingerprint IS DISTINCT FROM fingerprint || spoor._output_fingerprint(to_regclass(target), queue)
            THEN 'a table, a partition, a column or a trigger was altered'
        WHEN (task.events).ts_unit <> ANY(changed_units) THEN 'some changed times are in another unit'
        WHEN spoor._spans_actors(version.parameters) THEN 'this method''s sessions may span actors'
        WHEN changes > greatest(spoor._estimated_rows(source) / 10, 10000)
            THEN 'so much changed that this is faster' END;

    IF full_run IS NULL THEN
        PERFORM spoor._ensure_replica_identity(target::regclass);
        SELECT * INTO events, unusable FROM spoor._apply_changes(version, task, target::regclass, taken, engine);
    ELSE
        SELECT whole.events, whole.unusable INTO events, unusable
        FROM spoor._sessionize(source, target, model, TRUE, '{}', engine) AS whole;
        IF fingerprint IS NOT NULL THEN
            PERFORM spoor._watch_output(target::regclass, queue);
            made := spoor._session_output(target::regclass);
            PERFORM spoor._record_session_output(target::regclass, spoor._events_in(source, made.columns), made.made_by,
                                                 fingerprint || spoor._output_fingerprint(target::regclass, queue));
        END IF;
    END IF;
    PERFORM set_config('spoor.updating', '', TRUE);
END
$$;

CREATE OR REPLACE FUNCTION spoor.update_sessions(
    source regclass, output text, model text, engine text DEFAULT 'auto', rebuild boolean DEFAULT FALSE
)
RETURNS TABLE (changes bigint, events bigint, full_run text, unusable bigint)
LANGUAGE sql VOLATILE PARALLEL UNSAFE
AS $$
    SELECT * FROM spoor._update_sessions(
        source, spoor._output_table(output, pg_catalog.current_schema(), TRUE, source), model, engine, rebuild)
$$;
COMMENT ON FUNCTION spoor.update_sessions IS
'Makes `output` what sessionize would write now, creating it if need be. After track_sessions, it
reads only the events around those inserted, updated or deleted since the last call. events counts
those read, and unusable the changed rows that got no session. full_run is NULL, or else says why
the whole source was read, as rebuild asks; unusable then counts all rows without a session.';
