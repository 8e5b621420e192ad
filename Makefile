PYTHON ?= python3
BIN := .venv/bin
MARKS := not public_data

.PHONY: setup demo check test test-public test-debian test-sql-only lint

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
	$(MAKE) test MARKS='not (slow or python or public_data)'

test: .venv/.installed-dev
	$(BIN)/pytest -n 2 -m '$(MARKS)' $(TESTS)

test-public:
	$(MAKE) test MARKS=public_data

test-debian:
	SPOOR_TEST_PROGRAMS=/usr/lib/postgresql/15/bin $(MAKE) test MARKS=

test-sql-only:
	SPOOR_TEST_SQL_ONLY=1 $(MAKE) test MARKS=

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/sqlfluff lint --processes 2 sql
	$(BIN)/python tests/lint_sql.py
