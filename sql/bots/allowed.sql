-- A role's allow list.

-- As with the rules, a superuser sees only its own rows, so that another role cannot change its block list.
SELECT spoor._protect_table('spoor._allowed_addresses', 'owner = current_user', 'owner = current_user');

CREATE OR REPLACE VIEW spoor.allowed_addresses WITH (security_barrier) AS
SELECT network, note FROM spoor._allowed_addresses
WHERE owner = current_user;
COMMENT ON VIEW spoor.allowed_addresses IS 'The addresses and networks that you keep off every block list.';
GRANT SELECT ON spoor.allowed_addresses TO public;

CREATE OR REPLACE FUNCTION spoor.allow_address(network inet, note text DEFAULT NULL)
RETURNS void
LANGUAGE sql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
    SELECT spoor._require(network IS NOT NULL, 'network must not be NULL');
    INSERT INTO spoor._allowed_addresses (network, note) VALUES (network::cidr, note)
    ON CONFLICT (owner, network) DO UPDATE SET note = excluded.note;
$$;
COMMENT ON FUNCTION spoor.allow_address IS
'Keeps an address, or a network such as 192.0.2.0/24, off the current role''s block lists from now on.';

CREATE OR REPLACE FUNCTION spoor.drop_allowed_address(network inet)
RETURNS void
LANGUAGE plpgsql VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    DELETE FROM spoor._allowed_addresses a
    WHERE a.owner = current_user AND a.network = drop_allowed_address.network::cidr;
    IF NOT FOUND THEN
        RAISE undefined_object USING
            MESSAGE = format('%s is not on your allow list', network),
            HINT = 'spoor.allowed_addresses has the entries.';
    END IF;
END
$$;
COMMENT ON FUNCTION spoor.drop_allowed_address IS 'Takes an entry off the allow list.';
