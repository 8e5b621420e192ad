-- The relations that a source is made of, or is a part of.

-- The source, and every relation that a chain of these `links` leads to: from a 'view' to what it selects from,
-- from a table to a 'child' (a partition, or a table that inherits), or from that to its 'parent'.
CREATE OR REPLACE FUNCTION spoor._linked_relations(source regclass, VARIADIC links text[])
RETURNS SETOF regclass
LANGUAGE sql STABLE PARALLEL SAFE ROWS 10
SET search_path = pg_catalog, pg_temp
AS $$
    WITH RECURSIVE reached (relation) AS (
        SELECT source::oid
        UNION
        SELECT linked FROM reached, LATERAL (
            SELECT d.refobjid FROM pg_rewrite r
            JOIN pg_depend d ON d.classid = 'pg_rewrite'::regclass AND d.objid = r.oid
            WHERE 'view' = ANY(links) AND r.ev_class = relation AND r.rulename = '_RETURN'
              AND d.refclassid = 'pg_class'::regclass
            UNION ALL
            SELECT inhrelid FROM pg_inherits WHERE 'child' = ANY(links) AND inhparent = relation
            UNION ALL
            SELECT inhparent FROM pg_inherits WHERE 'parent' = ANY(links) AND inhrelid = relation
        ) AS one_step (linked)
    )
    SELECT relation::regclass FROM reached
$$;

-- How many pages a scan by ctid must cover: the longest heap's, and the sum over partitions.
-- NULL where the source cannot be read by ctid.
CREATE OR REPLACE FUNCTION spoor._heap_pages(source regclass, OUT longest bigint, OUT total bigint)
LANGUAGE sql VOLATILE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH members AS (
        SELECT pg_relation_size(c.oid) / current_setting('block_size')::bigint AS pages,
               c.relkind = 'p' OR am.amname = 'heap' AS is_heap
        FROM spoor._linked_relations(source, 'child') AS member
        JOIN pg_class c ON c.oid = member LEFT JOIN pg_am am ON am.oid = c.relam
    )
    SELECT max(pages), sum(pages)::bigint
    FROM members
    HAVING bool_and(is_heap IS TRUE) AND sum(pages) > 0 AND has_table_privilege(source, 'SELECT')
       -- The pages of a distributed table hold only what it had before it was distributed.
       AND (spoor._distribution(source)).colocation IS NULL
$$;
