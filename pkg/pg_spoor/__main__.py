"""Lets `python -m pg_spoor` stand for `spoor`."""

from pg_spoor.cli import main

main()
