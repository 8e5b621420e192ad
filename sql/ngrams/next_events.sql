-- What is likely to come next.

-- The tokens of as much of a context as the model's order uses.
CREATE OR REPLACE FUNCTION spoor._context_tokens(
    version spoor._model_versions, context text[], at_start boolean, allow_unknown boolean
)
RETURNS integer[]
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    tokens integer[] := CASE WHEN at_start THEN '{-1}' ELSE '{}' END;
    given text;
    found_token integer;
BEGIN
    FOREACH given IN ARRAY coalesce(context, '{}') LOOP
        found_token := coalesce(
            spoor._token_of(version.id, given),
            (SELECT token FROM spoor._special_tokens() WHERE event = given COLLATE "C" AND token <> -2));
        IF found_token IS NULL AND allow_unknown IS NOT TRUE THEN
            RAISE no_data_found USING
                MESSAGE = format('model %L has never seen the event %L', version.model, given),
                HINT = 'spoor.ngram_counts lists its events. To go on without this one, pass allow_unknown => true.';
        END IF;
        tokens := tokens || coalesce(found_token, 0);
    END LOOP;
    RETURN tokens[greatest(cardinality(tokens) - (version.parameters ->> 'order')::integer + 2, 1):];
END
$$;

-- Tokens among which are the n likeliest after a context. A back-off model ranks an event by its count after the
-- longest suffix that it has followed. Good-Turing may put the counts up to 5 in any order, so each offers n events.
CREATE OR REPLACE FUNCTION spoor._likely_tokens(model spoor._ngram_model, given integer[], n integer)
RETURNS integer[]
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off
SET enable_bitmapscan = off
SET plan_cache_mode = force_generic_plan
SET jit = off
AS $$
DECLARE
    last_token bigint := CASE WHEN given <> '{}' THEN spoor._context_key(given[cardinality(given):]) END;
    last_two bigint := CASE WHEN cardinality(given) > 1 THEN spoor._context_key(given[cardinality(given) - 1:]) END;
    followers integer[] := ARRAY(SELECT token FROM spoor._ngrams_of(model.version_id) WHERE context = last_token);
    likely integer[] := ARRAY(SELECT token FROM spoor._ngrams_of(model.version_id) WHERE context = last_two);
BEGIN
    likely := CASE WHEN model.mixed > 0 OR n IS NULL THEN followers ELSE likely || ARRAY(
        SELECT token FROM spoor._ngrams_of(model.version_id)
        WHERE context = last_token AND token NOT IN (SELECT unnest(likely))
        ORDER BY spoor._kept_count(model, 2, count) DESC FETCH FIRST (n) ROWS WITH TIES) END;
    RETURN likely || ARRAY(
        SELECT token
        FROM (VALUES (1, 1), (2, 2), (3, 3), (4, 4), (5, 5), (6, 9e18::bigint)) AS counts (low, high), LATERAL (
            SELECT token, count FROM spoor._ngrams_of(model.version_id)
            WHERE cardinality(gram) = 1 AND count BETWEEN low AND high
              AND token NOT IN (SELECT unnest(followers)) AND token > 0
            ORDER BY count DESC, token LIMIT n) AS commonest
        ORDER BY spoor._kept_count(model, 1, count) DESC, token LIMIT n
    ) || ARRAY(SELECT token FROM unnest('{0, -2}'::integer[]) AS token WHERE token <> ALL(followers));
END
$$;

CREATE OR REPLACE FUNCTION spoor.next_events(
    model text, context text[], n integer DEFAULT 10, at_start boolean DEFAULT FALSE,
    allow_unknown boolean DEFAULT FALSE
)
RETURNS TABLE (event text, probability double precision, count bigint)
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off
SET plan_cache_mode = force_generic_plan
SET jit = off
AS $$
DECLARE
    version spoor._model_versions := spoor._ngram_version(model);
    smoothed spoor._ngram_model := spoor._smoothed_model(version.id, version.parameters);
    given integer[] := spoor._context_tokens(version, context, at_start, allow_unknown);
BEGIN
    RETURN QUERY
    SELECT coalesce((SELECT s.event FROM spoor._special_tokens() s WHERE s.token = next.token),
                    (SELECT v.event FROM spoor._vocabulary_of(version.id) v WHERE v.token = next.token)),
           next.probability, next.count
    FROM (
        -- Twelve digits, so that rounding errors break no tie.
        SELECT p.gram[cardinality(p.gram)] AS token, to_char(p.probability, '9.99999999999EEEE')::float8 AS probability,
               p.count
        FROM spoor._ngram_probabilities(smoothed, ARRAY(
            SELECT ROW(given || token)::spoor._gram FROM unnest(spoor._likely_tokens(smoothed, given, n)) AS token)) p
        ORDER BY 2 DESC FETCH FIRST (coalesce(n, 2e9::integer)) ROWS WITH TIES
    ) AS next
    ORDER BY 2 DESC, 1
    LIMIT n;
END
$$;
COMMENT ON FUNCTION spoor.next_events IS
'The n likeliest events to follow a context, given oldest first; n => NULL lists all. count is how
often each followed the context''s last ngram_order - 1 events in training. at_start says that the
context opens a sequence. </s> is the end of one, and <unk> any event not seen in training. Such an
event in the context is an error, unless allow_unknown.';
