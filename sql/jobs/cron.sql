-- Cron schedules, and their entries in pg_cron.

-- The five fields of a schedule.
CREATE OR REPLACE FUNCTION spoor._cron_fields(schedule text)
RETURNS text[]
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    fields text[] := regexp_split_to_array(coalesce('{
        "@hourly": "0 * * * *", "@daily": "0 0 * * *", "@midnight": "0 0 * * *", "@weekly": "0 0 * * 0",
        "@monthly": "0 0 1 * *", "@yearly": "0 0 1 1 *", "@annually": "0 0 1 1 *"
    }'::jsonb ->> btrim(schedule), btrim(lower(schedule COLLATE "C"))), '\s+');
BEGIN
    PERFORM spoor._require(
        cardinality(fields) = 5 AND length(schedule) <= 500, format('%L is not a cron schedule', schedule),
        'Give minute, hour, day of month, month and day of week, as in ''30 2 * * mon-fri'', or @hourly or @daily.');
    RETURN fields;
END
$$;

-- The values that one field allows, in order. `names` stand for the values from `low` up.
CREATE OR REPLACE FUNCTION spoor._cron_values(field text, low integer, high integer, names text[] DEFAULT '{}')
RETURNS integer[]
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    numeric_field text := replace(field, '*', format('%s-%s', low, high));
    item integer[];
    allowed integer[];
BEGIN
    FOR i IN 1..cardinality(names) LOOP
        numeric_field := regexp_replace(numeric_field, format('\m%s\M', names[i]), (low + i - 1)::text, 'g');
    END LOOP;
    FOR item IN
        SELECT regexp_match(part, '^([0-9]{1,2})(?:-([0-9]{1,2})(?:/([0-9]{1,2}))?)?$')::integer[]
        FROM string_to_table(numeric_field, ',') AS part
    LOOP
        PERFORM spoor._require(
            item[1] >= low AND coalesce(item[2], item[1]) BETWEEN item[1] AND high AND coalesce(item[3], 1) > 0
            AND field !~ '[^,]\*|\*[^,/]',
            format('%L is not a cron field with values from %s to %s', field, low, high),
            'Write values, ranges and steps as in 5, 1-5, */10 or 0,30.');
        allowed := allowed || ARRAY(SELECT generate_series(item[1], coalesce(item[2], item[1]), coalesce(item[3], 1)));
    END LOOP;
    RETURN ARRAY(SELECT DISTINCT unnest(allowed) ORDER BY 1);
END
$$;

-- pg_cron shows its time zone only to privileged roles, so this runs as the role that installed pg_spoor.
-- Before version 1.5, pg_cron has no such setting and uses UTC.
CREATE OR REPLACE FUNCTION spoor._cron_timezone()
RETURNS text
LANGUAGE sql STABLE PARALLEL RESTRICTED SECURITY DEFINER
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT coalesce((SELECT setting FROM pg_settings
                     WHERE name = 'cron.timezone' AND EXISTS (SELECT FROM pg_extension WHERE extname = 'pg_cron')),
                    'UTC')
$$;

-- As in pg_cron, a minute is due if the zone's clock shows a time that fits. So a time that a change of
-- the clocks leaves out is skipped, and one that it repeats is due twice.
CREATE OR REPLACE FUNCTION spoor._next_run(schedule text, after timestamptz, zone text)
RETURNS timestamptz
LANGUAGE plpgsql STABLE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
SET timezone = 'UTC'
AS $$
DECLARE
    fields text[] := spoor._cron_fields(schedule);
    minutes integer[] := spoor._cron_values(fields[1], 0, 59);
    hours integer[] := spoor._cron_values(fields[2], 0, 23);
    days integer[] := spoor._cron_values(fields[3], 1, 31);
    months integer[] := spoor._cron_values(fields[4], 1, 12, '{jan,feb,mar,apr,may,jun,jul,aug,sep,oct,nov,dec}');
    weekdays integer[] := spoor._cron_values(fields[5], 0, 7, '{sun,mon,tue,wed,thu,fri,sat}');
    -- As in Vixie cron, either day field is enough, unless one of them starts with a star.
    needed integer := CASE WHEN fields[3] LIKE '*%' OR fields[5] LIKE '*%' THEN 2 ELSE 1 END;
    day date;
    moment timestamptz;
BEGIN
    PERFORM set_config('timezone', zone, TRUE);
    -- The 29th of February falls on each day of the week at least once in 40 years.
    FOR ahead IN 0..41 * 366 LOOP
        day := after::date + ahead;
        CONTINUE WHEN NOT date_part('month', day) = ANY(months)
            OR (date_part('day', day) = ANY(days))::integer
               + (ARRAY[date_part('dow', day), date_part('isodow', day)]::integer[] && weekdays)::integer < needed;
        SELECT min(tick) INTO moment
        FROM generate_series(day::timestamptz - interval '2 hours', (day + 1)::timestamptz, '1 minute') AS tick
        WHERE date_part('minute', tick) = ANY(minutes) AND date_part('hour', tick) = ANY(hours)
          AND tick::date = day AND tick > after;
        EXIT WHEN moment IS NOT NULL;
    END LOOP;
    PERFORM spoor._require(moment IS NOT NULL, format('schedule %L never comes due', schedule));
    RETURN moment;
END
$$;

CREATE OR REPLACE FUNCTION spoor.next_run(schedule text, after timestamptz DEFAULT pg_catalog.now())
RETURNS timestamptz
LANGUAGE sql STABLE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT spoor._next_run(schedule, after, spoor._cron_timezone()) $$;
COMMENT ON FUNCTION spoor.next_run IS
'The first time after `after` at which a cron schedule is due. Schedules are in UTC or, where this
database has pg_cron, in its cron.timezone.';

-- The schedule in a form that every pg_cron takes: some refuse a step beyond a field's last value, as
-- in */60. Such a step allows only the first value. A star changes how the day fields combine, so it stays.
CREATE OR REPLACE FUNCTION spoor._pg_cron_schedule(schedule text)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT string_agg((
        SELECT string_agg(CASE
            WHEN coalesce(substring(part FROM '/([0-9]+)')::integer, 1) <= high THEN part
            WHEN part LIKE '*%' THEN first_only
            ELSE split_part(part, '-', 1) END, ',')
        FROM string_to_table(field, ',') AS part), ' ' ORDER BY place)
    FROM unnest(spoor._cron_fields(schedule), '{59, 23, 31, 12, 7}'::integer[], '{0, 0, */31, 1, */7}'::text[])
         WITH ORDINALITY AS fields (field, high, first_only, place)
$$;

CREATE OR REPLACE FUNCTION spoor._has_pg_cron()
RETURNS boolean
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT EXISTS (SELECT FROM pg_extension WHERE extname = 'pg_cron')
           AND has_schema_privilege(to_regnamespace('cron'), 'USAGE') IS TRUE
$$;

CREATE OR REPLACE FUNCTION spoor._cron_command(job text)
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT format('CALL spoor._run_job(%L, ''pg_cron'')', job) $$;

-- Gives the caller an entry in pg_cron if it owns an active job of this name, and none otherwise.
-- pg_cron logs in as the role that made the entry.
CREATE OR REPLACE FUNCTION spoor._update_cron_entry(job text)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    schedule text := (
        SELECT j.schedule FROM spoor._jobs j
        WHERE j.name = job AND j.owner = current_user AND j.active AND NOT j.local);
BEGIN
    IF NOT spoor._has_pg_cron() THEN
        RETURN;
    END IF;
    PERFORM cron.unschedule(jobid) FROM cron.job entry
    WHERE command = spoor._cron_command(job) AND username = current_user AND database = current_database();
    IF schedule IS NOT NULL THEN
        PERFORM cron.schedule(spoor._pg_cron_schedule(schedule), spoor._cron_command(job));
    END IF;
END
$$;

CREATE OR REPLACE FUNCTION spoor._is_in_pg_cron(job text, owner name)
RETURNS boolean
LANGUAGE plpgsql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF NOT spoor._has_pg_cron() THEN
        RETURN FALSE;
    END IF;
    RETURN EXISTS (
        SELECT FROM cron.job entry
        WHERE command = spoor._cron_command(job) AND username = owner AND database = current_database() AND active);
END
$$;
