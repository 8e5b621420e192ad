-- The SQL engine's fit of one level of hidden boundaries, and its scores.

CREATE OR REPLACE FUNCTION spoor._sql_fit_level(
    tokens bigint[], bins integer[], marks integer[], size integer, rounds integer, gated boolean
)
RETURNS jsonb
LANGUAGE plpgsql VOLATILE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET extra_float_digits = 1
AS $$
DECLARE
    stray_starts CONSTANT float8 := 0.01;
    windows spoor._windows := spoor._find_windows(tokens, size, '{}');
    m integer := array_length(windows.contexts, 2);
    vocabulary integer := (SELECT max(n) + 1 FROM unnest(windows.events[1:1]) AS n);
    event_of integer[] := spoor._array_row(windows.events, 1);
    events integer[] := ARRAY(SELECT event_of[unnest(windows.at_position)]);
    pair_of integer[] := spoor._array_row(windows.events, 2);
    pairs integer[] := ARRAY(SELECT pair_of[unnest(windows.at_position)]);
    counted integer[] := ARRAY(
        SELECT CASE WHEN mark = 2 OR (mark < 0 AND rounds = 0) THEN 0 ELSE w END
        FROM unnest(windows.at_position, marks) AS given (w, mark));
    ranks float8[] := spoor._bin_ranks(bins);
    priors float8[] := ARRAY(SELECT 1 / (1 / (0.005 + 0.3 * unnest(ranks) ^ 6) - 1));
    odds float8[] := ARRAY(SELECT priors[unnest(bins)]);
    go_factors float8[] := array_fill(1, ARRAY[m * size]);
    cut_factors float8[] := go_factors;
    gates float8[];
    opens boolean[];
    of_events float8[];
    of_pairs float8[];
    cuts float8[];
    gone_on float8[];
    posterior float8[];
    go float8[];
    cut float8[];
    inside float8[];
    across float8[];
    ratios float8[];
BEGIN
    FOR round IN 0..rounds LOOP
        SELECT * INTO posterior, go, cut
        FROM spoor._forward_backward(size, counted, spoor._marked_odds(odds, marks), go_factors, cut_factors);
        cuts := ARRAY(SELECT unnest(posterior) * least(unnest(counted), 1));
        gone_on := ARRAY(SELECT (1 - unnest(posterior)) * least(unnest(counted), 1));
        across := spoor._gap_distribution(bins, cuts);
        inside := spoor._gap_distribution(bins, gone_on);
        EXIT WHEN round = rounds;

        SELECT * INTO go_factors, cut_factors
        FROM spoor._hidden_factors(windows, go, cut, vocabulary, stray_starts, TRUE);
        ratios := ARRAY(SELECT unnest(across) / unnest(inside));
        gates := CASE WHEN gated AND round < rounds - 1
            THEN spoor._pair_gates(pairs, m, bins, posterior, ratios, ranks) END;
        IF round >= 0.4 * rounds THEN
            of_events := spoor._cut_odds(events, vocabulary, cuts, gone_on, 0.3);
            of_pairs := spoor._cut_odds(pairs, m, cuts, gone_on, 0.2);
        END IF;
        IF gated AND round = 3 * rounds / 4 THEN
            opens := spoor._usual_openings(pairs, m, posterior);
        END IF;
        odds := ARRAY(
            SELECT CASE WHEN is_opening AND round = 3 * rounds / 4 THEN 'Infinity'
                        ELSE ratios[bin] * coalesce(1.2 * of_events[event] * of_pairs[pair], 1)
                             * CASE WHEN is_opening THEN 1 ELSE coalesce(gates[pair], 1) END END
            FROM (SELECT unnest(bins) AS bin, unnest(events) AS event, unnest(pairs) AS pair,
                         unnest(opens) AS is_opening) AS given);
        IF round % 20 = 19 THEN
            PERFORM spoor._progress(format('fitting hidden boundaries: round %s of %s', round + 1, rounds));
        END IF;
    END LOOP;

    RETURN jsonb_build_object(
        'order', size, 'vocabulary', vocabulary, 'inside', inside, 'across', across,
        'stray_starts', stray_starts,
        'windows', ARRAY(SELECT unnest(windows.tokens)),
        'go', ARRAY(SELECT round(unnest(go) * 1e4) / 1e4),
        'cut', ARRAY(SELECT round(unnest(cut) * 1e4) / 1e4),
        'error_rate', (SELECT sum(least(p, 1 - p)) / greatest(sum(p), 1)
                  FROM unnest(posterior, marks) AS given (p, mark) WHERE mark < 0),
        'pauses', CASE WHEN rounds = 0 THEN ARRAY(
            SELECT unnest(ARRAY[w, bin, count(*)])
            FROM unnest(windows.at_position, bins, marks) AS given (w, bin, mark)
            WHERE mark = 0 AND bin > 1 GROUP BY w, bin ORDER BY w, bin) ELSE '{}' END);
END
$$;

CREATE OR REPLACE FUNCTION spoor._sql_level_scores(level jsonb, tokens bigint[], bins integer[], marks integer[])
RETURNS double precision[]
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    size integer := level ->> 'order';
    known bigint[] := spoor._bigints(level -> 'windows');
    windows spoor._windows := spoor._find_windows(
        spoor._pool_others(tokens, ARRAY(SELECT DISTINCT known[generate_series(size, cardinality(known), size)])),
        size, known);
    m integer := array_length(windows.contexts, 2);
    places integer[] := ARRAY(
        SELECT state * m + w
        FROM generate_series(0, size - 1) AS state, unnest(windows.of_model) WITH ORDINALITY AS stored (w, n)
        ORDER BY state, n);
    across float8[] := spoor._floats(level -> 'across');
    factors record;
BEGIN
    SELECT * INTO factors FROM spoor._hidden_factors(
        windows, spoor._group_sums(places, spoor._floats(level -> 'go'), m * size),
        spoor._group_sums(places, spoor._floats(level -> 'cut'), m * size),
        (level ->> 'vocabulary')::integer, coalesce((level ->> 'stray_starts')::float8, 0), FALSE);
    RETURN ARRAY(
        SELECT ln((p + 1e-12) / (1 - p + 1e-12))
        FROM (SELECT unnest(posterior) AS p FROM spoor._forward_backward(
            size, ARRAY(SELECT unnest(windows.at_position) * (unnest(marks) <> 2)::integer),
            spoor._marked_odds(
                ARRAY(SELECT across[unnest(bins)] / unnest(spoor._inside_gaps(level, windows, bins))), marks),
            factors.go_factors, factors.cut_factors)) AS gaps);
END
$$;
