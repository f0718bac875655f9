# `make bench`, and `make bench-layers`, which compares the layers' results with PyTorch's.
# The peers are installed on first use, unless PYTHON names an interpreter that has them.

PYTHON ?= $(CONDA_TOOLS)/peers/bin/python

$(CONDA_TOOLS)/peers/bin/python:
	$(call conda_create,peers,numpy scipy jax numba numexpr pytorch-cpu,PYTHON)

bench: SCRIPT = run.lua $(ROWS)
bench-layers: SCRIPT = layers.lua
bench bench-layers: $(filter $(CONDA_TOOLS)/%,$(PYTHON))
	@$(PACKAGES) install build run || true
	@$(MAKE) --no-print-directory parallel
	@PYTHON='$(PYTHON)' $(RUN_LUA) spec/bench/$(SCRIPT)

.PHONY: bench bench-layers
