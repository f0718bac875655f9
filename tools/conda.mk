# Tools that Debian lacks come from conda-forge, on first use, into a folder that `make clean` keeps.

CONDA_TOOLS = .tools

# $(call conda_create,NAME,PACKAGES,VARIABLE): VARIABLE is how a user without micromamba supplies their own copy.
define conda_create
@command -v micromamba > /dev/null || { echo "vgpu: install micromamba, or install $(2) and set $(3)" >&2; exit 1; }
@echo "vgpu: installing from conda-forge into $(CONDA_TOOLS)/$(1): $(2)"
@micromamba create --quiet --yes --prefix '$(CURDIR)/$(CONDA_TOOLS)/$(1)' --channel conda-forge $(2)
endef

OTHER_LUAJIT ?= $(CONDA_TOOLS)/luajit/bin/luajit
LUAJIT_SPECS = $(addprefix spec/kernels/,bit_operators_spec.lua vectorize_spec.lua) spec/project/repl_spec.lua

$(CONDA_TOOLS)/luajit/bin/luajit:
	$(call conda_create,luajit,luajit,OTHER_LUAJIT)

# Kernels read bytecode and the REPL reads syntax errors, and both change with LuaJIT.
# busted is on the usual one's path.
test-luajit: $(filter $(CONDA_TOOLS)/%,$(OTHER_LUAJIT))
	@$(PACKAGES) install build run test
	@$(MAKE) --no-print-directory parallel
	@$(OTHER_LUAJIT) -v
	@export LUA_PATH="$$($(LUAJIT) -e 'print(package.path)')" LUA_CPATH="$$($(LUAJIT) -e 'print(package.cpath)')"; \
	  PATH="$(abspath $(dir $(OTHER_LUAJIT))):$$PATH" $(OTHER_LUAJIT) "$$(command -v busted)" --ignore-lua \
	  --output=plainTerminal $(or $(SPEC),$(LUAJIT_SPECS))

.PHONY: test-luajit
