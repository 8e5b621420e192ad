-- What a user agent says of itself.

-- benchmarks/agent_lists.py writes both lists. This one has the patterns and first tags of
-- https://github.com/monperrus/crawler-user-agents, under the licence beside it.
CREATE OR REPLACE FUNCTION spoor._listed_agents()
RETURNS TABLE (pattern text, tag text)
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT * FROM json_each_text('@DATA bots/data/listed_agents.json@'::json) $$;

-- The patterns of https://github.com/omrilotan/isbot, which is in the public domain.
-- They know more tools than that list, but take some browsers for bots, so they judge only what is no browser.
CREATE OR REPLACE FUNCTION spoor._tool_patterns()
RETURNS SETOF text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT json_array_elements_text('@DATA bots/data/tool_agents.json@'::json) $$;

-- Letters that any match of a pattern must hold: one row for each of its alternatives.
CREATE OR REPLACE FUNCTION spoor._pattern_clues(pattern text)
RETURNS SETOF text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT (SELECT word FROM regexp_split_to_table(alternative, '[^A-Za-z]+') AS word
            ORDER BY length(word) DESC, word LIMIT 1)
    FROM string_to_table(regexp_replace(regexp_replace(
        pattern COLLATE "C", $re$\\.|\[[^]]*\]$re$, ' ', 'g'), $re$\(.*\)|.[?*{]$re$, ' ', 'g'), '|') AS alternative
$$;

-- The kind of an agent that is not on the list. CUBOT is a maker of phones.
CREATE OR REPLACE FUNCTION spoor._unlisted_kind(agent text)
RETURNS text
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    said text COLLATE "C" := replace(lower(agent COLLATE "C"), 'cubot', '');
BEGIN
    RETURN CASE
        WHEN said ~ 'bots?(?![a-z])|crawl|spider|scrape|scanner|monitor|feed|fetcher' THEN CASE
            WHEN said ~ 'feed' THEN 'feed reader'
            WHEN said ~ 'monitor' THEN 'monitor'
            WHEN said ~ 'scanner|scrape' THEN 'scanner or script'
            ELSE 'other crawler' END
        WHEN said ~ '^(?:java/|ruby$|php/|python)' THEN 'scanner or script'
        WHEN said ~ '^(?:mozilla|opera)/[0-9]' AND said ~ 'gecko|msie [0-9]|trident/|applewebkit/|^opera'
             AND said !~ 'http|@|www\.|preview' THEN 'human'
    END;
END
$$;

-- What a bot calls itself: the word in which the list's pattern matches, or else a word such as FooBot, or
-- else its first word. Addresses of web pages and mailboxes are no names. Apple's Messages gives the names of
-- other firms' crawlers when it fetches a preview.
CREATE OR REPLACE FUNCTION spoor._agent_name(agent text, pattern text)
RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT left(coalesce(
        CASE WHEN agent LIKE '%Facebot Twitterbot%' THEN 'Apple Messages' END,
        (SELECT CASE WHEN found ~ '^[A-Za-z0-9]+ [ A-Za-z0-9]+$' THEN rtrim(found) ELSE substring(
                    substr(words, place - length(substring(left(words, place - 1) FROM '[-A-Za-z0-9_.]*$')))
                    FROM '[A-Za-z0-9][-A-Za-z0-9_.]*') END
         FROM regexp_match(words, '(' || pattern || ')') AS groups,
              LATERAL (SELECT groups[1], strpos(words, groups[1])) AS match (found, place)
         WHERE place > 0),
        (regexp_match(words, '[-a-z0-9_]*(?:bot|crawl|spider|scan|feed|fetch|monitor)[-a-z0-9_]*', 'i'))[1],
        substring(words FROM 'compatible; *([A-Za-z][-A-Za-z0-9_.]*)(?:[/;)]|$)'),
        substring(words FROM '^(?!Mozilla)[A-Za-z][-A-Za-z0-9_.]*'),
        substring(agent FROM '//(?:www[.])?([-A-Za-z0-9.]+)'), agent), 60)
    FROM regexp_replace(agent COLLATE "C", '(?:https?://|www[.])[^ ;)]*|[^ ;(]+@[^ ;)]*', '', 'g') AS words
$$;

-- Trying every pattern on every agent would take seconds, so a pattern is tried only on agents
-- with a word that holds its clue. Sogou makes browsers as well as a crawler, and the list has
-- some apps whose built-in browser people use.
CREATE OR REPLACE FUNCTION spoor._agents(user_agents text[])
RETURNS TABLE (user_agent text, kind text, name text)
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
SET enable_nestloop = off
SET enable_mergejoin = off
AS $$
    WITH agents AS MATERIALIZED (
        SELECT row_number() OVER () AS n, given,
               replace(replace(left(given, 1000), 'SogouMobileBrowser', ''), 'SogouMSE', '') AS agent
        FROM (SELECT DISTINCT unnest(user_agents) COLLATE "C") AS distinct_agents (given)
    ), clues AS MATERIALIZED (
        SELECT pattern, tag, clue COLLATE "C" FROM spoor._listed_agents(), spoor._pattern_clues(pattern) AS clue
    ), short_clues AS MATERIALIZED (
        SELECT * FROM clues WHERE length(clue) < 3
    ), words AS MATERIALIZED (
        SELECT word, array_agg(n) AS holders
        FROM (SELECT n, string_to_table(agent, ' ') AS word FROM agents) AS split
        GROUP BY word
    ), runs AS MATERIALIZED (
        SELECT letters, array_agg(word) AS words
        FROM (SELECT word, (regexp_matches(word, '[A-Za-z]{3,}', 'g'))[1] AS letters FROM words) AS split
        GROUP BY letters
    ), candidates AS (
        SELECT DISTINCT pattern, tag, unnest(holders) AS n
        FROM (
            SELECT pattern, tag, unnest(words) AS word
            FROM (SELECT *, substr(letters, generate_series(1, length(letters) - 2), 3) AS part FROM runs) AS parts
            JOIN clues ON left(clue, 3) = part AND strpos(letters, clue) > 0
        ) AS found JOIN words USING (word)
    ), tried AS MATERIALIZED (
        (SELECT pattern, tag, n, agent FROM candidates JOIN agents USING (n) ORDER BY pattern)
        UNION ALL
        SELECT pattern, tag, n, agent FROM short_clues, agents WHERE strpos(agent, clue) > 0 AND agent ~ pattern
    ), listed AS (
        SELECT DISTINCT ON (n) n, pattern, coalesce(kind, 'other crawler') AS kind
        FROM tried LEFT JOIN (VALUES
            (1, 'ai-crawler', 'AI crawler'), (2, 'feed-reader', 'feed reader'), (3, 'monitoring', 'monitor'),
            (4, 'search-engine', 'search engine'), (5, 'scanner', 'scanner or script'),
            (7, 'http-library', 'scanner or script'), (7, 'browser-automation', 'scanner or script')
        ) AS kinds (rank, tag, kind) USING (tag)
        WHERE agent ~ pattern
        ORDER BY n, coalesce(rank, 6), pattern
    ), judged AS MATERIALIZED (
        SELECT n, given, agent, pattern, CASE
            WHEN kind IS NULL THEN spoor._unlisted_kind(agent)
            WHEN agent LIKE '%; wv)%' AND spoor._unlisted_kind(agent) = 'human' AND agent NOT LIKE '%compatible;%'
            THEN 'human' ELSE kind END AS kind
        FROM agents LEFT JOIN listed USING (n)
    ), unclear AS MATERIALIZED (
        SELECT array_agg(n) AS numbers, array_agg(lower(agent)) AS texts
        FROM judged WHERE kind IS NULL AND agent ~ '^[A-Za-z]' AND agent !~* 'mozilla|gecko|opera|[{]'
    ), tools AS (
        SELECT DISTINCT n, CASE WHEN said ~ 'https?:|[.]com|@|^wordpress' THEN 'other crawler'
                                ELSE 'scanner or script' END AS kind
        FROM (SELECT pattern, unnest(numbers) AS n, unnest(texts) AS said
              FROM spoor._tool_patterns() AS pattern, unclear OFFSET 0) AS pairs
        WHERE said ~ pattern
    )
    SELECT given, final.kind, CASE WHEN final.kind <> 'human' THEN spoor._agent_name(agent, pattern) END
    FROM judged LEFT JOIN tools USING (n), coalesce(judged.kind, tools.kind) AS final (kind)
$$;

CREATE OR REPLACE FUNCTION spoor.agent_kinds(user_agents text[])
RETURNS TABLE (user_agent text, kind text)
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT user_agent, kind FROM spoor._agents(user_agents) $$;
COMMENT ON FUNCTION spoor.agent_kinds IS
'What each distinct user agent claims to be: human for a browser; search engine, AI crawler, feed
reader, monitor, scanner or script, or other crawler for a bot; and NULL where it is unclear.';

-- Whether an agent that names no browser is that of an app on a phone: a platform's HTTP library, or the platform.
CREATE OR REPLACE FUNCTION spoor._is_app_agent(agent text)
RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT said ~ 'cfnetwork|okhttp|alamofire|dart:io|\m(?:android|ios|iphone|ipad)\M' AND said !~ 'gecko'
    FROM lower(left(agent, 1000) COLLATE "C") AS said
$$;

-- About the year in which the browser that an agent claims became outdated. Chrome and Firefox number their
-- releases at a steady pace. Internet Explorer poses as version 7 for old sites, so there its engine decides.
-- People keep phones long after their last update, so a phone's browser has no such year.
CREATE OR REPLACE FUNCTION spoor._browser_year(agent text)
RETURNS double precision
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    product text := CASE
        WHEN strpos(agent, 'Chrome/') > 0 THEN 'Chrome/' WHEN strpos(agent, 'Firefox/') > 0 THEN 'Firefox/'
        WHEN strpos(agent, 'Trident/') > 0 THEN 'Trident/' ELSE 'MSIE ' END;
    version integer := substring(left(split_part(agent COLLATE "C", product, 2), 4) FROM '^[0-9]+');
BEGIN
    IF agent LIKE ANY('{%Mobile%, %Android%}') THEN
        RETURN NULL;
    END IF;
    RETURN CASE product
        WHEN 'Chrome/' THEN least(2010 + version * 0.125, 2013.7 + version * 0.086)
        WHEN 'Firefox/' THEN least(2005 + version * 1.8, 2010.8 + version * 0.13, 2014.2 + version * 0.0815)
        WHEN 'Trident/' THEN CASE WHEN version >= 7 THEN 2017 ELSE 2008 + version END
        ELSE least(1994 + version * 2.2, 2004 + version) END;
END
$$;

-- Whether a declared bot fetches the links that people paste into a chat or a post.
CREATE OR REPLACE FUNCTION spoor._previews_links(agent text)
RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT agent ~* ('preview|embed|externalhit|slack|discord|telegram|whatsapp|twitterbot|linkedinbot|mastodon'
                     '|bluesky|redditbot|pinterest|synapse')
$$;
