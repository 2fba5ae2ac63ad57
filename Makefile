PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test validate examples bench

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

# Each example runs outside the checkout's environment, from a wheel.
examples: | $(BIN)/python
	$(BIN)/python -m pip wheel --quiet --no-deps --wheel-dir build/wheel .
	$(PYTHON) -m venv build/examples
	build/examples/bin/pip install --quiet --force-reinstall --no-deps build/wheel/*.whl
	build/examples/bin/pip install --quiet "$$(ls build/wheel/*.whl)[examples]"
	set -e; for example in $(or $(ONLY:%=examples/%.py),examples/*.py); do \
		echo $$example; build/examples/bin/python $$example; done

# REFERENCE is as above, and ONLY one part; see docs/performance.md.
bench: build/bench/installed
	build/bench/bin/python -m benchmarks $(REFERENCE:%=--reference=%) $(ONLY:%=--only=%)

# PyTorch comes first, so that sbi does not pick another build of it.
build/bench/installed: pyproject.toml
	$(PYTHON) -m venv build/bench
	build/bench/bin/pip install --quiet torch==2.13.0
	build/bench/bin/pip install --quiet --editable '.[bench]'
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/installed-for-tests: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[test]'
	touch $@ .venv/installed
