PYTHON ?= python3
BIN := .venv/bin
GOALRUN := $(BIN)/goalrun
PINS := containers/requirements.txt

# `make cycle M="why"` reaches goalrun through the environment, so no shell or make expands it.
unexport M
export GOALRUN_MESSAGE := $(value M)

.PHONY: cycle brief run accept certify status logs stop report verify ui setup image test test-cluster test-model soak lint bench bench-cluster bench-discovery picture
.SILENT:

cycle: setup
	$(GOALRUN) cycle --message="$$GOALRUN_MESSAGE" $(ARGS)

brief run accept certify status logs stop report verify ui image: setup
	$(GOALRUN) $@ $(ARGS)

setup: .venv/installed

# uv is far quicker; pip is the one that reads a site's pip.conf.
install = $(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode -c $(PINS) -e $(1) \
	|| $(BIN)/pip install --quiet -c $(PINS) -e $(1)

.venv/installed: pyproject.toml $(PINS)
	$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("goalrun needs Python 3.11 or later: make PYTHON=python3.11")'
	echo "Installing goalrun into .venv" >&2
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv
	$(call install,.)
	$(BIN)/python -m compileall -q runner
	touch $@

.venv/dev-installed: .venv/installed
	$(call install,'.[dev]')
	touch $@

test: .venv/dev-installed
	$(BIN)/python tests/prepare.py
	$(BIN)/pytest -n 3 $(ARGS)

# It needs root, on Debian or Ubuntu.
test-cluster: .venv/dev-installed
	tests/cluster/run $(ARGS)

test-model: .venv/dev-installed
	tests/real_model/install.sh
	$(BIN)/pytest -m real_model -s $(ARGS)

soak: .venv/dev-installed
	$(BIN)/python tests/prepare.py
	$(BIN)/python tests/soak.py $(ARGS)
	$(BIN)/pytest -m soak tests/test_faults.py
	FUZZ_SCALE=50 $(BIN)/pytest -m fuzz

lint: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The README's picture. It needs Chromium.
picture: .venv/dev-installed
	$(BIN)/python benchmarks/picture.py docs/report.png

# Each part exits 1 if it misses a target, and the others still run.
each = missed=0; for part in $(1); do $(BIN)/python benchmarks/$$part || missed=1; done; exit $$missed

bench: setup
	$(call each,peers/race.py warm_trial.py default_campaign.py overheads.py footprint.py \
		large_eval.py long_history.py ceiling.py simulate_rules.py growth.py)

# It needs root, as test-cluster does.
bench-cluster: .venv/dev-installed
	tests/cluster/run --bench

# DATA is a folder with the published bin-packing instances: see docs/benchmarks.md.
bench-discovery: setup
	$(call each,'packing.py $(DATA)' laws.py control.py default_run.py certificate.py)
