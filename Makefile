# Each target installs what it needs into .venv. Only Python 3.11 or newer is required.
# The tests compare with PyTorch, and need only its CPU build. PyPI's build for Linux brings gigabytes of
# CUDA. To avoid that, give PyTorch's own CPU index: make test PIP_FLAGS=--extra-index-url=URL
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST := $(BIN)/python -m pytest -n 2 --dist worksteal

.PHONY: quickstart test test-slow test-all lint docs benchmark accelerator-compile accelerator-check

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
	$(BIN)/python -m benchmarks.study

# Needs Linux, but no GPU or driver. The plugin gets a folder of its own for each version of JAX: inside
# $(VENV), it would make every other command look for a GPU.
accelerator-compile: JAX = $(shell $(BIN)/python -c 'import jaxlib.version as v; print(v.__version__)')
accelerator-compile: $(VENV)/.installed
	test -d build/cuda-$(JAX) || $(BIN)/pip install --quiet --no-deps --target build/cuda-$(JAX) \
		jax-cuda12-pjrt==$(JAX) jax-cuda12-plugin==$(JAX) nvidia-cuda-nvcc-cu12
	PYTHONPATH=$(CURDIR)/build/cuda-$(JAX) $(BIN)/python -m benchmarks.estimates $(FLAGS)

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
