# Every target does its own set-up, in .venv, or for transformers in .venv-transformers.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
KERNEL := $(wildcard textfields/_arrays/csrc/*.[ch])

.PHONY: demo test test-slow lint docs test-pure test-sanitized test-frameworks test-serving test-transformers test-windows dist fuzz bench

demo: $(VENV)/.base
	$(BIN)/python checkpoints_example/train.py --out checkpoint
	$(BIN)/python checkpoints_example/predict.py --checkpoint checkpoint \
		"Wait until the future is done, or cancel the task." "Return the MIME type of the message."

# The tests start many processes, and under PYTHONDONTWRITEBYTECODE each would compile the package.
test: $(VENV)/.test
	$(BIN)/python -m compileall -q textfields
	$(BIN)/python -m pytest -q -n 2 --dist worksteal -m "not slow" $(ARGS)

test-slow: $(VENV)/.test
	$(BIN)/python -m pytest -q -n 2 --dist worksteal -m slow $(ARGS)

lint: $(VENV)/.test $(VENV)/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The manual as a site, in build/site. A broken link or anchor fails, and so does a gap in the reference.
docs: $(VENV)/.test $(VENV)/.docs
	$(BIN)/python -m mkdocs build --strict
	TEXTFIELDS_TEST_SITE=build/site $(BIN)/python -m pytest -q tests/test_reference.py

test-pure: $(VENV)/.test
	TEXTFIELDS_PURE=1 $(BIN)/python -m pytest -q -n 2 --dist worksteal -m "not slow" $(ARGS)

test-sanitized: $(VENV)/.test
	.ci/sanitize $(BIN)/python

test-frameworks: $(VENV)/.frameworks
	$(BIN)/python -m pytest -q tests/frameworks tests/data/test_split.py \
		tests/loading/test_kept_rows.py $(ARGS)

# Exported tokenizers and models in other runtimes. It needs node 20 or later, with npm.
test-serving: $(VENV)/.test $(VENV)/.frameworks checkpoints_example/node_modules
	$(BIN)/python -m pytest -q tests/serving $(ARGS)

test-transformers: $(VENV)-transformers/.installed
	$(VENV)-transformers/bin/python -m pytest -q tests/transformers tests/subwords \
		tests/serving/test_exported_ids.py -m "not node" $(ARGS)

# Windows Python under Wine, kept in .venv-windows. It uses only the pip of VENV.
test-windows: $(VENV)/.base
	.ci/windows $(BIN)/python $(ARGS)

dist: $(VENV)/.dist
	.ci/dist $(BIN)/python

# make fuzz SECONDS=60 TARGETS="saved kernel". By default every target gets ten minutes.
fuzz: $(VENV)/.fuzz
	$(BIN)/python tests/fuzz/run.py --seconds $(or $(SECONDS),600) $(ARGS) $(TARGETS)

# With ARGS, which choose among the main benchmarks, those against transformers are left out.
bench: $(VENV)/.test $(VENV)/.bench $(if $(ARGS),,$(VENV)-transformers/.installed)
	$(BIN)/python -m benchmarks "$(or $(DATA),$(error give the folder of corpora: make bench DATA=...))" $(ARGS)
ifndef ARGS
	$(BIN)/python -m benchmarks.long_text
	$(VENV)-transformers/bin/python -m benchmarks.encoders "$(DATA)"
	$(VENV)-transformers/bin/python -m benchmarks.chat "$(DATA)"
	$(VENV)-transformers/bin/python -m benchmarks.packing
endif

checkpoints_example/node_modules: checkpoints_example/package.json
	npm install --prefix $(@D) --no-package-lock --ignore-scripts --no-audit --no-fund
	touch $@

$(VENV)/.base: pyproject.toml .ci/requirements/base.txt $(KERNEL)
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q -r .ci/requirements/base.txt -e .
	touch $@

$(VENV)-transformers/.installed: pyproject.toml .ci/requirements/transformers.txt $(KERNEL)
	test -x $(@D)/bin/python || $(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install -q -r .ci/requirements/base.txt -r .ci/requirements/transformers.txt
	touch $@

$(VENV)/.%: .ci/requirements/%.txt $(VENV)/.base
	$(BIN)/python -m pip install -q -r .ci/requirements/base.txt -r $<
	touch $@
