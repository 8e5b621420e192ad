-- The clusters in the units of the user's columns.

CREATE OR REPLACE FUNCTION spoor._bkm_described(model text)
RETURNS TABLE (
    label text, cluster integer, members bigint, share double precision,
    feature text, centre double precision, stddev double precision, logarithmic boolean
)
LANGUAGE sql STABLE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT c.label COLLATE "default", c.cluster, c.members, c.share, cell.feature,
           CASE WHEN n > 0 THEN coalesce(origin + width * sinh(middle), middle) END,
           CASE WHEN n > 0 THEN coalesce(width * cosh(middle) * sinh(deviation), deviation) END,
           width IS NOT NULL
    FROM spoor._bkm_current(model) AS bkm, unnest(bkm.clusters) AS c,
         unnest(spoor._bkm_feature_names(bkm), c.counts, c.means, c.variances, bkm.axes)
             AS cell (feature, n, mean, variance, centre, scale, origin, width),
         LATERAL (SELECT centre + scale * mean AS middle, scale * sqrt(variance) AS deviation) AS unscaled
    WHERE c.weight > 0
$$;

CREATE OR REPLACE VIEW spoor.bkm_clusters AS
SELECT m.name AS model, c.label, c.cluster, c.members, c.share, c.feature, c.centre, c.stddev, c.logarithmic
FROM spoor.models AS m, LATERAL spoor._bkm_described(m.name) AS c
WHERE m.kind = 'bkm';
COMMENT ON VIEW spoor.bkm_clusters IS
'Each cluster''s centre and standard deviation in each feature, in the feature''s own units. For a logarithmic
feature they are taken on that scale and mapped back. share is the cluster''s prior probability.';
GRANT SELECT ON spoor.bkm_clusters TO public;
