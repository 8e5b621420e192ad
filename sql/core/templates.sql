-- Building queries from templates.

-- Fills a template's named holes: spoor._fill('TABLE {name}', 'name', source::text). Values go in as
-- they are, so quote them first. NULL leaves a hole empty, and braces around anything else stay.
CREATE OR REPLACE FUNCTION spoor._fill(template text, VARIADIC names_and_values text[])
RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT string_agg(CASE WHEN holes ? piece[1] THEN holes ->> piece[1]
        ELSE coalesce(piece[2], '{' || piece[1] || '}') END,
                      '' ORDER BY place)
    FROM jsonb_object(names_and_values) AS holes,
         regexp_matches(template, '[{]([a-z_]+)[}]|([^{]+|[{])', 'g') WITH ORDINALITY AS pieces (piece, place)
$$;

-- A template with the hole %1$s, filled with each of 1 to n.
CREATE OR REPLACE FUNCTION spoor._for_each(template text, n integer, separator text DEFAULT ', ')
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$ SELECT string_agg(format(template, j), separator ORDER BY j) FROM generate_series(1, n) AS j $$;

-- The columns of a list that are not NULL, each once, quoted and with a prefix.
CREATE OR REPLACE FUNCTION spoor._column_list(columns text[], prefix text DEFAULT '')
RETURNS text
LANGUAGE sql STABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT string_agg(prefix || quote_ident(name), ', ' ORDER BY place)
    FROM (SELECT name, min(place) AS place FROM unnest(columns) WITH ORDINALITY AS given (name, place)
        GROUP BY 1) AS names
$$;
