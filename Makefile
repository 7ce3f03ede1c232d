PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-slow lint bench accuracy endurance images build

demo: .venv/all
	$(BIN)/pickglass demo $(ARGS)

test: build
	$(BIN)/pytest -n 2 -m "not slow" $(ARGS)

test-slow: build
	$(BIN)/pytest -n 2 --dist loadfile -m slow $(ARGS)

lint: build
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# ARGS picks topics: make bench ARGS="pilling parts"
bench: build
	$(BIN)/python -m benchmarks speed $(ARGS)

# `make accuracy` writes docs/accuracy.md. With topics it measures only those; ARGS=page measures nothing.
accuracy endurance: build
	$(BIN)/python -m benchmarks $@ $(ARGS)

images: build
	$(BIN)/python -m docs.make_images $(ARGS)

build: .venv/kernels

.venv/kernels: $(wildcard ext/* ext/*/*) | .venv/dev
	if [ -n "$$(find ext -newer .venv/dev)" ]; then $(BIN)/python setup.py -q build_ext --inplace; fi
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/all: pyproject.toml $(wildcard ext/* ext/*/*) | $(BIN)/python
	@echo "Installing into .venv and compiling. This is done once, and may take a few minutes." >&2
	$(BIN)/pip install -q --disable-pip-version-check -e ".[all]"
	touch $@

.venv/dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q --disable-pip-version-check -e ".[dev]"
	touch $@
