-- Routes from paths. A template has lost its numbers and tokens, but a slug or a user's name can be told from a
-- route's own word only by how many others stand in its place.

-- Whether the values in one place of a path are ids. `slugs` have a hyphen, a digit or an escape, `singles` were seen
-- once, and `collections` are followed by an id, as `orders` is in /api/orders/{id}.
CREATE OR REPLACE FUNCTION spoor._are_ids(
    is_first_segment boolean, distinct_values bigint, slugs bigint, singles bigint, collections bigint
)
RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT collections < distinct_values / 5.0 AND (
        slugs >= 15 AND slugs >= distinct_values / 2.0
        OR singles >= 15 AND singles >= distinct_values / 2.0
        OR distinct_values >= 40 AND NOT is_first_segment)
$$;

-- Each of the distinct routes, with {id} for the segments that take many values. `hits` are their numbers of requests.
-- Names that are no paths, such as issues#show, stay as they are.
CREATE OR REPLACE FUNCTION spoor._fold_routes(routes text[], hits bigint[])
RETURNS TABLE (route text, folded text)
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
SET enable_nestloop = off
AS $$
DECLARE
    current text[] := routes;
    deepest integer := (SELECT max(cardinality(string_to_array(path, '/'))) FROM unnest(routes) AS path);
BEGIN
    -- Piece 1 is what stands before the first slash. Folding a segment unites those below it, so it comes first.
    FOR piece IN 2..least(coalesce(deepest, 0), 12) LOOP
        WITH paths AS MATERIALIZED (
            SELECT place, path, times, pieces, array_to_string(pieces[:piece - 1], '/') COLLATE "C" AS parent,
                   CASE WHEN pieces[1] ~ '^([A-Z]+ )?$' THEN nullif(pieces[piece], '') END COLLATE "C" AS value
            FROM unnest(current, hits) WITH ORDINALITY AS given (path, times, place),
                 string_to_array(path, '/') AS pieces
        ), segments AS MATERIALIZED (
            SELECT parent, value, sum(times) AS times, value ~ '[-%0-9]|[{]id[}]' AS is_slug,
                   bool_or(pieces[piece + 1] = '{id}') AS is_collection
            FROM paths WHERE value IS NOT NULL GROUP BY parent, value
        ), crowded AS MATERIALIZED (
            SELECT parent, percentile_disc(0.5) WITHIN GROUP (ORDER BY times) AS usual_times,
                   piece = 2 OR avg(is_slug::integer) > 0.5 AS may_have_routes
            FROM segments GROUP BY parent
            HAVING spoor._are_ids(piece = 2, count(*), count(*) FILTER (WHERE is_slug),
                                  count(*) FILTER (WHERE times = 1), count(*) FILTER (WHERE is_collection))
        ), ids AS (
            -- A common word among slugs is a route of its own, as in /posts/new, and so is /login among users' pages.
            SELECT parent, value, TRUE AS is_id FROM segments JOIN crowded USING (parent)
            WHERE NOT (may_have_routes AND NOT is_slug AND times >= 5 * usual_times)
            UNION
            -- Each of these stands for many values already. Several in one place are titles, as in /forum/news-{id}.
            SELECT parent, value, TRUE
            FROM (SELECT parent, value, count(*) OVER (PARTITION BY parent) AS titles FROM segments
                  WHERE value ~ '[-_.][{]id[}]$|^[{]id[}][-_]') AS titled
            WHERE titles >= 3
        )
        SELECT array_agg(CASE WHEN is_id THEN array_to_string(ARRAY[parent, '{id}'] || pieces[piece + 1:], '/')
                              ELSE path END ORDER BY place)
        INTO current FROM paths LEFT JOIN ids USING (parent, value);
    END LOOP;
    RETURN QUERY SELECT * FROM unnest(routes, current);
END
$$;
