# Each target sets up .venv by itself. It needs Python 3.15 or later: make PYTHON=python3.15 ...
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile

.PHONY: demo test test-all fuzz lint clean

demo: $(VENV)/runtime
	@mkdir -p out
	$(BIN)/smdc encode samples/stereo-programme.flac out/programme.smc --log out/programme.csv --force
	$(BIN)/smdc decode out/programme.smc out/programme.wav --force
	$(BIN)/smdc classify samples/stereo-programme.flac
	@echo "Listen to out/programme.wav. Every decision is in out/programme.csv."

test: $(VENV)/development
	$(PYTEST)

# With the perceptual metrics too. It needs Chromium, Firefox, libopus and PulseAudio: nothing may skip.
test-all: $(VENV)/metrics
	$(PYTEST) --fail-on-skip

# For a million cases: make fuzz SMDC_FUZZ_CASES=19000
fuzz: $(VENV)/development
	NUMBA_BOUNDSCHECK=1 $(BIN)/pytest -k fuzz

lint: $(VENV)/development
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

clean:
	rm -rf $(VENV) out dist

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/runtime: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	@touch $@

$(VENV)/development: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@touch $@

$(VENV)/metrics: $(VENV)/development
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[metrics]'
	@touch $@
