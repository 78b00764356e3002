PYTHON ?= python3
BIN := .venv/bin
# Modules are compiled when first imported, which is much quicker than compiling all of torch while installing.
INSTALL := $(BIN)/python -m pip install --quiet --no-compile --editable
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test quick gpu-check lint test-package system-packages benchmarks

demo: .venv/installed
	$(BIN)/monai-climat demo --output_dir runs/demo

# One thread for each test process: the networks are tiny, and the processes run side by side.
test: export OMP_NUM_THREADS := 1
test: export OPENBLAS_NUM_THREADS := 1
# The parts run side by side, since the last spends much of its time installing and waiting.
test: .venv/developing
	$(MAKE) --jobs 3 --output-sync lint test-package test-extras

# The parts that train no bundle and start no browser, for use while editing.
quick: export OMP_NUM_THREADS := 1
quick: .venv/developing
	$(BIN)/ruff check .
	$(BIN)/pytest --numprocesses 2 tests/networks/climat tests/losses tests/calibration tests/data/cohort \
		tests/data/tables tests/metrics/forecast tests/apps/forecasting/test_stored_bundle.py

# Downloads no weights or data. The table goes to gpu-check.md.
gpu-check: .venv/developing
	$(BIN)/python -c "from monai_climat.engines.device import choose_device; choose_device('cuda')"
	$(BIN)/pytest tests/engines tests/inferers
	$(BIN)/python -m benchmarks knee_training alzheimer_training report_training knee_inference --device cuda \
		> gpu-check.md; status=$$?; cat gpu-check.md; exit $$status

lint: .venv/developing
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-package: .venv/developing system-packages
	$(BIN)/pytest --numprocesses 2 --dist loadgroup

# The pages are tested in Chromium, and METEOR runs on Java.
system-packages:
	@command -v chromium > /dev/null && command -v java > /dev/null || \
		(apt-get update -qq && apt-get install -qq --yes chromium default-jre-headless > /dev/null) || \
		(echo "Install chromium and a Java runtime, then run make test again." && false)

# Transformers is only a baseline. It stays out of .venv, because MONAI would import it at every start.
benchmarks: .venv/installed
	test -d build/baselines || $(BIN)/python -m pip install --quiet --target build/baselines transformers
	PYTHONPATH=build/baselines $(BIN)/python -m benchmarks $(ARGS)

.venv/installed: pyproject.toml
	test -d .venv || $(PYTHON) -m venv .venv
	$(INSTALL) .
	touch $@

.venv/developing: pyproject.toml
	test -d .venv || $(PYTHON) -m venv .venv
	$(INSTALL) ".[dev,meteor]"
	touch .venv/installed $@

include plugins/monailabel/Makefile
