CREATE OR REPLACE FUNCTION spoor._check_mining(settings jsonb)
RETURNS void
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM spoor._require(
        (settings ->> 'min_support')::float8 > 0 AND (settings ->> 'min_support')::float8 <= 1,
        format('min_support must be above 0 and at most 1, not %s', coalesce(settings ->> 'min_support', 'NULL')),
        'It is a share of the baskets: 0.01 is 1%.');
    PERFORM spoor._choice('method', settings ->> 'method', '{eclat, apriori}');
    PERFORM spoor._check_limits(settings, '{"min_size": [1, 1e10], "max_size": [1, 1e10], "max_itemsets": [1, 1e10]}');
    PERFORM spoor._require(settings -> 'min_size' <= settings -> 'max_size', format(
        'max_size must be at least %s, not %s', settings -> 'min_size', settings -> 'max_size'));
END
$$;

-- What to read. With found sessions, that is a work table.
CREATE OR REPLACE FUNCTION spoor._mining_input(
    source regclass, basket text, item text, sessions regclass, id text, actor text, ts text, event text,
    OUT work regclass, OUT columns jsonb
)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    work := spoor._session_baskets(source, sessions, basket, item, id, actor, ts, event);
    IF work IS NOT NULL THEN
        SELECT work, 'basket', 'item' INTO source, basket, item;
    END IF;
    columns := jsonb_build_object('where', spoor._is_given(basket), 'columns', jsonb_build_object(
        'basket', spoor._whole_key(source, basket),
        'item', spoor._whole_key(source, item),
        'has_item', ARRAY[spoor._is_given(item), 'boolean']));
END
$$;

CREATE OR REPLACE FUNCTION spoor.frequent_itemsets(
    source regclass,
    min_support double precision,
    basket text DEFAULT 'basket',
    item text DEFAULT 'item',
    min_size integer DEFAULT 1,
    max_size integer DEFAULT NULL,
    method text DEFAULT 'eclat',
    sessions regclass DEFAULT NULL,
    id text DEFAULT '',
    max_itemsets bigint DEFAULT 1000000,
    actor text DEFAULT '',
    ts text DEFAULT '',
    event text DEFAULT ''
)
RETURNS TABLE (items text[], support double precision, count bigint)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    settings jsonb := jsonb_build_object(
        'min_support', min_support, 'min_size', min_size, 'max_size', coalesce(max_size, 2147483647),
        'method', method, 'max_itemsets', max_itemsets);
    work regclass;
    columns jsonb;
BEGIN
    PERFORM spoor._require_python('spoor.frequent_itemsets');
    SELECT * INTO work, columns FROM spoor._mining_input(source, basket, item, sessions, id, actor, ts, event);
    RETURN QUERY SELECT * FROM spoor._py_frequent_itemsets(coalesce(work, source)::text, columns, settings);
END
$$;
COMMENT ON FUNCTION spoor.frequent_itemsets IS
'The sets of items that are in at least the share min_support of the baskets. method is eclat (depth
first) or apriori. Given `sessions`, an output of spoor.sessionize, each session is a basket, by default of its
events. More than max_itemsets frequent itemsets, those below min_size included, is an error.';

CREATE OR REPLACE FUNCTION spoor.association_rules(
    source regclass,
    min_support double precision,
    min_confidence double precision DEFAULT 0.5,
    basket text DEFAULT 'basket',
    item text DEFAULT 'item',
    min_lift double precision DEFAULT 0,
    min_size integer DEFAULT 2,
    max_size integer DEFAULT NULL,
    max_consequent integer DEFAULT NULL,
    method text DEFAULT 'eclat',
    sessions regclass DEFAULT NULL,
    id text DEFAULT '',
    max_itemsets bigint DEFAULT 1000000,
    max_rules bigint DEFAULT 1000000,
    actor text DEFAULT '',
    ts text DEFAULT '',
    event text DEFAULT ''
)
RETURNS TABLE (
    antecedent text[], consequent text[], support double precision, confidence double precision,
    lift double precision, conviction double precision, count bigint
)
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    settings jsonb := jsonb_build_object(
        'min_support', min_support, 'min_size', min_size, 'max_size', coalesce(max_size, 2147483647),
        'method', method, 'max_itemsets', max_itemsets, 'min_confidence', min_confidence, 'min_lift', min_lift,
        'max_consequent', coalesce(max_consequent, 2147483647), 'max_rules', max_rules);
    work regclass;
    columns jsonb;
BEGIN
    PERFORM spoor._require_python('spoor.association_rules');
    PERFORM spoor._check_limits(settings, '{"min_confidence": [0, 1], "min_lift": [0, 1e15],
        "max_consequent": [1, 1e10], "max_rules": [1, 1e10]}');
    SELECT * INTO work, columns FROM spoor._mining_input(source, basket, item, sessions, id, actor, ts, event);
    RETURN QUERY SELECT * FROM spoor._py_association_rules(coalesce(work, source)::text, columns, settings);
END
$$;
COMMENT ON FUNCTION spoor.association_rules IS
'The rules "antecedent, so consequent" within the itemsets of spoor.frequent_itemsets, whose arguments
it shares. min_size and max_size count both sides. conviction is Infinity for a rule that always holds.
More than max_rules confident rules, those below min_lift included, is an error.';
