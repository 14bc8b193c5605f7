PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-all lint docs benchmark install

demo: install
	@$(BIN)/dicom-worker demo

test: install
	$(BIN)/pytest -m "not slow" $(PYTEST)

test-all: install
	$(BIN)/pytest $(PYTEST)

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# The table of measurements ends its page.
docs: install
	sed -i '/^| Name |/,$$d' docs/measurements.md
	$(BIN)/python -c 'from dicom_worker.findings.wording import manual_table as t; print(t(), end="")' >> docs/measurements.md

benchmark: install
	$(BIN)/python -m benchmarks

install: $(VENV)/installed

$(VENV)/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=...")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@touch $@
