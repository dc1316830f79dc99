PYTHON ?= python3
NEWEST_PYTHON ?= python3.15
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --constraint constraints.txt

.PHONY: demo test lint test-dgl22 test-scatter test-install bench

.venv/installed: setup.cfg setup.py constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) --editable '.[dev]'
	touch $@

demo: .venv/installed
	$(BIN)/dglwa train demo --out runs/demo --resume
	$(BIN)/dglwa predict runs/demo --head logging --relation imports

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

test: lint
	OMP_NUM_THREADS=1 NUMBA_NUM_THREADS=2 $(BIN)/pytest --quiet --numprocesses 2 --dist loadfile

# macOS and Windows get DGL 2.2, which has no Linux wheel. So its Python files run on 2.1's library.
test-dgl22: .venv/installed
	$(BIN)/pip install --quiet --no-deps --upgrade --target .venv/dgl22 --python-version 3.12 --platform win_amd64 dgl==2.2.1
	cp .venv/lib/*/site-packages/dgl/libdgl.so .venv/dgl22/dgl/
	PYTHONPATH=.venv/dgl22 $(BIN)/python -c "import dglwa, dgl; assert dgl.__version__ == '2.2.1'"
	PYTHONPATH=.venv/dgl22 $(BIN)/pytest --quiet tests/graph tests/sampling

# torch-scatter has no wheels, and builds against the torch that is installed.
test-scatter: .venv/installed
	$(PIP) 'setuptools>=70' wheel ninja
	PATH="$(CURDIR)/$(BIN):$$PATH" $(PIP) --no-build-isolation --editable '.[scatter]'
	DGLWA_SCATTER=1 $(BIN)/pytest --quiet tests/nn/test_encoders.py -k backend

# On the newest Python, which users are likeliest to have.
test-install:
	PYTHON=$(NEWEST_PYTHON) bash .ci/install

# The peers get an environment of their own, since they need an older setuptools and torch.
bench:
	$(PYTHON) -m venv .venv/peers
	.venv/peers/bin/pip install --quiet --editable . --requirement benchmarks/requirements.txt
	for name in speed pace pykeen_check pykeen_pace rules serving encoders breadth scale; do .venv/peers/bin/python benchmarks/$$name.py || exit 1; done
	.venv/peers/bin/python benchmarks/tables.py
