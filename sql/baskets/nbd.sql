CREATE OR REPLACE FUNCTION spoor._check_gammas_arguments(given jsonb)
RETURNS void
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM spoor._check_limits(given, '{"items": [1, 1e6], "purchases": [0.001, 1e5], "popularity_spread": [0, 5],
        "shape": [0.0001, 1e6], "shape_spread": [0, 3]}');
    IF given ->> 'shapes' IS NULL AND given ->> 'scales' IS NULL THEN
        RETURN;
    END IF;
    PERFORM spoor._require(
        CASE WHEN jsonb_typeof(given -> name) = 'array' THEN to_jsonb(jsonb_array_length(given -> name)) END
        = given -> 'items',
        format('%s must hold a number for each of the %s items', name, given -> 'items'),
        'Give both shapes and scales, and set items to their length.')
    FROM unnest('{shapes, scales}'::text[]) AS name;
    PERFORM spoor._in_range(
        'each of ' || name, CASE WHEN jsonb_typeof(cell) = 'number' THEN cell::float8 END, 1e-12, 1e6)
    FROM unnest('{shapes, scales}'::text[]) AS name, jsonb_array_elements(given -> name) AS cell;
END
$$;

CREATE OR REPLACE FUNCTION spoor._check_nbd_arguments(given jsonb)
RETURNS void
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM spoor._choice('cut', given ->> 'cut', '{inverse_gaussian, poisson, interval}');
    PERFORM spoor._check_limits(given, '{"customers": [0, 1e15], "basket_size": [1, 1e4], "size_shape": [0.001, 1e9],
        "related": [1, 1e6], "pull": [0, 1], "period": [1, 1e10], "basket_interval": [0.000001, 1e10],
        "start": [-1e11, 1e11]}');
END
$$;

CREATE OR REPLACE FUNCTION spoor.generate_nbd(
    customers bigint,
    items integer DEFAULT 1000,
    purchases double precision DEFAULT 100,
    popularity_spread double precision DEFAULT 1.2,
    shape double precision DEFAULT 0.3,
    shape_spread double precision DEFAULT 0.5,
    shapes double precision[] DEFAULT NULL,
    scales double precision[] DEFAULT NULL,
    cut text DEFAULT 'inverse_gaussian',
    basket_size double precision DEFAULT 5,
    size_shape double precision DEFAULT 5,
    basket_interval interval DEFAULT '7 days',
    related integer DEFAULT 4,
    pull double precision DEFAULT 0.9,
    start timestamptz DEFAULT '2026-01-01 00:00+00',
    period interval DEFAULT '365 days',
    seed bigint DEFAULT 0
)
RETURNS TABLE (basket bigint, customer bigint, ts timestamptz, item integer)
LANGUAGE sql STABLE PARALLEL UNSAFE
AS $$
    SELECT pg_catalog.unnest(chunk[1]::bigint[]), pg_catalog.unnest(chunk[2]::bigint[]),
           pg_catalog.to_timestamp(pg_catalog.float8div(pg_catalog.unnest(chunk[4]::bigint[]), 1e6)),
           pg_catalog.unnest(chunk[3]::integer[])
    FROM (SELECT spoor._chunks(spoor._generator('generate_nbd'), (
        SELECT pg_catalog.to_jsonb(given) FROM (
            SELECT customers, items, purchases, popularity_spread, shape, shape_spread, shapes, scales, cut,
                   basket_size, size_shape, related, pull, seed,
                   pg_catalog.date_part('epoch', basket_interval) AS basket_interval,
                   pg_catalog.date_part('epoch', start) AS start, pg_catalog.date_part('epoch', period) AS period
        ) AS given))) AS chunks (chunk)
$$;
COMMENT ON FUNCTION spoor.generate_nbd IS
'Baskets by the NBD model. A customer buys each item as a Poisson process whose rate comes from the
item''s Gamma distribution, `purchases` times in all on average over the period. Items'' means and shapes
are log-normal with these spreads, unless shapes and scales are given. cut is inverse_gaussian (mean
basket_size, lambda size_shape), poisson (mean basket_size) or interval (every basket_interval).
Items come in families of `related`, and a purchase moves the share `pull` of the way to a relative''s.';

CREATE OR REPLACE FUNCTION spoor.nbd_items(
    items integer DEFAULT 1000,
    purchases double precision DEFAULT 100,
    popularity_spread double precision DEFAULT 1.2,
    shape double precision DEFAULT 0.3,
    shape_spread double precision DEFAULT 0.5,
    seed bigint DEFAULT 0
)
RETURNS TABLE (item integer, shape double precision, scale double precision)
LANGUAGE sql STABLE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT unnest(chunk[1]::integer[]), unnest(chunk[2]::float8[]), unnest(chunk[3]::float8[])
    FROM spoor._chunks(spoor._generator('nbd_items'), (
        SELECT to_jsonb(given) FROM (
            SELECT items, purchases, popularity_spread, shape, shape_spread, NULL AS shapes, NULL AS scales, seed
        ) AS given)) AS chunk
$$;
COMMENT ON FUNCTION spoor.nbd_items IS
'The Gamma parameters that spoor.generate_nbd draws when it has the same arguments. shape times scale
is the item''s mean purchases per customer over the period.';
