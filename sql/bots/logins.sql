-- Guessing passwords. A login is a guess only if the client never goes on to use the site.

-- A work table of (visitor, name, n, example, is_offence) for the tests of logins.
--
-- A form answers a wrong password with 200, so any post to it may have failed. An API says so by its status, and so
-- does whatever an app calls. XML-RPC is both login and API: answers of many sizes show that its client got in.
-- An answer that says to try again, later or elsewhere, has judged no password. A redirect may mean that it was right,
-- so such posts count only by their rate, and only if they come faster than a monitor's one a minute.
-- A client that made much use of the site before is a customer whose password has changed.
-- Failures add up over an address, so that changing the agent hides none.
CREATE OR REPLACE FUNCTION spoor._login_counts(log spoor._bot_log, matches spoor._rule_matches)
RETURNS regclass
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._work_table(spoor._fill($sql$
        WITH totals AS (
            SELECT visitor, matcher, sum(times) AS asked,
                   coalesce(sum(times) FILTER (WHERE is_post), 0) AS posted,
                   coalesce(sum(times) FILTER (WHERE is_post AND is_served), 0) AS answered,
                   coalesce(sum(times) FILTER (WHERE is_post AND is_referred), 0) AS from_form,
                   coalesce(sum(times) FILTER (WHERE is_post AND status IN (302, 303)), 0) AS sent_on,
                   coalesce(sum(times) FILTER (WHERE is_post AND (status IN (307, 308) OR status > 500)), 0) AS put_off,
                   count(DISTINCT floor(ln(bytes))) FILTER (WHERE is_post AND is_served AND bytes > 0) AS sizes,
                   min(place) FILTER (WHERE is_post) AS first_post, bool_or(status NOT IN (404, 410)) AS is_there,
                   coalesce(min(example) FILTER (WHERE is_post), min(example)) AS example
            FROM {hits} WHERE family = 'login' GROUP BY visitor, matcher
        ), tries AS MATERIALIZED (
            SELECT *, (last_use > first_post) IS TRUE AS goes_on, posted - put_off - CASE
                WHEN is_app OR sizes >= 4 OR example ~* '/(?:api|auth|rest|v[0-9]+|_matrix)/' THEN answered ELSE 0 END
                AS tries, CASE WHEN active_seconds > 50 * posted THEN sent_on ELSE 0 END AS polls
            FROM totals LEFT JOIN {uses} USING (visitor) JOIN (
                SELECT visitor, requests, visits, active_seconds, code, browses, is_app, has_account, changes_referrer,
                       site_has_assets, site_has_referrers, CASE WHEN proxy IS NULL THEN address END AS own_address
                FROM {visitors}
            ) AS visitors USING (visitor)
        ), counts AS MATERIALIZED (
            SELECT visitor, name, test, at_least, example, own_address, n FROM tries JOIN {rules} USING (matcher),
            LATERAL (SELECT CASE
                WHEN test = 'signed in' THEN CASE
                    WHEN sent_on > 0 AND from_form > 0 AND goes_on AND changes_referrer THEN posted END
                WHEN goes_on OR uses >= 20 OR reads_by_link OR browses OR code > 0 OR has_account THEN 0
                WHEN test = 'login rate' THEN (tries - polls) / visits
                WHEN is_app THEN 0
                WHEN test = 'login' THEN tries - sent_on
                WHEN last_use IS NOT NULL THEN 0
                WHEN test = 'only login' THEN CASE WHEN site_has_assets AND is_there OR tries >= 5 THEN asked END
                WHEN posted = requests THEN tries
                WHEN site_has_referrers THEN tries - from_form END) AS counted (n)
            WHERE n >= CASE test WHEN 'login' THEN 1 ELSE at_least END
        ), addresses AS (
            SELECT name, own_address, sum(n)::bigint AS failures FROM counts
            WHERE test = 'login' AND own_address IS NOT NULL GROUP BY name, own_address
        )
        SELECT visitor, name, coalesce(failures, n) AS n, example,
               test IN ('login', 'login rate', 'blind login') AS is_offence
        FROM counts LEFT JOIN addresses USING (name, own_address)
    $sql$, 'hits', matches.hits::text, 'uses', matches.uses::text, 'visitors', log.visitors::text,
    'rules', matches.rules::text))
$$;
