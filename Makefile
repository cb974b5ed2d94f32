# Needs Python 3.11 or later. Each target first sets up what it needs in $(VENV).
PYTHON ?= python3
VENV ?= .venv
PYTEST_ARGS ?= -n 2
BIN := $(VENV)/bin

.PHONY: demo test lint format clean

demo: $(VENV)/.installed-cli
	$(BIN)/python -m gpuforest demo

test: $(VENV)/.installed-test
	$(BIN)/python -m pytest $(PYTEST_ARGS)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(VENV)/.installed-dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

clean:
	rm -rf .venv build dist *.egg-info

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

# The stem names an extra of pyproject.toml.
$(VENV)/.installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[$*]'
	@touch $@
