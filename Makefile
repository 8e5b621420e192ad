PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup demo check test test-debian test-sql-only lint

setup: .venv/.installed

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	touch $@

.venv/.installed-dev: .venv/.installed
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@

demo: setup
	$(BIN)/spoor demo

check: lint
	$(MAKE) test TESTS='-m "not slow"'

test: .venv/.installed-dev
	$(BIN)/pytest -n 2 $(TESTS)

test-debian:
	SPOOR_TEST_PROGRAMS=/usr/lib/postgresql/15/bin $(MAKE) test

test-sql-only:
	SPOOR_TEST_SQL_ONLY=1 $(MAKE) test

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/sqlfluff lint --processes 2 sql
	$(BIN)/python tests/lint_sql.py
