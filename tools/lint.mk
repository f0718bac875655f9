# `make lint` runs every linter, and `make format` lays out the C code.

LUA_LANGUAGE_SERVER ?= $(or $(shell command -v lua-language-server),$(CONDA_TOOLS)/types/bin/lua-language-server)

FOLDER_FILES = $(shell find engine -mindepth 2 -name '*.[ch]')
C_FILES = engine/vgpu.h $(FOLDER_FILES) $(shell find spec -name '*.[ch]')
TIDY_STAMPS = $(patsubst engine/%.c,$(BUILD)/tidy/%.ok,$(wildcard engine/*/*.c))

# How far the static analyser follows each function's paths. Its own default, 225000, takes ten times as long.
TIDY_NODES ?= 15000
TIDY_FLAGS = -Wno-unknown-warning-option -fno-caret-diagnostics -Xclang -analyzer-config -Xclang max-nodes=$(TIDY_NODES)

lint:
	@$(PACKAGES) install build lint
	@$(MAKE) $(SUBMAKE_FLAGS) lint-format lint-includes lint-lua lint-types lint-tidy

format:
	clang-format -i $(C_FILES)

lint-format:
	@clang-format --dry-run --Werror $(C_FILES)

lint-includes:
	@$(LUAJIT) tools/check_includes.lua $(FOLDER_FILES)

lint-lua:
	@luacheck --quiet .

$(CONDA_TOOLS)/types/bin/lua-language-server:
	$(call conda_create,types,lua-language-server=3.17,LUA_LANGUAGE_SERVER)

lint-types: $(filter $(CONDA_TOOLS)/%,$(LUA_LANGUAGE_SERVER))
	@$(LUA_LANGUAGE_SERVER) --check=lua --configpath=$(CURDIR)/.luarc.json --checklevel=Warning \
	  --logpath=$(abspath $(BUILD))/types/log --metapath=$(abspath $(BUILD))/types/meta

lint-tidy: $(TIDY_STAMPS)

# One file a run: given several, clang-tidy 14 loses track of va_list. The dependency file makes a rerun quick.
$(BUILD)/tidy/%.ok: engine/%.c .clang-tidy | $(GENERATED)
	@mkdir -p $(@D)
	@$(CC) $(ENGINE_FLAGS) $(CPPFLAGS) -MM -MP -MT $@ -MF $(@:.ok=.d) $<
	@echo clang-tidy $<
	@clang-tidy --quiet $< -- $(ENGINE_FLAGS) $(CPPFLAGS) $(TIDY_FLAGS)
	@touch $@

-include $(TIDY_STAMPS:.ok=.d)
.PHONY: lint format lint-format lint-includes lint-lua lint-types lint-tidy
