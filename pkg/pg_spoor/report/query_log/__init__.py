"""The report on a query log, or on a table of statements."""
