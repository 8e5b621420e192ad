-- Waits for running calls, and then holds all of pg_spoor's tables and views. To wait for one while
-- holding another would deadlock with a call that needs them in the other order. So each attempt waits
-- only for its first, and lets go of everything if any other is in use.
DO $$
DECLARE
    callers_timeout text := current_setting('lock_timeout');
    awaited oid;
    relation record;
    is_first boolean;
BEGIN
    LOOP
        BEGIN
            is_first := awaited IS NOT NULL;
            FOR relation IN
                SELECT oid, relowner FROM pg_class
                WHERE relnamespace = to_regnamespace('spoor') AND pg_has_role(relowner, 'USAGE')
                  AND (relkind = 'v' OR relkind = 'r' AND relname ~ '^_')
                ORDER BY oid = awaited DESC, oid
            LOOP
                PERFORM set_config('lock_timeout', CASE WHEN is_first THEN callers_timeout ELSE '5ms' END, TRUE);
                -- This changes nothing. LOCK would go on from a view to the system catalogs that it reads.
                EXECUTE format('ALTER TABLE %s OWNER TO %s', relation.oid::regclass, relation.relowner::regrole);
                is_first := FALSE;
            END LOOP;
            PERFORM set_config('lock_timeout', callers_timeout, TRUE);
            RETURN;
        EXCEPTION WHEN lock_not_available THEN
            IF is_first THEN
                RAISE;
            ELSIF awaited IS NULL THEN
                RAISE INFO 'Waiting for the transactions that are using pg_spoor';
            END IF;
            awaited := relation.oid;
        END;
    END LOOP;
END
$$;
