PYTHON ?= python3
BIN := .venv/bin

# Without compiled files, every command that a test or a benchmark starts compiles the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test bench

demo: .venv/installed
	$(BIN)/yieldstream demo

test: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright
	$(BIN)/pytest -q -n 3

bench: .venv/installed-dev
	$(BIN)/python -m benchmarks $(ONLY)

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -qq "pip>=25.1"
	$(BIN)/python -m pip install -qq -e .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/python -m pip install -qq -e ".[can,cluster,review]" --group dev
	touch $@
