-- Applying a session model, a block of events at a time.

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
            parameters, spoor._surprisals(version.id, parameters, block),
            CASE WHEN parameters ->> 'rule' LIKE 'mix%' THEN spoor._surprisals(version.id, parameters, block, 2) END,
            block.marks, low, high, running);
    END CASE;
END
$$;

-- The writer of sessions for spoor._apply_to_stream.
CREATE OR REPLACE FUNCTION spoor._write_session_block(
    version spoor._model_versions, target regclass, ids bigint[], block spoor._stream,
    low integer, high integer, INOUT running double precision[], INOUT session bigint
)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    scores float8[];
BEGIN
    SELECT * INTO running, scores FROM spoor._block_scores(version, block, low, high, running);
    session := spoor._write_sessions(target, ids[low:high], scores, (version.parameters ->> 'slope')::float8, session);
END
$$;

-- Fills a new table `target` with each row's id, session and confidence. For a model of the method
-- 'tag', `tagged` is the share of the events that have one. `unknown_events` is NULL unless they were
-- counted on the way.
CREATE OR REPLACE FUNCTION spoor._apply_sessions(
    version spoor._model_versions, events spoor._event_source, cuts spoor._known_cuts, target text, engine text,
    OUT tagged double precision, OUT unknown_events bigint
)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    results CONSTANT text := 'NULL::bigint AS session, NULL::real AS confidence';
    whole spoor._event_source := events;
    by_client boolean := FALSE;
    checked record;
    placed text := target;
    modelled text;
BEGIN
    cuts.labels := NULL;
    IF version.parameters ->> 'method' = 'tasks' THEN
        PERFORM spoor._check_tasks_engine(engine);
        PERFORM spoor._apply_tasks(version, events, cuts, target);
        RETURN;
    ELSIF spoor._spans_actors(version.parameters) THEN
        checked := spoor._checked_log(events, cuts);
        events := checked.events;
        by_client := checked.by_client;
        placed := CASE WHEN by_client THEN spoor._draft_table() ELSE target END;
    END IF;

    modelled := placed;
    IF version.parameters ->> 'method' = 'tag' THEN
        tagged := spoor._tagged_share(events);
        version.parameters := version.parameters -> 'untagged';
        IF tagged > 0 THEN
            modelled := CASE WHEN tagged < 1 THEN spoor._draft_table() END;
            cuts.labels := CASE WHEN version.parameters ->> 'method' = 'linked' THEN events.tags END;
        END IF;
    END IF;

    IF modelled IS NOT NULL AND version.parameters ->> 'method' = 'linked' THEN
        PERFORM spoor._check_linking_engine(engine);
        PERFORM spoor._apply_to_stream(version, events, cuts, modelled, engine, NULL, results, 100000, 4000,
                                       'linking.routines.apply', spoor._linking_columns(events));
    ELSIF modelled IS NOT NULL THEN
        unknown_events := spoor._apply_to_stream(version, events, cuts, modelled, engine,
            CASE version.parameters ->> 'method'
                WHEN 'timeout' THEN '_timeout_sessions_query' ELSE '_write_session_block' END, results);
    END IF;
    IF tagged > 0 THEN
        PERFORM spoor._write_tagged_sessions(events, modelled::regclass, placed);
        PERFORM spoor._drop_tables(modelled::regclass);
    END IF;
    IF by_client THEN
        PERFORM spoor._write_with_poolers_statements(whole, placed::regclass, target);
        PERFORM spoor._drop_tables(placed::regclass);
    END IF;
END
$$;
