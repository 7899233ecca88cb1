PYTHON ?= python3
VENV ?= .venv
# Many tests wait on servers and subprocesses, so three workers help even on two cores.
TEST_WORKERS ?= 3
# Two peers of the benchmarks, implicit and scikit-surprise, have no build for Python 3.15.
PEER_PYTHON ?= python3.14
PEER_VENV := .venv-peers
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: run run-mongodb test durability lint api-docs bench-setup clean

run: $(VENV)/.app
	$(BIN)/recommendare-tui

run-mongodb: $(VENV)/.app
	$(BIN)/recommendare mongod -- $(BIN)/recommendare-tui

test: $(VENV)/.dev
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses $(TEST_WORKERS) --dist worksteal --cov

durability: $(VENV)/.dev
	RECOMMENDARE_TEST_LONG=1 $(BIN)/pytest tests/durability --capture=no --durations=10

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

api-docs: $(VENV)/.app
	$(BIN)/python docs/generate_api.py

bench-setup: $(VENV)/.app $(PEER_VENV)/.installed

clean:
	rm -rf $(VENV) $(PEER_VENV)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 15) and "Python 3.15 or newer is needed: make PYTHON=python3.15")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.app: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing Recommendare into $(VENV) ..."
	$(INSTALL) .
	@touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[dev]'
	@touch $@

$(PEER_VENV)/.installed: benchmarks/peers/requirements.txt
	$(PEER_PYTHON) -m venv $(PEER_VENV)
	$(PEER_VENV)/bin/python -m pip install --quiet --requirement $<
	@touch $@
