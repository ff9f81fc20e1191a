PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint docs bench

demo: .venv/installed
	@$(BIN)/ledger demo
	@echo "# To repeat these commands, first run: . $(CURDIR)/$(BIN)/activate"

test: .venv/installed-test .venv/other-numpy
	$(BIN)/pytest -n auto

lint: .venv/installed-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: .venv/installed
	$(BIN)/python docs/generate.py

bench: .venv/installed-bench
	$(BIN)/python -m compileall -q ledger scoring cli
	$(BIN)/python benchmarks/run.py
	$(BIN)/python benchmarks/contest.py
	$(BIN)/python benchmarks/compare.py

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	@touch $@

# A test replays a verdict under this NumPy, which is older than the one installed.
.venv/other-numpy: | .venv/installed-test
	$(BIN)/pip install --quiet --no-deps --only-binary :all: --target $@ \
		'numpy==2.0.*; python_version < "3.13"' 'numpy==2.3.*; python_version >= "3.13"'

.venv/installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[$*]'
	@touch $@
