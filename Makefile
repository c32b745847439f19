PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint

demo: .venv/has-mpich
	mkdir -p build
	$(BIN)/mpirun -n 2 $(BIN)/python examples/demo.py build/demo-store
	rm -r build/demo-store

test: .venv/has-dev
	$(BIN)/pytest -n 2 --dist loadfile

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	shellcheck .ci/run launch/*.sh

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --compile --editable '.[mpich,$*]'
	$(BIN)/python -m compileall -q distsparse
	touch $@
