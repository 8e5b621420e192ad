-- Using a model.

-- A query of (id, label, probability, probabilities) for every row of the source, with the model as
-- constants. The last is an array in the order of _bkm_labels. Run it with jit off.
-- `key` is a quoted column to pass on as spoor_key.
CREATE OR REPLACE FUNCTION spoor._bkm_prediction_query(bkm spoor._bkm, source regclass, id text, key text DEFAULT NULL)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format(
        'SELECT id, %s AS label, odds[best] / total AS probability,'
        ' CASE WHEN best IS NOT NULL THEN ARRAY[%s] END AS probabilities%s FROM %s',
        spoor._bkm_best_label(bkm), spoor._for_each('odds[%s] / total', cardinality(spoor._bkm_labels(bkm))),
        CASE WHEN key IS NOT NULL THEN ', spoor_key' END,
        spoor._bkm_scored(source, bkm, jsonb_strip_nulls(jsonb_build_object('id', quote_ident(id), 'spoor_key', key))))
    WHERE spoor._column_type(source, id) IS NOT NULL
$$;

CREATE OR REPLACE FUNCTION spoor._bkm_predict(
    model text, source regclass, target text, id text, replace boolean, probabilities boolean, probability_of text,
    OUT rows bigint, OUT unusable bigint
)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET jit = off
SET extra_float_digits = 3
AS $$
DECLARE
    bkm spoor._bkm := spoor._bkm_current(model);
    draft text := spoor._draft_table(target);
    key text := CASE WHEN spoor._fits_beside(source, draft) THEN spoor._key_column(source, id) END;
BEGIN
    PERFORM spoor._fill_beside(source, draft, format('SELECT id, label, %s AS probability%s%s FROM (%s) AS predicted',
        coalesce('probabilities[' || spoor._bkm_class_place(model, bkm, probability_of) || ']', 'probability'),
        CASE WHEN probabilities THEN format(
            ', (SELECT jsonb_object_agg(class, p) FROM unnest(%L::text[], probabilities) AS each (class, p)'
            ' WHERE p IS NOT NULL) AS probabilities', spoor._bkm_labels(bkm)) END,
        CASE WHEN key IS NOT NULL THEN ', spoor_key' END, spoor._bkm_prediction_query(bkm, source, id, key)));
    EXECUTE format('SELECT count(*), count(*) - count(probability) FROM %s', draft) INTO rows, unusable;
    PERFORM spoor._publish_table(draft::regclass, target, replace);
END
$$;

CREATE OR REPLACE FUNCTION spoor.predict(
    model text,
    source regclass,
    output text,
    id text DEFAULT 'id',
    replace boolean DEFAULT FALSE,
    probabilities boolean DEFAULT FALSE,
    probability_of text DEFAULT NULL
)
RETURNS TABLE (rows bigint, unusable bigint)
LANGUAGE sql VOLATILE PARALLEL UNSAFE
AS $$
    SELECT * FROM spoor._bkm_predict(
        model, source, spoor._output_table(output, pg_catalog.current_schema(), replace, source),
        id, replace, probabilities, probability_of)
$$;
COMMENT ON FUNCTION spoor.predict IS
'Writes (id, label, probability) for every row of the source: the likeliest class, in the type of the
label column, and its probability or, with probability_of, that class''s. probabilities => true adds a jsonb column with
that of every class. A NULL feature, or a value that training never saw, is left out.
A row with NaN, infinity or an array of the wrong length gets NULL.';

CREATE OR REPLACE FUNCTION spoor.export_bkm(model text, result text DEFAULT 'label', probability_of text DEFAULT NULL)
RETURNS text
LANGUAGE sql STABLE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format('(SELECT %s FROM %s)',
        CASE spoor._choice('result', result, '{label, probability}')
            WHEN 'label' THEN spoor._bkm_best_label(bkm)
            ELSE format('odds[%s] / total', coalesce(spoor._bkm_class_place(model, bkm, probability_of)::text, 'best')) END,
        spoor._bkm_scored(NULL, bkm, '{}'))
    FROM spoor._bkm_current(model) AS bkm
$$;
COMMENT ON FUNCTION spoor.export_bkm IS
'The model as an SQL expression over the feature columns, for a database without pg_spoor.
result is label or probability: that of the likeliest class, or of the class probability_of.';
