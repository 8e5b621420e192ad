-- What a user agent says of itself.

-- The installer fills in the patterns of https://github.com/monperrus/crawler-user-agents,
-- copyright (c) 2017 Martin Monperrus, under the MIT licence.
CREATE OR REPLACE FUNCTION spoor._listed_agents()
RETURNS TABLE (pattern text, tag text)
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
    SELECT pair ->> 0, pair ->> 1 FROM jsonb_array_elements($list$@LISTED_AGENTS@$list$) AS pair
$body$;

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
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT CASE
        WHEN said ~ 'bots?(?![a-z])|crawl|spider|scrape|scanner|monitor|feed|fetcher' THEN CASE
            WHEN said ~ 'feed' THEN 'feed reader'
            WHEN said ~ 'monitor' THEN 'monitor'
            WHEN said ~ 'scanner|scrape' THEN 'scanner or script'
            ELSE 'other crawler' END
        WHEN said ~ '^(?:java/|ruby$|php/|python)' THEN 'scanner or script'
        WHEN said ~ '^(?:mozilla|opera)/[0-9]' AND said ~ 'gecko|msie [0-9]|trident/|applewebkit/|^opera'
             AND said !~ 'http|@|www\.|preview' THEN 'human'
    END
    FROM replace(lower(agent COLLATE "C"), 'cubot', '') AS said
$$;

-- Trying every pattern on every agent would take seconds, so a pattern is tried only on agents
-- with a word that holds its clue. Sogou makes browsers as well as a crawler.
CREATE OR REPLACE FUNCTION spoor.agent_kinds(user_agents text[])
RETURNS TABLE (user_agent text, kind text)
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
    ), candidates AS (
        SELECT pattern, tag, unnest(holders) AS n
        FROM (SELECT word, holders, substr(word, generate_series(1, length(word)), 3) AS part FROM words) AS parts
        JOIN clues ON left(clue, 3) = part AND length(part) = 3 AND strpos(word, clue) > 0
        UNION ALL
        SELECT pattern, tag, n FROM short_clues, agents WHERE strpos(agent, clue) > 0
    ), tried AS MATERIALIZED (
        SELECT DISTINCT pattern, tag, n, agent FROM candidates JOIN agents USING (n) ORDER BY pattern
    ), listed AS (
        SELECT DISTINCT ON (n) n, coalesce(kind, 'other crawler') AS kind
        FROM tried LEFT JOIN (VALUES
            (1, 'ai-crawler', 'AI crawler'), (2, 'feed-reader', 'feed reader'), (3, 'monitoring', 'monitor'),
            (4, 'search-engine', 'search engine'), (5, 'scanner', 'scanner or script'),
            (7, 'http-library', 'scanner or script'), (7, 'browser-automation', 'scanner or script')
        ) AS kinds (rank, tag, kind) USING (tag)
        WHERE agent ~ pattern
        ORDER BY n, coalesce(rank, 6)
    )
    SELECT given, coalesce(kind, spoor._unlisted_kind(agent)) FROM agents LEFT JOIN listed USING (n)
$$;
COMMENT ON FUNCTION spoor.agent_kinds IS
'What each distinct user agent claims to be: human for a browser; search engine, AI crawler, feed
reader, monitor, scanner or script, or other crawler for a bot; and NULL where it is unclear.';
