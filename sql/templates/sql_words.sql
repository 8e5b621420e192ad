-- The words of SQL that templates need to know, in all three dialects.

-- What a statement can begin with.
CREATE OR REPLACE FUNCTION spoor._sql_verbs()
RETURNS text[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE
AS $body$
    SELECT '{
        select, insert, update, delete, with, begin, commit, rollback, set, show, savepoint, release, abort, alter,
        analyse, analyze, backup, base_backup, binlog, bulk, cache, call, change, check, checkpoint, checksum, clone,
        close, cluster, comment, copy, create, create_replication_slot, dbcc, deallocate, declare, deny, desc,
        describe, disable, discard, do, drop, drop_replication_slot, enable, end, exec, execute, explain, fetch,
        flush, get, grant, handler, help, identify_system, if, import, install, kill, listen, load, lock, merge, move,
        notify, open, optimize, prepare, print, purge, raiserror, reassign, reconfigure, refresh, reindex, rename,
        repair, replace, reset, restore, return, revert, revoke, save, security, shutdown, signal, start,
        start_replication, stop, table, throw, timeline_history, truncate, uninstall, unlisten, unlock, use, vacuum,
        values, waitfor, while, xa, (, "{"
    }'::pg_catalog.text[]
$body$;

-- The words that may stand beside a value, or in its place, without being one.
CREATE OR REPLACE FUNCTION spoor._sql_keywords()
RETURNS text[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE
AS $body$
    SELECT '{
        all, alter, and, any, array, as, asc, at, begin, between, bigint, binary, bit, bool, boolean, both, break, by,
        bytea, call, case, cast, char, character, charset, cidr, collate, comment, commit, continue, create, cross,
        current_date, current_role, current_schema, current_time, current_timestamp, current_user, date, datetime,
        day, decimal, declare, default, delay, delete, delimiter, desc, distinct, div, do, double, drop, else, elseif,
        elsif, encoding, end, epoch, escape, except, exec, execute, exists, false, fetch, float, for, from, full,
        go, group, having, hour, if, ilike, in, inet, inner, insert, int, integer, intersect, interval, into, is,
        join, json, jsonb, key, language, leading, left, like, limit, localtime, localtimestamp, member, minute, mod,
        money, month, name, names, not, "null", numeric, nvarchar, of, off, offset, on, or, order, out, output,
        overlaps, passing, password, path, percent, placing, precision, print, quote, real, regclass, regexp, return,
        returning, right, rlike, rollback, row, rows, second, select, separator, session_user, set, similar, some,
        symmetric, sysdate, system_user, table, text, then, throw, time, timestamp, timestamptz, to, top, trailing,
        true, tsquery, tsvector, uescape, union, until, update, user, using, utc_timestamp, uuid, value, values,
        varchar, variadic, varying, week, when, where, while, window, with, without, xml, xor, year, zone
    }'::pg_catalog.text[]
$body$;
