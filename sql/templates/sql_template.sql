-- Statements with their values taken out. A template is made in three steps:
--
--   sql_masking.sql                      masks what the scanner knows to be a value, and drops comments
--   sql_unquoted.sql, sql_damaged.sql    mask what may be a value although it is not quoted as one
--   sql_folding.sql                      folds what differs between runs, such as the length of a list

-- SQL Server's drivers send a statement with parameters as a string in a call. Without this, all
-- such statements would have one template.
CREATE OR REPLACE FUNCTION spoor._unwrapped_call(statement text)
RETURNS text
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
    SELECT coalesce(replace((regexp_match(statement COLLATE "C", $re$(?xi)
        ^\s* (?: declare \s+ @\w+ \s+ int \s+ set \s+ @\w+ \s*=\s* [-\w]+ \s+ )*
        exec(?:ute)? \s+ (?:sys\.)?
        (?: sp_executesql \s+ (?:@(?:stmt|statement) \s*=\s*)?
          | sp_cursoropen \s+ @\w+ \s+ output \s*,\s*
          | sp_(?:cursor)?prep(?:exec|are) \s+ (?:@\w+ \s+ output \s*,\s*)+ (?:N?'(?:[^']|'')*'|NULL) \s*,\s* )
        N?' ((?:[^']|'')*) '(?!')$re$))[1], $$''$$, $$'$$), statement)
$body$;

CREATE OR REPLACE FUNCTION spoor.sql_template(statement text, dialect text, malformed boolean)
RETURNS text
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
DECLARE
    -- These are values wherever they stand, even without quotes.
    email CONSTANT text := $re$(?x) [\w\u0080-\U0010ffff]+ (?:[-+.][\w\u0080-\U0010ffff]+)*
                                    @ \w+ (?:-\w+)* (?:\.\w+(?:-\w+)*)+$re$;
    web_token CONSTANT text := $re$\meyJ\w[-\w]{11,}(?:\.[-\w]*\w){2,4}$re$;
    template text COLLATE "C" := statement;
BEGIN
    IF dialect = 'sqlserver' THEN
        template := spoor._unwrapped_call(template);
    END IF;
    IF strpos(template, '@') > 0 THEN
        template := regexp_replace(template, email, '0', 'g');
    END IF;
    IF strpos(template, 'eyJ') > 0 THEN
        template := regexp_replace(template, web_token, '0', 'g');
    END IF;
    template := btrim(spoor._masked_tokens(template, dialect), '; ');
    template := spoor._mask_unquoted_values(template, dialect, malformed IS TRUE);
    template := spoor._fold_lists(spoor._fold_generated_names(spoor._fold_constants(template)));
    template := spoor._closed_up(template);
    -- Only PostgreSQL's logs always tell which statements were malformed.
    RETURN CASE WHEN dialect = 'postgresql' THEN template ELSE spoor._mask_compared_words(template) END;
END
$body$;
COMMENT ON FUNCTION spoor.sql_template(text, text, boolean) IS
'With malformed, the template of a statement that the server refused for its syntax or for an
unknown column. Any of its names may be a value without quotes, so only keywords and tables stay.';

CREATE OR REPLACE FUNCTION spoor.sql_template(statement text, dialect text)
RETURNS text
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
AS $body$ SELECT spoor.sql_template(statement, dialect, FALSE) $body$;
COMMENT ON FUNCTION spoor.sql_template(text, text) IS
'The template of a statement by the quoting and comments of a dialect: postgresql, mysql or sqlserver.';

CREATE OR REPLACE FUNCTION spoor.sql_template(statement text)
RETURNS text
LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
AS $body$ SELECT spoor.sql_template(statement, 'postgresql', FALSE) $body$;
COMMENT ON FUNCTION spoor.sql_template(text) IS
'A statement without its values and comments. Each literal or parameter becomes ?, lists of
values shrink to one item, and spacing and the case of unquoted words are made regular.';

CREATE OR REPLACE FUNCTION spoor.sql_literals(statement text)
RETURNS text[]
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
DECLARE
    quotes CONSTANT text := $re$^[^']*'|(?:'[^' ]*)?(?: \u0001)?$$re$;
    literals text[] := '{}';
    token text COLLATE "C";
    kind text;
BEGIN
    FOREACH token IN ARRAY spoor._sql_tokens(statement, 'postgresql') LOOP
        kind := spoor._token_kind(token, 'postgresql');
        IF kind = 'number' THEN
            literals := literals || token;
        ELSIF kind = 'list' THEN
            literals := literals || ARRAY(SELECT (regexp_matches(token, '(?:^|[ ,])([0-9]+)', 'g'))[1]);
        ELSIF kind = 'string' OR (kind = 'unclosed' AND token NOT LIKE '"%') THEN
            literals := literals || replace(regexp_replace(token, quotes, '', 'g'), $$''$$, $$'$$);
        END IF;
    END LOOP;
    RETURN literals;
END
$body$;
COMMENT ON FUNCTION spoor.sql_literals(text) IS
'The numbers and quoted strings of a statement, in order and without their quotes.
A dollar-quoted string counts as an empty one.';
