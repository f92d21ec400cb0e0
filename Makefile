# Each target installs what it needs into .venv. Only Python 3.11 or newer is required.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST := $(BIN)/python -m pytest -n 2 --dist loadfile --no-loadscope-reorder

.PHONY: quickstart test test-slow test-all lint docs benchmark accelerator-check

quickstart: $(VENV)/.installed
	$(BIN)/l2d run --config=quickstart --workdir=runs/quickstart

test: $(VENV)/.installed-dev
	$(PYTEST) -m 'not slow'

test-slow: $(VENV)/.installed-dev
	$(PYTEST) -m slow

test-all: $(VENV)/.installed-dev
	$(PYTEST)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: $(VENV)/.installed-dev
	$(BIN)/mkdocs build --strict

benchmark: $(VENV)/.installed-benchmark
	$(BIN)/python -m benchmarks.throughput

# For a machine with no network, so it takes $(PYTHON)'s own JAX and PyTorch, and the rest from $(WHEELS).
# The wheels come first, since a newer setuptools may be among them.
accelerator-check: INSTALL = $(PYTHON) -m pip install --quiet --no-index --no-deps --upgrade --target build/site
accelerator-check:
	$(if $(WHEELS),$(INSTALL) $(wildcard $(WHEELS)/*.whl))
	PYTHONPATH=$(CURDIR)/build/site $(INSTALL) --no-build-isolation .
	PYTHONPATH=$(CURDIR)/build/site $(PYTHON) -m benchmarks.accelerator $(FLAGS)

$(BIN)/pip:
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "l2d_jax needs Python 3.11 or newer: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet $(PIP_FLAGS) --editable '.[$*]'
	touch $@ $(VENV)/.installed
