-- A role's own rules of evidence. The built-in ones are in sql/bots/rules.sql, so that releases can mend them.
CREATE TABLE spoor._bot_rules (
    owner name NOT NULL DEFAULT current_user,
    name text NOT NULL,
    test text NOT NULL,
    pattern text,
    at_least integer NOT NULL CHECK (at_least >= 1),
    weight double precision NOT NULL CHECK (weight BETWEEN -20 AND 20),
    reason text NOT NULL,
    PRIMARY KEY (owner, name)
);
