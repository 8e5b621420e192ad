"""The report on a table of events."""
