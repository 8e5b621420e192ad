-- Scoring visits, and naming suspects.

-- The source with its visits. Without a table of sessions, a visit ends at a pause of 30 minutes, and the
-- caller ends with _drop_visits.
CREATE OR REPLACE FUNCTION spoor._with_visits(events spoor._event_source)
RETURNS spoor._event_source
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    visits text := spoor._draft_table();
BEGIN
    IF events.sessions IS NULL THEN
        PERFORM spoor.sessionize(events.source, visits, timeout => '30 minutes');
        events.sessions := visits::regclass;
    END IF;
    RETURN events;
END
$$;

CREATE OR REPLACE FUNCTION spoor._drop_visits(placed spoor._event_source, given spoor._event_source)
RETURNS void
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    DELETE FROM spoor._session_outputs WHERE output = placed.sessions AND given.sessions IS NULL;
    SELECT spoor._drop_tables(CASE WHEN given.sessions IS NULL THEN placed.sessions END);
$$;

-- A visit has the verdict of its visitor. One that spans several has that of the likeliest bot.
CREATE OR REPLACE FUNCTION spoor._write_bot_scores(
    events spoor._event_source, judged regclass, target text, replace boolean, min_requests integer
)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = off
AS $$
DECLARE
    placed spoor._event_source := spoor._with_visits(events);
BEGIN
    PERFORM spoor._write_output(target, spoor._fill($sql$
        WITH parts AS MATERIALIZED (
            SELECT session, actor AS visitor, count(*) AS events, min(ts) AS began
            FROM ({events}) AS events GROUP BY session, actor
        )
        SELECT session, actor, size AS requests, CASE WHEN is_scored THEN probability END AS probability,
               CASE WHEN is_scored THEN kind END AS kind, claimed, label, ip, first_time AS started,
               CASE WHEN is_scored THEN reasons END AS reasons, verdict,
               CASE WHEN is_scored THEN behaviour END AS behaviour, evidence
        FROM (
            SELECT DISTINCT ON (session) *, (sum(events) OVER visit)::bigint AS size,
                min(began) OVER visit AS first_time
            FROM parts JOIN {judged} USING (visitor)
            WINDOW visit AS (PARTITION BY session) ORDER BY session, probability DESC, visitor
        ) AS visits, LATERAL (SELECT size >= {min_requests} OR verdict = 'suspect') AS wanted (is_scored)
    $sql$, 'events', spoor._events_query(placed), 'judged', judged::text, 'min_requests', min_requests::text), replace);
    PERFORM spoor._drop_visits(placed, events);
END
$$;

CREATE OR REPLACE FUNCTION spoor._score_bots(
    model text, source regclass, target text, replace boolean, sessions regclass, min_requests integer,
    ranges regclass, skip_rules text[],
    OUT requests bigint, OUT unusable bigint, OUT visits bigint, OUT bot_visits bigint, OUT suspects bigint
)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
DECLARE
    version spoor._model_versions := spoor._current_version(model, 'bots');
    labels text := spoor._model_labels(version, source);
    events spoor._event_source := spoor._access_log(source, sessions, labels);
    log spoor._bot_log;
    judged regclass;
BEGIN
    PERFORM spoor._in_range('min_requests', min_requests, 1, 3);
    IF spoor._is_visit_model(version) THEN
        PERFORM spoor._require(ranges IS NULL, format('model %L is from version 0.1.0, and takes no ranges', model),
                               'Train it again.');
        PERFORM spoor._score_by_visit(version, events, labels, target, replace, min_requests);
    ELSE
        log := spoor._gather_evidence(events, labels, ranges, skip_rules);
        judged := spoor._judged_visitors(version.id, log, min_requests);
        PERFORM spoor._write_bot_scores(events, judged, target, replace, min_requests);
    END IF;
    requests := spoor._count_rows(source);
    EXECUTE format('SELECT $1 - coalesce(sum(requests), 0), count(*), count(*) FILTER (WHERE probability >= 0.5)'
                   ' FROM %s', target) INTO unusable, visits, bot_visits USING requests;
    suspects := (SELECT count(*) FROM spoor.bot_suspects(target::regclass));
END
$$;

CREATE OR REPLACE FUNCTION spoor.score_bots(
    model text, source regclass, output text, replace boolean DEFAULT FALSE, sessions regclass DEFAULT NULL,
    min_requests integer DEFAULT 1, ranges regclass DEFAULT NULL, skip_rules text[] DEFAULT '{}'
)
RETURNS TABLE (requests bigint, unusable bigint, visits bigint, bot_visits bigint, suspects bigint)
LANGUAGE sql VOLATILE PARALLEL UNSAFE
AS $$
    SELECT * FROM spoor._score_bots(
        model, source, spoor._output_table(output, pg_catalog.current_schema(), replace, source, sessions, ranges),
        replace, sessions, min_requests, ranges, skip_rules)
$$;
COMMENT ON FUNCTION spoor.score_bots IS
'Writes (session, actor, requests, probability, kind, claimed, label, ip, started, reasons, verdict,
behaviour, evidence) for each visit of an access log, with what judge_visitors finds of its visitor. sessions names
an output of sessionize to use instead of visits that end at a pause of 30 minutes. To save time, visits
shorter than min_requests (1 to 3) get no probability, unless they are a suspect''s.';

CREATE OR REPLACE FUNCTION spoor.bot_suspects(scores regclass, threshold double precision DEFAULT 0.5)
RETURNS TABLE (
    actor text, ip text, visits bigint, requests bigint, probability double precision, kind text, reasons text[]
)
LANGUAGE plpgsql STABLE PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    columns text[] := spoor._column_names(scores);
BEGIN
    PERFORM spoor._column_type(scores, 'claimed'), spoor._in_range('threshold', threshold, 0.5, 1);
    RETURN QUERY EXECUTE spoor._fill($sql$
        SELECT * FROM (
            SELECT DISTINCT ON (actor) actor, ip, (sum({visits}) OVER visitor)::bigint,
                   (sum(requests) OVER visitor)::bigint, avg(probability) OVER visitor, kind, reasons
            FROM {scores} AS visits WHERE {is_suspect}
            WINDOW visitor AS (PARTITION BY actor)
            ORDER BY actor, probability DESC, requests DESC, started
        ) AS visitors (actor, ip, visits, requests, probability)
        WHERE probability >= $1
        ORDER BY probability DESC, requests DESC, actor
    $sql$, 'scores', scores::text, 'visits', CASE WHEN 'visits' = ANY(columns) THEN 'visits' ELSE '1' END,
    -- Models of 0.1.0 give no verdicts.
    'is_suspect', CASE WHEN 'verdict' = ANY(columns) THEN $sql$verdict = 'suspect'$sql$
                       ELSE $sql$claimed = 'human' AND label IS NULL AND requests >= 3$sql$ END) USING threshold;
END
$$;
COMMENT ON FUNCTION spoor.bot_suspects IS
'From an output of score_bots or judge_visitors: the suspects whose probability reaches the threshold, likeliest
first. A suspect has no label of the owner''s, and is a bot that declares none, or poses as a crawler.';
