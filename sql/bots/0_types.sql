-- Private types. They hold no stored data, so they are made anew with the functions that use them.

-- The work tables that the log is read into.
DROP TYPE IF EXISTS spoor._bot_log CASCADE;
CREATE TYPE spoor._bot_log AS (
    urls regclass,      -- url, page, text: each distinct URL, with its query string
    pages regclass,     -- page, path, event, type: each distinct path, without it
    requests regclass,  -- each request as numbers, with its place among its visitor's
    visitors regclass   -- who each actor is and what it does; later, with the evidence
);

-- A model's own parameters. `signs` holds the share of people that show each sign of verdicts.sql.
DROP TYPE IF EXISTS spoor._bot_model CASCADE;
CREATE TYPE spoor._bot_model AS (
    slope double precision,
    intercept double precision,
    prior double precision,
    signs jsonb
);
