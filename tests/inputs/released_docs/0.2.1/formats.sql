SELECT spoor.sql_template('SELECT * FROM t WHERE a IN (1, 2) AND b = ''x'' -- note');
-- select * from t where a in (?) and b = ?

SELECT spoor.sql_template('SELECT `a` FROM t WHERE b = "x" # note', 'mysql');
-- select `a` from t where b = ?

SELECT spoor.sql_template('exec sp_executesql N''SELECT [a] FROM t WHERE b = @b'', N''@b int'', 7', 'sqlserver');
-- select [a] from t where b = @b
-- next example
SELECT spoor.path_template('/orders/17?token=abc');
-- /orders/{id}

SELECT spoor.path_template('/blog/why-we-moved', ARRAY['/blog/feed', '/blog/{slug}', '/files/*']);
-- /blog/{slug}

SELECT spoor.path_template('/index.php?id=5&route=product/view', ARRAY['/index.php?route=product/*']);
-- /index.php?route=product/*
-- next example
SELECT spoor.event_template(event)
FROM unnest(ARRAY['GET /reset?token=abc', 'SELECT a FROM t WHERE b = "x"', 'Delete account']) AS event;
-- GET /reset
-- select a from t where b = ?
-- Delete account
