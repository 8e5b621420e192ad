-- Scoring visits, and naming suspects. None of this needs PL/Python.

-- What can be said of a visit in plain words, each with its test on a described visit.
CREATE OR REPLACE FUNCTION spoor._bot_signs()
RETURNS TABLE (sign text, test text)
LANGUAGE sql IMMUTABLE PARALLEL SAFE
AS $$
    VALUES
    ('asks for robots.txt', 'actor_robots = 1'),
    ('loads no images, styles or scripts', 'images = 0 AND has_code = 0'),
    ('never sends a referrer', 'unreferred = 1'),
    ('mostly gets errors', 'errors > 0.5'),
    ('mostly posts data', 'posts > 0.5'),
    ('mostly uses methods other than GET and POST', 'actor_probes > 0.5'),
    ('mostly reads feeds or sitemaps', 'feeds > 0.5'),
    ('asks for the same few pages again and again', 'variety <= 0.25'),
    ('mostly asks for pages that few others do', 'rare > 0.5'),
    ('opens page after page within a second', 'quick > 0.5 AND images = 0 AND has_code = 0'),
    ('makes 200 requests or more in one visit', 'requests >= 200'),
    ('comes back more than 20 times', 'actor_visits > ln(20.5)'),
    ('moves between pages in an order that is unusual for browsers', 'surprisal > unusual')
$$;

-- An expression for the signs that a visit shows and most browsers do not, rarest first.
CREATE OR REPLACE FUNCTION spoor._reasons_expression(parameters jsonb)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format(
        $sql$coalesce(nullif(array_remove(ARRAY[%s]::text[], NULL), '{}'),
                      '{makes a mix of requests like that of known bots}')$sql$,
        string_agg(format('CASE WHEN %s THEN %L END', test, format(
            '%s (%s of browser visits do)', sign,
            CASE WHEN share < 0.01 THEN 'under 1%' ELSE round(100 * share) || '%' END)), ', ' ORDER BY share, sign))
    FROM spoor._bot_signs(), LATERAL (SELECT (parameters -> 'signs' ->> sign)::float8) AS browsers (share)
    WHERE share < 0.5
$$;

-- A query of (session, odds, total). No feature is ever NULL, which allows BKM's faster form.
CREATE OR REPLACE FUNCTION spoor._bot_chances(part spoor._model_versions, visits regclass)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET extra_float_digits = 3
AS $$
    SELECT format('SELECT session, odds, total FROM %s', spoor._bkm_posterior(
        spoor._bkm_layer('session, ' || spoor._bkm_standardised(bkm.axes),
                         spoor._bkm_features(visits, bkm, '{"session": "session"}')),
        bkm, 'session, ', complete => TRUE))
    FROM spoor._bkm_parsed(part.parameters) AS bkm
$$;

-- A work table of (session, fine): the detector's probability for each visit of three or more requests.
-- It has many clusters, so Python repays its start-up from a few thousand visits.
CREATE OR REPLACE FUNCTION spoor._detected_visits(part spoor._model_versions, described regclass, engine text)
RETURNS regclass
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET extra_float_digits = 3
AS $$
DECLARE
    bkm spoor._bkm;
    long regclass := spoor._work_table(format('SELECT * FROM %s WHERE requests >= 3', described));
    points regclass;
    chances regclass;
    detected regclass;
BEGIN
    IF spoor._engine(engine, spoor._count_rows(long) > 3000) = 'sql' THEN
        detected := spoor._work_table(format(
            'SELECT session, odds[1] / total AS fine FROM (%s) AS predicted', spoor._bot_chances(part, long)));
    ELSE
        bkm := spoor._bkm_parsed(part.parameters);
        points := spoor._work_table(format(
            'SELECT row_number() OVER () AS id, session, %s FROM %s',
            spoor._bkm_standardised(bkm.axes), spoor._bkm_features(long, bkm, '{"session": "session"}')));
        chances := spoor._work_table('SELECT 0::bigint AS id, 0::float8 AS fine LIMIT 0');
        PERFORM spoor._py_bkm_chances(points::text, to_jsonb(bkm.clusters), 'bot', chances::text);
        detected := spoor._work_table(format('SELECT session, fine FROM %s JOIN %s USING (id)', points, chances));
    END IF;
    PERFORM spoor._drop_tables(long, points, chances);
    RETURN detected;
END
$$;

-- A work table of described visits with their `probability` and likeliest `bot_kind`.
-- The detector is fine enough to learn a group of liars as a kind of browser. The classifier of
-- kinds has one cluster a kind and cannot, so it has a small vote, and a majority where it is all but sure.
CREATE OR REPLACE FUNCTION spoor._classified_visits(version_id bigint, described regclass)
RETURNS regclass
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = off
AS $$
DECLARE
    kinds spoor._model_versions := spoor._bot_part(version_id, 'kinds');
    detected regclass := spoor._detected_visits(spoor._bot_part(version_id, 'detector'), described, 'auto');
    labels text[] := spoor._bkm_labels(spoor._bkm_parsed(kinds.parameters));
    bot_odds text := (SELECT string_agg(format('odds[%s]', n), ', ')
                      FROM generate_subscripts(labels, 1) AS n WHERE labels[n] <> 'human');
    classified regclass;
BEGIN
    classified := spoor._work_table(format($sql$
        SELECT visits.*, (%1$L::text[])[array_position(ARRAY[%2$s], greatest(%2$s))] AS bot_kind,
               CASE WHEN fine IS NULL THEN broad
                    WHEN broad > 1 - 1e-6 THEN 0.55 + 0.45 * fine ELSE 0.02 * broad + 0.98 * fine END AS probability
        FROM %4$s AS visits
        JOIN (SELECT *, 1 - odds[%3$L::integer] / total AS broad FROM (%5$s) AS predicted) AS kinds USING (session)
        LEFT JOIN %6$s AS detected USING (session)
    $sql$, array_remove(labels, 'human'), bot_odds, array_position(labels, 'human'), described,
    spoor._bot_chances(kinds, described), detected));
    PERFORM spoor._drop_tables(detected);
    RETURN classified;
END
$$;

CREATE OR REPLACE FUNCTION spoor._write_bot_scores(
    version_id bigint, requests regclass, visits regclass, target text, replace boolean, min_requests integer
)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    parameters jsonb := spoor._stored_habits(version_id);
    wanted regclass := spoor._work_table(format(
        'SELECT * FROM %s WHERE requests >= %s', visits, spoor._in_range('min_requests', min_requests, 1, 3)));
    described regclass := spoor._described_visits(version_id, requests, wanted);
    classified regclass := spoor._classified_visits(version_id, described);
BEGIN
    PERFORM spoor._write_output(target, format($sql$
        SELECT session, actor, requests, probability,
               CASE WHEN probability >= 0.5 THEN bot_kind WHEN probability < 0.5 THEN 'human' END AS kind,
               claimed COLLATE "default", label COLLATE "default", ip, started,
               CASE WHEN probability >= 0.5 AND requests >= 3 THEN %s END AS reasons
        FROM %s, (SELECT %L::float8) AS browsers (unusual)
        UNION ALL
        SELECT session, actor, requests, NULL, NULL, claimed COLLATE "default", label COLLATE "default", ip, started,
               NULL
        FROM %s WHERE requests < %s
    $sql$, spoor._reasons_expression(parameters), classified, parameters ->> 'unusual', visits, min_requests), replace);
    PERFORM spoor._drop_tables(wanted, described, classified);
END
$$;

CREATE OR REPLACE FUNCTION spoor._score_bots(
    model text, source regclass, target text, replace boolean, sessions regclass, min_requests integer,
    OUT requests bigint, OUT unusable bigint, OUT visits bigint, OUT bot_visits bigint, OUT suspects bigint
)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
DECLARE
    version spoor._model_versions := spoor._current_version(model, 'bots');
    labels text := version.settings ->> 'labels';
    placed regclass := spoor._bot_requests(
        source, sessions, CASE WHEN labels = ANY(spoor._column_names(source)) THEN labels END);
    found_visits regclass := spoor._bot_visits(source, placed);
BEGIN
    PERFORM spoor._progress('scoring the visits');
    PERFORM spoor._write_bot_scores(version.id, placed, found_visits, target, replace, min_requests);
    PERFORM spoor._drop_tables(placed, found_visits);
    requests := spoor._count_rows(source);
    EXECUTE format('SELECT $1 - coalesce(sum(requests), 0), count(*), count(*) FILTER (WHERE probability >= 0.5)'
                   ' FROM %s', target) INTO unusable, visits, bot_visits USING requests;
    suspects := (SELECT count(*) FROM spoor.bot_suspects(target::regclass));
END
$$;

CREATE OR REPLACE FUNCTION spoor.score_bots(
    model text, source regclass, output text, replace boolean DEFAULT FALSE, sessions regclass DEFAULT NULL,
    min_requests integer DEFAULT 1
)
RETURNS TABLE (requests bigint, unusable bigint, visits bigint, bot_visits bigint, suspects bigint)
LANGUAGE sql VOLATILE PARALLEL UNSAFE
AS $$
    SELECT * FROM spoor._score_bots(
        model, source, spoor._output_table(output, pg_catalog.current_schema(), replace, source), replace, sessions,
        min_requests)
$$;
COMMENT ON FUNCTION spoor.score_bots IS
'Writes (session, actor, requests, probability, kind, claimed, label, ip, started, reasons) for each
visit of an access log. probability, that of being a bot of any kind, and kind come from behaviour
alone. claimed is what the user agent says, and label what the owner does. sessions names an output
of sessionize to use instead of visits that end at a pause of 30 minutes. To save time, visits
shorter than min_requests (1 to 3) get no probability.';

CREATE OR REPLACE FUNCTION spoor.bot_suspects(scores regclass, threshold double precision DEFAULT 0.5)
RETURNS TABLE (
    actor text, ip text, visits bigint, requests bigint, probability double precision, kind text, reasons text[]
)
LANGUAGE plpgsql STABLE PARALLEL RESTRICTED
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM spoor._column_type(scores, 'claimed'), spoor._in_range('threshold', threshold, 0.5, 1);
    RETURN QUERY EXECUTE format($sql$
        SELECT * FROM (
            SELECT DISTINCT ON (actor) actor, ip, count(*) OVER visitor, (sum(requests) OVER visitor)::bigint,
                   avg(probability) OVER visitor, kind, reasons
            FROM %s AS visits
            WHERE claimed = 'human' AND label IS NULL AND requests >= 3
            WINDOW visitor AS (PARTITION BY actor)
            ORDER BY actor, probability DESC, requests DESC, session
        ) AS visitors (actor, ip, visits, requests, probability)
        WHERE probability >= $1
        ORDER BY round(probability::numeric, 2) DESC, requests DESC, actor
    $sql$, scores) USING threshold;
END
$$;
COMMENT ON FUNCTION spoor.bot_suspects IS
'From an output of score_bots: the visitors that claim to be browsers, have no label of the owner''s,
and whose visits of three or more requests reach the threshold on average. kind and reasons are
those of the visit most like a bot''s.';
