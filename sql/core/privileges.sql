-- USAGE on the schema is the one gate. Behind it the tables are open to every role, and
-- row-level security keeps each role to its own models.

CREATE OR REPLACE FUNCTION spoor._protect_table(target regclass, readable text, writable text)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    EXECUTE format($sql$
        ALTER TABLE %1$s ENABLE ROW LEVEL SECURITY;
        DROP POLICY IF EXISTS readable ON %1$s;
        DROP POLICY IF EXISTS writable ON %1$s;
        CREATE POLICY readable ON %1$s FOR SELECT USING (%2$s);
        CREATE POLICY writable ON %1$s USING (%3$s);
        GRANT SELECT, INSERT, UPDATE, DELETE ON %1$s TO PUBLIC;
    $sql$, target, readable, writable);
END
$$;

SELECT spoor._protect_table(
    'spoor._models', 'spoor._acts_as(readers)', 'spoor._acts_as(ARRAY[owner])'
);

SELECT spoor._protect_table(
    'spoor._model_versions',
    '(coalesce(model, inside), owner) IN (SELECT m.name, m.owner FROM spoor._models m)',
    'spoor._acts_as(ARRAY[owner])'
);

-- Every table of a model's rows follows its version.
SELECT
    spoor._protect_table(
        c.oid,
        'version_id IN (SELECT v.id FROM spoor._model_versions v)',
        'version_id IN (SELECT v.id FROM spoor._model_versions v WHERE spoor._acts_as(ARRAY[v.owner]))'
    )
FROM pg_catalog.pg_class AS c
WHERE
    c.relnamespace = 'spoor'::pg_catalog.regnamespace
    AND c.relkind = 'r'
    AND 'version_id' = ANY(spoor._column_names(c.oid));

GRANT SELECT ON spoor.models TO public;
