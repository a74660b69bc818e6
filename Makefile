# Each target installs what it lacks. The demo and the tests need root, for sandbox hosts.
BIN := .venv/bin
INSTALLED := .venv/.installed
# Tests often wait on a host, so there are two workers more than there are cores.
WORKERS := $(shell n=$$(nproc); echo $$((n < 6 ? n + 2 : 8)))
PYTEST := $(BIN)/pytest --numprocesses=$(WORKERS) --dist=loadgroup
# What runs on Debian 11, for its Python 3.9, and on Debian 13, besides all of it on Debian 12.
ON_OTHER_RELEASES := -m "not vm and not node" tests/contract tests/undo/test_convergence.py
BENCHMARKS := cleanup fleet kubeadm scale snapshot

# Tests start the command hundreds of times, and each would compile it anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo lint test test-all test-quick test-node test-sweep docs bench $(BENCHMARKS:%=bench-%)

demo: $(INSTALLED)
	$(BIN)/hostundo demo

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports
	$(BIN)/mypy

test: SELECTED := not node and not sweep
test-all: SELECTED := not sweep
test test-all: lint
	$(PYTEST) -m "$(SELECTED)"
	HOSTUNDO_TEST_RELEASE=bullseye $(PYTEST) $(ON_OTHER_RELEASES)
	HOSTUNDO_TEST_RELEASE=trixie $(PYTEST) $(ON_OTHER_RELEASES) tests/undo/firewall/test_flush.py

test-quick: $(INSTALLED)
	$(PYTEST) --numprocesses=auto -m "unit and not slow"

test-node: $(INSTALLED)
	$(PYTEST) --numprocesses=2 -m "node and not sweep"

test-sweep: $(INSTALLED)
	HOSTUNDO_SWEEP=full $(PYTEST) -rP tests/promises tests/undo/test_guard.py
	$(PYTEST) -m sweep --ignore=tests/promises --ignore=tests/undo/test_guard.py

docs: $(INSTALLED)
	$(BIN)/python docs/write_spec_reference.py > docs/spec.md
	$(BIN)/python docs/write_products.py > undo/node/products.txt

bench: $(INSTALLED)
	$(BIN)/pip install --quiet --requirement benchmarks/requirements.txt
	mkdir -p build
	$(BIN)/python -m benchmarks.compare --out build/speed.json
	$(BIN)/python -m benchmarks.chart build/speed.json build/speed.svg

$(BENCHMARKS:%=bench-%): bench-%: $(INSTALLED)
	$(BIN)/python -m benchmarks.$*

$(BIN)/pip:
	python3 -c 'import ensurepip' 2> /dev/null || \
		{ apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install --yes python3-venv; }
	test -x $(BIN)/python || python3 -m venv .venv
	$(BIN)/python -m ensurepip --default-pip

$(INSTALLED): requirements.lock pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --requirement requirements.lock
	$(BIN)/pip install --quiet --disable-pip-version-check --no-deps --editable .
	touch $@
