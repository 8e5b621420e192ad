-- Joins shapes, the sets of templates that sessions have, into groups of like shapes.

-- Average linkage by the nearest-neighbour chain. `similarity` is an n by n matrix, row by row.
-- Returns, for each item, the item that stands for its group.
CREATE OR REPLACE FUNCTION spoor._average_linkage(
    similarity double precision[], sizes double precision[], least_similarity double precision
)
RETURNS integer[]
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    n CONSTANT integer := cardinality(sizes);
    groups integer[] := ARRAY(SELECT generate_series(1, n));
    unfinished integer[] := groups;
    chain integer[] := '{}';
    tip integer;
    previous integer;
    nearest integer;
    other integer;
    best float8;
    part float8;
BEGIN
    WHILE unfinished <> '{}' LOOP
        chain := CASE chain WHEN '{}' THEN unfinished[1:1] ELSE chain END;
        tip := chain[1];
        previous := chain[2];
        nearest := previous;
        best := coalesce(similarity[(tip - 1) * n + previous], least_similarity);
        FOREACH other IN ARRAY array_remove(unfinished, tip) LOOP
            IF similarity[(tip - 1) * n + other] > best THEN
                nearest := other;
                best := similarity[(tip - 1) * n + other];
            END IF;
        END LOOP;

        IF nearest IS NULL THEN
            unfinished := array_remove(unfinished, tip);
            chain := '{}';
        ELSIF nearest = previous THEN
            unfinished := array_remove(unfinished, tip);
            chain := chain[3:];
            groups := array_replace(groups, tip, previous);
            sizes[previous] := sizes[previous] + sizes[tip];
            part := sizes[tip] / sizes[previous];
            FOREACH other IN ARRAY unfinished LOOP
                best := part * similarity[(tip - 1) * n + other]
                        + (1 - part) * similarity[(previous - 1) * n + other];
                similarity[(previous - 1) * n + other] := best;
                similarity[(other - 1) * n + previous] := best;
            END LOOP;
        ELSE
            chain := nearest || chain;
        END IF;
    END LOOP;
    RETURN groups;
END
$$;

-- A template's squared weight, 1/4 - ln(its share of shapes), in quarters.
CREATE OR REPLACE FUNCTION spoor._template_weight(share double precision)
RETURNS integer
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
AS $$ SELECT 1 + round(-4 * ln(share))::integer $$;

-- The group of each shape in `members` (shape, sessions, template, weight, writes), as the shape that stands for it.
-- A shape becomes a bit string in which a template has `weight` bits, so a dot product is a count of bits.
-- What an endpoint writes says most about it, so two shapes that both write must be alike in that too.
CREATE OR REPLACE FUNCTION spoor._join_shapes(members regclass)
RETURNS TABLE (shape bigint, group_id bigint)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    least_cosine CONSTANT float8 := 0.61;
BEGIN
    RETURN QUERY EXECUTE spoor._fill($sql$
        WITH shared AS (
            SELECT template, sum(weight) OVER (ORDER BY template)::integer AS last_bit,
                   sum(weight) OVER ()::integer AS width, repeat(writes::integer::text, weight) AS write_bits
            FROM {members} GROUP BY template, weight, writes HAVING count(*) > 1
        ), runs AS (
            SELECT *, last_bit - weight - coalesce(lag(last_bit) OVER (PARTITION BY shape ORDER BY last_bit), 0)
                          AS zeros
            FROM {members} LEFT JOIN shared USING (template)
        ), vectors AS MATERIALIZED (
            SELECT shape, sqrt(sessions) AS size, sqrt(sum(weight)) AS norm,
                   sqrt(sum(weight) FILTER (WHERE writes)) AS write_norm,
                   rpad(coalesce(string_agg(repeat('0', zeros) || repeat('1', weight), '' ORDER BY last_bit), ''),
                        coalesce((SELECT max(width) FROM shared), 0), '0')::varbit AS bits
            FROM runs GROUP BY shape, sessions ORDER BY shape
        ), mask AS MATERIALIZED (
            SELECT coalesce(string_agg(write_bits, '' ORDER BY last_bit), '')::varbit AS writes FROM shared
        ), linked AS MATERIALIZED (
            SELECT array_agg(shape ORDER BY shape) AS shapes, spoor._average_linkage(
                ARRAY(SELECT unnest(ARRAY(
                    SELECT bit_count(a.bits & b.bits) / (a.norm * b.norm) * CASE
                        WHEN a.write_norm * b.write_norm > 0
                        THEN sqrt(bit_count(a.bits & b.bits & writes) / (a.write_norm * b.write_norm))
                        ELSE 1 END
                    FROM vectors AS b)) FROM vectors AS a, mask),
                array_agg(size ORDER BY shape), $1) AS groups
            FROM vectors
        )
        SELECT shape, shapes[place] FROM linked, unnest(shapes, groups) AS grouped (shape, place)
    $sql$, 'members', members::text) USING least_cosine;
END
$$;

-- The group in `placed` that each remaining shape is most like, by its mean cosine with the group's `members`.
-- A template counts only toward the few groups that it says most about, which keeps the work linear.
CREATE OR REPLACE FUNCTION spoor._nearest_groups(members regclass, placed regclass, remaining text, steps regclass)
RETURNS TABLE (shape bigint, group_id bigint)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    groups_a_template CONSTANT integer := 3;
    least_cosine CONSTANT float8 := 0.45;
BEGIN
    RETURN QUERY EXECUTE spoor._fill($sql$
        WITH shapes AS (
            SELECT shape, group_id,
                   sqrt(sessions) / sum(sqrt(sessions)) OVER (PARTITION BY group_id) / sqrt(sum(weight)) AS scale
            FROM {members} JOIN {placed} USING (shape) GROUP BY shape, group_id, sessions
        ), centres AS (
            SELECT template, group_id, weight, round(1e6 * sum(weight * scale))::bigint AS vote
            FROM {members} JOIN shapes USING (shape) GROUP BY template, group_id, weight
        ), votes AS (
            SELECT * FROM (SELECT *, row_number() OVER (PARTITION BY template ORDER BY vote DESC, group_id) AS rank
                           FROM centres) AS ranked
            WHERE rank <= $1
        ), tallies AS (
            SELECT shape, group_id, sum(vote::float8) AS vote,
                   sum(CASE WHEN rank = 1 THEN weight WHEN rank IS NULL THEN (SELECT max(weight) FROM votes) END)
                       AS weight
            FROM ({remaining}) AS remaining JOIN {steps} ON session = example LEFT JOIN votes USING (template)
            GROUP BY shape, group_id
        )
        SELECT shape, (max(ARRAY[vote::bigint, group_id]) FILTER (WHERE vote > 0))[2] FROM tallies
        GROUP BY shape HAVING max(vote) >= 1e6 * $2 * sqrt(sum(weight)::float8)
    $sql$, 'members', members::text, 'placed', placed::text, 'remaining', remaining, 'steps', steps::text)
    USING groups_a_template, least_cosine;
END
$$;

-- A work table (shape, group_id, is_seed) for `shapes` (shape, route, sessions, share, example).
-- A route is a group by itself. Of the other shapes, the commonest and costliest are the seeds, which are
-- joined by average linkage, and the rest go to the nearest group, unless a trial finds next to none near.
-- That is repeated on those that are left, for as long as it places many. A shape that is still left gets no row.
CREATE OR REPLACE FUNCTION spoor._group_shapes(shapes regclass, steps regclass, templates regclass)
RETURNS regclass
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    most_seeds CONSTANT integer := 400;
    most_rounds CONSTANT integer := 5;
    trial_size CONSTANT integer := 2000;
    is_worth_placing boolean;
    placed regclass := spoor._work_table(format(
        'SELECT shape, shape AS group_id, FALSE AS is_seed FROM %s WHERE route IS NOT NULL', shapes));
    remaining text := format(
        'SELECT * FROM %s AS s WHERE NOT EXISTS (SELECT FROM %s WHERE shape = s.shape)', shapes, placed);
    members regclass;
    left_over record;
    share_before float8 := 'Infinity';
BEGIN
    FOR round IN 1..most_rounds LOOP
        EXECUTE format('SELECT count(*) AS shapes, sum(share) AS share FROM (%s) AS remaining', remaining)
        INTO left_over;
        EXIT WHEN left_over.shapes = 0 OR left_over.share > share_before / 2;
        share_before := left_over.share;
        members := spoor._work_table(spoor._fill($sql$
            SELECT shape, sessions, template, role = 'write' AS writes,
                   spoor._template_weight(count(*) OVER (PARTITION BY template) / {seeds}::float8) AS weight
            FROM ({remaining} ORDER BY share DESC, shape LIMIT {seeds}) AS seeds JOIN {steps} ON session = example
            JOIN {templates} USING (template)
        $sql$, 'remaining', remaining, 'seeds', least(left_over.shapes, most_seeds)::text, 'steps', steps::text,
               'templates', templates::text));
        EXECUTE format('INSERT INTO %s SELECT *, TRUE FROM spoor._join_shapes($1)', placed) USING members;
        is_worth_placing := left_over.shapes > most_seeds;
        IF left_over.shapes > 10 * trial_size THEN
            SELECT count(*) >= trial_size / 20 INTO is_worth_placing
            FROM spoor._nearest_groups(
                members, placed, format('%s ORDER BY shape LIMIT %s', remaining, trial_size), steps);
        END IF;
        IF is_worth_placing THEN
            EXECUTE format('INSERT INTO %s SELECT *, FALSE FROM spoor._nearest_groups($1, $2, $3, $4)', placed)
            USING members, placed, remaining, steps;
        END IF;
    END LOOP;
    RETURN placed;
END
$$;
