# `make fuzz` runs libFuzzer on each parser for FUZZ_SECONDS. Its corpus, and any input that fails, stay in build/fuzz.

FUZZ_TARGETS ?= npy npz safetensors csv numbers cache einsum
FUZZ_SECONDS ?= 30
FUZZ = $(BUILD)/fuzz
FUZZ_CC = clang $(ENGINE_FLAGS) $(CPPFLAGS) -O1 -g1 -DEXACT_ALLOCATION $(ASAN_FLAGS)
FUZZ_OBJECTS = $(patsubst engine/%.c,$(FUZZ)/objects/%.o,$(wildcard engine/base/*.c engine/device/*.c engine/io/*.c))

$(FUZZ)/objects/%.o: engine/%.c
	@mkdir -p $(@D)
	$(FUZZ_CC) -fsanitize=fuzzer-no-link -MMD -MP -c -o $@ $<

$(FUZZ)/parsers: spec/fuzz/parsers.c $(FUZZ_OBJECTS)
	$(FUZZ_CC) -fsanitize=fuzzer -o $@ $^ -lz -lm -ldl

$(FUZZ)/einsum: spec/fuzz/einsum.c
	@mkdir -p $(@D)
	clang $(ENGINE_FLAGS) -O1 -fsanitize=fuzzer -o $@ $< $$(pkg-config --cflags --libs luajit)

fuzz-seeds: $(LIBRARY) $(FUZZ)/parsers
	@$(RUN_LUA) spec/fuzz/seeds.lua $(FUZZ)

$(FUZZ_TARGETS:%=fuzz-%): fuzz-%: fuzz-seeds $(FUZZ)/einsum
	@FUZZ_TARGET=$* VGPU_CACHE_DIR=$(FUZZ)/cache $(LUA_PATHS) $(FUZZ)/$(if $(filter einsum,$*),einsum,parsers) \
	  -max_total_time=$(FUZZ_SECONDS) -max_len=$(if $(filter einsum,$*),48,2048) -timeout=20 \
	  -artifact_prefix=$(FUZZ)/$*- $(FUZZ)/corpus/$* > $(FUZZ)/$*.log 2>&1 || { tail -n 60 $(FUZZ)/$*.log; exit 1; }
	@echo "$*: $$(tail -n 1 $(FUZZ)/$*.log)"

fuzz:
	@$(PACKAGES) install build run fuzz
	@$(MAKE) $(SUBMAKE_FLAGS) --silent --keep-going $(FUZZ_TARGETS:%=fuzz-%)

-include $(FUZZ_OBJECTS:.o=.d)
.PHONY: fuzz fuzz-seeds $(FUZZ_TARGETS:%=fuzz-%)
