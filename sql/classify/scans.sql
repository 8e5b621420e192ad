-- Training in a few scans.

-- A work table of about a sample's worth of labelled rows, taken `how`: from random 'pages', from
-- the 'head' of the source, or at the cost of a scan from 'all' over it. Only the last does not depend
-- on where the rows lie. Without an id, rows that are alike are numbered, so that each has its own chance.
CREATE OR REPLACE FUNCTION spoor._bkm_rough_sample(source regclass, bkm spoor._bkm, settings jsonb, how text)
RETURNS regclass
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._work_table(format('SELECT %s FROM %s %s WHERE %s IS NOT NULL %s',
        spoor._bkm_read_columns(bkm, settings), source,
        CASE how WHEN 'pages' THEN format('TABLESAMPLE SYSTEM (%s) REPEATABLE (%s)',
            least(100, 100 * size / greatest(spoor._estimated_rows(source), 1)), (settings ->> 'seed')::bigint) END,
        sampling ->> 'label',
        CASE how WHEN 'head' THEN format('LIMIT %s', size)
                 WHEN 'all' THEN format(CASE WHEN settings ? 'id' THEN 'ORDER BY %s, %s LIMIT %s'
                     ELSE 'ORDER BY hashint8extended(row_number() OVER (PARTITION BY %1$s, %2$s), %1$s), %2$s'
                          ' LIMIT %3$s'
                     END, sampling ->> 'key', sampling ->> 'label', size) END))
    FROM spoor._bkm_sample_size(bkm) AS size, spoor._bkm_sampling(source, bkm, settings, '{NULL}') AS sampling
$$;

CREATE OR REPLACE FUNCTION spoor._bkm_fit_in_scans(source regclass, bkm spoor._bkm, settings jsonb)
RETURNS spoor._bkm
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    scans integer := settings -> 'scans';
    sample regclass;
    labelled bigint := 0;
BEGIN
    -- With a scan to spare, the first one draws the sample. Numbering alike rows would gather a distributed source.
    IF spoor._has_pages(source) AND (scans < 2 OR NOT settings ? 'id' AND spoor._is_distributed(source)) THEN
        sample := spoor._bkm_rough_sample(source, bkm, settings, 'pages');
        labelled := spoor._count_rows(sample);
    END IF;
    -- A view has no pages, and those of a table with few labels may hold none.
    IF labelled < 200 THEN
        sample := spoor._bkm_rough_sample(source, bkm, settings, CASE WHEN scans > 1 THEN 'all' ELSE 'head' END);
        IF scans > 1 AND settings ? 'id' AND spoor._count_rows(sample) = spoor._bkm_sample_size(bkm)
           AND spoor._bkm_has_too_few_keys(sample, spoor._bkm_sampling(source, bkm, settings, '{NULL}') ->> 'key',
                                           bkm, settings, TRUE)
        THEN
            settings := settings - 'id';
            sample := spoor._bkm_rough_sample(source, bkm, settings, 'all');
        END IF;
        scans := scans - (scans > 1)::integer;
    END IF;
    -- The fit would find these faults too, but would blame the work table.
    PERFORM spoor._bkm_check_classes(source, bkm, least(spoor._count_rows(sample), 1), 1),
            spoor._bkm_refuse_bad_values(source, bkm, sample);
    bkm := spoor._bkm_fit(sample, bkm, settings, with_profile => TRUE);
    SELECT spoor._ordering_columns(source, settings), '{}' INTO bkm.ordering, bkm.newest;
    RETURN spoor._bkm_refined(source, bkm, settings, scans);
END
$$;
