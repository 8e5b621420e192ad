-- What is likely to come next.

-- The tokens of as much of a context as the model's order uses.
CREATE OR REPLACE FUNCTION spoor._context_tokens(
    version spoor._model_versions, context text[], at_start boolean, allow_unknown boolean
)
RETURNS integer[]
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off
SET jit = off
AS $$
DECLARE
    tokens integer[] := CASE WHEN at_start THEN '{-1}' ELSE '{}' END;
    given text;
    found_token integer;
BEGIN
    FOREACH given IN ARRAY coalesce(context, '{}') LOOP
        found_token := coalesce(
            (SELECT token FROM spoor._vocabulary WHERE version_id = version.id
             AND hashtextextended(event, 0) = hashtextextended(given COLLATE "C", 0)
                 AND event = given COLLATE "C" LIMIT 1),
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

-- Every event that has followed a suffix of a context, and the n likeliest others. An event takes its
-- probability from the longest suffix that it has followed, times the back-off weights of the longer ones.
CREATE OR REPLACE FUNCTION spoor._likeliest_followers(version_id bigint, context integer[], n integer)
RETURNS TABLE (token integer, probability double precision, count bigint)
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off
SET jit = off
AS $$
#variable_conflict use_variable
DECLARE
    weight float8 := 1;
    suffix integer[];
    followers spoor._ngrams[];
    listed integer[] := '{-1}';
BEGIN
    FOR start IN 1..cardinality(context) + 1 LOOP
        suffix := context[start:];
        IF suffix = '{}' THEN
            followers := ARRAY(SELECT g FROM spoor._ngrams g WHERE g.version_id = version_id AND cardinality(g.gram) = 1
                               ORDER BY g.probability DESC, g.gram LIMIT n::bigint + cardinality(listed));
        ELSE
            followers := ARRAY(SELECT g FROM spoor._ngrams g WHERE g.version_id = version_id
                               AND g.gram > suffix AND g.gram < suffix || 2147483647
                                   AND cardinality(g.gram) = cardinality(suffix) + 1);
        END IF;
        RETURN QUERY
        SELECT f.gram[cardinality(f.gram)], weight * f.probability, CASE start WHEN 1 THEN f.count ELSE 0 END
        FROM unnest(followers) AS f WHERE f.gram[cardinality(f.gram)] NOT IN (SELECT unnest(listed));
        listed := -1 || ARRAY(SELECT f.gram[cardinality(f.gram)] FROM unnest(followers) AS f);
        weight := weight * coalesce((SELECT g.backoff FROM spoor._ngrams g
            WHERE g.version_id = version_id AND g.gram = suffix), 1);
    END LOOP;
    IF NOT EXISTS (SELECT FROM spoor._ngrams g WHERE g.version_id = version_id AND g.gram = '{0}') THEN
        PERFORM spoor._damaged_model('an event has no probability');
    END IF;
END
$$;

CREATE OR REPLACE FUNCTION spoor.next_events(
    model text, context text[], n integer DEFAULT 10, at_start boolean DEFAULT FALSE,
    allow_unknown boolean DEFAULT FALSE
)
RETURNS TABLE (event text, probability double precision, count bigint)
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
    SELECT coalesce(special.event, (SELECT v.event FROM spoor._vocabulary v
                                    WHERE v.version_id = trained.id AND v.token = followers.token)),
           followers.probability, followers.count
    FROM spoor._ngram_version(model) AS trained,
         spoor._likeliest_followers(trained.id, spoor._context_tokens(trained, context, at_start, allow_unknown),
             n) AS followers
    LEFT JOIN spoor._special_tokens() AS special USING (token)
    ORDER BY 2 DESC, 1
    LIMIT n
$$;
COMMENT ON FUNCTION spoor.next_events IS
'The n likeliest events to follow a context, given oldest first; n => NULL lists all. count is how
often each followed the context''s last ngram_order - 1 events in training. at_start says that the
context opens a sequence. </s> is the end of one, and <unk> any event not seen in training. Such an
event in the context is an error, unless allow_unknown.';
