"""The report on an access log."""
