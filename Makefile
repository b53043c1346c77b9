PYTHON ?= python3
BIN := .venv/bin
PARALLEL ?= --numprocesses 2 --dist loadfile

.PHONY: install demo test test-slow test-tools lint docs

install: .venv/.installed

demo: install
	$(BIN)/openclaw-rl demo $(ARGS)

test: .venv/.installed-dev
	$(BIN)/pytest $(PARALLEL) -m "not slow" $(ARGS)

test-slow: .venv/.installed-dev
	$(BIN)/pytest $(PARALLEL) -m slow $(ARGS)

# What the slow tests would otherwise install on first use: vLLM's CPU build, and the OpenClaw client.
test-tools: .venv/.installed-dev
	$(BIN)/python -c 'from tests.support.engines import vllm_python; vllm_python()'
	$(BIN)/python -c 'from tests.clients.openclaw_client import install; install()'

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: install
	$(BIN)/python -m openclaw.config.reference > docs/configuration.md

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 13))' || \
		{ echo "OpenClaw-RL needs Python 3.11 or 3.12. Name one: make PYTHON=python3.12 $(MAKECMDGOALS)"; exit 1; }
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --constraint constraints.txt --editable .
	@touch $@

.venv/.installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --constraint constraints.txt --editable '.[dev]'
	@touch .venv/.installed $@
