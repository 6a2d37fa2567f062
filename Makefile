PYTHON ?= python3
BIN := .venv/bin
OUT ?= results

PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist worksteal
QUICK_TESTS := tests/stats tests/datasets tests/benchmarks tests/results tests/validity/test_known_models.py

.PHONY: run run-all lint check test test-slow test-all lab

run: .venv/installed
	@$(BIN)/vlbias run 01 03 05 06 08 --profile quick --out "$(OUT)"

run-all: .venv/installed
	@$(BIN)/vlbias run --profile quick --out "$(OUT)"

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports

check: lint
	$(PYTEST) -m "not slow and not heavy" $(QUICK_TESTS)

test: lint
	$(BIN)/mypy
	$(PYTEST) -m "not slow"

test-slow: .venv/installed-dev
	$(PYTEST) -m slow

test-all: test test-slow

lab: .venv/installed
	$(BIN)/pip install --quiet --editable ".[lab]"
	$(BIN)/jupyter lab notebooks

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "vlbias needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	@echo "Installing into .venv (several minutes the first time: torch is large)"
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	@echo "Installing into .venv (several minutes the first time: torch is large)"
	$(BIN)/pip install --quiet --editable ".[dev]"
	@touch $@ .venv/installed
