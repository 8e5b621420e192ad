# After `make lint` has filled .venv: pre-commit install
repos:
  - repo: local
    hooks:
      - id: lint
        name: make lint
        entry: make lint
        language: system
        pass_filenames: false
        types_or: [python, sql]
