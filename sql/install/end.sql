-- The last step of an install: puts back what the first one set for Citus.

DO $$ BEGIN PERFORM set_config('citus.enable_ddl_propagation', current_setting('spoor.propagation'), TRUE); END $$;
