-- The bounded sample on which axes, seeds and settings are chosen. It depends on what the rows
-- hold, and not on where they lie.

CREATE OR REPLACE FUNCTION spoor._bkm_sample_size(bkm spoor._bkm)
RETURNS integer
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT least(16000, greatest(2000, 400000 / bkm.dimensions)) $$;

-- The classes in order, and the share of each to sample. Rare classes get more than their due.
-- The same scan finds how many rows are labelled, and the newest of them.
CREATE OR REPLACE FUNCTION spoor._bkm_census(
    source regclass, bkm spoor._bkm, ordering text[],
    OUT labels text[], OUT rates double precision[], OUT skipped bigint, OUT labelled bigint, OUT newest jsonb
)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    sizes bigint[];
BEGIN
    EXECUTE spoor._fill($sql$
        WITH classes AS MATERIALIZED (
            SELECT label::text COLLATE "C" AS name, count(*)::float8 AS size, {newest} AS newest
            FROM (SELECT {label} AS label{ordering} FROM {source}) AS given GROUP BY label
        ), rated AS (
            SELECT *, least(1, greatest($1 / sum(size) OVER (), greatest(20, $1 / 4 / count(*) OVER ()) / size)) AS rate
            FROM classes WHERE name IS NOT NULL
        )
        SELECT coalesce(array_agg(name ORDER BY name), '{}'), array_agg(rate ORDER BY name),
               (SELECT coalesce(sum(size), 0) FROM classes WHERE name IS NULL), sum(size),
               spoor._bkm_newest(array_agg(newest)), array_agg(size ORDER BY name)
        FROM rated
    $sql$, 'label', spoor._bkm_label_and_weight(source, bkm) ->> 'label', 'source', source::text,
    'newest', spoor._bkm_newest_expression(ordering),
    'ordering', (SELECT string_agg(format(', %I AS o%s', name, n), '')
                 FROM unnest(ordering) WITH ORDINALITY AS listed (name, n)))
    INTO labels, rates, skipped, labelled, newest, sizes USING spoor._bkm_sample_size(bkm);
    PERFORM spoor._bkm_check_classes(source, bkm, cardinality(labels), 1),
            spoor._bkm_refuse_measurement(source, bkm, labels, sizes);
END
$$;

-- The expressions for a row's label, w, class (its place in `labels`), grouping and key. The key
-- is a hash of all that the row holds or, with the setting id_is_key, of its id, which is cheaper.
CREATE OR REPLACE FUNCTION spoor._bkm_sampling(source regclass, bkm spoor._bkm, settings jsonb, labels text[])
RETURNS jsonb
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    carried jsonb := spoor._bkm_label_and_weight(source, bkm);
    class text := (
        SELECT format('CASE %s %s END', carried ->> 'label', string_agg(format('WHEN %L THEN %s', label, place), ' '))
        FROM unnest(labels) WITH ORDINALITY AS known (label, place));
    seed text := format('%L::bigint', (settings ->> 'seed')::bigint);
    key text := seed;
    part text;
BEGIN
    FOREACH part IN ARRAY array_remove(ARRAY[settings ->> 'id', settings ->> 'groups'], NULL) LOOP
        key := format('hashint8extended(coalesce(%s, 0), %s)', spoor._key_expression(source, part), key);
    END LOOP;
    IF settings ? 'id_is_key' THEN
        NULL;
    ELSIF bkm.is_array THEN
        key := format($sql$hash_array_extended(coalesce(%I::float8[], '{}'), %s)$sql$, bkm.features[1], key);
    ELSE
        -- A zero hashes to the seed itself. Unless an id tells rows apart, the seed is stirred between features.
        -- A category counts by its text, since its levels may not be known yet.
        FOR part IN
            SELECT CASE WHEN feature IS NULL THEN x
                        ELSE format('hashtext(%s)::float8', spoor._text_expression(source, name)) END
            FROM unnest(spoor._bkm_column_expressions(source, bkm), bkm.features)
                WITH ORDINALITY AS listed (x, name, j)
            LEFT JOIN unnest(bkm.categories) ON feature = j WHERE feature IS NULL OR (bkm.parts[j]).kind IS NULL
            ORDER BY j
        LOOP
            key := format($sql$hashfloat8extended(coalesce(%s, 'NaN'), %s%s)$sql$,
                          part, key, CASE WHEN NOT settings ? 'id' THEN ' / 2 + 1' END);
        END LOOP;
    END IF;
    IF bkm.weights IS NOT NULL OR NOT settings ? 'id' THEN
        key := format('hashfloat8extended(%s, %s # coalesce(%s, 0))', carried ->> 'w', key, class);
    END IF;
    RETURN carried || jsonb_build_object(
        'class', class,
        'key', key,
        'grouping', CASE WHEN settings ->> 'groups' IS NULL THEN '0::bigint' ELSE format(
            'hashint8extended(coalesce(%s, 0), %s)', spoor._key_expression(source, settings ->> 'groups'), seed) END);
END
$$;

-- A work table (n, fold, label, class, key, w, x1, x2, ...), with the columns of _bkm_presence. Rows that are alike
-- share a key, so without an id they are counted first, and each gets its due number of copies.
CREATE OR REPLACE FUNCTION spoor._bkm_sample(
    source regclass, bkm spoor._bkm, settings jsonb, labels text[], rates double precision[]
)
RETURNS regclass
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    presence jsonb := spoor._bkm_presence(bkm);
    columns text := array_to_string(
        spoor._for_each('x%s', bkm.dimensions) || ARRAY(SELECT jsonb_object_keys(presence)), ', ');
    given text := spoor._bkm_features(source, bkm, spoor._bkm_sampling(source, bkm, settings, labels) || presence);
    rate text := format('(%L::float8[])[class]', rates);
    drawn text;
    work regclass;
    sample regclass;
BEGIN
    IF settings ->> 'id' IS NULL THEN
        SELECT * INTO given, work FROM spoor._regrouped(source, 'SELECT * FROM ' || given, 'key');
    END IF;
    drawn := CASE WHEN settings ->> 'id' IS NULL THEN $sql$
        SELECT label, class, key, grouping, w, {columns}, floor(count(*) * {rate} + {luck})::integer AS copies
        FROM {given} WHERE class IS NOT NULL
        GROUP BY key, label, class, grouping, w, {columns} HAVING count(*) * {rate} + {luck} >= 1
    $sql$ ELSE $sql$
        SELECT label, class, key, grouping, w, {columns}, 1 AS copies FROM {given} WHERE {rate} + {luck} >= 1
    $sql$ END;
    sample := spoor._work_table(spoor._fill($sql$
        WITH drawn AS MATERIALIZED ({drawn})
        SELECT row_number() OVER (ORDER BY class, key) AS n, {fold} AS fold,
               label, class, key, w / {rate} AS w, {columns}
        FROM drawn, generate_series(1, copies)
    $sql$, 'rate', rate, 'columns', columns,
    'drawn', spoor._fill(drawn, 'columns', columns, 'given', given, 'rate', rate,
                         'luck', '((key >> 32) & 2147483647) / 2147483648::float8'),
    'fold', CASE WHEN settings ->> 'groups' IS NULL THEN 'row_number() OVER (ORDER BY class, key) % 4'
                 ELSE 'dense_rank() OVER (ORDER BY grouping) % 4' END));
    PERFORM spoor._drop_tables(work);
    RETURN sample;
END
$$;

-- Rows that share a key are drawn all or not at all, and in no set order. Whether that has spoiled a sample, so that
-- it must be drawn again with less trust in the id. `is_partial` says that it was meant to hold only some of the rows.
CREATE OR REPLACE FUNCTION spoor._bkm_has_too_few_keys(
    sample regclass, key text, bkm spoor._bkm, settings jsonb, is_partial boolean
)
RETURNS boolean
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    size bigint;
    keys bigint;
BEGIN
    EXECUTE format('SELECT count(*), count(DISTINCT %s) FROM %s', key, sample) INTO size, keys;
    RETURN settings ? 'id_is_key' AND keys < size OR is_partial AND keys < spoor._bkm_sample_size(bkm) / 2;
END
$$;

-- The sample, drawn again with less trust in the id until its keys tell enough rows apart.
CREATE OR REPLACE FUNCTION spoor._bkm_checked_sample(
    source regclass, bkm spoor._bkm, settings jsonb, labels text[], rates double precision[]
)
RETURNS regclass
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    sample regclass;
BEGIN
    IF settings ? 'id' AND spoor._bkm_is_tuned(settings) THEN
        settings := settings || '{"id_is_key": true}';
    END IF;
    LOOP
        sample := spoor._bkm_sample(source, bkm, settings, labels, rates);
        EXIT WHEN NOT settings ? 'id' OR NOT spoor._bkm_has_too_few_keys(sample, 'key', bkm, settings, 1 > ANY(rates));
        settings := settings - CASE WHEN settings ? 'id_is_key' THEN 'id_is_key' ELSE 'id' END;
    END LOOP;
    IF spoor._count_rows(sample, format('greatest(w, %s) > 1e50', spoor._for_each('abs(x%s)', bkm.dimensions))) > 0 THEN
        PERFORM spoor._bkm_refuse_bad_values(source, bkm);
    END IF;
    RETURN sample;
END
$$;
