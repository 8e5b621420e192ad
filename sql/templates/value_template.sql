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
    RETURN regexp_replace(spoor._without_lone_words(spoor.sql_template(given, dialect)) COLLATE "C",
        $re$( (?:[<>=!]+|i?like)) "[^"]*"(?![."])$re$, $re$\1 ?$re$, 'g');
END
$body$;

CREATE OR REPLACE FUNCTION spoor.event_template(event text, rules text[] DEFAULT '{}')
RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
DECLARE
    url CONSTANT text := $re$(?:/|[A-Za-z][-+.A-Za-z0-9]*://)$re$;
    -- "Delete account" and "Release A" are names, so a verb alone does not make a statement.
    statement_shape CONSTANT text := $re$(?xi) \m (?:
        select \s .* \m from \s+ \S+ (?:\s.*)? (?:\mwhere\M|\mlimit\M|\mjoin\M) | (?:insert|replace|merge) \s+ into \s
      | update \s+ \S+ \s+ set \s .* = | delete \s+ from \s+ \S+ \s+ where \s | with \s+ \S+ \s+ as \s* \(
      | (?:create|alter) \s+ (?:user|role|login) \s .* \m (?:password|identified) \M )$re$;
    given text COLLATE "C" := btrim(event, E' \t\r\n');
    first_word text COLLATE "C" := substring(given FROM '^[\s(]*([A-Za-z]+)');
    parts text[];
BEGIN
    IF given !~ '[^-\w]' THEN  -- One word is a name, even if it is a hash or a product's code.
        RETURN CASE WHEN given IN ('BEGIN', 'COMMIT', 'ROLLBACK') THEN lower(given) ELSE event END;
    END IF;
    parts := regexp_match(given, '^([A-Za-z]+:? +)?(' || url || '(?!\*).*)');
    IF parts IS NOT NULL AND (parts[1] IS NULL OR parts[1] ~ '^[A-Z]+ $' OR parts[2] !~ '\s')
        AND given !~ '^[^/]*/ '
    THEN
        RETURN concat(parts[1], spoor.path_template(regexp_replace(parts[2], ' HTTP/[0-9.]+$', ''), rules));
    END IF;
    IF given ~ '^(?:/\*|--\s.*\n|[sx]p_\w+\s+\S)' OR (lower(first_word) = ANY(spoor._sql_verbs()) AND (
        given ~ $re$[=;*$@]|[\s(]['"`]|\w\(|(?:^select|^SELECT)\s+[0-9]|^exec(?:ute)?\s+\w*[._]$re$ AND given ~ '^[\s(]*[A-Za-z]+[\s(;]'
        OR first_word = upper(first_word) AND given ~ '^[A-Z]+\s.*[a-z0-9]'
        OR given ~* $re$^(?:select\s.*\sfrom\s+\S*[._]|(?:create|alter|drop|truncate)\s+table\s|set\s+\w+\.\w+\s|.*\sidentified\s+by\s)$re$
    )) OR given ~ replace(statement_shape, '\m (?:', '^[\s(]* (?:') THEN
        RETURN spoor._any_sql_template(given);
    END IF;
    IF given ~ statement_shape THEN
        parts := regexp_split_to_array(given, statement_shape);
        RETURN spoor.event_template(parts[1], rules) || spoor._any_sql_template(substr(given, length(parts[1]) + 1));
    END IF;

    -- A name, which keeps all but the values that were written into it.
    given := regexp_replace(event COLLATE "C", $re$[?&#][^\s=?]+=.*$re$, '');
    given := regexp_replace(given, $re$(?xi) (
          (?: [=([] | \mlike | [{(] [^:]* : ) \s* (?=['"])
        | (?: password|passwd|passphrase|pwd|\mpw|secret|token|api_?key|authorization|cookie ) ["']? \s* [=:] \s*
        | \mbearer \s+ (?=\S*[^a-z\s]) | \s (?:-u|--user|--password) \s+ ) .+$re$, $re$\1?$re$);
    given := spoor._without_addresses(given);
    RETURN spoor._without_tokens(regexp_replace(given,
        $re$[[:xdigit:]]{8}(?:-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}|[[:xdigit:]]{16,}|\m[0-9]{4}(?:[- ][0-9]{4}){3}\M$re$, '{id}', 'g'));
END
$body$;
COMMENT ON FUNCTION spoor.event_template(text, text[]) IS
'The template of an event of any kind. A statement is treated as by sql_template, and a URL, with or
without a method before it, as by path_template with these rules. Any other name stays as it is,
but for query strings, e-mail addresses, passwords and tokens in it.';
