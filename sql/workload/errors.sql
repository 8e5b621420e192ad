-- Why a statement failed, from PostgreSQL's message. A message may quote values, and a function may raise any text,
-- so only the fixed words of the usual messages are kept, and the names of constraints.
CREATE OR REPLACE FUNCTION spoor._error_reason(message text)
RETURNS text
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
    WITH usual (rank, pattern, reason) AS (VALUES
        (1, '^(?:duplicate key value|conflicting key value|new row for relation "\w+"'
            '|(?:insert or update|update or delete) on table "\w+") violates [a-z ]+ constraint "\w+"', NULL),
        (2, '^null value in column "\w+"(?: of relation "\w+")? violates not-null constraint', NULL),
        (3, '^new row violates row-level security policy', NULL),
        (4, '^(?:canceling statement|terminating connection|could not serialize access) due to [a-z/ -]+$', NULL),
        (5, '^(?:deadlock detected|division by zero|out of (?:shared )?memory|numeric field overflow'
            '|syntax error|current transaction is aborted|permission denied|could not obtain lock'
            '|cached plan must not change result type|operator does not exist|invalid byte sequence'
            '|more than one row returned by a subquery|invalid regular expression|could not extend file'
            '|temporary file size exceeds temp_file_limit|connection to client lost|invalid input value for enum'
            '|ON CONFLICT DO UPDATE command cannot affect row a second time|missing FROM-clause entry'
            '|cannot execute [A-Z ]+ in a read-only transaction|malformed (?:array|range|record) literal)', NULL),
        (6, '^(?:invalid input syntax|value too long) for type [a-z ]+(?:\(\d+\))?(?=:|$)', NULL),
        (7, 'out of range', 'a value is out of range'),
        (8, '^unterminated ', 'syntax error'),
        (9, '^column .* does not exist', 'a column does not exist'),
        (10, '^relation .* does not exist', 'a table does not exist'),
        (11, '^function .* does not exist', 'a function does not exist'),
        (12, '^prepared statement .* does not exist', 'a prepared statement does not exist'),
        (13, ' does not exist', 'an object does not exist'),
        (14, ' already exists', 'an object already exists'),
        (15, ' is ambiguous', 'a name is ambiguous'),
        (16, '', 'another error, whose message may hold values')
    )
    SELECT coalesce(reason, substring(said FROM pattern))
    FROM usual, regexp_replace(message COLLATE "C", '^[0-9A-Z]{5}: | at character \d+$', '', 'g') AS said
    WHERE said ~ pattern ORDER BY rank LIMIT 1
$body$;
