-- What to do about a finding. The advice leaves out what the log shows that the application does already:
-- it `listens` for notifications, or `pools` its connections.
CREATE OR REPLACE FUNCTION spoor._remedy(
    finding text, template text, role text, calls_a_session numeric, is_mostly_planning boolean, listens boolean,
    pools boolean
)
RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT CASE finding
        WHEN 'slow statement' THEN CASE
            WHEN template ~ '^(?:commit|end)\M' THEN
                'A commit waits for the disk and for any synchronous standby: write in fewer transactions, or set'
                ' synchronous_commit = off for writes that a crash may lose.'
            WHEN role = 'other' THEN 'It is no ordinary read or write: see whether it must run this often, or now.'
            WHEN role NOT IN ('read', 'write') THEN
                'It has no plan to improve. The driver or the pool sends it, as a ping, a setting or part of a'
                ' transaction: see whether their options can spare it.'
            WHEN is_mostly_planning THEN 'Most of its time goes to planning: give it fewer joins and subqueries.'
            WHEN role = 'write' THEN
                'Look at its plan with EXPLAIN. Its time includes waits for locks and, outside a transaction, its'
                ' commit.'
            ELSE 'Look at its plan with EXPLAIN: it may lack an index, or read more rows than it needs.' END
        WHEN 'loop' THEN format('It runs about %s times in a session: %s.', round(calls_a_session), CASE
            WHEN role = 'write' THEN 'write all the rows with one statement'
            WHEN template ~ ' in \(\?\)|any \(\?' THEN 'collect the keys of all the calls, and run it once for them'
            ELSE 'fetch all the rows with one query, by a join, an IN list or the ORM''s eager loading' END)
        WHEN 'duplicate' THEN 'A session runs it again with the same values: ' || CASE role
            WHEN 'write' THEN 'write once, unless the row has changed in between.'
            ELSE 'keep the first result until the request ends or changes those rows.' END
        WHEN 'planning' THEN
            'Statements are parsed and planned again and again: have the driver keep named prepared statements'
            ' (behind PgBouncer, set max_prepared_statements), and simplify the one that plans longest.'
        WHEN 'connection set-up' THEN CASE
            WHEN pools THEN 'Connections are reused, but still replaced often enough for their set-up to count:'
                            ' let them live longer, and keep more of them open while idle.'
            ELSE 'Connections are opened and set up for little work, and the log does not even show the time to'
                 ' connect: keep them open, or use a pool.' END
        WHEN 'idle in transaction' THEN
            'The application pauses after this statement with a transaction open, which holds its locks and its'
            ' connection: commit first, or move the slow work out of the transaction.'
        WHEN 'polling' THEN 'It runs on a timer, whether or not there is work: poll less often'
            || CASE WHEN listens THEN '.' ELSE ', or wait with LISTEN and NOTIFY.' END
    END
$$;
