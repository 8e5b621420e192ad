-- A load is now known by a digest of each of its events, and belongs to its table.

-- _load_digests holds 16 bytes for each event: its digest, and its time in microseconds. An outline has
-- the load's first and last time, the events that may yet be completed, and a checksum of its file.
-- A `released` load keeps its older outline, its _load_marks and its digests of eight bytes.
ALTER TABLE spoor._loads
DROP COLUMN beginning,
DROP CONSTRAINT _loads_lines_check,
DROP CONSTRAINT _loads_events_check,
ADD COLUMN released boolean NOT NULL DEFAULT TRUE;
ALTER TABLE spoor._loads ALTER COLUMN released SET DEFAULT FALSE;
-- Digests do not compress.
ALTER TABLE spoor._load_digests ALTER COLUMN digests SET STORAGE EXTERNAL;

-- The templates' version was a checksum of their source, which 0.2.0 and 0.2.1 share. 0.1.0 had none.
UPDATE spoor._loads
SET
    outline = '{"rejected": [], "server": ""}' || outline,
    reading = coalesce(reading, '{}'),
    templates = coalesce(templates, '{"template": null}')
    || jsonb_build_object('version', CASE templates ->> 'version' WHEN '2899281845' THEN 2 ELSE 1 END);

-- 0.1.0 did not keep a table's path rules, but they stand in it as events. A rule has a part such as
-- {slug} or *, which the path itself lacks.
DO $$
DECLARE
    load spoor._loads;
    target regclass;
    rules text[];
BEGIN
    FOR load IN
        SELECT DISTINCT ON (target_oid) * FROM spoor._loads WHERE NOT templates ? 'path_rules'
    LOOP
        rules := '{}';
        target := coalesce(
            (SELECT c.oid FROM pg_class AS c WHERE c.oid = load.target_oid AND load.origin = 'spoor._loads'::regclass),
            (SELECT c.oid FROM pg_class AS c JOIN pg_namespace AS n ON n.oid = c.relnamespace
             WHERE n.nspname = load.target_schema AND c.relname = load.target_name));
        -- Reading a view, or a table with policies, would run its owner's code as the installer.
        IF load.kind <> 'query log' AND (
            SELECT relkind = 'r' AND NOT relrowsecurity AND NOT relhassubclass AND relpersistence <> 't'
                   AND has_table_privilege(c.oid, 'SELECT') AND has_schema_privilege(relnamespace, 'USAGE')
                   AND 2 = (SELECT count(*) FROM pg_attribute WHERE attrelid = c.oid AND atttypid = 'text'::regtype
                            AND attname IN ('event', CASE load.kind WHEN 'access log' THEN 'path' ELSE 'raw' END))
            FROM pg_class AS c WHERE c.oid = target
        ) THEN
            EXECUTE format($sql$
                SELECT ARRAY(
                    SELECT event FROM %s
                    WHERE event LIKE '/%%' AND event ~ '[*]|[{](?!id[}]|email[}])[[:alnum:]_]+[}]' AND %I !~ '[*{]'
                    GROUP BY event
                    ORDER BY length(regexp_replace(event, '[{][[:alnum:]_]+[}]|[*]', '', 'g')) DESC, event)
            $sql$, target, CASE load.kind WHEN 'access log' THEN 'path' ELSE 'raw' END) INTO rules;
        END IF;
        UPDATE spoor._loads SET templates = templates || jsonb_build_object('path_rules', rules)
        WHERE target_oid = load.target_oid AND NOT templates ? 'path_rules';
    END LOOP;
END
$$;
