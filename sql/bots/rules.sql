-- The rules of evidence. A rule applies to a visitor whose count for its test reaches at_least.
-- Its weight is what that adds to the log odds of a bot. probes.sql, logins.sql and evidence.sql have the tests.

-- `judges` says whom a test is for: visitors that declare no bot, declared scripts, other declared bots.
-- A test that compares a visitor with the others, or that only measures its volume, never adds to the case for a block.
CREATE OR REPLACE FUNCTION spoor._bot_tests()
RETURNS TABLE (test text, matches text, judges text[], kind text, may_block boolean)
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $$
    VALUES
    ('secret', 'path', '{undeclared, script}'::text[], 'scanner or script', TRUE),
    ('probe', 'path', '{undeclared, script}', 'scanner or script', TRUE),
    ('attack', 'url', '{undeclared, script}', 'scanner or script', TRUE),
    ('missing', 'path', '{undeclared, script}', 'scanner or script', TRUE),
    ('login', 'path', '{undeclared, script}', 'password guesser', TRUE),
    ('login rate', 'path', '{undeclared, script}', 'password guesser', TRUE),
    ('only login', 'path', '{undeclared, script}', 'password guesser', FALSE),
    ('blind login', 'path', '{undeclared, script}', 'password guesser', TRUE),
    ('path', 'path', '{undeclared, script}', NULL, TRUE),
    ('agent', 'agent', '{undeclared, script}', NULL, TRUE),
    ('unclear agent', NULL, '{undeclared}', NULL, FALSE),
    ('agents', NULL, '{undeclared}', NULL, TRUE),
    ('browser age', NULL, '{undeclared}', NULL, TRUE),
    ('errors', NULL, '{undeclared, script}', NULL, TRUE),
    ('bare posts', NULL, '{undeclared}', NULL, FALSE),
    ('bare pages', NULL, '{undeclared}', 'scraper', FALSE),
    ('bulk', NULL, '{undeclared}', 'scraper', FALSE),
    ('group', NULL, '{undeclared}', 'scraper', FALSE),
    ('false crawler', NULL, '{crawler}', 'false crawler', TRUE),
    ('hostile crawler', NULL, '{crawler}', 'false crawler', TRUE),
    ('wrong address', NULL, '{crawler}', 'false crawler', TRUE),
    ('signed in', 'path', '{undeclared}', NULL, FALSE),
    ('assets', NULL, '{undeclared}', NULL, FALSE),
    ('pages with assets', NULL, '{undeclared}', NULL, FALSE),
    ('icon', NULL, '{undeclared}', NULL, FALSE),
    ('links', NULL, '{undeclared}', NULL, FALSE)
$$;

CREATE OR REPLACE FUNCTION spoor._built_in_bot_rules()
RETURNS TABLE (name text, test text, pattern text, at_least integer, weight double precision, reason text)
LANGUAGE sql IMMUTABLE PARALLEL SAFE
SET search_path = pg_catalog, pg_temp
AS $body$
    WITH patterns (login, script) AS (VALUES (
        '/(wp-login|xmlrpc)[.]php|/(log-?[io]n|sign[-_]?in|login_check|j_security_check)([.][a-z]+|/)?$'
        '|/administrator/(index[.]php)?$',
        '[.](php[0-9]?|phtml|aspx?|ashx|axd|jspx?|cgi|pl|cfm|action|do|sh)$'))
    SELECT rules.* FROM patterns, LATERAL (VALUES
    ('hidden file', 'secret',
     '/[.](env|git|svn|hg|bzr|aws|ssh|docker|kube|vscode|idea|ds_store|htpasswd|htaccess|npmrc|netrc|s3cfg'
     '|[a-z]+_history|git-credentials)($|[/~]|[-._]?[0-9]+$|[._](?!example|sample|template|dist|html?|md)[a-z._]+$)'
     '|[a-z][.]env$',
     1, 10::float8, 'asks for a hidden file that may hold secrets: {example}'),
    ('settings or keys', 'secret',
     '/[._]?(wp-config([._~-][^/]*)?[.](php|txt|bak|old|inc|zip)[^/]*|wp-config|id_[rd]sa|id_ed25519|web[.]config'
     '|sftp-config[.]json)$',
     1, 10, 'asks for a file of settings or keys: {example}'),
    ('known hole', 'secret',
     'eval-stdin|/phpunit/.*[.]php|/_ignition/|/hnap1|/boaform/|/gponform/|/(timthumb|ofc_upload_image)[^/]+[.]php'
     '|/(c99|r57|wso[0-9]*|b374k|shell|alfa|indoxploit)[.]php|/alfa_data/|/invoker/[a-z]+servlet|w00tw00t|/wls-wsat/',
     1, 10, 'asks for a back door or a known hole: {example}'),
    ('backup', 'secret',
     '^/+((backups?|db|old)/)?(backups?|dump|database|db|wwwroot|public_html|mysql)'
     '[.](sql|zip|tar|tgz|rar|7z|bak)|[.]php([.](bak|old|orig|save|swp)|~)$',
     1, 8, 'asks for a backup: {example}'),
    ('archive', 'probe', '^/+((backups?|db|old)/)?(site|www|web|data)[.](sql|zip|tar|tgz|rar|7z|bak)',
     1, 8, 'asks for an archive that this site does not serve: {example}'),
    ('debug page', 'probe',
     '/(php_?info|server-status|server-info|_profiler|actuator|telescope/requests|debug/default|elmah[.]axd'
     '|trace[.]axd)($|[/.])|^/+(info|i|test)[.]php$',
     1, 6, 'asks for a debugging page that this site does not serve: {example}'),
    ('project file', 'probe',
     '^/+((app|api|config)/)?(config|configuration|settings|secrets|credentials|database|parameters|appsettings'
     '|docker-compose|composer)[.](inc[.]php|php|ya?ml|ini|json|lock|py)$',
     1, 5, 'asks for a settings file that this site does not serve: {example}'),
    ('database console', 'probe',
     '/(php-?my-?admin([-_.]?([0-9][^/]*|old)?)|pma[0-9]*|myadmin|mysqladmin|sqladmin|dbadmin|sqlmanager|phppgadmin'
     '|sqlitemanager|adminer)(/|$|[.]php)',
     1, 8, 'looks for a database console that is not there: {example}'),
    ('WordPress', 'probe',
     '/(wp-login|xmlrpc)[.]php|/wp-admin(/|$)|/wlwmanifest[.]xml|/wp-(content|includes)/.*[.](php|txt)$',
     1, 5, 'looks for a part of WordPress that this site does not serve: {example}'),
    ('other admin page', 'probe',
     '^/+(administrator(/|$)|admin[.]php|bitrix/admin|components/com_|user/register$|downloader/$)'
     '|/f?ckeditor/.*(connectors|upload)|/(uploadify|elfinder|kcfinder)[/.]',
     1, 5, 'looks for an admin or upload page that this site does not serve: {example}'),
    ('server or device', 'probe',
     '^/+(cgi-bin|cgi|manager/html|jmx-console|solr|geoserver|owa|ecp|remote/login|dana-na|[+]csco[et][+]'
     '|global-protect|goform|webui|containers/json|v2/_catalog)(/|$)|/awstats[.]pl',
     1, 5, 'looks for software that this site does not run: {example}'),
    ('path traversal', 'attack', '([.][.]/+){3}|/etc/(passwd|shadow)|/proc/self/|win[.]ini|[=/][.][.]/.*wp-config',
     1, 8, 'tries to read the server''s files through {example}'),
    ('SQL injection', 'attack',
     'union( |/[*][*]/)+(all( |/[*][*]/)+)?select|(sleep|benchmark)[(][0-9]|waitfor delay|extractvalue[(]'
     '|''[ )]*(or|and) +''?[0-9a-z]+''? *=',
     1, 8, 'tries SQL injection at {example}'),
    ('code injection', 'attack',
     '[$][{]jndi|<[?]php|php://|allow_url_include|<script|[;|`] *(wget|curl) |/bin/(ba)?sh|invokefunction',
     1, 8, 'tries to inject code at {example}'),
    ('missing script', 'missing', script, 1, 1.5, 'asks for a script that is not there: {example}'),
    ('missing scripts', 'missing', script, 3, 5, 'asks for {n} different scripts that are not there'),
    ('search for scripts', 'missing', script, 10, 3, 'misses more scripts than dead links would explain'),
    ('login flood', 'login', login, 5, 4, 'posts {n} times to a login such as {example}, and never gets in'),
    ('slow guessing', 'login', login, 100, 5, 'keeps trying {example}, and never goes on to the site'),
    ('password guessing', 'login rate', login, 20, 5, 'tries {example} {n} times a visit'),
    ('endless guessing', 'login rate', login, 50, 3, 'keeps at the login for longer than a person would'),
    ('only the login', 'only login', login, 1, 1.5, 'gets no page but the login or the home page'),
    ('hammers the login', 'only login', login, 30, 2, 'makes {n} requests to the login'),
    ('blind login', 'blind login', login, 1, 3, 'posts to {example} without coming from a form'),
    ('robots.txt', 'path', '^/robots[.]txt$', 1, 1.5, 'asks for robots.txt'),
    ('file for programs', 'path', '^/((app-)?ads[.]txt|sellers[.]json|llms[.]txt|([.]well-known/)?security[.]txt)$',
     1, 3, 'asks for a file that is meant for programs: {example}'),
    ('forged agent', 'agent', '^(["''=]|\\"|user-agent)|mozlila|bulid|moblie', 1, 4,
     'misspells the user agent of a browser'),
    ('code in the agent', 'agent', '<[?]php|[$][{]|[(][)] *[{]|<script|jdatabasedriver', 1, 8,
     'sends code as its user agent'),
    ('unclear agent', 'unclear agent', NULL, 1, 1, 'names neither a browser nor a bot as its user agent'),
    ('changing agents', 'agents', NULL, 8, 4.5,
     'is one of {n} user agents at its address, and hardly any of them browses'),
    ('old browser', 'browser age', NULL, 6, 2.5, 'claims a browser that had been outdated for about {n} years'),
    ('only errors', 'errors', NULL, 3, 3, 'gets nothing but errors, in {n} requests'),
    ('bare posts', 'bare posts', NULL, 1, 1.5, 'posts data, yet loads no image, style or script'),
    ('bare pages', 'bare pages', NULL, 8, 2.5, 'reads page after page, with no referrer and none of their assets'),
    ('bulk', 'bulk', NULL, 20, 3, 'fetches {n} different URLs with no referrer, style or script'),
    ('large bulk', 'bulk', NULL, 200, 4, 'fetches URLs by the hundred, as no reader does'),
    ('group', 'group', NULL, 10, 4, 'is one of {n} addresses that make a few like requests each, with no referrer'),
    ('false crawler', 'false crawler', NULL, 1, 4, 'claims to be a crawler, but does what no crawler does: {example}'),
    ('hostile crawler', 'hostile crawler', NULL, 1, 6, 'does too little else to be a crawler that followed a bad link'),
    ('wrong address', 'wrong address', NULL, 1, 8, 'claims to be {example}, but its address is not that crawler''s'),
    ('signed in', 'signed in', login, 1, -3, 'logs in, and goes on to use the site'),
    ('assets', 'assets', NULL, 1, -1.5, 'loads an image, style or script for a page'),
    ('pages with assets', 'pages with assets', NULL, 2, -3, 'loads pages with their assets'),
    ('icon', 'icon', NULL, 1, -3, 'loads the site''s icon along with other assets'),
    ('links', 'links', NULL, 2, -1, 'follows links from page to page')
    ) AS rules
$body$;

-- Not _acts_as: a superuser acts as every role, and another role's rules must not change its results.
SELECT spoor._protect_table('spoor._bot_rules', 'owner = current_user', 'owner = current_user');

CREATE OR REPLACE VIEW spoor.bot_rules WITH (security_barrier) AS
SELECT DISTINCT ON (rules.name) rules.*
FROM (
    SELECT name, test, pattern, at_least, weight, reason, FALSE AS built_in
    FROM spoor._bot_rules
    WHERE owner = current_user
    UNION ALL
    SELECT name, test, pattern, at_least, weight, reason, TRUE AS built_in FROM spoor._built_in_bot_rules()
) AS rules
ORDER BY rules.name, rules.built_in;
COMMENT ON VIEW spoor.bot_rules IS 'The rules of evidence about visitors: the built-in ones, and your own.';
GRANT SELECT ON spoor.bot_rules TO public;

CREATE OR REPLACE FUNCTION spoor.set_bot_rule(
    name text, test text DEFAULT NULL, pattern text DEFAULT NULL, weight double precision DEFAULT NULL,
    at_least integer DEFAULT NULL, reason text DEFAULT NULL
)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
#variable_conflict use_variable
DECLARE
    earlier spoor.bot_rules := (SELECT r FROM spoor.bot_rules r WHERE r.name = name);
    matches text;
BEGIN
    PERFORM spoor._require(length(name) BETWEEN 1 AND 200, 'a rule needs a name of 1 to 200 characters');
    test := spoor._choice('test', coalesce(test, earlier.test, 'path'), ARRAY(SELECT t.test FROM spoor._bot_tests() t));
    matches := (SELECT t.matches FROM spoor._bot_tests() t WHERE t.test = test);
    pattern := coalesce(regexp_replace(pattern, '^[(][?]i[)]', ''),
                        CASE WHEN matches IS NOT NULL THEN earlier.pattern END);
    PERFORM spoor._require((pattern IS NULL) = (matches IS NULL) AND pattern IS DISTINCT FROM '', format(
        'the test %L %s', test, CASE WHEN matches IS NULL THEN 'takes no pattern' ELSE 'needs a pattern' END));
    PERFORM '' ~* ('(?w)' || pattern);  -- Refuses a malformed one now, and not at the next analysis.
    DELETE FROM spoor._bot_rules r WHERE r.owner = current_user AND r.name = name;
    INSERT INTO spoor._bot_rules (name, test, pattern, at_least, weight, reason) VALUES (
        name, test, pattern, spoor._in_range('at_least', coalesce(at_least, earlier.at_least, 1), 1, 1e9),
        spoor._in_range('weight', coalesce(weight, earlier.weight, 5), -20, 20),
        coalesce(reason, CASE WHEN test = earlier.test THEN earlier.reason END,
                 format('meets the rule "%s"%s', name, CASE WHEN matches IS NOT NULL THEN ': {example}' END)));
END
$$;
COMMENT ON FUNCTION spoor.set_bot_rule IS
'Adds a rule of evidence for the current role, or changes one of spoor.bot_rules: what is not given stays.
pattern is a regular expression that ignores case. weight is added to the log odds of a bot: 3 makes a
suspect, 8 is enough to block, a negative one speaks for a person, and 0 switches the rule off.';

CREATE OR REPLACE FUNCTION spoor.drop_bot_rule(name text)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    DELETE FROM spoor._bot_rules r WHERE r.owner = current_user AND r.name = drop_bot_rule.name;
    IF NOT FOUND THEN
        RAISE undefined_object USING
            MESSAGE = format('you have set no rule %L', name),
            HINT = 'To switch a built-in rule off, call spoor.set_bot_rule with weight => 0.';
    END IF;
END
$$;
COMMENT ON FUNCTION spoor.drop_bot_rule IS 'Drops a rule of your own, or undoes your change to a built-in one.';

-- A work table of the rules in force, less those that `skipped` names by their name or their test.
-- The tests of logins are one `family`. Rules of one family with one pattern share a `matcher`, and so their hits.
CREATE OR REPLACE FUNCTION spoor._active_bot_rules(skipped text[])
RETURNS regclass
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM spoor._choice('rule or test', wanted, ARRAY(
        SELECT name FROM spoor.bot_rules UNION SELECT test FROM spoor._bot_tests() ORDER BY 1))
    FROM unnest(skipped) AS wanted;
    RETURN spoor._work_table(format($sql$
        SELECT *, dense_rank() OVER (ORDER BY family, pattern)::integer AS matcher
        FROM spoor.bot_rules JOIN spoor._bot_tests() USING (test),
             LATERAL (SELECT CASE WHEN test ~ 'login|signed in' THEN 'login' ELSE test END) AS families (family)
        WHERE weight <> 0 AND NOT ARRAY[name, test] && %L::text[]
    $sql$, coalesce(skipped, '{}')));
END
$$;
