PYTHON ?= python3
BIN := .venv/bin
MARKS := not slow

# The tests start many interpreters, and each would otherwise compile every module that it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-all pytest test-lowest lint bench docs

demo: .venv/installed
	$(BIN)/countfit demo

test: .venv/installed-dev
	$(MAKE) --no-print-directory -j 2 lint pytest

test-all: .venv/installed-dev
	$(MAKE) --no-print-directory test MARKS=

pytest: .venv/installed-dev
	$(BIN)/pytest -q -n 2 -m "$(MARKS)"

# The tests, with each dependency at the lowest version that pyproject.toml allows.
test-lowest: .venv/installed-dev
	$(BIN)/uv venv -q --clear --python $(BIN)/python .venv-lowest
	$(BIN)/uv pip compile -q pyproject.toml --all-extras --resolution lowest-direct --no-deps --only-binary :all: \
		--python .venv-lowest/bin/python -o .venv-lowest/floors.txt
	$(BIN)/uv pip install -q --python .venv-lowest/bin/python -e ".[all]" --group dev -c .venv-lowest/floors.txt
	.venv-lowest/bin/pytest -q -n 2

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-dev
	$(BIN)/python -m benchmarks $(ONLY)

# The manual and the API reference, in site/. Any warning fails the build.
docs: .venv/installed-docs
	$(BIN)/mkdocs build --strict

$(BIN)/python:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q "pip>=25.1"

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q --no-compile -e ".[all]" --group dev
	touch $@

.venv/installed-docs: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q --group docs
	touch $@
