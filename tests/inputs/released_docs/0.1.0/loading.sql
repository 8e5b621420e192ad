SELECT spoor.sql_template('SELECT * FROM t WHERE a IN (1, 2) AND b = ''x'' -- note');
-- select * from t where a in (?) and b = ?

SELECT spoor.sql_template('SELECT `a` FROM t WHERE b = "x" # note', 'mysql');
-- select `a` from t where b = ?

SELECT spoor.sql_template('exec sp_executesql N''SELECT [a] FROM t WHERE b = @b'', N''@b int'', 7', 'sqlserver');
-- select [a] from t where b = @b

SELECT spoor.path_template('/orders/17?token=abc');
-- /orders/{id}

SELECT spoor.path_template('/blog/why-we-moved', ARRAY['/blog/feed', '/blog/{slug}', '/files/*']);
-- /blog/{slug}
