-- A local job runs only by `spoor jobs run --local`, never on the server itself.
ALTER TABLE spoor._jobs ADD local boolean NOT NULL DEFAULT FALSE;
