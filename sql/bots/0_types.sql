-- Private types. They hold no stored data, so they are made anew with the functions that use them.

-- The work tables that the log is read into.
DROP TYPE IF EXISTS spoor._bot_log CASCADE;
CREATE TYPE spoor._bot_log AS (
    urls regclass,      -- url, page, text: each distinct URL, with its query string
    pages regclass,     -- page, path, event, type: each distinct path, without it
    requests regclass,  -- each request as numbers, with its place among its visitor's
    visitors regclass   -- who each actor is and what it does; later, with the evidence
);

-- The work tables from which the rules' tests are counted.
DROP TYPE IF EXISTS spoor._rule_matches CASCADE;
CREATE TYPE spoor._rule_matches AS (
    rules regclass,  -- the rules in force
    hits regclass,   -- what each visitor got for the URLs that a rule's pattern matches
    paths regclass,  -- whether the site has each path that a probe asks for
    uses regclass    -- what else the visitors with such hits were served
);

DROP TYPE IF EXISTS spoor._test_count CASCADE;
CREATE TYPE spoor._test_count AS (test text, n bigint);

-- A model's own parameters. `signs` holds the share of people that show each sign of verdicts.sql.
DROP TYPE IF EXISTS spoor._bot_model CASCADE;
CREATE TYPE spoor._bot_model AS (
    slope double precision,
    intercept double precision,
    prior double precision,
    signs jsonb
);
