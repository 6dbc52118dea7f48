PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
KILLS ?= 2000
NIGHTS ?= 2

# A prefix with the newest Python, and so the newest SQLite, and the newest PostgreSQL.
NEWEST ?= $(abspath $(VENV)-programs)

.PHONY: demo environments test test-all test-sdks test-versions soak fuzz bench screenshot docs lint format clean

demo: $(VENV)/.demo  ## Have `planstore run` work through a plan, kill it, and run it again.
	@rm -rf build/demo
	@$(BIN)/python examples/demo.py build/demo

test: $(VENV)/.dev  ## Run the quick tests. ARGS="-k name" goes to pytest.
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -n auto $(ARGS)

# The long forms share no compiled SQL between engines, so that one run leaves SQLAlchemy as it is.
test-all: test test-sdks test-versions  ## Also the slow tests, the SDKs, other versions, and the long forms.
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -n auto -m "slow and not long"
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -n auto -m long --compile-anew

environments: $(VENV)-sdks/.ready $(VENV)-lowest/.ready $(VENV)-newest/.ready

# Threads inherit their context in the second run, as they do on every free-threaded Python.
test-versions: $(VENV)-lowest/.ready $(VENV)-newest/.ready
	PYTHONDONTWRITEBYTECODE= $(VENV)-lowest/bin/pytest -n auto -m "not long" $(ARGS)
	PYTHONDONTWRITEBYTECODE= PYTHON_THREAD_INHERIT_CONTEXT=1 PLANSTORE_TEST_PROGRAMS=$(NEWEST)/bin \
		$(VENV)-newest/bin/pytest -n auto -m "not long" $(ARGS)

test-sdks: $(VENV)-sdks/.ready  ## Run the agent SDKs themselves, against scripted models.
	PYTHONDONTWRITEBYTECODE= $(VENV)-sdks/bin/pytest -n auto -m "not long" tests/sdks $(ARGS)

soak: $(VENV)/.dev  ## Signal supervisors and writers KILLS times, and live through NIGHTS bad nights.
	SOAK_KILLS=$(KILLS) SOAK_NIGHTS=$(NIGHTS) $(BIN)/pytest -n 2 -rP --timeout 0 -m "not long" tests/soak $(ARGS)

fuzz: $(VENV)-fuzz/.ready  ## Fuzz each plan reader for some minutes. ARGS picks readers and time.
	PYTHONPATH=tests $(VENV)-fuzz/bin/python tests/formats/fuzz.py $(ARGS)

bench: $(VENV)-bench/.ready  ## Measure beside the peers. ARGS="--quick" or names pick parts.
	PYTHONPATH=tests $(VENV)-bench/bin/python benchmarks/run.py $(ARGS)

screenshot: $(VENV)/.dev  ## Make the README's picture again. It needs Chromium.
	PYTHONPATH=tests $(BIN)/python scripts/screenshot.py $(ARGS)

docs: $(VENV)-docs/.ready  ## Build the reference from the docstrings, into build/reference.
	$(VENV)-docs/bin/sphinx-build --quiet --fail-on-warning docs/api build/reference
	@echo "Open build/reference/index.html"

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/python scripts/generate_async.py --check

format: $(VENV)/.dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	$(BIN)/python scripts/generate_async.py

clean:
	rm -rf $(VENV) $(VENV)-* build dist .hypothesis .mypy_cache .pytest_cache .ruff_cache

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.demo: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[web]"
	@touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[dev]"
	@touch $@ $(VENV)/.demo

$(VENV)-lowest/.ready: pyproject.toml
	$(PYTHON) -m venv --clear $(VENV)-lowest
	$(VENV)-lowest/bin/pip install --quiet --editable ".[dev]" $$($(PYTHON) .ci/lowest.py)
	@touch $@

$(VENV)-newest/.ready: pyproject.toml $(NEWEST)/bin/python
	$(NEWEST)/bin/python -m venv --clear $(VENV)-newest
	$(VENV)-newest/bin/pip install --quiet --editable ".[dev]"
	@touch $@

$(NEWEST)/bin/python:
	@if command -v micromamba > /dev/null; then \
		micromamba create --yes --quiet --prefix $(NEWEST) --channel conda-forge python postgresql; \
	else \
		echo "micromamba is not installed, so the tests use the Python and PostgreSQL that are"; \
		$(PYTHON) -m venv $(NEWEST); \
	fi

$(VENV)-sdks/.ready: pyproject.toml tests/sdks/requirements.txt
	$(PYTHON) -m venv $(VENV)-sdks
	$(VENV)-sdks/bin/pip install --quiet --no-compile --requirement tests/sdks/requirements.txt
	@touch $@

$(VENV)-bench/.ready: pyproject.toml
	$(PYTHON) -m venv $(VENV)-bench
	$(VENV)-bench/bin/pip install --quiet --editable ".[bench]"
	@touch $@

$(VENV)-docs/.ready: pyproject.toml docs/api/requirements.txt
	$(PYTHON) -m venv $(VENV)-docs
	$(VENV)-docs/bin/pip install --quiet --requirement docs/api/requirements.txt
	@touch $@

$(VENV)-fuzz/.ready: pyproject.toml
	$(PYTHON) -m venv $(VENV)-fuzz
	$(VENV)-fuzz/bin/pip install --quiet --editable ".[markdown]" atheris
	@touch $@
