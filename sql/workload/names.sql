-- A query (group_id, name) that names each group of shapes by what it reads and writes, or by the events
-- that it has, that other groups do not. A name has two such terms, or more if it takes more to be distinct.
CREATE OR REPLACE FUNCTION spoor._group_names_query(
    shapes regclass, placed regclass, steps regclass, templates regclass
)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._fill($sql$
        WITH seeds AS (
            SELECT group_id, example, sessions / sum(sessions) OVER (PARTITION BY group_id) AS part
            FROM {shapes} JOIN {placed} USING (shape) WHERE is_seed
        ), uses AS (
            SELECT group_id, template, sum(part)::float8 AS share
            FROM seeds JOIN {steps} ON session = example GROUP BY 1, 2
        ), terms AS MATERIALIZED (
            SELECT template,
                   CASE WHEN main_table IS NULL THEN ''
                        WHEN left(event, 6) IN ('insert', 'update', 'delete') THEN left(event, 6) || 's '
                        ELSE role || 's ' END AS verb,
                   coalesce(main_table, CASE WHEN length(event) > 60 THEN left(event, 59) || '...' END,
                            nullif(event, ''), '(empty)') AS term,
                   CASE WHEN role = 'write' THEN 2 WHEN main_table IS NOT NULL OR role = 'other' THEN 1 ELSE 0.01 END
                       AS interest
            FROM {templates} WHERE template IN (SELECT template FROM uses)
        ), rarities AS (
            SELECT *, 1 / sum(share) OVER (PARTITION BY template) AS template_rarity
            FROM uses JOIN terms USING (template)
        ), scores AS (
            -- A table that every kind reads still sets this one apart, if this kind reads it in a way of its own.
            SELECT group_id, verb, term, verb NOT IN ('', 'reads ') AND max(share) >= 0.5 AS writes,
                   max(interest) * max(share) ^ 2 * (1 / (1 + sum(max(share)) OVER (PARTITION BY verb, term))
                                                     + sum(share ^ 2 * least(template_rarity, 1)) / 8) AS score
            FROM rarities GROUP BY group_id, verb, term
        ), tables AS (
            -- A name has each table once, and what the kind usually writes to it comes before what it reads.
            SELECT group_id, term, max(score) AS score,
                   CASE WHEN count(*) FILTER (WHERE writes) > 1 THEN 'writes '
                        ELSE (array_agg(verb ORDER BY writes DESC, round(score::numeric, 6) DESC, verb))[1]
                   END AS verb
            FROM scores GROUP BY group_id, term
        ), ranked AS (
            SELECT *, max(score) OVER (PARTITION BY group_id) AS best,
                   row_number() OVER (
                       PARTITION BY group_id ORDER BY round(score::numeric, 6) DESC, length(term), term, verb) AS rank
            FROM tables
        ), phrases AS (
            SELECT group_id, size, verb, verb || string_agg(term, ', ' ORDER BY rank) AS phrase
            FROM ranked, generate_series(greatest(rank, 2), 4) AS size
            WHERE score >= best / 20 GROUP BY group_id, size, verb
        ), names AS (
            SELECT group_id, size, string_agg(phrase, '; ' ORDER BY verb = '', verb = 'reads ', verb) AS name
            FROM phrases GROUP BY group_id, size
        )
        SELECT DISTINCT ON (group_id) group_id, name FROM names
        ORDER BY group_id, count(*) OVER (PARTITION BY size, name), size
    $sql$, 'shapes', shapes::text, 'placed', placed::text, 'steps', steps::text, 'templates', templates::text)
$$;
