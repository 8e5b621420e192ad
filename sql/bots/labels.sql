-- Which visitors a bot model learns from, and as what.

-- A work table of the visitors with a `class`: the owner's label, the declared kind, or what the evidence shows.
-- A browser's agent alone is no label. Where a log shows few pages with their assets, weaker signs of a person
-- have to do, and where it shows none, so does a browser's agent that nothing speaks against.
CREATE OR REPLACE FUNCTION spoor._labelled_visitors(visitors regclass)
RETURNS regclass
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._work_table(spoor._fill($sql$
        WITH site AS (
            SELECT CASE WHEN clear >= greatest(2, likely / 10) THEN -3 WHEN likely >= 2 THEN -1e-9 ELSE 0 END
                AS enough_support
            FROM (SELECT count(*) FILTER (WHERE support <= -3), count(*) FILTER (WHERE support < 0)
                  FROM {visitors} WHERE side = 'undeclared' AND against < 3) AS people (clear, likely)
        )
        SELECT visitor, ip, requests, label IS NULL AS unchecked, class
        FROM {visitors}, site, LATERAL (SELECT CASE
            WHEN label IS NOT NULL THEN label
            WHEN side <> 'undeclared' THEN claimed
            WHEN is_strong OR against >= 3 AND support = 0 THEN coalesce(rule_kind, 'scanner or script')
            WHEN against < 3 AND support <= enough_support AND (support < 0 OR claimed = 'human') THEN 'human' END
        ) AS found (class)
        WHERE class IS NOT NULL AND NOT malformed
    $sql$, 'visitors', visitors::text))
$$;

CREATE OR REPLACE FUNCTION spoor._check_bot_labels(source regclass, visitors regclass, labelled regclass)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    lack text;
BEGIN
    EXECUTE spoor._fill($sql$
        SELECT CASE
            WHEN NOT EXISTS (TABLE {visitors}) THEN 'no request with an id, an actor, an event and a time'
            WHEN count(*) = 0 THEN 'no user agents or behaviour that tell a person from a bot'
            WHEN bool_and(class = 'human') THEN 'no bots that declare themselves or that a rule names'
            WHEN bool_and(class <> 'human') THEN 'no browsers that behave like people'
            WHEN count(DISTINCT ip) FILTER (WHERE class <> 'human') < 2 THEN 'too few bots'
            WHEN count(DISTINCT ip) FILTER (WHERE class = 'human') < 2 THEN 'too few people' END
        FROM {labelled}
    $sql$, 'visitors', visitors::text, 'labelled', labelled::text) INTO lack;
    IF lack IS NOT NULL THEN
        RAISE no_data_found USING
            MESSAGE = format('%s has %s', source, lack),
            HINT = 'Training needs people and bots, from at least two addresses each. '
                   'spoor.judge_visitors needs no model.';
    END IF;
END
$$;

-- A work table of the cases to learn from: at most three visitors of an address and 1,000 of a class, the owner's
-- labels and the longer records first. The addresses fall into two folds, evenly on each side.
-- People are known by their assets and referrers, so the model would take everyone with a warm cache for a bot.
-- Some of them therefore count once more, as a variant (see _varied_openings).
CREATE OR REPLACE FUNCTION spoor._bot_cases(labelled regclass, seed bigint)
RETURNS regclass
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._work_table(spoor._fill($sql$
        WITH by_address AS (
            SELECT *, row_number() OVER (
                PARTITION BY address, class = 'human' ORDER BY unchecked, requests DESC, visitor) AS turn
            FROM (SELECT *, hashtextextended(coalesce(ip, visitor::text), 0) AS address FROM {labelled}) AS labelled
        ), by_class AS (
            SELECT *, row_number() OVER (PARTITION BY class ORDER BY unchecked, hashint8extended(visitor, {seed}))
                AS rank
            FROM by_address WHERE turn <= 3
        ), chosen AS MATERIALIZED (
            SELECT *, row_number() OVER (PARTITION BY class = 'human' ORDER BY requests, visitor) AS place
            FROM by_class WHERE rank <= 1000
        ), folds AS (
            SELECT address, row_number() OVER (
                ORDER BY bool_or(class <> 'human'), bool_and(class <> 'human'), min(class),
                    hashint8extended(address, {seed})) % 2 AS fold
            FROM chosen GROUP BY address
        )
        SELECT visitor # variant AS key, visitor, variant, ip, requests, class, fold
        FROM chosen JOIN folds USING (address),
            (VALUES (0, 1), (1, 4), (2, 3), (3, 8), (4, 5), (5, 24)) AS variants (variant, one_in)
        WHERE variant = 0 OR class = 'human' AND place % one_in = variant % one_in
    $sql$, 'labelled', labelled::text, 'seed', quote_literal(seed) || '::bigint'))
$$;
