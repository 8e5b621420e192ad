-- What goes with some events or items. Each kind of model scores those that it links to the given ones, and offers
-- its `wanted` commonest with a millionth of their share, so that they fill the list from below.

-- The given events, with a weight that halves for each later one. Only the last twenty count.
CREATE OR REPLACE FUNCTION spoor._recent_events(events text[])
RETURNS TABLE (event text, weight double precision)
LANGUAGE sql IMMUTABLE PARALLEL SAFE ROWS 5
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT event, 0.5::float8 ^ row_number() OVER (ORDER BY max(place) DESC)
    FROM unnest(events) WITH ORDINALITY AS given (event, place)
    WHERE event IS NOT NULL GROUP BY event ORDER BY max(place) DESC LIMIT 20
$$;

-- The chance of each step from a token to another that stood next to it. A step back counts half, and two
-- steps that lead nowhere are added, so that a pair that was seen once is not certain.
CREATE OR REPLACE FUNCTION spoor._neighbour_steps(version bigint, given integer)
RETURNS TABLE (neighbour integer, chance double precision)
LANGUAGE plpgsql STABLE PARALLEL SAFE ROWS 50
SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off
SET plan_cache_mode = force_generic_plan
SET jit = off
AS $$
DECLARE
    after_given bigint := spoor._context_key(ARRAY[given]);
BEGIN
    RETURN QUERY
    WITH steps (other, weight) AS (
        SELECT token, count::float8 FROM spoor._ngrams_of(version) WHERE context = after_given
        UNION ALL
        SELECT gram[1], count / 2::float8 FROM spoor._ngrams_of(version) WHERE cardinality(gram) = 2 AND token = given
    )
    SELECT other, sum(weight) / (sum(sum(weight)) OVER () + 2) FROM steps
    WHERE other > 0 AND other <> given GROUP BY other;
END
$$;

-- The chance of reaching an event in one step, plus that in two by way of the thirty likeliest.
CREATE OR REPLACE FUNCTION spoor._related_by_ngrams(version bigint, events text[], wanted integer)
RETURNS TABLE (event text, score double precision)
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off
SET jit = off
AS $$
    WITH first_steps AS MATERIALIZED (
        SELECT neighbour, sum(weight * chance) AS chance
        FROM spoor._recent_events(events), spoor._neighbour_steps(version, spoor._token_of(version, event))
        GROUP BY neighbour
    ), reached (token, chance) AS (
        SELECT neighbour, chance FROM first_steps
        UNION ALL
        SELECT next.neighbour, likeliest.chance * next.chance
        FROM (SELECT * FROM first_steps ORDER BY chance::real DESC, neighbour LIMIT 30) AS likeliest,
             spoor._neighbour_steps(version, likeliest.neighbour) AS next
        UNION ALL
        (SELECT token, 1e-6::float8 * count / (SELECT (spoor._ngram_summary(version)).events)
         FROM spoor._ngrams_of(version) WHERE cardinality(gram) = 1 AND token > 0
         ORDER BY count DESC, token LIMIT wanted)
    )
    SELECT (SELECT event FROM spoor._vocabulary_of(version) AS known WHERE known.token = best.token), score
    FROM (SELECT token, sum(chance) AS score FROM reached
          GROUP BY token ORDER BY sum(chance)::real DESC, token LIMIT wanted) AS best
$$;

-- A twin's baskets are of several groups, each with its own weights for blocks of items. The given items say which
-- group is likely. In it, an item scores by its own rate, and by the blocks that it shares with a given one.
CREATE OR REPLACE FUNCTION spoor._related_by_baskets(version bigint, events text[])
RETURNS TABLE (event text, score double precision)
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = off
SET jit = off
AS $$
    WITH items AS MATERIALIZED (
        SELECT number AS item, item AS name, support,
               item IN (SELECT event FROM spoor._recent_events(events)) AS is_given
        FROM spoor._basket_items WHERE version_id = version
    ), members (block, item) AS (
        SELECT item, item FROM items
        UNION ALL SELECT number, unnest(items) FROM spoor._basket_blocks WHERE version_id = version
    ), groups AS (
        SELECT *, (SELECT sum(size)::float8 FROM unnest(length_counts) AS size) AS baskets,
               (SELECT sum(length * size)::float8 FROM unnest(lengths, length_counts) AS each (length, size)) AS bought
        FROM spoor._basket_groups WHERE version_id = version
    ), cells AS MATERIALIZED (
        SELECT number AS kind, block, item, is_given, weight / sum(weight) OVER (PARTITION BY number) AS share
        FROM groups, unnest(blocks, weights) AS each (block, weight) JOIN members USING (block) JOIN items USING (item)
        WHERE weight > 0
    ), rates AS MATERIALIZED (
        SELECT kind, item, is_given, sum(share) AS rate FROM cells GROUP BY kind, item, is_given
    ), likelihoods AS (
        SELECT number AS kind, bought / baskets AS length,
               ln(bought) + coalesce(sum(ln(1 + rate * 1e6)), 0) AS log_likelihood
        FROM groups LEFT JOIN rates ON kind = number AND is_given WHERE bought > 0 GROUP BY number, bought, baskets
    ), posteriors AS (
        SELECT kind, length, odds / sum(odds) OVER () AS posterior
        FROM (SELECT *, exp(greatest(log_likelihood - max(log_likelihood) OVER (), -50)) AS odds FROM likelihoods) AS o
    ), scores (item, score) AS (
        SELECT item, posterior * rate * length FROM rates JOIN posteriors USING (kind)
        UNION ALL
        SELECT other.item, posterior * given.share / rate
        FROM cells AS given JOIN rates USING (kind, item) JOIN posteriors USING (kind)
        JOIN cells AS other USING (kind, block) WHERE given.is_given
    )
    SELECT name, CASE WHEN EXISTS (SELECT FROM items WHERE is_given) THEN coalesce(sum(score), 0) ELSE 0 END
                 + 1e-6 * support
    FROM items LEFT JOIN scores USING (item) GROUP BY name, support
$$;

CREATE OR REPLACE FUNCTION spoor._related_by_embeddings(version spoor._model_versions, events text[], wanted integer)
RETURNS TABLE (event text, score double precision)
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH known AS MATERIALIZED (
        SELECT * FROM spoor._recent_events(events) WHERE spoor.embedding(version.model, event) IS NOT NULL LIMIT 3
    ), scores (event, score) AS (
        SELECT near.event, weight * greatest(similarity, 0)
        FROM known, spoor.nearest(version.model, known.event, wanted) AS near
        UNION ALL
        (SELECT event COLLATE "default", 1e-6 * count / sum(count) OVER () FROM spoor._embeddings
         WHERE version_id = version.id ORDER BY count DESC, token LIMIT wanted)
    )
    SELECT event, sum(score) FROM scores GROUP BY event
$$;

CREATE OR REPLACE FUNCTION spoor.recommend(model text, events text[], n integer DEFAULT 10)
RETURNS TABLE (event text, score double precision)
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
#variable_conflict use_column
DECLARE
    version spoor._model_versions := spoor._current_version(model, NULL);
    wanted integer := spoor._in_range('n', n, 0, 1e6) + coalesce(cardinality(events), 0);
BEGIN
    IF version.kind NOT IN ('baskets', 'embeddings') AND NOT version.parameters ? 'order' THEN
        RAISE wrong_object_type USING
            MESSAGE = format('model %L is a %s model, which cannot recommend', model, version.kind),
            HINT = 'Use a model from spoor.train_ngrams.';
    END IF;
    RETURN QUERY
    SELECT event COLLATE "default", to_char(score, '9.99999999EEEE')::float8 FROM (   -- Rounding breaks no tie.
        SELECT * FROM spoor._related_by_ngrams(version.id, events, wanted) WHERE version.parameters ? 'order'
        UNION ALL SELECT * FROM spoor._related_by_baskets(version.id, events) WHERE version.kind = 'baskets'
        UNION ALL SELECT * FROM spoor._related_by_embeddings(version, events, wanted) WHERE version.kind = 'embeddings'
    ) AS related
    WHERE array_position(events, event) IS NULL ORDER BY 2 DESC, 1 LIMIT n;
END
$$;
COMMENT ON FUNCTION spoor.recommend IS
'The n events or items that go best with the given ones, oldest first, which are themselves left out. The model comes
from train_ngrams or, failing that, train_baskets or train_embeddings. Unknown events are ignored, and the
commonest fill the list, with scores of a millionth of their share.';
