-- Using a model.

-- The type in which labels come back. A domain, or a type that may hold one, could run its owner's code as whoever
-- uses the model, so those come back as text.
CREATE OR REPLACE FUNCTION spoor._bkm_label_type(label_type text, label_typmod integer)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT coalesce((
        SELECT format_type(oid, CASE WHEN typmodin::oid <> 0 THEN label_typmod END) FROM pg_type
        WHERE (typnamespace = 'pg_catalog'::regnamespace OR typtype IN ('b', 'e') AND typelem = 0)
          AND oid::regtype::text = label_type
    ), 'text')
$$;

-- The same for a stored model, for the Python API.
CREATE OR REPLACE FUNCTION spoor._bkm_label_type_of(model text)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._bkm_label_type(parameters ->> 'label_type', (parameters ->> 'label_typmod')::integer)
    FROM spoor._current_version(model, 'bkm')
$$;

-- The `best` class as a value of that type. A subscript is the fastest, but an array cannot hold arrays.
CREATE OR REPLACE FUNCTION spoor._bkm_best_label(bkm spoor._bkm)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT CASE WHEN (SELECT typarray = 0 OR typcategory = 'A' FROM pg_type WHERE oid = type_name::regtype)
        THEN format('CASE best %s ELSE NULL::%s END',
                    string_agg(format('WHEN %s THEN %L::%s', place, label, type_name), ' '), type_name)
        ELSE format('(ARRAY[%s])[best]', string_agg(format('%L::%s', label, type_name), ', ' ORDER BY place)) END
    FROM unnest(spoor._bkm_labels(bkm)) WITH ORDINALITY AS class (label, place),
         spoor._bkm_label_type(bkm.label_type, bkm.label_typmod) AS type_name
    GROUP BY type_name
$$;

-- A query of (id, label, probability, probabilities) for every row of the source, with the model as
-- constants. The last is an array in the order of _bkm_labels. Run it with jit off.
CREATE OR REPLACE FUNCTION spoor._bkm_prediction_query(bkm spoor._bkm, source regclass, id text)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format(
        'SELECT id, %s AS label, odds[best] / total AS probability,'
        ' CASE WHEN best IS NOT NULL THEN ARRAY[%s] END AS probabilities FROM %s',
        spoor._bkm_best_label(bkm), spoor._for_each('odds[%s] / total', cardinality(spoor._bkm_labels(bkm))),
        spoor._bkm_scored(spoor._bkm_features(source, bkm, jsonb_build_object('id', quote_ident(id))), bkm, 'id, '))
$$;

-- The query for predict's output. `place` is the class whose probability is wanted, or NULL for the best.
-- `key` is a quoted column to pass on as spoor_key.
CREATE OR REPLACE FUNCTION spoor._bkm_output_query(
    bkm spoor._bkm, source regclass, id text, key text, place integer, probabilities boolean
)
RETURNS text
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    id_type regtype := spoor._column_type(source, id);
    given text := spoor._bkm_features(
        source, bkm, jsonb_strip_nulls(jsonb_build_object('id', quote_ident(id), 'spoor_key', key)));
    no_id CONSTANT text := $sql$'-9223372036854775808'::bigint$sql$;
    scored text;
BEGIN
    IF probabilities OR NOT spoor._bkm_is_worth_batches(source, bkm, FALSE) THEN
        RETURN spoor._fill(
            'SELECT id, {label} AS label, odds[{place}] / total AS probability{probabilities}{key} FROM {scored}',
            'label', spoor._bkm_best_label(bkm), 'place', coalesce(place::text, 'best'),
            'probabilities', CASE WHEN probabilities THEN format($sql$, (
                SELECT jsonb_object_agg(class, own / total) FROM unnest(%L::text[], odds) AS each (class, own)
                WHERE total IS NOT NULL) AS probabilities$sql$, spoor._bkm_labels(bkm)) END,
            'key', CASE WHEN key IS NOT NULL THEN ', spoor_key' END,
            'scored', spoor._bkm_odds_of(
                source, given, bkm, CASE WHEN key IS NULL THEN 'id, ' ELSE 'id, spoor_key, ' END));
    ELSIF spoor._is_integer(id_type) AND NOT bkm.is_array THEN
        -- An integer id goes through the kernel itself, which saves a copy and a join.
        scored := format('(SELECT nullif(n, %s)::%s AS id, * FROM %s) AS scored', no_id, id_type, spoor._bkm_batches(
            source, format('coalesce(%I::bigint, %s)', id, no_id), spoor._bkm_column_expressions(source, bkm),
            bkm, place, FALSE));
    ELSE
        scored := spoor._bkm_batches_of(given, bkm, place, FALSE);
    END IF;
    RETURN format('SELECT id, %s AS label, CASE WHEN best > 0 THEN probability END AS probability FROM %s',
                  spoor._bkm_best_label(bkm), scored);
END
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
    PERFORM spoor._fill_beside(source, draft, spoor._bkm_output_query(
        bkm, source, id, key, spoor._bkm_class_place(model, bkm, probability_of), probabilities));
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
            ELSE format('odds[%s] / total',
                        coalesce(spoor._bkm_class_place(model, bkm, probability_of)::text, 'best')) END,
        spoor._bkm_scored(spoor._bkm_features(NULL, bkm, '{}'), bkm, ''))
    FROM spoor._bkm_current(model) AS bkm
$$;
COMMENT ON FUNCTION spoor.export_bkm IS
'The model as an SQL expression over the feature columns, for a database without pg_spoor.
result is label or probability: that of the likeliest class, or of the class probability_of.';
