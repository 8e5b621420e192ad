"""The report, and the files written beside it."""
