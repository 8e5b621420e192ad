-- Applying a session or n-gram model. Both engines walk the stream in blocks, so that memory is bounded
-- however many events one actor has. A block is scored with a margin of events on either side,
-- far wider than any event's influence.

-- `query` gives id, token, gap and mark in order. spoor.WRITER(version, target, ids, block, low, high, running,
-- session) appends the results for positions `low` to `high`, and returns the last two for the next block.
CREATE OR REPLACE FUNCTION spoor._sql_apply(
    version spoor._model_versions, query text, target regclass, writer text, block_size integer, margin integer
)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET cursor_tuple_fraction = 1
AS $$
DECLARE
    events refcursor;
    event record;
    ids bigint[] := '{}';
    tokens bigint[] := '{}';
    gaps float8[] := '{}';
    marks integer[] := '{}';
    size integer := 0;
    low integer := 1;
    high integer;
    exhausted boolean := FALSE;
    running float8[];
    session bigint;
    written bigint := 0;
BEGIN
    OPEN events NO SCROLL FOR EXECUTE query;
    WHILE NOT exhausted LOOP
        WHILE size < block_size + 2 * margin LOOP
            FETCH events INTO event;
            exhausted := NOT FOUND;
            EXIT WHEN exhausted;
            size := size + 1;
            ids[size] := event.id;
            tokens[size] := event.token;
            gaps[size] := event.gap;
            marks[size] := event.mark;
        END LOOP;
        EXIT WHEN size < low;

        high := CASE WHEN exhausted THEN size ELSE size - margin END;
        EXECUTE format('SELECT * FROM spoor.%I($1, $2, $3, $4, $5, $6, $7, $8)', writer) INTO running, session
        USING version, target, ids, (tokens, gaps, marks, NULL, NULL)::spoor._stream, low, high, running, session;
        written := written + high - low + 1;
        IF NOT exhausted THEN
            PERFORM spoor._progress(to_char(written, 'FM999,999,999,999') || ' events so far');
        END IF;

        ids := ids[block_size + 1:];
        tokens := tokens[block_size + 1:];
        gaps := gaps[block_size + 1:];
        marks := marks[block_size + 1:];
        size := 2 * margin;
        low := margin + 1;
    END LOOP;
    CLOSE events;
END
$$;

-- EM in SQL is slow enough that Python's start-up pays from a few thousand events.
CREATE OR REPLACE FUNCTION spoor._session_engine(engine text, source regclass, method text)
RETURNS text
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._engine(engine, spoor._estimated_rows(source)
        > CASE WHEN method IN ('timeout', 'entropy') THEN 50000 ELSE 900 END)
$$;

-- Fills a new table `target` with a row for each of the source's: its _identity_columns, and then
-- `results`, which are given as typed NULLs. A result named `session` is the id of an event.
-- `kernel` names a routine that reads all actors together, with the columns `extras` besides.
-- A model that needs no blocks has a writer spoor.WRITER(version, query), which returns a query for the results.
-- Returns the number of events that the model has never seen, or NULL if that was not counted on the way.
CREATE OR REPLACE FUNCTION spoor._apply_to_stream(
    version spoor._model_versions, events spoor._event_source, cuts spoor._known_cuts, target text, engine text,
    writer text, results text, block_size integer DEFAULT 400000, margin integer DEFAULT 10000,
    kernel text DEFAULT NULL, extras jsonb DEFAULT NULL
)
RETURNS bigint
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
DECLARE
    identity record := spoor._identity_columns(events);
    input record;
    placed text;
    first_rows text;
    in_order text;
    result_names text[];
    unknown bigint;
BEGIN
    IF kernel IS NULL AND spoor._is_sharded_by_actor(events) AND events.id IS NOT NULL
       AND spoor._fits_beside(events.source, target) THEN
        PERFORM spoor._apply_on_shards(version, events, cuts, target, engine, writer, results);
        RETURN NULL;
    END IF;
    input := spoor._engine_input(events, cuts, identity.columns, extras);
    placed := CASE WHEN input.work_table IS NULL THEN target ELSE spoor._draft_table() END;
    first_rows := CASE WHEN input.work_table IS NULL
        THEN format('SELECT %I AS id, %s FROM %s WHERE %s IS NOT TRUE', events.id, results, events.source,
            input.columns ->> 'usable')
        ELSE format('SELECT NULL::bigint AS id, %s WHERE FALSE', results) END;
    in_order := format(
        'SELECT id, token, gap, %s AS mark, actor, seconds FROM (%s) AS gaps',
        spoor._mark_expression(cuts, 'splitting'),
        spoor._gaps_query(
            spoor._tokens_query(input.query, version.id, spoor._estimated_rows(input.source)), events, cuts));
    IF engine = 'python' THEN
        unknown := spoor._kernel(coalesce(kernel, 'sessions.routines.apply'), jsonb_build_object(
            'version_id', version.id, 'parameters', version.parameters, 'source', input.source,
            'columns', input.columns, 'target', spoor._create_table(placed, first_rows),
            'block_size', block_size, 'margin', margin)) ->> 'unknown_events';
    ELSIF to_regprocedure(format('spoor.%I(spoor._model_versions, text)', writer)) IS NULL THEN
        PERFORM spoor._sql_apply(
            version, in_order, spoor._create_table(placed, first_rows), writer, block_size, margin);
    ELSE
        EXECUTE format('SELECT spoor.%I($1, $2)', writer) INTO in_order USING version, in_order;
        EXECUTE format('INSERT INTO %s %s', spoor._create_table(placed, first_rows), in_order);
    END IF;

    IF input.work_table IS NOT NULL THEN
        result_names := (spoor._column_names(placed::regclass))[2:];
        PERFORM spoor._create_table(target, spoor._fill(
            'SELECT {identity}, {results} FROM {work} AS events LEFT JOIN {placed} AS placed USING (id) {firsts}',
            'identity', (SELECT string_agg(format('events.carried_%s AS %s', n, name), ', ' ORDER BY n)
                         FROM unnest(identity.names) WITH ORDINALITY AS names (name, n)),
            'results', array_to_string(array_replace(result_names, 'session', 'firsts.number AS session'), ', '),
            'work', input.work_table::text, 'placed', placed,
            'firsts', CASE WHEN 'session' = ANY(result_names)
                THEN format('LEFT JOIN %s AS firsts ON firsts.id = placed.session', input.work_table) END));
        PERFORM spoor._drop_tables(placed::regclass);
    END IF;
    RETURN unknown;
END
$$;
