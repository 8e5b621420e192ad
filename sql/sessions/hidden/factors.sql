-- The hidden-boundary model in the SQL engine: from counts to probabilities.
-- spoor_kernels/sessions/hidden.py is the same model for the Python engine, and explains it.
-- Counts and factors are flat arrays: state s of window w is at (s - 1) * windows + w.

-- `known` holds a model's windows end to end; they are numbered along with the stream's.
CREATE OR REPLACE FUNCTION spoor._find_windows(tokens bigint[], size integer, known bigint[])
RETURNS spoor._windows
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = off
SET enable_mergejoin = off
SET jit = off
AS $$
    -- Each subquery of an array makes one flat copy; a slice of a variable would make one a row.
    WITH runs AS MATERIALIZED (
        SELECT i, (SELECT array_fill(0::bigint, ARRAY[size - 1]) || tokens)[i:i + size - 1] AS run
        FROM (SELECT generate_series(1, cardinality(tokens)) AS i) AS positions
        UNION ALL
        SELECT -i, (SELECT 0::bigint || known)[(i - 1) * size + 2:i * size + 1]
        FROM (SELECT generate_series(1, cardinality(known) / size) AS i) AS positions
    ), numbered AS MATERIALIZED (
        SELECT run, row_number() OVER (ORDER BY run)::integer AS n FROM runs GROUP BY run
    ), groups AS (
        SELECT k, array_agg(context ORDER BY n) AS contexts, array_agg(event ORDER BY n) AS events
        FROM (
            SELECT k, n,
                   dense_rank() OVER (PARTITION BY k ORDER BY run[size - k + 1:size - 1])::integer AS context,
                   dense_rank() OVER (PARTITION BY k ORDER BY run[size - k + 1:size])::integer AS event
            FROM numbered, generate_series(1, size) AS k
        ) AS ranked
        GROUP BY k
    )
    SELECT size,
           (SELECT array_agg(run ORDER BY n) FROM numbered),
           (SELECT array_agg(contexts ORDER BY k) FROM groups),
           (SELECT array_agg(events ORDER BY k) FROM groups),
           array_agg(n ORDER BY i) FILTER (WHERE i > 0),
           array_agg(n ORDER BY i DESC) FILTER (WHERE i < 0)
    FROM runs JOIN numbered USING (run)
$$;

CREATE OR REPLACE FUNCTION spoor._array_row(matrix integer[], k integer)
RETURNS integer[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT ARRAY(SELECT unnest(matrix[k:k])) $$;

-- For each window, its group's total less the share `own` of its own count.
CREATE OR REPLACE FUNCTION spoor._others(groups integer[], counts double precision[], own double precision[])
RETURNS double precision[]
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    sums float8[] := spoor._group_sums(groups, counts, cardinality(groups));
BEGIN
    FOR w IN 1..cardinality(groups) LOOP
        counts[w] := greatest(sums[groups[w]] - own[w] * counts[w], 0);
    END LOOP;
    RETURN counts;
END
$$;

-- P(end | context) and P(event | context), each drawn toward the shorter context's.
CREATE OR REPLACE FUNCTION spoor._smooth_step(
    contexts integer[], events integer[], go double precision[], cut double precision[],
    own double precision[], INOUT p_end double precision[], INOUT p_event double precision[]
)
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    went_on float8[] := spoor._others(contexts, go, own);
    ended float8[] := spoor._others(contexts, cut, own);
    same_event float8[] := spoor._others(events, go, own);
BEGIN
    FOR w IN 1..cardinality(go) LOOP
        p_end[w] := (ended[w] + 3 * p_end[w]) / (went_on[w] + ended[w] + 3);
        p_event[w] := (same_event[w] + 3 * p_event[w]) / (went_on[w] + 3);
    END LOOP;
END
$$;

CREATE OR REPLACE FUNCTION spoor._pooled_states(counts double precision[], windows integer, from_state integer)
RETURNS double precision[]
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    sums float8[] := counts[(from_state - 1) * windows + 1:from_state * windows];
BEGIN
    FOR state IN from_state..cardinality(counts) / windows - 1 LOOP
        FOR w IN 1..windows LOOP
            sums[w] := sums[w] + counts[state * windows + w];
        END LOOP;
    END LOOP;
    RETURN sums;
END
$$;

-- The probability of going on, and of cutting, in each state of each window.
CREATE OR REPLACE FUNCTION spoor._hidden_factors(
    windows spoor._windows, go double precision[], cut double precision[], vocabulary integer,
    stray_starts double precision, leave_out boolean,
    OUT go_factors double precision[], OUT cut_factors double precision[]
)
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    m integer := array_length(windows.contexts, 2);
    contexts integer[] := spoor._array_row(windows.contexts, 1);
    events integer[] := spoor._array_row(windows.events, 1);
    cuts float8[] := spoor._pooled_states(cut, m, 1);
    seen float8[] := ARRAY(SELECT unnest(spoor._pooled_states(go, m, 1)) + unnest(cuts));
    own float8[] := ARRAY(SELECT leave_out::integer / greatest(unnest(seen), 1));
    p_start float8[] := ARRAY(
        SELECT (1 - stray_starts) * (started + 3 * (occurred + 1.0 / vocabulary) / (total + 1)) / (starts + 3)
               + stray_starts / vocabulary
        FROM unnest(spoor._others(events, cuts, own), spoor._others(contexts, cuts, own),
                    spoor._others(events, seen, own), spoor._others(contexts, seen, own))
             AS counts (started, starts, occurred, total));
    p_end float8[] := array_fill(0.5, ARRAY[m]);
    p_event float8[] := array_fill(1.0 / vocabulary, ARRAY[m]);
    state record;
BEGIN
    FOR k IN 0..windows.size LOOP
        IF k < windows.size THEN
            contexts := spoor._array_row(windows.contexts, k + 1);
            events := spoor._array_row(windows.events, k + 1);
            SELECT * INTO p_end, p_event FROM spoor._smooth_step(
                contexts, events, spoor._pooled_states(go, m, greatest(k, 1)),
                spoor._pooled_states(cut, m, greatest(k, 1)), own, p_end, p_event);
            CONTINUE WHEN k = 0;
            SELECT * INTO state FROM spoor._smooth_step(
                contexts, events, go[(k - 1) * m + 1:k * m], cut[(k - 1) * m + 1:k * m], own, p_end, p_event);
        ELSE
            SELECT p_end, p_event INTO state;
        END IF;
        go_factors := go_factors || ARRAY(
            SELECT greatest((1 - unnest(state.p_end)) * (0.99 * unnest(state.p_event) + 0.01 / vocabulary), 1e-12));
        cut_factors := cut_factors || ARRAY(
            SELECT greatest(unnest(state.p_end) * unnest(p_start), 1e-12));
    END LOOP;
END
$$;

-- Window 0 is a gap where the events say nothing and nothing is counted. `odds` multiplies the
-- chance of a cut: 0 forbids one, and infinity forces one.
CREATE OR REPLACE FUNCTION spoor._forward_backward(
    states integer, windows integer[], odds double precision[],
    go_factors double precision[], cut_factors double precision[],
    OUT posterior double precision[], OUT go double precision[], OUT cut double precision[]
)
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    events integer := cardinality(windows);
    m integer := cardinality(go_factors) / states;
    -- State s after event i is at i * states + s. The floor keeps products from underflowing,
    -- which PostgreSQL treats as an error.
    forward float8[] := array_fill(1e-60, ARRAY[(events + 1) * states]);
    backward float8[] := array_fill(1, ARRAY[states]);
    totals float8[] := array_fill(1, ARRAY[events]);
    w integer;
    at integer;
    total float8;
    cutting float8;
    going float8;
    cut_weight float8;
    go_weight float8;
    found_cut float8;
BEGIN
    posterior := totals;
    go := array_fill(0, ARRAY[m * states]);
    cut := go;
    forward[1] := 1;
    FOR i IN 1..events LOOP
        w := windows[i];
        at := (i - 1) * states;
        cut_weight := least(odds[i], 1);
        go_weight := 1 / greatest(odds[i], 1);
        cutting := 0;
        total := 0;
        FOR s IN 1..states LOOP
            cutting := cutting + forward[at + s] * CASE w WHEN 0 THEN 1 ELSE cut_factors[(s - 1) * m + w] END;
            going := forward[at + s] * go_weight * CASE w WHEN 0 THEN 1 ELSE go_factors[(s - 1) * m + w] END;
            forward[at + states + least(s + 1, states)] :=
                going + CASE s WHEN states THEN forward[at + 2 * states] ELSE 0 END;
            total := total + going;
        END LOOP;
        forward[at + states + 1] := cutting * cut_weight;
        total := total + cutting * cut_weight;
        totals[i] := total;
        FOR s IN at + states + 1..at + 2 * states LOOP
            forward[s] := forward[s] / total + 1e-60;
        END LOOP;
    END LOOP;

    FOR i IN REVERSE events..1 LOOP
        w := windows[i];
        at := (i - 1) * states;
        cut_weight := least(odds[i], 1) * backward[1] / totals[i];
        go_weight := 1 / greatest(odds[i], 1) / totals[i];
        found_cut := 0;
        FOR s IN 1..states LOOP
            cutting := cut_weight * CASE w WHEN 0 THEN 1 ELSE cut_factors[(s - 1) * m + w] END;
            going := go_weight * backward[least(s + 1, states)]
                     * CASE w WHEN 0 THEN 1 ELSE go_factors[(s - 1) * m + w] END;
            backward[s] := cutting + going + 1e-60;
            found_cut := found_cut + forward[at + s] * cutting;
            IF w > 0 THEN
                cut[(s - 1) * m + w] := cut[(s - 1) * m + w] + forward[at + s] * cutting;
                go[(s - 1) * m + w] := go[(s - 1) * m + w] + forward[at + s] * going;
            END IF;
        END LOOP;
        posterior[i] := least(found_cut, 1);
    END LOOP;
END
$$;
