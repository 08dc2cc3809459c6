PYTHON ?= python3
BIN := .venv/bin
LOCK := requirements.lock
PIP := $(BIN)/pip install --quiet --constraint $(LOCK)
UV ?= $(BIN)/uv
# Only on Linux does plain `torch` bring NVIDIA's libraries, and only an NVIDIA GPU needs them.
# `make demo CPU_TORCH=no` never asks PyTorch's own index.
CPU_TORCH ?= $(shell [ "$$(uname)" = Linux ] && ! nvidia-smi -L >/dev/null 2>&1 && echo yes)
SHOWN := n_observations, mean_angle_deg, sampling_low_deg, sampling_high_deg

.PHONY: install demo test lint lock platforms newest oldest

install: .venv/installed

$(BIN)/python:
	$(PYTHON) -m venv .venv

$(BIN)/uv: | $(BIN)/python
	$(PIP) uv

.venv/installed: pyproject.toml $(LOCK) | $(BIN)/python
	$(PIP) --editable '.[dev]'
	touch .venv/runnable $@

# The command alone, with no test tools.
.venv/runnable: pyproject.toml $(LOCK) | $(BIN)/python $(if $(filter yes,$(CPU_TORCH)),$(UV))
ifeq ($(CPU_TORCH),yes)
	$(UV) pip install --quiet --python $(BIN)/python --constraint $(LOCK) --no-deps \
		--torch-backend cpu torch torchvision \
		|| echo "PyTorch's build for CPUs could not be had, so the larger one for CUDA is used."
endif
	$(PIP) --editable .
	touch $@

demo: .venv/runnable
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

# Keeps the locked versions where it can. UPGRADE=--upgrade takes the newest.
lock: | $(UV)
	$(UV) pip compile --quiet pyproject.toml --all-extras --universal --python-version 3.11 \
		--no-annotate --custom-compile-command 'make lock' --output-file $(LOCK) $(UPGRADE)

platforms: | $(UV)
	UV=$(UV) .ci/platforms

newest: | $(UV)
	UV=$(UV) .ci/fresh-install highest

oldest: | $(UV)
	UV=$(UV) .ci/fresh-install lowest-direct
