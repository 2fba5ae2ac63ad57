VERSION := $(shell cat .python-version)
PYTHON ?= python$(VERSION)
BIN := .venv/bin
# BBHx has no wheels for a later Python.
BBHX_PYTHON ?= python3.13

# $(call environment,folder,interpreter) makes an empty one.
environment = @$(2) -c '' 2>/dev/null || { echo "$(2) is missing. Get it with \
	'uv python install $(2:python%=%)', or from python.org." >&2; exit 1; }; $(2) -m venv --clear $(1)

.PHONY: demo test validate examples bench

demo: .venv/installed
	$(BIN)/merganser infer examples/spritz-style.h5 --out runs/demo --force

# mypy takes minutes on one core, so it runs beside the tests.
test: .venv/installed-for-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy & types=$$!; $(BIN)/pytest --numprocesses 2 --dist loadfile; \
		tests=$$?; wait $$types && exit $$tests

# REFERENCE is a folder of independent data and results, KEEP a folder for long runs, and ONLY a
# pytest -k expression; see docs/validation.md.
validate: .venv/installed-for-tests
	$(if $(ONLY),,$(BIN)/pytest tests -m slow)
	$(BIN)/pytest validation -s -o addopts= $(if $(REFERENCE),--reference=$(REFERENCE)) \
		$(if $(KEEP),--keep=$(KEEP)) $(if $(ONLY),-k "$(ONLY)")

# Each example runs from a wheel, outside the checkout's environment. Eryn needs an older NumPy,
# so its example has an environment of its own. ONLY names one example.
EXAMPLES := $(or $(ONLY:%=examples/%.py),$(wildcard examples/*.py))
extra = $(if $(findstring eryn,$(1)),eryn,examples)
examples: $(foreach example,$(EXAMPLES),build/$(call extra,$(example))/installed)
	set -e; $(foreach example,$(EXAMPLES),build/$(call extra,$(example))/bin/python $(example);)

build/examples/installed build/eryn/installed: build/%/installed: pyproject.toml .python-version \
		$(shell find src -type f -not -name '*.pyc')
	$(call environment,$(@D),$(PYTHON))
	$(@D)/bin/pip install --quiet '.[$*]'
	touch $@

# REFERENCE is as above, and ONLY one part; see docs/performance.md.
PEERS_likelihoods := bbhx
PEERS_sampling := bbhx
PEERS_flows := sbi
PEERS := $(if $(ONLY),$(PEERS_$(ONLY)),bbhx sbi)
bench: .venv/installed-for-tests $(PEERS:%=build/peers/%/installed)
	$(BIN)/python -m benchmarks $(REFERENCE:%=--reference=%) $(ONLY:%=--only=%)

build/peers/bbhx/installed: export PYENV_VERSION := 3.13
build/peers/%/installed: benchmarks/peers/%.txt
	$(call environment,$(@D),$(if $(filter bbhx,$*),$(BBHX_PYTHON),$(PYTHON)))
	$(@D)/bin/pip install --quiet --requirement $<
	touch $@

.venv/pyvenv.cfg: .python-version
	$(call environment,.venv,$(PYTHON))

.venv/installed: pyproject.toml .venv/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/installed-for-tests: pyproject.toml .venv/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --editable '.[test]'
	touch $@ .venv/installed
