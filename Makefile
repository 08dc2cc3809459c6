PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test lint

install: .venv/installed

.venv/installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

demo: install
	rm -rf out/demo
	$(BIN)/anglecam-scale sweep --out out/demo
	@echo; echo "These are rendered plants, not real ones."; echo
	@$(BIN)/anglecam-scale query out/demo "FROM by_species"; echo
	@$(BIN)/anglecam-scale query out/demo "FROM by_biome"; echo
	@$(BIN)/anglecam-scale query out/demo "FROM by_season"

test: install
	$(BIN)/pytest

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
