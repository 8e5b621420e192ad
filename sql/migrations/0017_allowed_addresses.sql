-- The addresses and networks that a role never wants on a block list.
CREATE TABLE spoor._allowed_addresses (
    owner name NOT NULL DEFAULT current_user,
    network cidr NOT NULL,
    note text,
    PRIMARY KEY (owner, network)
);
