PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
OLDEST := $(VENV)/oldest
# The two workers fill a laptop's cores, so the threads of BLAS would only spin.
PYTEST := OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

# The requirement by which `make deep` installs torch, as in TORCH=torch==2.13.0
TORCH ?= torch

.PHONY: demo deep test test-slow test-oldest lint

demo: $(VENV)/.has-product
	$(BIN)/taxokern demo

# Adds the pretrained backbones, whose tests are skipped otherwise. torch can take gigabytes.
deep: | $(BIN)/python
	$(BIN)/python -m pip install --quiet "$(TORCH)"
	$(BIN)/python -m pip install --quiet --editable ".[deep]"

test: $(VENV)/.has-test
	$(PYTEST) -m "not slow"

# Backbones, clusters, browsers, large fits, the examples and scikit-learn's estimator checks.
test-slow: $(VENV)/.has-test
	$(PYTEST) -m slow

# All tests on the oldest version of each dependency that pyproject.toml allows.
test-oldest: | $(BIN)/python
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(OLDEST)
	$(BIN)/uv pip compile --quiet --python $(OLDEST) --resolution lowest-direct --no-deps \
		--extra cluster --extra deep pyproject.toml -o $(OLDEST)/pins.txt
	$(BIN)/uv pip install --quiet --python $(OLDEST) -r $(OLDEST)/pins.txt --editable ".[test]"
	$(PYTEST:$(BIN)/%=$(OLDEST)/bin/%)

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
