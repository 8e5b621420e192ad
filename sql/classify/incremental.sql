-- Going on from a stored model: iterations by hand, and updates.

CREATE OR REPLACE FUNCTION spoor.bkm_e_step(
    model text, source regclass, distance text DEFAULT 'horizontal', nearest text DEFAULT NULL
)
RETURNS TABLE (
    label text, cluster integer, members bigint, weight double precision,
    counts double precision[], sums double precision[], squares double precision[],
    products double precision[], tallies double precision[]
)
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
SET extra_float_digits = 3
SET datestyle = 'ISO'
SET intervalstyle = 'iso_8601'
AS $$
    SELECT label, cluster, members, weight, counts, sums, squares, products, tallies
    FROM unnest(spoor._bkm_merged(
        spoor._bkm_scan(source, spoor._bkm_current(model), spoor._bkm_form(distance, nearest))))
    ORDER BY 1, 2
$$;
COMMENT ON FUNCTION spoor.bkm_e_step IS
'One scan that gives each row to the nearest cluster of its class, and returns each cluster''s
sufficient statistics in the model''s standard units. The row with a NULL label counts the rows left out.';

-- The current version, locked so that two updates cannot each miss the other's rows.
CREATE OR REPLACE FUNCTION spoor._bkm_locked(model text)
RETURNS spoor._model_versions
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._lock_model(model);
    SELECT * FROM spoor._current_version(model, 'bkm');
$$;

CREATE OR REPLACE FUNCTION spoor.bkm_m_step(model text, statistics regclass)
RETURNS SETOF spoor.bkm_summary
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
DECLARE
    version spoor._model_versions := spoor._bkm_locked(model);
    bkm spoor._bkm := spoor._bkm_parsed(version.parameters);
    extras text[] := ARRAY[CASE WHEN bkm.correlated IS NULL THEN 'NULL' ELSE 'products' END,
                           CASE WHEN spoor._bkm_levels(bkm) = 0 THEN 'NULL' ELSE 'tallies' END];
    given spoor._bkm_sums[];
    draft bigint;
BEGIN
    PERFORM spoor._column_type(statistics, name)
    FROM unnest('{label, cluster, members, weight, counts, sums, squares}'::text[] || array_remove(extras, 'NULL'))
        AS name;
    EXECUTE format(
        'SELECT array_agg((label, cluster, members, weight, counts, sums, squares, %s, %s, NULL)::spoor._bkm_sums)'
        ' FROM %s',
        extras[1], extras[2], statistics) INTO given;
    PERFORM spoor._require(
        bool_and(coalesce(
            cluster BETWEEN 1 AND 256 AND members > 0 AND weight > 0 AND 0 <= ALL(counts || squares)
            AND bkm.dimensions = ALL(ARRAY[cardinality(counts), cardinality(sums), cardinality(squares)])
            AND spoor._bkm_fits_extras(bkm.correlated, spoor._bkm_levels(bkm), products, tallies)
            AND 'Infinity' > ALL(counts || sums || squares || weight), FALSE)),
        format('%s does not hold statistics of model %L', statistics, model), 'Fill it from spoor.bkm_e_step.')
    FROM unnest(given) WHERE label IS NOT NULL;
    draft := spoor._bkm_store(spoor._bkm_maximise(bkm, given), statistics, spoor._bkm_stored_settings(version));
    -- The statistics are of the tables that the model has read, but it is not known how far.
    UPDATE spoor._model_versions
    SET learnt = (SELECT jsonb_object_agg(name, '{}'::jsonb) FROM jsonb_object_keys(version.learnt) AS name)
    WHERE id = draft;
    RETURN QUERY SELECT * FROM spoor._bkm_publish(draft, model);
END
$$;
COMMENT ON FUNCTION spoor.bkm_m_step IS
'Makes a new version from a table or view of the rows of bkm_e_step. Rows for the same cluster are
added up, so they may come from several workers or partitions. Empty clusters are reseeded.';

CREATE OR REPLACE FUNCTION spoor.update_bkm(model text, source regclass)
RETURNS SETOF spoor.bkm_summary
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
SET extra_float_digits = 3
SET datestyle = 'ISO'
SET intervalstyle = 'iso_8601'
AS $$
DECLARE
    version spoor._model_versions := spoor._bkm_locked(model);
    old spoor._bkm := spoor._bkm_with_new_levels(source, spoor._bkm_parsed(version.parameters));
    settings jsonb := spoor._bkm_stored_settings(version);
    new spoor._bkm;
BEGIN
    -- A feature that has been NULL so far has yet to learn where its values lie.
    old.axes := ARRAY(
        SELECT (CASE WHEN EXISTS (SELECT FROM unnest(old.clusters) WHERE counts[j] > 0) THEN centre END,
                scale, origin, width)::spoor._bkm_axis
        FROM unnest(old.axes) WITH ORDINALITY AS axis (centre, scale, origin, width, j) ORDER BY j);
    old := spoor._bkm_centred(source, old);
    old.ordering := spoor._ordering_columns(source, settings);
    new := spoor._bkm_maximise(old, spoor._bkm_stored_sums(old) || spoor._bkm_scan(source, old, '{}'));
    new.skipped := new.skipped + old.skipped;
    RETURN QUERY SELECT * FROM spoor._bkm_publish(spoor._bkm_store_learnt(new, source, settings, version), model);
END
$$;
COMMENT ON FUNCTION spoor.update_bkm IS
'Makes a new version that has also learnt from the rows of source, and reads those rows alone.
Each joins the nearest cluster of its class. A new class gets one cluster, and a category gains its new values.';
