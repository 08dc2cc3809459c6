PYTHON ?= python3
BIN := .venv/bin
SHOWN := n_observations, mean_angle_deg, sampling_low_deg, sampling_high_deg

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
	@for group in species biome season; do \
		$(BIN)/anglecam-scale query out/demo "SELECT $$group, $(SHOWN) FROM by_$$group" || exit; echo; \
	done
	@$(BIN)/anglecam-scale report out/demo

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
