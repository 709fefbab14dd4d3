PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# The requirement by which `make deep` installs torch, as in TORCH=torch==2.13.0
TORCH ?= torch

.PHONY: demo deep test lint

demo: $(VENV)/.has-product
	$(BIN)/taxokern demo

# Adds the pretrained backbones, whose tests are skipped otherwise. torch can take gigabytes.
deep: | $(BIN)/python
	$(BIN)/python -m pip install --quiet "$(TORCH)"
	$(BIN)/python -m pip install --quiet --editable ".[deep]"

test: $(VENV)/.has-test
	$(BIN)/pytest

lint: $(VENV)/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-product: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
