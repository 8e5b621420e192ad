"""Puts pg_spoor into a database, takes it out, and checks what a server offers."""
