-- Applying a session or n-gram model. Both engines walk the stream in blocks, so that memory is bounded
-- however many events one actor has. A block is scored with a margin of events on either side,
-- far wider than any event's influence.

-- The chance that a gap was judged rightly, to four places. Not pinned, so that it is inlined.
CREATE OR REPLACE FUNCTION spoor._confidence(score double precision, slope double precision)
RETURNS real
LANGUAGE sql IMMUTABLE PARALLEL SAFE
AS $$
    SELECT CASE WHEN slope IS NULL OR score > 27 THEN 1
                ELSE round(10000 / (1 + exp(-least(slope * abs(score), 40)))) / 10000 END::real
$$;

-- Appends (id, session, confidence) for a part of a block, and returns the last session.
CREATE OR REPLACE FUNCTION spoor._write_sessions(
    target regclass, ids bigint[], scores double precision[], slope double precision, session bigint
)
RETURNS bigint
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    sessions bigint[] := ids;
BEGIN
    FOR i IN 1..cardinality(ids) LOOP
        IF scores[i] > 0 THEN
            session := ids[i];
        END IF;
        sessions[i] := session;
    END LOOP;
    EXECUTE format($sql$
        INSERT INTO %s
        SELECT id, session, spoor._confidence(score, $4)
        FROM (SELECT unnest($1) AS id, unnest($2) AS session, unnest($3) AS score) AS given
    $sql$, target) USING ids, sessions, scores, slope;
    RETURN session;
END
$$;

-- Scores for positions `low` to `high` of a block. `running` is the entropy rule's state.
CREATE OR REPLACE FUNCTION spoor._block_scores(
    version spoor._model_versions, block spoor._stream, low integer, high integer,
    INOUT running double precision[], OUT scores double precision[]
)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    parameters jsonb := version.parameters;
BEGIN
    CASE parameters ->> 'method'
    WHEN 'timeout' THEN
        scores := (spoor._timeout_scores((parameters ->> 'timeout')::float8, block))[low:high];
    WHEN 'hidden' THEN
        block.marks[1] := 2;
        scores := (spoor._hidden_scores('sql', spoor._levels_in_use(parameters), block))[low:high];
    ELSE
        SELECT * INTO running, scores FROM spoor._entropy_scores(
            parameters, spoor._surprisals(version.id, (parameters ->> 'order')::integer, block),
            CASE WHEN parameters ->> 'rule' LIKE 'mix%' THEN spoor._surprisals(version.id, 2, block) END,
            block.marks, low, high, running);
    END CASE;
END
$$;

-- Appends the results for positions `low` to `high` of a block. The running entropy and the
-- open session are carried from block to block.
CREATE OR REPLACE FUNCTION spoor._write_block(
    version spoor._model_versions, target regclass, ids bigint[], block spoor._stream,
    low integer, high integer, INOUT running double precision[], INOUT session bigint
)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    scores float8[];
BEGIN
    IF version.parameters ->> 'method' = 'surprisal' THEN
        scores := spoor._surprisals(version.id, (version.parameters ->> 'order')::integer, block);
        running := spoor._write_surprisals(target, ids[low:high], scores[low:high], block.marks[low:high], running);
    ELSE
        SELECT * INTO running, scores FROM spoor._block_scores(version, block, low, high, running);
        session := spoor._write_sessions(
            target, ids[low:high], scores, (version.parameters ->> 'slope')::float8, session);
    END IF;
END
$$;

CREATE OR REPLACE FUNCTION spoor._sql_apply(
    version spoor._model_versions, source regclass, target regclass,
    block_size integer DEFAULT 400000, margin integer DEFAULT 10000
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
    OPEN events NO SCROLL FOR EXECUTE format(
        'SELECT id, token, gap, %s AS mark FROM (%s) AS gaps', spoor._mark_expression(version.settings, 'splitting'),
        spoor._gaps_query(spoor._tokens_query(spoor._events_query(source, version.settings), version.id), version.settings));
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
        SELECT * INTO running, session FROM spoor._write_block(
            version, target, ids, (tokens, gaps, marks, NULL, NULL)::spoor._stream, low, high, running, session);
        written := written + high - low + 1;
        IF NOT exhausted THEN
            PERFORM spoor._progress(format('%s events so far', written));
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

-- Fills a new table `target` with a row for each row of the source: (id, session, confidence),
-- or (id, surprisal, entropy) for the method 'surprisal'.
CREATE OR REPLACE FUNCTION spoor._apply_to_stream(
    version spoor._model_versions, source regclass, target text, engine text
)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
DECLARE
    id text := version.settings ->> 'id';
    for_sessions boolean := version.parameters ->> 'method' <> 'surprisal';
    results text := CASE WHEN for_sessions THEN 'NULL::bigint AS session, NULL::real AS confidence'
                         ELSE 'NULL::float8 AS surprisal, NULL::float8 AS entropy' END;
    numbered record;
    columns jsonb;
    placed text;
BEGIN
    IF spoor._is_sharded_by_actor(source, version.settings) AND spoor._fits_beside(source, target) THEN
        PERFORM spoor._apply_on_shards(version, source, target, engine, results);
        RETURN;
    END IF;
    numbered := spoor._with_integer_ids(source, version.settings);
    version.settings := numbered.settings;
    columns := spoor._stream_columns(numbered.source, numbered.settings);
    placed := CASE WHEN numbered.work_table IS NULL THEN target ELSE spoor._draft_table() END;
    PERFORM spoor._create_table(placed, format(
        'SELECT %I AS id, %s FROM %s WHERE %s IS NOT TRUE',
        version.settings ->> 'id', results, numbered.source, columns ->> 'usable'));
    IF engine = 'python' THEN
        PERFORM spoor._py_apply(version.id, version.parameters, version.settings, numbered.source::text, columns, placed);
    ELSE
        PERFORM spoor._sql_apply(version, numbered.source, placed::regclass);
    END IF;

    IF numbered.work_table IS NOT NULL THEN
        PERFORM spoor._create_table(target, format($sql$
            SELECT events.%1$I AS id, %5$s
            FROM %2$s AS events
            LEFT JOIN %3$s AS placed ON placed.id = events.spoor_rank
            LEFT JOIN (SELECT spoor_rank, %4$s AS number FROM %2$s) AS firsts ON firsts.spoor_rank = placed.%6$s
        $sql$, id, numbered.work_table, placed, spoor._key_expression(source, id),
        CASE WHEN for_sessions THEN 'firsts.number AS session, placed.confidence' ELSE 'surprisal, entropy' END,
        CASE WHEN for_sessions THEN 'session' ELSE 'id' END));
        PERFORM spoor._drop_tables(numbered.work_table, placed::regclass);
    END IF;
END
$$;
