# Every target sets up what it needs in $(VENV). Only Python, make and a C compiler must be there.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
NATIVE := $(shell find devspec -name '*.pyx' -o -name '*.pxd')

.PHONY: run test test-tensorflow lint bench record clean

run: $(VENV)/built
	@mkdir -p build
	$(BIN)/devspec show examples/two_towers.pbtxt
	$(BIN)/devspec canonicalize examples/two_towers.pbtxt -o build/two_towers.pbtxt

test: $(VENV)/built $(VENV)/has-test $(VENV)/has-columns
	$(BIN)/python -m pytest -q

test-tensorflow: $(VENV)/built $(VENV)/has-test $(VENV)/has-tensorflow
	$(BIN)/python -m pytest -q --tensorflow -m tensorflow

lint: $(VENV)/built $(VENV)/has-test $(VENV)/has-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/cython-lint $(NATIVE)
	$(BIN)/mypy
	$(BIN)/python -m mypy.stubtest --mypy-config-file pyproject.toml --allowlist .ci/stubtest-allowlist devspec

# TensorFlow has no wheel for some Pythons. The rows that need it are then left out.
bench: $(VENV)/built $(VENV)/has-bench $(VENV)/has-columns
	-@$(MAKE) --no-print-directory $(VENV)/has-tensorflow
	$(BIN)/python -m bench $(ARGS)

record: $(VENV)/has-test $(VENV)/has-tensorflow
	$(BIN)/python -m tests.conformance.record tests/conformance/cases

clean:
	rm -rf $(VENV) build dist *.egg-info
	find devspec -name '*.so' -delete

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)
	$(PIP) --upgrade pip

$(VENV)/built: setup.py pyproject.toml $(NATIVE) | $(VENV)/pyvenv.cfg
	PYTHONWARNINGS="ignore:Editable installation" $(PIP) --editable .
	@touch $@

$(VENV)/has-%: pyproject.toml | $(VENV)/pyvenv.cfg
	$(PIP) --group $*
	@touch $@
