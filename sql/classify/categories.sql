-- Features that are categories. Each value that the model knows is a level, and levels are numbered across all
-- such features. A row reads as its level's number, so sampling and K-means treat a category like any other
-- feature. Only the likelihood differs: it takes the level's frequency in place of a normal density.

CREATE OR REPLACE FUNCTION spoor._bkm_is_category(column_type regtype)
RETURNS boolean
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT typcategory IN ('S', 'E', 'B') FROM pg_type WHERE oid = column_type $$;

CREATE OR REPLACE FUNCTION spoor._bkm_levels(bkm spoor._bkm)
RETURNS integer
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT coalesce(sum(cardinality(levels)), 0)::integer FROM unnest(bkm.categories) $$;

-- The template of a column's value as a level. Trailing blanks do not count, as in char(n).
CREATE OR REPLACE FUNCTION spoor._bkm_level_name()
RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
AS $$ SELECT 'rtrim(%s::text COLLATE "C")' $$;

-- The expression of a value's level number, which is NULL if the model does not know it.
CREATE OR REPLACE FUNCTION spoor._bkm_level_expression(value text, category spoor._bkm_category)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format('(%L::jsonb -> %s)::float8',
                  coalesce(jsonb_object_agg(level, category.after + place), '{}'),
                  format(spoor._bkm_level_name(), value))
    FROM unnest(category.levels) WITH ORDINALITY AS known (level, place)
$$;

-- The expressions that give a point's level numbers back from z1, z2, ...
CREATE OR REPLACE FUNCTION spoor._bkm_point_levels(bkm spoor._bkm)
RETURNS text[]
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT array_agg(format('(z%s * %L + %L)::integer', feature, (bkm.axes[feature]).scale, (bkm.axes[feature]).centre)
                     ORDER BY feature)
    FROM unnest(bkm.categories)
$$;

-- For each of the features at `places`, its 1000 commonest values in the labelled rows, and why it would be of no use.
CREATE OR REPLACE FUNCTION spoor._bkm_found_levels(source regclass, bkm spoor._bkm, places integer[])
RETURNS TABLE (j integer, levels text[], fault text)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN QUERY EXECUTE spoor._fill($sql$
        WITH counted AS MATERIALIZED (
            SELECT place, value, count(*) AS size
            FROM (SELECT unnest(ARRAY[{places}]) AS place, unnest(ARRAY[{values}]) AS value
                  FROM {source} WHERE {label} IS NOT NULL) AS cells
            GROUP BY place, value
        ), ranked AS (
            SELECT *, row_number() OVER (PARTITION BY place ORDER BY size DESC, value) AS rank
            FROM counted WHERE value IS NOT NULL
        )
        SELECT place, coalesce(array_agg(value ORDER BY rank) FILTER (WHERE rank <= 1000), '{}') COLLATE "default", CASE
            WHEN count(value) = 0 THEN 'it has no values'
            WHEN count(value) = 1 THEN 'it has only one value'
            WHEN max(size) = 1 OR count(value) > greatest(10, sum(size) / 2)
                THEN format('it is nearly unique: %s values in %s rows', count(value), sum(size))
            WHEN sum(size) FILTER (WHERE rank <= 1000) < sum(size) / 10
                THEN format('it has %s values, and none is common', count(value)) END
        FROM unnest($1) AS place LEFT JOIN ranked USING (place) GROUP BY place
    $sql$, 'places', array_to_string(places, ', '), 'source', source::text,
    'values', (SELECT string_agg(format(spoor._bkm_level_name(), expressions[place]), ', ')
               FROM spoor._bkm_value_expressions(source, bkm) AS expressions, unnest(places) AS place),
    'label', spoor._bkm_label_and_weight(source, bkm) ->> 'label') USING places;
END
$$;

-- Gives a model its levels, in one scan if it has categories. A useless one is left out unless the user named it.
-- So is a nearly unique integer that is called an id or an index, even if some of its values repeat.
CREATE OR REPLACE FUNCTION spoor._bkm_with_levels(source regclass, bkm spoor._bkm, settings jsonb)
RETURNS spoor._bkm
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    picks boolean := settings ? 'picks_features';
    places integer[] := ARRAY(SELECT feature FROM unnest(bkm.categories)) || ARRAY(
        SELECT j FROM spoor._bkm_listed_features(bkm)
        WHERE picks AND NOT bkm.classic AND (part).kind IS NULL AND spoor._is_integer(spoor._column_type(source, name))
          AND (name ~* '(^|[_ ])id$|^(index|level_0|rownames|unnamed: 0)$' OR name ~ '[a-z]I[dD]$'));
    kept spoor._bkm_feature[];
    known jsonb;
    faults jsonb;
BEGIN
    IF places = '{}' THEN
        RETURN bkm;
    END IF;
    SELECT array_agg((name, part)::spoor._bkm_feature ORDER BY j) FILTER (WHERE NOT is_dropped),
           jsonb_agg(levels ORDER BY j) FILTER (WHERE NOT is_dropped),
           coalesce(jsonb_object_agg(name, fault) FILTER (WHERE is_dropped), '{}')
    INTO kept, known, faults
    FROM spoor._bkm_listed_features(bkm) LEFT JOIN spoor._bkm_found_levels(source, bkm, places) USING (j),
         LATERAL (SELECT picks AND fault IS NOT NULL AND (part).kind IS NULL AS is_dropped) AS judged;
    bkm.left_out := bkm.left_out || faults;
    bkm := spoor._bkm_with_features(source, bkm, kept);
    bkm.categories := ARRAY(
        SELECT (feature, sum(cardinality(own.levels)) OVER (ORDER BY feature) - cardinality(own.levels), own.levels
               )::spoor._bkm_category
        FROM unnest(bkm.categories),
             LATERAL (SELECT ARRAY(SELECT jsonb_array_elements_text(known -> (feature - 1))) AS levels) AS own
        ORDER BY feature);
    RETURN bkm;
END
$$;

-- A model that also knows the new values in `source`, up to 1000 for a category. They go after its other levels, so
-- later categories' levels get higher numbers, and their axes, tallies and bins in the profile move with them.
CREATE OR REPLACE FUNCTION spoor._bkm_with_new_levels(source regclass, bkm spoor._bkm)
RETURNS spoor._bkm
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    places integer[] := ARRAY(SELECT feature FROM unnest(bkm.categories));
    seen record;
    added text[];
    last_level integer;
BEGIN
    IF places = '{}' THEN
        RETURN bkm;
    END IF;
    PERFORM spoor._bkm_check_features(source, bkm);
    FOR seen IN SELECT * FROM spoor._bkm_found_levels(source, bkm, places) LOOP
        SELECT after + cardinality(levels),
               ARRAY(SELECT level FROM unnest(seen.levels) AS level WHERE level <> ALL(levels)
                     LIMIT greatest(1000 - cardinality(levels), 0))
        INTO last_level, added FROM unnest(bkm.categories) WHERE feature = seen.j;
        CONTINUE WHEN added = '{}';
        bkm.categories := ARRAY(
            SELECT (feature, after + CASE WHEN feature > seen.j THEN cardinality(added) ELSE 0 END,
                    levels || CASE WHEN feature = seen.j THEN added END)::spoor._bkm_category
            FROM unnest(bkm.categories) ORDER BY feature);
        FOR j IN seen.j + 1..bkm.dimensions LOOP
            CONTINUE WHEN j <> ALL(places);
            bkm.axes[j].centre := bkm.axes[j].centre + cardinality(added);
        END LOOP;
        FOR c IN 1..cardinality(bkm.clusters) LOOP
            bkm.clusters[c].tallies := (bkm.clusters[c].tallies)[:last_level]
                || array_fill(0::float8, ARRAY[cardinality(added)]) || (bkm.clusters[c].tallies)[last_level + 1:];
        END LOOP;
        SELECT array_agg((feature, centre, width, ARRAY(
                   SELECT bin + CASE WHEN width IS NULL AND bin > last_level THEN cardinality(added) ELSE 0 END
                   FROM unnest(bins) AS bin), sizes)::spoor._bkm_histogram ORDER BY feature)
        INTO bkm.profile FROM unnest(bkm.profile);
    END LOOP;
    RETURN bkm;
END
$$;

CREATE OR REPLACE FUNCTION spoor._bkm_dense(levels integer[], weights double precision[], size integer)
RETURNS double precision[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT array_agg(coalesce(weight, 0) ORDER BY level)
    FROM generate_series(1, size) AS level LEFT JOIN unnest(levels, weights) AS seen (level, weight) USING (level)
$$;

-- Fills in each cluster's log_frequencies. A feature with L levels adds L rows to each cluster, shared out as the
-- levels are in the whole table. Tallies count in rows of mean weight, so that the weights' unit does not matter.
CREATE OR REPLACE FUNCTION spoor._bkm_with_frequencies(bkm spoor._bkm)
RETURNS spoor._bkm_cluster[]
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
SET enable_nestloop = off
AS $$
    WITH cells AS (
        SELECT c.ordinality AS place, level, feature, size, tally * members / weight AS seen
        FROM unnest(bkm.clusters) WITH ORDINALITY AS c,
             unnest(tallies, ARRAY(SELECT feature FROM unnest(bkm.categories) AS own, unnest(levels) ORDER BY feature),
                    ARRAY(SELECT cardinality(levels) FROM unnest(bkm.categories) AS own, unnest(levels)
                          ORDER BY feature))
                 WITH ORDINALITY AS cell (tally, feature, size, level)
        WHERE weight > 0
    ), smoothed AS (
        SELECT place, level, ln(
            (seen + size * (sum(seen) OVER (PARTITION BY level) + 1) / (sum(seen) OVER (PARTITION BY feature) + size))
            / (sum(seen) OVER (PARTITION BY place, feature) + size)) AS log_frequency
        FROM cells
    )
    SELECT array_agg((label, cluster, members, weight, counts, means, variances, products, tallies,
                      share, spreads, interactions, logs)::spoor._bkm_cluster ORDER BY ordinality)
    FROM unnest(bkm.clusters) WITH ORDINALITY
    LEFT JOIN (SELECT place, array_agg(log_frequency ORDER BY level) AS logs FROM smoothed GROUP BY place) AS found
        ON place = ordinality
$$;
