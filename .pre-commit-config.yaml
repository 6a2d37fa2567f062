# After `make test` has made .venv: pre-commit install
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: .venv/bin/ruff check --fix
        language: system
        types_or: [python, jupyter]
      - id: ruff-format
        name: ruff format
        entry: .venv/bin/ruff format
        language: system
        types_or: [python, jupyter]
      - id: clear-outputs
        name: clear notebook outputs
        entry: .venv/bin/jupyter nbconvert --clear-output --inplace
        language: system
        types: [jupyter]
