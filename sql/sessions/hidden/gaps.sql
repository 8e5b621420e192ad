-- What pauses say in the hidden-boundary model. A gap's bin is 1 if it is unknown, else 2 to 25.

-- Edges of 24 bins, even in log(gap + the clock's resolution).
CREATE OR REPLACE FUNCTION spoor._gap_edges(gaps double precision[])
RETURNS double precision[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH spread AS (
        SELECT min(gap) AS low, percentile_disc(0.999) WITHIN GROUP (ORDER BY gap) AS high,
               greatest(min(gap) FILTER (WHERE gap > 0), 1e-4) AS tick
        FROM (SELECT unnest(gaps) AS gap) AS given
    )
    SELECT ARRAY(
        SELECT round(coalesce((low + tick) * ((high + tick) / (low + tick)) ^ (n / 24.0) - tick, 0) * 1e6)
               / 1e6 + 5e-7
        FROM spread, generate_series(1, 23) AS n ORDER BY n)
$$;

CREATE OR REPLACE FUNCTION spoor._gap_bins(gaps double precision[], edges double precision[])
RETURNS integer[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT ARRAY(
        SELECT coalesce(width_bucket(gap, (SELECT edges[1:23])) + 2, 1) FROM (SELECT unnest(gaps) AS gap) AS given)
$$;

-- For each bin, the share of known gaps below its middle.
CREATE OR REPLACE FUNCTION spoor._bin_ranks(bins integer[])
RETURNS double precision[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT 0.5::float8 || ARRAY(
        SELECT (sum(gaps) OVER (ORDER BY bin) - gaps / 2.0) / greatest(sum(gaps) OVER (), 1)
        FROM (SELECT bin, count(*) - 1 AS gaps
              FROM (SELECT unnest(bins) UNION ALL SELECT generate_series(2, 25)) AS given (bin)
              WHERE bin > 1 GROUP BY bin) AS histogram
        ORDER BY bin)
$$;

-- A histogram of known gaps as probabilities, with 1 for the unknown bin.
CREATE OR REPLACE FUNCTION spoor._gap_distribution(bins integer[], weights double precision[])
RETURNS double precision[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT 1::float8 || ARRAY(
        SELECT (weight + 0.04) / sum(weight + 0.04) OVER ()
        FROM unnest((spoor._group_sums(bins, weights, 25))[2:25]) AS weight)
$$;

CREATE OR REPLACE FUNCTION spoor._marked_odds(odds double precision[], marks integer[])
RETURNS double precision[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT ARRAY(
        SELECT CASE mark WHEN -1 THEN least(greatest(ratio, 1e-12), 1e12) WHEN 0 THEN 0 ELSE 'Infinity' END
        FROM (SELECT unnest(odds) AS ratio, unnest(marks) AS mark) AS given)
$$;

-- A factor on the odds of a cut, for each pair of events. It is below 1 where the pair's cuts fall on ordinary
-- gaps, so that EM does not cut merely to predict events better.
CREATE OR REPLACE FUNCTION spoor._pair_gates(
    pairs integer[], size integer, bins integer[], posterior double precision[],
    ratios double precision[], ranks double precision[]
)
RETURNS double precision[]
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    evidence float8[] := ARRAY(SELECT greatest(-3, least(ln(unnest(ratios)), 3)));
    cuts float8[] := array_fill(0, ARRAY[size]);
    evidence_sums float8[] := cuts;
    rank_sums float8[] := cuts;
    weight float8;
BEGIN
    FOR i IN 1..cardinality(pairs) LOOP
        CONTINUE WHEN bins[i] = 1;
        weight := posterior[i] + 1e-9;
        cuts[pairs[i]] := cuts[pairs[i]] + weight;
        evidence_sums[pairs[i]] := evidence_sums[pairs[i]] + weight * evidence[bins[i]];
        rank_sums[pairs[i]] := rank_sums[pairs[i]] + weight * ranks[bins[i]];
    END LOOP;
    RETURN ARRAY(
        SELECT CASE WHEN mass = 0 THEN 1 ELSE exp(
            3 * least(summed / mass - sum(summed) OVER () / sum(mass) OVER () / 2, 0)
            + 20 * least(ranked / mass - least(0.75, 0.95 - sum(mass) OVER () / cardinality(pairs) / 2), 0))
        END
        FROM unnest(cuts, evidence_sums, rank_sums) AS sums (mass, summed, ranked));
END
$$;

-- Each group's odds of a cut so far, to a power. Fed back into EM, they are a prior that an event nearly always
-- starts a session, or nearly never does.
CREATE OR REPLACE FUNCTION spoor._cut_odds(
    groups integer[], size integer, cuts double precision[], gone_on double precision[], power double precision
)
RETURNS double precision[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT ARRAY(SELECT ((unnest(spoor._group_sums(groups, cuts, size)) + 0.5)
                         / (unnest(spoor._group_sums(groups, gone_on, size)) + 0.5)) ^ power)
$$;

-- For each gap, whether the two events after it start a session at least three times in four.
CREATE OR REPLACE FUNCTION spoor._usual_openings(pairs integer[], size integer, posterior double precision[])
RETURNS boolean[]
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    openings integer[] := pairs[2:] || pairs[1];
    cuts float8[] := spoor._group_sums(openings, posterior, size);
    seen float8[] := spoor._group_sums(openings, array_fill(1::float8, ARRAY[cardinality(pairs)]), size);
BEGIN
    RETURN ARRAY(SELECT cuts[opening] > 0.75 * (seen[opening] + 3) FROM unnest(openings) AS opening);
END
$$;

-- The upper edge of the bin in which a distribution of gaps reaches a share of its mass. The first
-- bin is left out, since a coarse clock puts nearly all gaps there.
CREATE OR REPLACE FUNCTION spoor._binned_quantile(distribution jsonb, edges double precision[], share double precision)
RETURNS double precision
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT edges[least(min(bin) + 1, 23)]
    FROM (SELECT bin, sum(mass) OVER (ORDER BY bin) / sum(mass) OVER () AS reached
          FROM unnest((spoor._floats(distribution))[3:]) WITH ORDINALITY AS bins (mass, bin)) AS running
    WHERE reached >= share
$$;

-- Bins cannot tell a long pause from a far longer one. Past a level's longest ordinary pause, the
-- evidence for a cut grows as in the tail of a log-normal, so that it outweighs any order in the end.
CREATE OR REPLACE FUNCTION spoor._with_lateness(
    scores double precision[], stream spoor._stream, longest double precision
)
RETURNS double precision[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT ARRAY(
        SELECT CASE WHEN gap > longest AND mark < 0 THEN least(score + 2 * ln(gap / longest) ^ 2, 30) ELSE score END
        FROM (SELECT unnest(scores) AS score, unnest(stream.gaps) AS gap, unnest(stream.marks) AS mark) AS given)
$$;

-- P(gap | inside) at each position, by its pair of events where the level has counts for that.
CREATE OR REPLACE FUNCTION spoor._inside_gaps(level jsonb, windows spoor._windows, bins integer[])
RETURNS double precision[]
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    inside float8[] := spoor._floats(level -> 'inside');
    pauses bigint[] := spoor._bigints(level -> 'pauses');
    pair_of integer[] := spoor._array_row(windows.events, 2);
    of_model integer[] := windows.of_model;
    counts float8[];   -- 25 for each pair: its total, then its bins
    at integer;
BEGIN
    IF pauses = '{}' THEN
        RETURN ARRAY(SELECT inside[unnest(bins)]);
    END IF;
    counts := array_fill(0, ARRAY[25 * (SELECT max(pair) FROM unnest(pair_of) AS pair)]);
    FOR i IN 1..cardinality(pauses) BY 3 LOOP
        at := (pair_of[of_model[pauses[i]]] - 1) * 25;
        counts[at + 1] := counts[at + 1] + pauses[i + 2];
        counts[at + pauses[i + 1]] := counts[at + pauses[i + 1]] + pauses[i + 2];
    END LOOP;
    RETURN ARRAY(
        SELECT (counts[start + bin] + 10 * inside[bin]) / (counts[start + 1] + 10)
        FROM (SELECT (pair_of[unnest(windows.at_position)] - 1) * 25 AS start, unnest(bins) AS bin) AS given);
END
$$;
