"""Readers turn the lines of a log into events. They need no database."""
