-- Events of any kind, each judged on its own.

-- A statement in an event table may be of any dialect. Without a sign that double quotes are for
-- names, MySQL's rules are the safe ones: they take such text for a string.
CREATE OR REPLACE FUNCTION spoor._any_sql_template(statement text)
RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
DECLARE
    given text COLLATE "C" := statement;
    unquoted text COLLATE "C" := regexp_replace(given, $re$'[^']*'|"[^"]*"$re$, '"', 'g');
    dialect text := CASE
        WHEN strpos(unquoted, '`') > 0 OR given ~ $re$\\['"]$re$ THEN 'mysql'
        WHEN unquoted ~* $re$^\s*(?:exec\s|[sx]p_)|^\s*declare\s+@|[\s.,(]\[[a-z][^]]*\]$re$ THEN 'sqlserver'
        WHEN unquoted ~* $re$"\."|\m(?:from|into|update|join|table)\s+"|\$\w*\$|\$[0-9]|::$re$ THEN 'postgresql'
        WHEN unquoted ~ '["#]' THEN 'mysql'
        ELSE 'postgresql'
    END;
BEGIN
    RETURN regexp_replace(spoor._mask_compared_words(spoor.sql_template(given, dialect)) COLLATE "C",
        $re$( (?:[<>=!]+|i?like)) "[^"]*"(?![."])$re$, $re$\1 ?$re$, 'g');
END
$body$;

-- Clauses that show a statement wherever in a text they stand.
CREATE OR REPLACE FUNCTION spoor._statement_pattern()
RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE
AS $body$
    SELECT $re$(?xi) \m (?:
        select \s .* \m from \s+ \S+ (?:\s.*)? \m (?:where|limit|join) \M
      | (?:insert|replace|merge) \s+ into \s
      | update \s+ \S+ \s+ set \s .* =
      | delete \s+ from \s+ \S+ \s+ where \s
      | with \s+ \S+ \s+ as \s* \(
      | (?:create|alter) \s+ (?:user|role|login) \s .* \m (?:password|identified) \M )$re$
$body$;

-- Whether a text is SQL. A verb does not show it, nor does punctuation that a name may have as well:
-- "Delete account", "Select 'Pro' plan" and "Start trial ($0)" are names.
CREATE OR REPLACE FUNCTION spoor._is_statement(event text)
RETURNS boolean
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
DECLARE
    given text COLLATE "C" := ltrim(event, E' \t\r\n(');
    verb text COLLATE "C" := substring(given FROM '^[A-Za-z]+(?=[\s(;])');
    has_operator_or_call boolean;
    has_clause boolean;
    has_quoted_value boolean;
    has_verb_in_capitals boolean;
BEGIN
    IF given ~ '^(?:/\*|--\s.*\n|[sx]p_\w+\s+\S)' THEN  -- A comment, or a procedure of SQL Server's.
        RETURN TRUE;
    ELSIF (lower(verb) = ANY(spoor._sql_verbs())) IS NOT TRUE THEN
        RETURN FALSE;
    END IF;
    has_operator_or_call := given ~ $re$[=*@]|\w\((?!s\))|\$\w*\$$re$;
    has_clause := given ~ regexp_replace(spoor._statement_pattern(), '\\m', '^') OR given ~* $re$(?x) ^ (?:
        select \s .* \s from \s+ \S*[._]
      | exec(?:ute)? \s+ \w*[._]
      | set \s+ \w+\.\w+ \s
      | (?:create|alter|drop|truncate) \s+ table \s
      | .* \s identified \s+ by \s
      | .* ; \s* (?:$ | (?:select|insert|update|delete|set|commit|rollback) \M)
      | (?=.*['"`$]) .* \s (?:from|into|values|where) \M )$re$;
    -- A name begins as a sentence does, with one capital.
    has_quoted_value := verb <> initcap(verb) AND given ~ $re$[\s(]['"`]|^(?:select|SELECT)\s+[$]?[0-9]$re$;
    has_verb_in_capitals := verb = upper(verb) AND given ~ '^[A-Z]+\s.*[a-z0-9]';
    RETURN has_operator_or_call OR has_clause OR has_quoted_value OR has_verb_in_capitals;
END
$body$;

-- A name keeps all but the values that were written into it.
CREATE OR REPLACE FUNCTION spoor._name_template(name text)
RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
DECLARE
    query_string CONSTANT text := $re$[?&#][^\s=?]+=.*$re$;
    value_and_the_rest CONSTANT text := $re$(?xi) (
          (?: [=([] | \mlike | [{(] [^:]* : ) \s* (?=['"])
        | (?: password|passwd|passphrase|pwd|\mpw|secret|token|api_?key|authorization|cookie ) ["']? \s* [=:] \s*
        | \mbearer \s+ (?=\S*[^a-z\s])
        | \s (?:-u|--user|--password) \s+ ) .+$re$;
    identifier CONSTANT text := $re$(?x)
          [[:xdigit:]]{8} (?:-[[:xdigit:]]{4}){3} -[[:xdigit:]]{12}   # a UUID
        | [[:xdigit:]]{16,}                                           # a hash
        | \m [0-9]{4} (?:[-\ ][0-9]{4}){3} \M                         # a card's number$re$;
    template text COLLATE "C" := name;
BEGIN
    template := regexp_replace(template, query_string, '');
    template := regexp_replace(template, value_and_the_rest, $re$\1?$re$);
    template := regexp_replace(spoor._without_addresses(template), identifier, '{id}', 'g');
    RETURN spoor._without_tokens(template);
END
$body$;

CREATE OR REPLACE FUNCTION spoor.event_template(event text, rules text[] DEFAULT '{}')
RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
DECLARE
    method_and_url CONSTANT text := $re$^([A-Za-z]+:? +)?((?:/|[A-Za-z][-+.A-Za-z0-9]*://)(?!\*).*)$re$;
    given text COLLATE "C" := btrim(event, E' \t\r\n');
    method text COLLATE "C";
    url text COLLATE "C";
    label text;
BEGIN
    IF given !~ '[^-\w]' THEN  -- One word is a name, even if it is a hash or a product's code.
        RETURN CASE WHEN given IN ('BEGIN', 'COMMIT', 'ROLLBACK') THEN lower(given) ELSE event END;
    END IF;
    SELECT part[1], part[2] INTO method, url FROM regexp_match(given, method_and_url) AS part;
    IF url !~ '^[^/]*/ ' AND (method IS NULL OR method ~ '^[A-Z]+ $' OR url !~ '\s') THEN
        RETURN concat(method, spoor.path_template(regexp_replace(url, ' HTTP/[0-9.]+$', ''), rules));
    ELSIF spoor._is_statement(given) THEN
        RETURN spoor._any_sql_template(given);
    ELSIF given ~ spoor._statement_pattern() THEN  -- As in "Query: SELECT ...".
        label := (regexp_split_to_array(given, spoor._statement_pattern()))[1];
        RETURN spoor.event_template(label, rules) || spoor._any_sql_template(substr(given, length(label) + 1));
    END IF;
    RETURN spoor._name_template(event);
END
$body$;
COMMENT ON FUNCTION spoor.event_template(text, text[]) IS
'The template of an event of any kind. A statement is treated as by sql_template, and a URL, with or
without a method before it, as by path_template with these rules. Any other name stays as it is,
but for query strings, e-mail addresses, passwords and tokens in it.';
