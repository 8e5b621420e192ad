-- From n-gram counts to probabilities. docs/methods/sessions.md has the formulas.

CREATE OR REPLACE FUNCTION spoor._check_smoothing(smoothing text)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._choice('smoothing', smoothing, '{witten_bell, absolute, linear, good_turing, interpolation}')
$$;

-- Katz's discounts for the counts 1 to K, with the largest K up to 5 that keeps all in (0, 1].
CREATE OR REPLACE FUNCTION spoor._good_turing_discounts(n double precision[])
RETURNS double precision[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT array_agg(d ORDER BY r)
    FROM generate_series(2, 5) AS k, generate_series(1, k) AS r,
         LATERAL (SELECT (k + 1) * n[k + 1] / nullif(n[1], 0)) AS cutoff (a),
         LATERAL (SELECT ((r + 1) * n[r + 1] / nullif(r * n[r], 0) - a) / nullif(1 - a, 0)) AS discount (d)
    GROUP BY k
    HAVING bool_and((d > 0 AND d <= 1) IS TRUE)
    ORDER BY k DESC LIMIT 1
$$;

-- The probability of a seen event as an SQL expression over r (its count), c (its context's),
-- t (the context's distinct followers), rarest (their least count) and shorter (its probability
-- one order down). n[r] is how many n-grams of this order were seen r times. Where a textbook
-- discount is undefined or would leave nothing for unseen events, Witten-Bell's stands in.
CREATE OR REPLACE FUNCTION spoor._seen_probability(
    smoothing text, n double precision[], events double precision, weight double precision
)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET extra_float_digits = 1
AS $$
    SELECT CASE
        WHEN smoothing = 'interpolation' THEN format('%1$L::float8 * r / c + (1 - %1$L::float8) * shorter', weight)
        WHEN smoothing = 'linear' AND n[1] > 0 AND n[1] < events THEN format('%L::float8 * r / c', 1 - n[1] / events)
        WHEN smoothing = 'absolute' AND n[1] > 0 AND n[2] > 0
            THEN format('(r - %L::float8) / c', n[1] / (n[1] + 2 * n[2]))
        WHEN smoothing = 'good_turing' AND discounts IS NOT NULL THEN format(
            'coalesce((%1$L::float8[])[least(r, 6)], 1) * r'
            ' / (c + (coalesce((%1$L::float8[])[least(rarest, 6)], 1) = 1)::integer)', discounts)
        ELSE 'r / (c + t)' END
    FROM spoor._good_turing_discounts(n) AS discounts
$$;

-- Replaces a version's n-grams with estimates from a table of (gram, count).
CREATE OR REPLACE FUNCTION spoor._estimate_ngrams(
    version_id bigint, counts regclass, size integer, smoothing text, weight double precision DEFAULT 0.8
)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
SET enable_nestloop = off
AS $$
DECLARE
    estimates regclass := spoor._work_table(format(
        'SELECT gram, count, 0::float8 AS probability, 0::float8 AS shorter FROM %s LIMIT 0', counts));
    events float8;
    outcomes float8;
    n float8[];
BEGIN
    EXECUTE format('SELECT sum(count), count(*) + 1 FROM %s WHERE cardinality(gram) = 1', counts) INTO events, outcomes;
    FOR k IN 1..size LOOP
        EXECUTE format('SELECT spoor._group_sums(coalesce(array_agg(count::integer), ''{}''), array_agg(1::float8), 6)'
                       ' FROM %s WHERE cardinality(gram) = $1 AND count <= 6', counts) INTO n USING k;
        EXECUTE format($sql$
            INSERT INTO %1$s
            SELECT gram, r, %3$s, shorter
            FROM (
                SELECT g.gram, g.count::float8 AS r, sum(g.count::float8) OVER context AS c, count(*) OVER context AS t,
                       min(g.count) OVER context AS rarest, coalesce(e.probability, 1 / $2) AS shorter
                FROM %2$s AS g LEFT JOIN %1$s AS e ON e.gram = g.gram[2:]
                WHERE cardinality(g.gram) = $1
                WINDOW context AS (PARTITION BY %4$s)
            ) AS seen
        $sql$, estimates, counts, spoor._seen_probability(smoothing, n, events, weight),
        coalesce(spoor._for_each('g.gram[%s]', k - 1), '$1')) USING k, outcomes;
    END LOOP;

    DELETE FROM spoor._ngrams g WHERE g.version_id = _estimate_ngrams.version_id;
    EXECUTE format($sql$
        WITH contexts AS (
            SELECT gram[:cardinality(gram) - 1] AS gram,
                   coalesce($3, (1 - sum(probability)) / (1 - sum(shorter))) AS backoff
            FROM %1$s GROUP BY 1
        ), grams AS (
            SELECT gram, count, probability FROM %1$s
            UNION ALL SELECT '{0}', 0, backoff / $2 FROM contexts WHERE gram = '{}'
            UNION ALL SELECT '{-1}', 0, 0
        )
        INSERT INTO spoor._ngrams (version_id, gram, count, probability, backoff)
        SELECT $1, gram, count, probability, coalesce(backoff, 1) FROM grams LEFT JOIN contexts USING (gram)
        ORDER BY %2$s   -- The index fills faster in its own order.
    $sql$, estimates, spoor._for_each('gram[%s] NULLS FIRST', size))
    USING version_id, outcomes, CASE smoothing WHEN 'interpolation' THEN 1 - weight END;
    PERFORM spoor._drop_tables(estimates);
END
$$;

-- P(the gram's last token | the others).
CREATE OR REPLACE FUNCTION spoor._ngram_probability(version_id bigint, gram integer[])
RETURNS double precision
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET enable_seqscan = off
SET jit = off
AS $$
#variable_conflict use_variable
DECLARE
    weight float8 := 1;
    probability float8;
BEGIN
    FOR start IN 1..cardinality(gram) LOOP
        SELECT g.probability INTO probability
        FROM spoor._ngrams g WHERE g.version_id = version_id AND g.gram = gram[start:];
        IF FOUND THEN
            RETURN weight * probability;
        END IF;
        weight := weight * coalesce((
            SELECT g.backoff FROM spoor._ngrams g
            WHERE g.version_id = version_id AND g.gram = gram[start:cardinality(gram) - 1]), 1);
    END LOOP;
    PERFORM spoor._damaged_model('an event has no probability');
    RETURN NULL;
END
$$;

-- Bits of surprise at each event. Only the start of an actor's events resets the context.
CREATE OR REPLACE FUNCTION spoor._surprisals(version_id bigint, size integer, stream spoor._stream)
RETURNS double precision[]
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = off
SET enable_mergejoin = off
SET jit = off
AS $$
DECLARE
    tokens bigint[] := stream.tokens;
    marks integer[] := stream.marks;
    padded integer[] := array_fill(0, ARRAY[size]);
    length integer := size;
    ends integer[] := marks;
BEGIN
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
        ), known AS MATERIALIZED (
            SELECT gram, -ln(spoor._ngram_probability(version_id, gram)) / ln(2::float8) AS bits FROM grams
            GROUP BY gram
        )
        SELECT array_agg(bits ORDER BY i) FROM grams JOIN known USING (gram));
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
    surprisals float8[] := (spoor._surprisals(version.id, (version.parameters ->> 'order')::integer, block))[low:high];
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
