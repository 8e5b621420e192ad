-- Scoring a stream in SQL.

-- Bits of surprise at each event. Only the start of an actor's events resets the context.
-- With `size`, no longer n-grams are used.
CREATE OR REPLACE FUNCTION spoor._surprisals(
    version_id bigint, parameters jsonb, stream spoor._stream, size integer DEFAULT NULL
)
RETURNS double precision[]
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = off
SET enable_mergejoin = off
SET jit = off
AS $$
DECLARE
    model spoor._ngram_model := spoor._smoothed_model(version_id, parameters);
    tokens bigint[] := stream.tokens;
    marks integer[] := stream.marks;
    padded integer[] := '{}';
    length integer := 0;
    ends integer[] := marks;
BEGIN
    size := least(size, model.size);
    -- A context that spans a start token was never seen, so it backs off at no cost.
    FOR i IN 1..cardinality(tokens) LOOP
        IF marks[i] = 2 THEN
            length := length + 1;
            padded[length] := -1;
        END IF;
        length := length + 1;
        padded[length] := tokens[i];
        ends[i] := length;
    END LOOP;
    RETURN (
        WITH grams AS MATERIALIZED (
            SELECT i, (SELECT padded[1:length])[i - size + 1:i] AS gram FROM (SELECT unnest(ends) AS i) AS positions
        ), asked AS MATERIALIZED (
            SELECT gram FROM grams GROUP BY gram
        ), listed AS MATERIALIZED (
            -- For much of the model, one pass over all of it costs less than looking each n-gram up.
            SELECT gram, probability FROM spoor._all_ngrams(model)
            WHERE probability > 0 AND 3 * (SELECT count(*) FROM asked) > (
                SELECT sum(t.grams) FROM spoor._ngram_totals t WHERE t.version_id = model.version_id)
        ), known AS MATERIALIZED (
            TABLE listed
            UNION ALL
            SELECT gram, probability FROM spoor._ngram_probabilities(model, ARRAY(
                SELECT ROW(gram)::spoor._gram FROM asked WHERE NOT EXISTS (SELECT FROM listed WHERE gram = asked.gram)))
        )
        SELECT array_agg(-ln(probability) / ln(2::float8) ORDER BY i) FROM grams JOIN known USING (gram));
END
$$;

-- The writer of (id, surprisal, entropy) for spoor._apply_to_stream. `running` is the count and the sum
-- since the last mark.
CREATE OR REPLACE FUNCTION spoor._write_surprisals(
    version spoor._model_versions, target regclass, ids bigint[], block spoor._stream,
    low integer, high integer, INOUT running double precision[], INOUT session bigint
)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    surprisals float8[] := (spoor._surprisals(version.id, version.parameters, block))[low:high];
    marks integer[] := block.marks[low:high];
    entropies float8[] := surprisals;
BEGIN
    FOR i IN 1..cardinality(marks) LOOP
        running := CASE WHEN marks[i] > 0 THEN ARRAY[1, surprisals[i]]
                        ELSE ARRAY[running[1] + 1, running[2] + surprisals[i]] END;
        entropies[i] := running[2] / running[1];
    END LOOP;
    EXECUTE format('INSERT INTO %s SELECT unnest($1), unnest($2), unnest($3)', target)
    USING ids[low:high], surprisals, entropies;
END
$$;
