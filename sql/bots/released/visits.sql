-- Scoring with a model that version 0.1.0 trained. It describes visits, not visitors, and knows no rules.
-- Its classifiers were fitted to these features and this mix of their votes, so neither may change.

CREATE OR REPLACE FUNCTION spoor._is_visit_model(version spoor._model_versions)
RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT (version.parameters ? 'unusual') IS TRUE $$;

-- A work table of visits with their behaviour, and that of all their actor's visits.
CREATE OR REPLACE FUNCTION spoor._visit_features(requests regclass)
RETURNS regclass
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._work_table(spoor._fill($sql$
        WITH firsts AS MATERIALIZED (
            SELECT session, actor, ip, ts, user_agent FROM {requests} WHERE place = 1
        ), resources AS MATERIALIZED (
            SELECT event, spoor.resource_type(event) AS type FROM {requests} GROUP BY event
        ), totals AS (
            SELECT session, count(*) AS requests, min(label COLLATE "C") AS label,
                   max(seconds) - min(seconds) AS seconds, count(DISTINCT hashtext(event)) AS pages,
                   count(DISTINCT url) AS urls,
                   count(*) FILTER (WHERE gap <= 1) AS quick, count(*) FILTER (WHERE gap > 10) AS slow,
                   count(*) FILTER (WHERE type = 'image') AS images, count(*) FILTER (WHERE type = 'feed') AS feeds,
                   count(*) FILTER (WHERE type = 'home') AS home, bool_or(type = 'code') AS has_code,
                   bool_or(type = 'icon') AS has_icon, bool_or(type = 'robots') AS has_robots,
                   bool_or(type = 'home' AND place = 1) AS enters_home,
                   count(*) FILTER (WHERE status >= 400) AS errors, count(*) FILTER (WHERE status = 304) AS unchanged,
                   count(*) - count(referrer) AS unreferred, (min(referrer) < max(referrer)) IS TRUE AS follows_links,
                   count(*) FILTER (WHERE post) AS posts,
                   count(*) FILTER (WHERE probe) AS probes, count(*) FILTER (WHERE query) AS queries
            FROM {requests} JOIN resources USING (event)
            GROUP BY session
        )
        SELECT session, actor, coalesce(ip, actor) AS ip, ts AS started, requests, urls, claims.kind AS claimed, label,
               ln(n) AS length, ln(1 + seconds) AS duration, quick / greatest(n - 1, 1) AS quick,
               slow / greatest(n - 1, 1) AS slow, pages / n AS variety, images / n AS images, has_code::integer,
               has_icon::integer, has_robots::integer, feeds / n AS feeds, home / n AS home, enters_home::integer,
               errors / n AS errors, unchanged / n AS unchanged, unreferred / n AS unreferred, posts / n AS posts,
               follows_links::integer, queries / n AS queries, ln(count(*) OVER by_actor) AS actor_visits,
               (avg(ln(n)) OVER by_actor)::real AS actor_length,
               (bool_or(has_robots) OVER by_actor)::integer AS actor_robots,
               (avg(unreferred / n) OVER by_actor)::real AS actor_unreferred,
               (avg(images / n) OVER by_actor)::real AS actor_images,
               (avg(has_icon::integer::float8) OVER by_actor)::real AS actor_icons,
               (avg(probes / n) OVER by_actor)::real AS actor_probes
        FROM (SELECT *, requests::float8 AS n FROM totals) AS totals
        JOIN firsts USING (session)
        LEFT JOIN spoor.agent_kinds(ARRAY(SELECT DISTINCT user_agent FROM firsts)) AS claims USING (user_agent)
        WINDOW by_actor AS (PARTITION BY hashtextextended(actor COLLATE "C", 0))
    $sql$, 'requests', requests::text))
$$;

-- What can be said of a visit in plain words, each with its test on a described visit.
CREATE OR REPLACE FUNCTION spoor._visit_signs()
RETURNS TABLE (sign text, test text)
LANGUAGE sql IMMUTABLE PARALLEL SAFE
AS $$
    VALUES
    ('asks for robots.txt', 'actor_robots = 1'),
    ('loads no images, styles or scripts', 'images = 0 AND has_code = 0 AND has_icon = 0'),
    ('never sends a referrer', 'actor_unreferred = 1'),
    ('mostly gets errors', 'errors > 0.5'),
    ('mostly posts data', 'posts > 0.5'),
    ('mostly uses methods other than GET and POST', 'actor_probes > 0.5'),
    ('mostly reads feeds or sitemaps', 'feeds > 0.5'),
    ('asks for the same few pages again and again', 'urls <= 5 AND requests >= 4 * urls'),
    ('mostly asks for pages that few others do', 'rare > 0.5'),
    ('opens page after page within a second', 'quick > 0.5 AND images = 0 AND has_code = 0'),
    ('makes 200 requests or more in one visit', 'requests >= 200'),
    ('comes back more than 20 times', 'actor_visits > ln(20.5)'),
    ('moves between pages in an order that is unusual for browsers', 'surprisal > unusual')
$$;

-- An expression for the signs that a visit shows and most browsers do not, rarest first.
CREATE OR REPLACE FUNCTION spoor._visit_reasons(parameters jsonb)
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
    FROM spoor._visit_signs(), LATERAL (SELECT (parameters -> 'signs' ->> sign)::float8) AS browsers (share)
    WHERE share < 0.5
$$;

CREATE OR REPLACE FUNCTION spoor._score_by_visit(
    version spoor._model_versions, events spoor._event_source, labels text, target text, replace boolean,
    min_requests integer
)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = off
AS $$
DECLARE
    placed spoor._event_source := spoor._with_visits(events);
    requests regclass;
    visits regclass;
    learnt regclass;
    described regclass;
    long regclass;
BEGIN
    IF (version.parameters @@ 'strict $.unusual >= 0 && $.unusual < 1e6 && !exists(
        $.signs.* ? (@.type() != "number" || @ < 0 || @ > 1))') IS NOT TRUE THEN
        PERFORM spoor._damaged_model('the habits of browsers are malformed');
    END IF;
    requests := spoor._work_table(format($sql$
        SELECT session, own_actor::text AS actor, ip, ts, user_agent, label, seconds, event, status,
            hashtext(path) AS url,
               hashtext(referrer) AS referrer, method = 'POST' AS post, method NOT IN ('GET', 'POST') AS probe,
               strpos(path, '?') > 0 AS query, row_number() OVER visit AS place,
                   seconds - lag(seconds) OVER visit AS gap
        FROM (%s) AS requests WINDOW visit AS (PARTITION BY session ORDER BY seconds, own_id)
    $sql$, spoor._requests_query(placed, labels)));
    visits := spoor._visit_features(requests);
    learnt := spoor._sequence_features(version.id, format($sql$
        SELECT row_number() OVER (ORDER BY session, place) AS id, session, event
        FROM %s WHERE place <= 50 AND session IN (SELECT session FROM %s WHERE requests >= %s)
    $sql$, requests, visits, min_requests));
    described := spoor._work_table(format('SELECT * FROM %s JOIN %s USING (session)', visits, learnt));
    long := spoor._work_table(format('SELECT * FROM %s WHERE requests >= 3', described));
    PERFORM spoor._write_output(target, spoor._fill($sql$
        SELECT session, actor, requests, probability,
               CASE WHEN probability >= 0.5 THEN broad.bot_kind WHEN probability < 0.5 THEN 'human' END AS kind,
               claimed COLLATE "default", label COLLATE "default", ip COLLATE "default", started,
               CASE WHEN probability >= 0.5 AND requests >= 3 THEN {reasons} END AS reasons
        FROM {visits} LEFT JOIN {learnt} USING (session)
        LEFT JOIN ({broad}) AS broad ON broad.key = session
        LEFT JOIN ({fine}) AS fine ON fine.key = session,
        LATERAL (SELECT {unusual}::float8, CASE
            WHEN fine.bot IS NULL THEN 1 - broad.human
            WHEN broad.human < 1e-6 THEN 0.55 + 0.45 * fine.bot
            ELSE 0.02 * (1 - broad.human) + 0.98 * fine.bot END) AS mixed (unusual, probability)
    $sql$, 'visits', visits::text, 'learnt', learnt::text, 'reasons', spoor._visit_reasons(version.parameters),
    'unusual', quote_literal(version.parameters ->> 'unusual'),
    'broad', spoor._bot_predictions(version.id, 'kinds', described, 'session'),
    'fine', spoor._bot_predictions(version.id, 'detector', long, 'session')), replace);
    PERFORM spoor._drop_visits(placed, events);
END
$$;
