CREATE OR REPLACE FUNCTION spoor._check_patterns_arguments(given jsonb)
RETURNS void
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM spoor._check_limits(given, '{"items": [1, 1e7], "patterns": [1, 1e5], "pattern_size": [1, 100],
        "correlation": [0, 1], "corruption": [0, 0.99], "corruption_variance": [0, 1]}');
    PERFORM spoor._require(given -> 'pattern_size' <= given -> 'items', format(
        'pattern_size %s is more than the %s items', given -> 'pattern_size', given -> 'items'));
END
$$;

CREATE OR REPLACE FUNCTION spoor._check_quest_arguments(given jsonb)
RETURNS void
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM spoor._check_limits(given, '{"baskets": [0, 1e15], "basket_size": [1, 1e4]}');
    PERFORM spoor._require(given -> 'basket_size' <= given -> 'items', format(
        'basket_size %s is more than the %s items', given -> 'basket_size', given -> 'items'));
END
$$;

CREATE OR REPLACE FUNCTION spoor.generate_quest(
    baskets bigint,
    basket_size double precision DEFAULT 10,
    pattern_size double precision DEFAULT 4,
    items integer DEFAULT 1000,
    patterns integer DEFAULT 2000,
    correlation double precision DEFAULT 0.5,
    corruption double precision DEFAULT 0.5,
    corruption_variance double precision DEFAULT 0.1,
    seed bigint DEFAULT 0
)
RETURNS TABLE (basket bigint, item integer)
LANGUAGE sql STABLE PARALLEL UNSAFE
AS $$
    SELECT pg_catalog.unnest(chunk[1]::bigint[]), pg_catalog.unnest(chunk[2]::integer[])
    FROM (SELECT spoor._chunks(spoor._generator('generate_quest'), (
        SELECT pg_catalog.to_jsonb(given) FROM (
            SELECT baskets, basket_size, pattern_size, items, patterns, correlation, corruption,
                   corruption_variance, seed
        ) AS given))) AS chunks (chunk)
$$;
COMMENT ON FUNCTION spoor.generate_quest IS
'Baskets by the Quest algorithm of Agrawal and Srikant (1994); T10I4 by default. basket_size (T) and
pattern_size (I) are means. correlation is the mean share of a pattern that comes from the one before.
A pattern loses items at its own corruption level, which is normal with this mean and variance.';

CREATE OR REPLACE FUNCTION spoor.quest_patterns(
    pattern_size double precision DEFAULT 4,
    items integer DEFAULT 1000,
    patterns integer DEFAULT 2000,
    correlation double precision DEFAULT 0.5,
    corruption double precision DEFAULT 0.5,
    corruption_variance double precision DEFAULT 0.1,
    seed bigint DEFAULT 0
)
RETURNS TABLE (pattern integer, items integer[], weight double precision, corruption double precision)
LANGUAGE sql STABLE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT unnest(chunk[1]::integer[]), unnest(chunk[2]::text[])::integer[],
           unnest(chunk[3]::float8[]), unnest(chunk[4]::float8[])
    FROM spoor._chunks(spoor._generator('quest_patterns'), (
        SELECT to_jsonb(given) FROM (
            SELECT pattern_size, items, patterns, correlation, corruption, corruption_variance, seed
        ) AS given)) AS chunk
$$;
COMMENT ON FUNCTION spoor.quest_patterns IS
'The patterns that spoor.generate_quest plants when it has the same arguments.';
