"""Borrows the embedded server to compute for a database that has no PL/Python."""
