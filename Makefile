PYTHON ?= python3
DIST ?= dist
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: demo test test-nodes test-karpenter test-restarts lint soak fuzz bench manifests dist pins

$(INSTALLED): pyproject.toml constraints.txt manifests/chart/Chart.yaml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[sandbox,dev]'
	touch $@

demo: $(INSTALLED)
	$(BIN)/readiness demo $(ARGS)

# Each worker has a control plane of its own, and spends most of its time waiting on it.
test: $(INSTALLED)
	$(BIN)/pytest --numprocesses 3 --dist loadfile $(ARGS)

# Real kubelets, which need root. See docs/testing.md.
test-nodes: $(INSTALLED)
	$(BIN)/python -m tests.nodes $(ARGS)

# Real Karpenter, which is built elsewhere. See docs/testing.md.
test-karpenter: $(INSTALLED)
	$(BIN)/python -m tests.karpenter $(ARGS)

# A rule arrives while one of two API servers restarts, 20 times over.
test-restarts: $(INSTALLED)
	$(BIN)/python -m tests.e2e.restarts $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

soak: $(INSTALLED)
	$(BIN)/python -m tests.e2e.soak $(ARGS)

fuzz: $(INSTALLED)
	$(BIN)/pip install --quiet atheris
	$(BIN)/python -m tests.admission.fuzz -max_total_time=60 $(ARGS)

bench: $(INSTALLED)
	$(BIN)/python -m tests.bench $(ARGS)

manifests: $(INSTALLED)
	$(BIN)/python -m tests.chart

# IMAGE is where you push the Dockerfile's image, with a tag or a digest.
dist: $(INSTALLED)
	$(BIN)/python -m tests.dist '$(IMAGE)' '$(DIST)'

pins:
	$(BIN)/pip freeze --exclude-editable > constraints.txt
