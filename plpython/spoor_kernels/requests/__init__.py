"""A web server's requests, joined to the statements of a query log."""
