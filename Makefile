PYTHON ?= python3
# Tests start many processes, and each would compile every module again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint lint-pages benchmark

demo: .venv/installed
	.venv/bin/distalign demo

# The tests fill the cores, so threads of BLAS would only wait for each other.
test: .venv-dev/installed
	OPENBLAS_NUM_THREADS=1 .venv-dev/bin/python -m pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder $(PYTEST_ARGS)

lint: .venv-dev/installed
	.venv-dev/bin/ruff check .
	.venv-dev/bin/ruff format --check .
	.venv-dev/bin/mypy
	.venv-dev/bin/lint-imports

# Needs Biome on the PATH, as from conda-forge.
lint-pages:
	biome ci

benchmark: .venv-dev/installed
	.venv-dev/bin/python -m benchmarks.speed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --quiet --editable .
	touch $@

.venv-dev/installed: pyproject.toml
	$(PYTHON) -m venv .venv-dev
	.venv-dev/bin/python -m pip install --quiet --editable ".[dev]"
	touch $@
