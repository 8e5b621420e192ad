-- From counts to probabilities, for just the n-grams that are asked about. The planner cannot know how many
-- those are, so the plans are fixed: stored rows are found by index, and all else is joined by hashing.

-- The column `context` of the n-grams that follow a context. Not pinned, so that it is inlined.
CREATE OR REPLACE FUNCTION spoor._context_key(tokens integer[])
RETURNS bigint
LANGUAGE sql IMMUTABLE PARALLEL SAFE
AS $$ SELECT hash_array_extended(tokens, 0) $$;

-- Each context's denominator, and its back-off weight if that is needed; no row if it was never seen.
-- The weight gives the probability that its followers leave to the others, in their proportions one order down.
-- So with a context that needs it, the one without its first token must be given too.
CREATE OR REPLACE FUNCTION spoor._context_weights(model spoor._ngram_model, contexts spoor._context[])
RETURNS TABLE (key bigint, denominator double precision, backoff double precision)
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off
SET enable_bitmapscan = off
SET enable_nestloop = off
SET enable_mergejoin = off
SET plan_cache_mode = force_generic_plan
SET jit = off
AS $$
#variable_conflict use_column
BEGIN
    RETURN QUERY
    WITH asked AS MATERIALIZED (
        SELECT spoor._context_key(tokens) AS key, cardinality(tokens) + 1 AS size,
               needs_backoff AND model.mixed = 0 AS reads_shorter,
               CASE WHEN needs_backoff THEN spoor._context_key(tokens[2:]) END AS shorter_key
        FROM unnest(contexts)
    ), summed AS MATERIALIZED (
        SELECT key, size, shorter_key, coalesce(hub.denominator, sums.denominator) AS denominator, hub.backoff,
               kept, shorter_kept
        FROM asked
        LEFT JOIN LATERAL (
            SELECT * FROM spoor._ngram_hubs WHERE version_id = model.version_id AND context = key LIMIT 1
        ) AS hub ON TRUE
        CROSS JOIN LATERAL (
            SELECT spoor._denominator(model, size, sum(grams * count), sum(grams), min(count)) AS denominator,
                   sum(grams * spoor._kept_count(model, size, count)) AS kept, sum(grams * shorter) AS shorter_kept
            FROM (
                SELECT 1::float8 AS grams, g.count::float8, CASE WHEN reads_shorter THEN (
                    SELECT spoor._kept_count(model, size - 1, s.count) FROM spoor._ngrams_of(model.version_id) s
                    WHERE s.context = shorter_key AND s.token = g.token) END AS shorter
                FROM spoor._ngrams_of(model.version_id) g WHERE g.context = key AND asked.size > 1
                -- Every event follows the empty context, and one order down each has a count of 1.
                UNION ALL
                SELECT t.grams, t.total::float8 / t.grams, 1 FROM spoor._ngram_totals t
                WHERE t.version_id = model.version_id AND t.size = 1 AND asked.size = 1
            ) AS followers
            WHERE hub.context IS NULL
        ) AS sums
    )
    SELECT own.key, own.denominator, coalesce(
        own.backoff, nullif(model.mixed, 0), (1 - own.kept / own.denominator) / nullif(
            1 - own.shorter_kept / CASE own.size WHEN 1 THEN model.outcomes ELSE shorter.denominator END, 0))
    FROM summed own LEFT JOIN summed shorter ON shorter.key = own.shorter_key AND shorter.denominator > 0
    WHERE own.denominator > 0;
END
$$;

-- The count of each n-gram, and P(its last token | the others). A step drops the first token, and is taken
-- from an n-gram that was never seen, or from any under interpolation. After the last token, all outcomes
-- are equally likely. `share` is the weight that interpolation gives to a step's own estimate.
CREATE OR REPLACE FUNCTION spoor._ngram_probabilities(model spoor._ngram_model, grams spoor._gram[])
RETURNS TABLE (gram integer[], count bigint, probability double precision)
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off
SET enable_bitmapscan = off
SET enable_nestloop = off
SET enable_mergejoin = off
SET plan_cache_mode = force_generic_plan
SET jit = off
AS $$
#variable_conflict use_column
BEGIN
    RETURN QUERY
    WITH RECURSIVE steps (place, gram, start, key, count, share) AS (
        SELECT place, tokens, 0, NULL::bigint, NULL::bigint, 1::float8
        FROM unnest(grams) WITH ORDINALITY AS asked (tokens, place)
        UNION ALL
        SELECT place, gram, start + 1, next_key,
               CASE WHEN next_key IS NULL THEN 1 ELSE (
                   SELECT g.count FROM spoor._ngrams_of(model.version_id) g
                   WHERE g.context = next_key AND g.token = last_token) END,
               CASE WHEN count IS NULL THEN share ELSE share * model.mixed END
        FROM (
            SELECT *, gram[cardinality(gram)] AS last_token, CASE WHEN start < cardinality(gram)
                THEN spoor._context_key(gram[start + 1:cardinality(gram) - 1]) END AS next_key
            FROM steps WHERE count IS NULL OR model.mixed > 0 AND key IS NOT NULL OFFSET 0
        ) AS going_on
    ), weights AS (
        SELECT * FROM spoor._context_weights(model, ARRAY(
            SELECT (min(gram[start:cardinality(gram) - 1]), bool_or(count IS NULL))::spoor._context
            FROM steps WHERE key IS NOT NULL GROUP BY key ORDER BY key))
    ), combined AS (
        SELECT min(gram) AS gram, coalesce(min(count) FILTER (WHERE start = 1), 0) AS count,
               sum(share * CASE WHEN key IS NULL THEN 1 / model.outcomes
                                ELSE spoor._kept_count(model, cardinality(gram) - start + 1, count) / denominator END)
                   FILTER (WHERE count IS NOT NULL)
               * exp(coalesce(sum(ln(backoff)) FILTER (WHERE count IS NULL AND backoff > 0), 0)) AS probability
        FROM steps LEFT JOIN weights USING (key) WHERE start > 0 GROUP BY place
    )
    SELECT gram, count, CASE WHEN probability > 0 THEN probability ELSE spoor._no_probability() END FROM combined;
END
$$;

CREATE OR REPLACE FUNCTION spoor._no_probability()
RETURNS double precision
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT NULL::float8 FROM spoor._damaged_model('an event has no probability') $$;

-- Stores the weights of a draft's contexts that have many followers, which a question need then not read.
CREATE OR REPLACE FUNCTION spoor._note_hubs(version bigint, parameters jsonb)
RETURNS void
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off
SET jit = off
AS $$
    INSERT INTO spoor._ngram_hubs (version_id, context, denominator, backoff)
    SELECT version, * FROM spoor._context_weights(spoor._smoothed_model(version, parameters), ARRAY(
        SELECT (trim_array((SELECT gram FROM spoor._ngrams_of(version) WHERE context = hubs.context LIMIT 1), 1),
                TRUE)::spoor._context
        FROM (SELECT context FROM spoor._ngrams_of(version) GROUP BY context HAVING count(*) >= 50) AS hubs))
$$;
