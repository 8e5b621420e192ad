-- Scoring many rows with the Python engine, which reads them in batches and writes a work table.

-- SQL takes 12 ns for each of a model's terms in each row, and several times that for a large model. The kernel
-- needs a fixed time for each row and each class's odds that it returns, and would gather a distributed source.
CREATE OR REPLACE FUNCTION spoor._bkm_is_worth_batches(source regclass, bkm spoor._bkm, all_classes boolean)
RETURNS boolean
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT CASE WHEN NOT spoor._has_python() OR spoor._is_distributed(source) THEN FALSE
                ELSE terms > 3000 OR NOT all_classes AND terms * spoor._estimated_rows(source) > 3e7 END
    FROM (SELECT sum(2 * bkm.dimensions + 4 + coalesce(cardinality(interactions), 0)) AS terms
          FROM unnest(bkm.clusters)) AS size
$$;

-- A work table with a row `n` for each row of `source`, whose `key` and `features` are expressions. It has the place
-- of the `best` class, or 0 for an unusable row, and the `probability` of that class or of the one at `place`.
-- For `all_classes` it has their `losses` instead: minus their log probabilities, times 1e15, or NULL.
CREATE OR REPLACE FUNCTION spoor._bkm_batches(
    source regclass, key text, features text[], bkm spoor._bkm, place integer, all_classes boolean
)
RETURNS regclass
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET extra_float_digits = 3
AS $$
DECLARE
    target regclass := spoor._work_table(CASE WHEN all_classes
        THEN 'SELECT 0::bigint AS n, NULL::bigint[] AS losses LIMIT 0'
        ELSE 'SELECT 0::bigint AS n, 0 AS best, 0::float8 AS probability LIMIT 0' END);
BEGIN
    PERFORM spoor._kernel('classify.routines.predict', jsonb_build_object(
        'source', source, 'key', key, 'features', features, 'bkm', bkm, 'target', target,
        'classes', ARRAY(SELECT to_jsonb(class) FROM spoor._bkm_classes(bkm) AS class ORDER BY class.place),
        'place', place, 'all_classes', all_classes));
    RETURN target;
END
$$;

-- The same for a FROM item of _bkm_features, as a FROM item that also has its other columns.
CREATE OR REPLACE FUNCTION spoor._bkm_batches_of(given text, bkm spoor._bkm, place integer, all_classes boolean)
RETURNS text
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    numbered regclass := spoor._work_table('SELECT row_number() OVER () AS n, * FROM ' || given);
    scored regclass := spoor._bkm_batches(
        numbered, 'n', string_to_array(spoor._for_each('x%s', bkm.dimensions), ', '), bkm, place, all_classes);
BEGIN
    EXECUTE format('ANALYZE %s (n), %s (n)', numbered, scored);
    RETURN format('%s JOIN %s USING (n)', numbered, scored);
END
$$;

-- What _bkm_scored gives for some rows of `source`, from whichever engine is faster.
CREATE OR REPLACE FUNCTION spoor._bkm_odds_of(source regclass, given text, bkm spoor._bkm, carried text)
RETURNS text
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    classes integer := cardinality(spoor._bkm_labels(bkm));
BEGIN
    IF NOT spoor._bkm_is_worth_batches(source, bkm, TRUE) THEN
        RETURN spoor._bkm_scored(given, bkm, carried);
    END IF;
    RETURN spoor._bkm_totalled(spoor._bkm_layer(
        format('%sARRAY[%s] AS odds', carried,
               spoor._for_each($sql$coalesce(exp(losses[%s] / -1e15::float8), 'NaN')$sql$, classes)),
        spoor._bkm_batches_of(given, bkm, NULL, TRUE)), classes, carried);
END
$$;

-- The odds of a source's rows, with their `label`.
CREATE OR REPLACE FUNCTION spoor._bkm_labelled_odds(source regclass, bkm spoor._bkm)
RETURNS text
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._bkm_odds_of(source, spoor._bkm_features(source, bkm, jsonb_build_object(
        'label', spoor._bkm_label_expression(source, bkm.label_column))), bkm, 'label, ')
$$;
