PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Installed first, as the CPU build, which pip then keeps.
TORCH ?= torch==2.13.0
# Where other Pythons are kept between runs.
CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/sitefit

# Every process that a test or the demo starts would otherwise compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo quick test lint windows lowest newest bench clean

demo: $(VENV)/installed
	$(BIN)/sitefit demo $(ARGS)

# Tests that start a server, a browser or a command skip themselves. Mark any that tops the list `slow`.
quick: $(VENV)/installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist worksteal --quick -m "not slow" -q -rfE --durations=5 $(ARGS)

# Many tests wait on other processes, so four run at once even on two cores.
test: $(VENV)/installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 4 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

windows: $(VENV)/installed-dev
	PATH="$$PATH:$(BIN)" .ci/windows-python $(CACHE)/windows
	SITEFIT_TEST_WINDOWS_PYTHON=$(CACHE)/windows/python $(BIN)/pytest tests/windows $(ARGS)

lowest newest: $(VENV)/installed-dev
	PATH="$$PATH:$(BIN)" .ci/versions $@ $(CACHE)

bench: $(VENV)/installed-dev
	$(BIN)/python -m benchmarks $(ARGS)

clean:
	rm -rf $(VENV) dist

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/python -P shared/sitefit/installing.py $(TORCH)
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	touch $@

$(VENV)/installed-dev: $(VENV)/installed
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@
