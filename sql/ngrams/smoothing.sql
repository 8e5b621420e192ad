-- The discounts of each kind of smoothing. docs/methods/sessions.md has the formulas.

CREATE OR REPLACE FUNCTION spoor._check_smoothing(smoothing text)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._choice('smoothing', smoothing, '{witten_bell, absolute, linear, good_turing, interpolation}')
$$;

-- Katz's factors for the counts 1 to K, with the largest K up to 5 that keeps all in (0, 1].
CREATE OR REPLACE FUNCTION spoor._good_turing_factors(n double precision[])
RETURNS double precision[]
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    cutoff float8;
    factors float8[];
BEGIN
    FOR k IN REVERSE 5..2 LOOP
        cutoff := (k + 1) * n[k + 1] / nullif(n[1], 0);
        factors := '{}';
        FOR r IN 1..k LOOP
            factors[r] := ((r + 1) * n[r + 1] / nullif(r * n[r], 0) - cutoff) / nullif(1 - cutoff, 0);
        END LOOP;
        IF 0 < ALL(factors) AND 1 >= ALL(factors) THEN
            RETURN factors;
        END IF;
    END LOOP;
    RETURN NULL;
END
$$;

-- n[r] is how many n-grams of a size were seen r times. Where a textbook discount is undefined or would
-- leave nothing for unseen events, Witten-Bell's stands in.
CREATE OR REPLACE FUNCTION spoor._smoothed_model(version_id bigint, parameters jsonb)
RETURNS spoor._ngram_model
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan
AS $$
DECLARE
    size integer := parameters -> 'order';
    smoothing text := parameters ->> 'smoothing';
    weight float8 := coalesce((parameters ->> 'weight')::float8, 0.8);
    scale float8[] := array_fill(1, ARRAY[size]);
    per_follower float8[] := array_fill(0, ARRAY[size]);
    discount float8[] := array_fill(0, ARRAY[size, 6]);
    reserve float8[] := discount;
    by_size float8[] := discount;
    events float8 := 0;
    outcomes float8 := 1;
    totals spoor._ngram_totals;
    n float8[];
    factors float8[];
BEGIN
    FOR totals IN SELECT * FROM spoor._ngram_totals t WHERE t.version_id = _smoothed_model.version_id LOOP
        IF totals.grams < 1 OR totals.total < totals.grams OR totals.size < 1 OR totals.times < 1 THEN
            PERFORM spoor._damaged_model('the totals of its n-grams are malformed');
        ELSIF totals.size <= size AND totals.times <= 6 THEN
            by_size[totals.size][totals.times] := totals.grams;
        END IF;
        IF totals.size = 1 THEN
            events := events + totals.total;
            outcomes := outcomes + totals.grams;
        END IF;
    END LOOP;
    IF events = 0 THEN
        PERFORM spoor._damaged_model('an event has no probability');
    END IF;

    FOR k IN 1..size LOOP
        n := ARRAY(SELECT unnest(by_size[k:k]));
        factors := CASE smoothing WHEN 'good_turing' THEN spoor._good_turing_factors(n) END;
        IF smoothing = 'interpolation' THEN
            scale[k] := weight;
        ELSIF smoothing = 'linear' AND n[1] > 0 AND n[1] < events THEN
            scale[k] := 1 - n[1] / events;
        ELSIF smoothing = 'absolute' AND n[1] > 0 AND n[2] > 0 THEN
            discount[k:k][1:6] := array_fill(n[1] / (n[1] + 2 * n[2]), '{1, 6}');
        ELSIF factors IS NOT NULL THEN
            FOR r IN 1..6 LOOP
                discount[k][r] := r * (1 - coalesce(factors[r], 1));
                reserve[k][r] := (discount[k][r] = 0)::integer;
            END LOOP;
        ELSE
            per_follower[k] := 1;
        END IF;
    END LOOP;
    RETURN (version_id, size, outcomes, scale, discount, per_follower, reserve,
            CASE smoothing WHEN 'interpolation' THEN 1 - weight ELSE 0 END)::spoor._ngram_model;
END
$$;

-- What smoothing leaves of a count. Neither this nor the next is pinned, so that they are inlined.
CREATE OR REPLACE FUNCTION spoor._kept_count(model spoor._ngram_model, size integer, count double precision)
RETURNS double precision
LANGUAGE sql IMMUTABLE PARALLEL SAFE
AS $$ SELECT model.scale[size] * count - model.discount[size][least(count, 6)::integer] $$;

CREATE OR REPLACE FUNCTION spoor._denominator(
    model spoor._ngram_model, size integer, total double precision, followers double precision, rarest double precision
)
RETURNS double precision
LANGUAGE sql IMMUTABLE PARALLEL SAFE
AS $$ SELECT total + model.per_follower[size] * followers + model.reserve[size][least(rarest, 6)::integer] $$;
