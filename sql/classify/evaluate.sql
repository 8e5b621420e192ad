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
        spoor._bkm_scored(source, bkm, jsonb_build_object(
            'label', spoor._bkm_label_expression(source, bkm.label_column))))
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

-- `cells` is a JSON array of the rows of one or more confusion matrices.
CREATE OR REPLACE FUNCTION spoor._bkm_accuracy(cells jsonb)
RETURNS TABLE (label text, rows bigint, correct bigint, accuracy double precision)
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT actual, coalesce(sum(size), 0)::bigint, coalesce(sum(hits), 0)::bigint, sum(hits)::float8 / sum(size)
    FROM jsonb_to_recordset(cells) AS cell (actual text, predicted text, rows bigint),
         LATERAL (SELECT cell.rows AS size, CASE WHEN actual = predicted THEN cell.rows ELSE 0 END AS hits) AS counted
    GROUP BY ROLLUP (actual) ORDER BY actual NULLS FIRST
$$;

CREATE OR REPLACE FUNCTION spoor.accuracy(model text, source regclass)
RETURNS TABLE (label text, rows bigint, correct bigint, accuracy double precision)
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT * FROM spoor._bkm_accuracy((SELECT jsonb_agg(c) FROM spoor.confusion_matrix(model, source) AS c)) $$;
COMMENT ON FUNCTION spoor.accuracy IS
'The share of labelled rows that the model gets right: of all rows where label is NULL, then of each class.';

-- A copy of the columns that training reads, with each row's fold in the column `marker`. Rows, or
-- groups of rows, are dealt to the folds in turn.
CREATE OR REPLACE FUNCTION spoor._bkm_dealt(
    source regclass, bkm spoor._bkm, settings jsonb, folds integer, fold text, marker text
)
RETURNS regclass
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._work_table(format('SELECT %s, %s AS %I FROM %s', spoor._bkm_read_columns(bkm, settings), CASE
        WHEN fold IS NOT NULL THEN spoor._text_expression(source, fold)
        WHEN settings ? 'groups' THEN format('dense_rank() OVER (ORDER BY %s) %% %s', sampling ->> 'grouping', folds)
        ELSE format('row_number() OVER (ORDER BY %s) %% %s', concat_ws(', ',
            CASE WHEN settings ? 'id' THEN spoor._key_expression(source, settings ->> 'id') END,
            spoor._text_expression(source, bkm.label_column), sampling ->> 'key'), folds)
    END, marker, source))
    FROM spoor._bkm_sampling(source, bkm, settings, '{NULL}') AS sampling
$$;

CREATE OR REPLACE FUNCTION spoor.cross_validate(
    model text, source regclass, folds integer DEFAULT 5, fold text DEFAULT NULL, engine text DEFAULT 'auto'
)
RETURNS TABLE (label text, rows bigint, correct bigint, accuracy double precision)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
AS $$
DECLARE
    settings jsonb := spoor._bkm_settings(source, spoor._bkm_stored_settings(spoor._current_version(model, 'bkm'))
                                                  || jsonb_build_object('engine', engine));
    blank spoor._bkm := spoor._bkm_blank(source, settings);
    marker text := gen_random_uuid();
    dealt regclass := spoor._bkm_dealt(
        source, blank, settings, spoor._in_range('folds', folds, 2, 1000)::integer, fold, marker);
    names text[];
    classes bigint;
    name text;
    training regclass;
    held_out regclass;
    fitted spoor._bkm;
    cells jsonb := '[]';
BEGIN
    EXECUTE format($sql$
        SELECT array_remove(array_agg(DISTINCT %1$I::text), NULL), count(DISTINCT %3$s) FROM %2$s WHERE %3$s IS NOT NULL
    $sql$, marker, dealt, spoor._bkm_teaching(source, blank) ->> 'label') INTO names, classes;
    PERFORM spoor._bkm_check_classes(source, blank, classes, 2), spoor._bkm_refuse_bad_values(source, blank, dealt),
            spoor._in_range(format('the number of folds in %s', source), cardinality(names), 2, 1000);
    FOREACH name IN ARRAY names LOOP
        training := spoor._work_table(format('SELECT * FROM %s WHERE %I IS DISTINCT FROM %L', dealt, marker, name));
        held_out := spoor._work_table(format('SELECT * FROM %s WHERE %I = %L', dealt, marker, name));
        fitted := spoor._bkm_regularised((spoor._bkm_trained(training, settings)).bkm);
        cells := cells || (SELECT jsonb_agg(c) FROM spoor._bkm_confusion(fitted, held_out) AS c);
        PERFORM spoor._drop_tables(training, held_out);
    END LOOP;
    PERFORM spoor._drop_tables(dealt);
    RETURN QUERY SELECT * FROM spoor._bkm_accuracy(cells);
END
$$;
COMMENT ON FUNCTION spoor.cross_validate IS
'The accuracy on unseen rows of a model''s way of training: for each fold it trains on the others with the model''s
arguments, choosing anew whatever validation chose. Rows are dealt to the folds in order of id, groups are kept
whole, or fold names a column that says which is whose. The model is not changed.';
