-- The clusters in the units of the user's columns.

CREATE OR REPLACE FUNCTION spoor._bkm_cluster_rows(model text)
RETURNS TABLE (
    label text, cluster integer, members bigint, share double precision,
    feature text, centre double precision, stddev double precision, logarithmic boolean, frequencies jsonb
)
LANGUAGE sql STABLE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT c.label COLLATE "default", c.cluster, c.members, c.share, cell.feature,
           CASE WHEN n > 0 AND levels IS NULL THEN coalesce(origin + width * sinh(middle), middle) END,
           CASE WHEN n > 0 AND levels IS NULL THEN coalesce(width * cosh(middle) * sinh(deviation), deviation) END,
           width IS NOT NULL,
           (SELECT jsonb_object_agg(level, exp(c.log_frequencies[after + place]))
            FROM unnest(levels) WITH ORDINALITY AS known (level, place))
    FROM spoor._bkm_current(model) AS bkm, unnest(bkm.clusters) AS c,
         unnest(spoor._bkm_feature_names(bkm), c.counts, c.means, c.variances, bkm.axes)
             WITH ORDINALITY AS cell (feature, n, mean, variance, centre, scale, origin, width, j)
         LEFT JOIN unnest(bkm.categories) AS category ON category.feature = j,
         LATERAL (SELECT centre + scale * mean AS middle, scale * sqrt(variance) AS deviation) AS unscaled
    WHERE c.weight > 0
$$;

CREATE OR REPLACE VIEW spoor.bkm_clusters AS
SELECT
    m.name AS model, c.label, c.cluster, c.members, c.share, c.feature, c.centre, c.stddev, c.logarithmic,
    c.frequencies
FROM spoor.models AS m, LATERAL spoor._bkm_cluster_rows(m.name) AS c
WHERE m.kind = 'bkm';
COMMENT ON VIEW spoor.bkm_clusters IS
'Each cluster''s centre and standard deviation in each feature, in the feature''s own units. For a logarithmic
feature they are taken on that scale and mapped back. A category has its values'' smoothed frequencies instead.
share is the cluster''s prior probability.';
GRANT SELECT ON spoor.bkm_clusters TO public;
