-- Fits to the rows (value, frequency) of a query, best first.
CREATE OR REPLACE FUNCTION spoor._count_fits(histogram text, families text[])
RETURNS SETOF spoor.count_fit
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    known text[] := '{poisson, shifted_poisson, inverse_gaussian, zipf, dgx, nbd, truncated_nbd, lsd}';
    counts float8[];
    weights float8[];
    fits json;
BEGIN
    families := ARRAY(SELECT DISTINCT spoor._choice('family', f, known) FROM unnest(coalesce(families, known)) AS f);
    EXECUTE format($sql$
        SELECT array_agg(value::float8 ORDER BY value), array_agg(frequency::float8 ORDER BY value)
        FROM (%s) AS histogram (value, frequency) WHERE value IS NOT NULL AND frequency <> 0
    $sql$, histogram) INTO counts, weights;
    IF counts IS NULL THEN
        RAISE data_exception USING MESSAGE = 'there are no counts to fit';
    END IF;
    PERFORM spoor._require(FALSE, format('%s is not a count', bad), 'Counts are whole numbers from 0 to 1e12.')
    FROM unnest(counts || weights) AS bad WHERE bad NOT BETWEEN 0 AND 1e12 OR bad <> trunc(bad);

    fits := spoor._py_fit_counts(array_send(counts), array_send(weights), families);
    RETURN QUERY SELECT * FROM json_populate_recordset(NULL::spoor.count_fit, fits) ORDER BY aic, family;
END
$$;

CREATE OR REPLACE FUNCTION spoor.fit_counts(
    source regclass, counts text DEFAULT 'count', frequency text DEFAULT NULL, families text[] DEFAULT NULL
)
RETURNS SETOF spoor.count_fit
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM spoor._require_python('spoor.fit_counts');
    PERFORM spoor._wrong_column_type(source, wanted, 'a number')
    FROM unnest(counts || array_remove(ARRAY[frequency], NULL)) AS wanted
    WHERE NOT spoor._is_number(spoor._column_type(source, wanted));
    -- A negative frequency is passed on to be refused, where a sum could hide it.
    RETURN QUERY SELECT * FROM spoor._count_fits(format(
        'SELECT %1$I, CASE WHEN min(%2$s) < 0 THEN min(%2$s) ELSE sum(%2$s) END FROM %3$s GROUP BY 1',
        counts, coalesce(quote_ident(frequency), '1'), source), families);
END
$$;
COMMENT ON FUNCTION spoor.fit_counts IS
'Maximum-likelihood fits to a column of counts, best AIC first. `frequency` names a column that says how
often each row''s count occurs. families: poisson, shifted_poisson, inverse_gaussian, zipf, dgx, nbd,
truncated_nbd and lsd. One that cannot fit has NULLs and a note that says why. bins, observed and expected
are parallel arrays, on which chi_square and p_value rest.';

-- The query for a measure's rows (value, frequency).
CREATE OR REPLACE FUNCTION spoor._basket_histogram(
    source regclass, measure text, basket text, item text, customer text
)
RETURNS text
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    -- The columns to group by, and last the one whose distinct values are counted.
    parts text[] := CASE spoor._choice('measure', measure, '{length, item_frequency, customer_baskets, repeats}')
        WHEN 'length' THEN ARRAY[basket, item]
        WHEN 'item_frequency' THEN ARRAY[item, basket]
        WHEN 'customer_baskets' THEN ARRAY[customer, basket]
        ELSE ARRAY[customer, item, basket]
    END;
BEGIN
    PERFORM spoor._require(measure IN ('length', 'item_frequency') OR customer IS NOT NULL,
                           format('the measure %s needs a customer column', measure));
    RETURN (
        SELECT format($sql$
            SELECT value, count(*) FROM (
                SELECT count(*) AS value FROM (SELECT DISTINCT %s FROM %s WHERE %s) AS distinct_rows GROUP BY %s
            ) AS counted GROUP BY value
        $sql$, string_agg(format('%s AS c%s', spoor._whole_key(source, part) ->> 0, n), ', '), source,
               string_agg(spoor._is_given(part), ' AND '),
               string_agg('c' || n, ', ') FILTER (WHERE n < cardinality(parts)))
        FROM unnest(parts) WITH ORDINALITY AS listed (part, n));
END
$$;

CREATE OR REPLACE FUNCTION spoor.basket_histogram(
    source regclass, measure text DEFAULT 'length',
    basket text DEFAULT 'basket', item text DEFAULT 'item', customer text DEFAULT NULL,
    sessions regclass DEFAULT NULL, id text DEFAULT '', actor text DEFAULT '', ts text DEFAULT '', event text DEFAULT ''
)
RETURNS TABLE (value bigint, frequency bigint)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    work regclass := spoor._session_baskets(source, sessions, basket, item, id, actor, ts, event, customer);
BEGIN
    IF work IS NOT NULL THEN
        SELECT work, 'basket', 'item', CASE WHEN customer IS NOT NULL THEN 'customer' END
        INTO source, basket, item, customer;
    END IF;
    RETURN QUERY EXECUTE spoor._basket_histogram(source, measure, basket, item, customer) || ' ORDER BY 1';
END
$$;
COMMENT ON FUNCTION spoor.basket_histogram IS
'How often each value of a measure occurs: length (items in a basket), item_frequency (baskets with an
item), customer_baskets (baskets of a customer) or repeats (baskets in which one customer bought one item).';

CREATE OR REPLACE FUNCTION spoor.describe_baskets(
    source regclass, basket text DEFAULT 'basket', item text DEFAULT 'item', customer text DEFAULT NULL,
    families text[] DEFAULT NULL,
    sessions regclass DEFAULT NULL, id text DEFAULT '', actor text DEFAULT '', ts text DEFAULT '', event text DEFAULT ''
)
RETURNS TABLE (
    measure text,
    family text, parameters jsonb, log_likelihood double precision, aic double precision,
    ks double precision, chi_square double precision, degrees_of_freedom integer, p_value double precision,
    note text, bins int8range[], observed bigint[], expected double precision[]
)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    work regclass := spoor._session_baskets(source, sessions, basket, item, id, actor, ts, event, customer);
BEGIN
    IF work IS NOT NULL THEN
        SELECT work, 'basket', 'item', CASE WHEN customer IS NOT NULL THEN 'customer' END
        INTO source, basket, item, customer;
    END IF;
    PERFORM spoor._require_python('spoor.describe_baskets');
    RETURN QUERY
    SELECT m, fit.*
    FROM unnest('{length, item_frequency}'::text[]
                || CASE WHEN customer IS NOT NULL THEN '{customer_baskets, repeats}'::text[] END) AS m,
         spoor._count_fits(spoor._basket_histogram(source, m, basket, item, customer), families) AS fit;
END
$$;
COMMENT ON FUNCTION spoor.describe_baskets IS
'spoor.fit_counts for each measure of spoor.basket_histogram. The last two need a customer column.';
