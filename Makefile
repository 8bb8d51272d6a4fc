# `make run ARGS="--configfile studies/benchmarks.yaml"` passes arguments on to Snakemake.
PYTHON ?= python3
CORES ?= all
BIN := .venv/bin

.PHONY: run test lint format benchmark test-slurm test-conda

run: .venv/installed
	$(BIN)/snakemake --cores $(CORES) $(ARGS)

test: lint
	$(BIN)/pytest --numprocesses 2 --dist worksteal $(ARGS)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/snakefmt --check Snakefile rules
	$(BIN)/mypy

format: .venv/installed
	$(BIN)/ruff format .
	$(BIN)/snakefmt Snakefile rules

benchmark: .venv/installed
	$(BIN)/pip install --quiet --constraint envs/constraints.txt --editable '.[benchmark]'
	$(BIN)/python benchmarks/scoring.py $(ARGS)

test-slurm: .venv/installed
	tests/deployment/slurm.sh

test-conda: .venv/installed
	tests/deployment/conda.sh

.venv/installed: pyproject.toml envs/constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint envs/constraints.txt --editable '.[dev,slurm]'
	touch $@
