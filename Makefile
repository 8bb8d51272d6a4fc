# `make run ARGS="--configfile studies/benchmarks.yaml"` passes arguments on to `senselens run`.
PYTHON ?= python3
CORES ?= all
BIN := .venv/bin

.PHONY: run test lint format benchmark test-audit test-conda test-families test-gpu test-gpu-runs test-gpu-speed test-gpu-stages test-gpu-use test-install test-kills test-latex test-litgpt test-oldest test-olmes test-pairs test-published test-server test-slurm test-upgrade test-verdicts test-writing

run: .venv/installed
	@$(BIN)/senselens run --cores $(CORES) $(ARGS)

test: lint
	OMP_NUM_THREADS=1 SENSELENS_DEVICE=cpu $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/snakefmt --check Snakefile rules
	$(BIN)/mypy

format: .venv/installed
	$(BIN)/ruff format .
	$(BIN)/snakefmt Snakefile rules

benchmark: .venv/installed
	$(BIN)/python benchmarks/scoring.py $(ARGS)

# Slow checks, each described in docs/development.md.
test-conda test-install test-kills test-latex test-litgpt test-oldest test-olmes test-pairs test-published test-server test-upgrade: test-%: .venv/installed
	$(BIN)/pytest tests/deployment/check_$*.py

test-audit: .venv/installed
	$(BIN)/pytest --capture=no tests/deployment/check_audit.py

test-families: .venv/installed
	$(BIN)/pytest --capture=no tests/deployment/check_families.py

test-writing: .venv/installed
	$(BIN)/pytest --capture=no tests/deployment/check_writing.py

test-verdicts: .venv/installed
	$(BIN)/pytest --capture=no $(foreach name,verdicts breaks ablation real_runs,tests/deployment/check_$(name).py)

# One part after the other, as each needs an idle GPU. The most telling is first, and each takes under ten minutes.
test-gpu:
	$(MAKE) test-gpu-stages
	$(MAKE) test-gpu-use
	$(MAKE) test-gpu-runs
	$(MAKE) test-gpu-speed

test-gpu-stages: .venv/installed
	$(BIN)/pytest tests/deployment/check_gpu.py

test-gpu-runs test-gpu-use: test-gpu-%: .venv/installed
	$(BIN)/pytest tests/deployment/check_gpu_$*.py

test-gpu-speed: .venv/installed
	$(BIN)/python benchmarks/real_shapes.py

test-slurm: .venv/installed
	unshare --net --mount $(BIN)/pytest tests/deployment/check_slurm.py

.venv/installed: pyproject.toml envs/constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint envs/constraints.txt --editable '.[dev,slurm,gguf,inspect,lm-eval,tensorboard]'
	touch $@
