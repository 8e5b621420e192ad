-- Finds the events that come before a given one.
CREATE INDEX ON spoor._ngrams (version_id, token) WHERE cardinality(gram) = 2;
