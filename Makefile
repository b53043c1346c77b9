PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test test-slow lint docs

install: .venv/.installed

demo: install
	$(BIN)/openclaw-rl demo $(ARGS)

test: .venv/.installed-dev
	$(BIN)/pytest -m "not slow" $(ARGS)

test-slow: .venv/.installed-dev
	$(BIN)/pytest -m slow $(ARGS)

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
