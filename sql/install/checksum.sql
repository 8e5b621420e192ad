-- Changes when one of the SQL part's functions, views, policies or grants is altered or lost.
SELECT md5(string_agg(md5(part), '' ORDER BY md5(part) COLLATE "C"))
FROM (
    SELECT p.proname || p.prosrc AS part
    FROM pg_proc AS p
    INNER JOIN pg_language AS l ON p.prolang = l.oid
    WHERE p.pronamespace = to_regnamespace('spoor') AND l.lanname <> 'plpython3u'
    UNION ALL
    SELECT concat(c.relname, c.relacl IS NULL, r.polname) AS part
    FROM pg_class AS c
    LEFT JOIN pg_policy AS r ON c.oid = r.polrelid
    WHERE c.relnamespace = to_regnamespace('spoor') AND (c.relkind = 'v' OR c.relname ~ '^_')
) AS parts
