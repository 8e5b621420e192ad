#!/bin/bash
# The image runs this once, on a new cluster. pg_cron must be loaded at the server's start, and can be
# created only in the database that its settings name.
set -eo pipefail

settings=$(psql --no-psqlrc --no-align --tuples-only --username "$POSTGRES_USER" --dbname "$POSTGRES_DB" <<'SQL'
SELECT format(E'shared_preload_libraries = %L\ncron.database_name = %L\ncron.use_background_workers = on',
              CASE WHEN loaded ~ 'pg_cron' THEN loaded ELSE concat_ws(',', nullif(loaded, ''), 'pg_cron') END,
              current_database())
FROM current_setting('shared_preload_libraries') AS loaded
SQL
)
echo "$settings" >> "$PGDATA/postgresql.conf"
pg_ctl restart --wait --mode fast
psql --no-psqlrc --username "$POSTGRES_USER" --dbname "$POSTGRES_DB" --command 'CREATE EXTENSION pg_cron'
