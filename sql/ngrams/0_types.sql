-- Private types, made anew with the functions that use them.

-- A version's smoothing. Every kind has one form. An n-gram that was seen r times, in a context that was
-- seen c times with t distinct followers, of which the rarest was seen m times, has the probability
--
--     (scale * r - discount[r]) / (c + per_follower * t + reserve[m]) + mixed * its probability one order down
--
-- Each array's first subscript is the n-gram's size. In the second, 6 stands for six or more.
DROP TYPE IF EXISTS spoor._ngram_model CASCADE;
CREATE TYPE spoor._ngram_model AS (
    version_id bigint,
    size integer,
    outcomes double precision,   -- the known events, the end of a sequence, and the unknown event
    scale double precision [],
    discount double precision [],
    per_follower double precision [],
    reserve double precision [],
    mixed double precision
);

-- Unlike plain arrays, these can differ in length within one array.
DROP TYPE IF EXISTS spoor._gram CASCADE;
CREATE TYPE spoor._gram AS (tokens integer []);

DROP TYPE IF EXISTS spoor._context CASCADE;
CREATE TYPE spoor._context AS (tokens integer [], needs_backoff boolean);
