-- How good a model is.

CREATE OR REPLACE FUNCTION spoor._bkm_confusion(bkm spoor._bkm, source regclass)
RETURNS TABLE (actual text, predicted text, rows bigint)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
BEGIN
    RETURN QUERY EXECUTE format($sql$
        SELECT (%s) COLLATE "default", $1[best] COLLATE "default", count(*)
        FROM %s WHERE label IS NOT NULL GROUP BY label, best ORDER BY label, best
    $sql$,
        spoor._bkm_class_expression(spoor._bkm_labels(bkm)),
        spoor._bkm_labelled_odds(source, bkm))
    USING spoor._bkm_labels(bkm);
END
$$;

CREATE OR REPLACE FUNCTION spoor.confusion_matrix(model text, source regclass)
RETURNS TABLE (actual text, predicted text, rows bigint)
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT * FROM spoor._bkm_confusion(spoor._bkm_current(model), source) $$;
COMMENT ON FUNCTION spoor.confusion_matrix IS
'Counts the labelled rows of the source by their actual and their predicted class.';

-- The labelled rows of a source, counted for each class by whether they belong to it, whether they were given to it,
-- and their score for it, in fine bins. A row of a class that the model lacks counts for that class too, with no score.
CREATE OR REPLACE FUNCTION spoor._bkm_outcomes(bkm spoor._bkm, source regclass)
RETURNS spoor._bkm_outcome[]
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
SET enable_sort = off
AS $$
DECLARE
    labels text[] := spoor._bkm_labels(bkm);
    outcomes spoor._bkm_outcome[];
BEGIN
    EXECUTE spoor._fill($sql$
        WITH counted AS MATERIALIZED (
            SELECT class, class = actual AS is_actual, coalesce(class = predicted, FALSE) AS is_predicted,
                   round(1000 * asinh(ln((p + 1e-200) / (rest + 1e-200)))) AS score, count(*) AS size,
                   sum(-ln(CASE WHEN p < 1e-15 THEN 1e-15 ELSE p END)) AS loss
            FROM (
                SELECT actual, ({labels})[best] AS predicted,
                       unnest(CASE WHEN actual = ANY({labels}) THEN {labels} ELSE {labels} || actual END) AS class,
                       unnest(odds || CASE WHEN actual <> ALL({labels}) THEN '{0}'::float8[] END) / total AS p,
                       unnest(ARRAY[{rests}]) / total AS rest
                FROM {scored}
            ) AS cells GROUP BY 1, 2, 3, 4
        )
        SELECT array_agg((class, is_actual, is_predicted, score, size, loss)::spoor._bkm_outcome) FROM counted
    $sql$, 'labels', format('%L::text[]', labels),
    'rests', spoor._for_each('CASE best WHEN %1$s THEN rivals ELSE total - odds[%1$s] END', cardinality(labels)),
    'scored', spoor._bkm_layer(
        format('(%s) COLLATE "C" AS actual, odds, total, best, %s AS rivals', spoor._bkm_class_expression(labels),
               spoor._for_each('CASE best WHEN %1$s THEN 0 ELSE odds[%1$s] END', cardinality(labels), ' + ')),
        spoor._bkm_labelled_odds(source, bkm) || ' WHERE label IS NOT NULL')) INTO outcomes;
    RETURN outcomes;
END
$$;

-- The measures of each class that has rows, after a row for all of them.
CREATE OR REPLACE FUNCTION spoor._bkm_measures(outcomes spoor._bkm_outcome[])
RETURNS TABLE (
    label text, rows bigint, correct bigint, accuracy double precision,
    "precision" double precision,  -- noqa: RF06
    recall double precision, auc double precision, log_loss double precision
)
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    WITH scores AS (
        SELECT class, score, coalesce(sum(size) FILTER (WHERE is_actual), 0) AS own,
               coalesce(sum(size) FILTER (WHERE NOT is_actual), 0) AS others
        FROM unnest(outcomes) WHERE score IS NOT NULL GROUP BY class, score
    ), ranked AS (
        SELECT class, (sum(own * outranked) / nullif(sum(own) * sum(others), 0))::float8 AS auc
        FROM (SELECT *, sum(others) OVER (PARTITION BY class ORDER BY score) - others / 2 AS outranked
              FROM scores) AS ranks
        GROUP BY class
    ), counted AS (
        SELECT class, sum(size) FILTER (WHERE is_actual) AS size, sum(size) FILTER (WHERE is_predicted) AS guesses,
               coalesce(sum(size) FILTER (WHERE is_actual AND is_predicted), 0) AS hits,
               sum(loss) FILTER (WHERE is_actual) AS loss,
               sum(size) FILTER (WHERE is_actual AND loss IS NOT NULL) AS usable
        FROM unnest(outcomes) GROUP BY class
    )
    SELECT class, coalesce(sum(size), 0)::bigint, coalesce(sum(hits), 0)::bigint, sum(hits)::float8 / sum(size),
           avg(coalesce(hits::float8 / guesses, 0)), avg(hits::float8 / size), avg(auc),
           round(sum(loss)::numeric / sum(usable), 9)::float8
    FROM counted LEFT JOIN ranked USING (class) WHERE size > 0
    GROUP BY ROLLUP (class) ORDER BY class NULLS FIRST
$$;

CREATE OR REPLACE FUNCTION spoor.accuracy(model text, source regclass)
RETURNS TABLE (
    label text, rows bigint, correct bigint, accuracy double precision,
    "precision" double precision,  -- noqa: RF06
    recall double precision, auc double precision, log_loss double precision
)
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT * FROM spoor._bkm_measures(spoor._bkm_outcomes(spoor._bkm_current(model), source)) $$;
COMMENT ON FUNCTION spoor.accuracy IS
'How well the model does on the labelled rows: accuracy, precision, recall, AUC and log loss, for all rows where
label is NULL, then for each class against the rest.
For all rows, precision, recall and AUC are the means over the classes.';

-- A copy of the columns that training reads, with each row's fold in the column `marker`. Rows, or groups
-- of rows, go to the folds in turn, in order of class, so that each fold gets its share of every class.
CREATE OR REPLACE FUNCTION spoor._bkm_with_folds(
    source regclass, bkm spoor._bkm, settings jsonb, folds integer, fold text, marker text
)
RETURNS regclass
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._work_table(spoor._fill(CASE
        WHEN fold IS NOT NULL THEN 'SELECT {columns}, {fold} AS {marker} FROM {source}'
        WHEN settings ? 'groups' THEN $sql$
            SELECT {columns}, dense_rank() OVER (ORDER BY {marker}, {grouping}) % {folds} AS {marker}
            FROM (SELECT {columns}, ARRAY[min({label}::text) OVER own, max({label}::text) OVER own] AS {marker}
                  FROM {source} WINDOW own AS (PARTITION BY {grouping})) AS grouped
        $sql$
        ELSE 'SELECT {columns}, row_number() OVER (ORDER BY {label}, {order}) % {folds} AS {marker} FROM {source}' END,
        'columns', spoor._bkm_read_columns(bkm, settings), 'marker', quote_ident(marker), 'source', source::text,
        'fold', CASE WHEN fold IS NOT NULL THEN spoor._text_expression(source, fold) END, 'folds', folds::text,
        'label', sampling ->> 'label', 'grouping', sampling ->> 'grouping', 'order', concat_ws(', ',
            CASE WHEN settings ? 'id' THEN spoor._key_expression(source, settings ->> 'id') END, sampling ->> 'key')))
    FROM spoor._bkm_sampling(source, bkm, settings, '{NULL}') AS sampling
$$;

CREATE OR REPLACE FUNCTION spoor.cross_validate(
    model text, source regclass, folds integer DEFAULT 5, fold text DEFAULT NULL, engine text DEFAULT 'auto'
)
RETURNS TABLE (
    label text, rows bigint, correct bigint, accuracy double precision,
    "precision" double precision,  -- noqa: RF06
    recall double precision, auc double precision, log_loss double precision
)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
DECLARE
    settings jsonb := spoor._bkm_settings(source, spoor._bkm_stored_settings(spoor._current_version(model, 'bkm'))
                                                  || jsonb_build_object('engine', engine));
    blank spoor._bkm := spoor._bkm_blank(source, settings);
    marker text := gen_random_uuid();
    folded regclass := spoor._bkm_with_folds(
        source, blank, settings, spoor._in_range('folds', folds, 2, 1000)::integer, fold, marker);
    names text[];
    classes bigint;
    name text;
    training regclass;
    held_out regclass;
    fitted spoor._bkm;
    outcomes spoor._bkm_outcome[];
BEGIN
    EXECUTE format($sql$
        SELECT array_remove(array_agg(DISTINCT %1$I::text), NULL), count(DISTINCT %3$s)
        FROM %2$s WHERE %3$s IS NOT NULL
    $sql$, marker, folded, spoor._bkm_label_and_weight(source, blank) ->> 'label') INTO names, classes;
    PERFORM spoor._bkm_check_classes(source, blank, classes, 2), spoor._bkm_refuse_bad_values(source, blank, folded),
            spoor._in_range(format('the number of folds in %s', source), cardinality(names), 2, 1000);
    FOREACH name IN ARRAY names LOOP
        training := spoor._work_table(format('SELECT * FROM %s WHERE %I IS DISTINCT FROM %L', folded, marker, name));
        held_out := spoor._work_table(format('SELECT * FROM %s WHERE %I = %L', folded, marker, name));
        fitted := spoor._bkm_regularised((spoor._bkm_trained(training, settings)).bkm);
        outcomes := outcomes || spoor._bkm_outcomes(fitted, held_out);
    END LOOP;
    PERFORM spoor._drop_tables(folded);
    RETURN QUERY SELECT * FROM spoor._bkm_measures(outcomes);
END
$$;
COMMENT ON FUNCTION spoor.cross_validate IS
'The measures of spoor.accuracy on unseen rows, for a model''s way of training:
for each fold it trains on the others with the model''s
arguments, choosing anew whatever validation chose. Each class is spread evenly over the folds, groups are kept
whole, or fold names a column that says which is whose. The model is not changed.';
