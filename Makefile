PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test validate bench

demo: .venv/installed
	$(BIN)/merganser infer examples/spritz-style.h5 --out runs/demo --force

test: .venv/installed-for-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest

# REFERENCE is a folder of independent data and results, KEEP a folder for long runs, and ONLY a
# pytest -k expression; see docs/validation.md.
validate: .venv/installed-for-tests
	$(if $(ONLY),,$(BIN)/pytest tests -m slow)
	$(BIN)/pytest validation -s -o addopts= $(if $(REFERENCE),--reference=$(REFERENCE)) \
		$(if $(KEEP),--keep=$(KEEP)) $(if $(ONLY),-k "$(ONLY)")

bench: .venv/installed
	$(BIN)/python -m benchmarks.main_job $(FILES)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/installed-for-tests: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[test]'
	touch $@ .venv/installed
