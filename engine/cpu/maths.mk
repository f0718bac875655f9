# The maths prelude as one text, for generated C: each part takes the place of its #include.
MATHS_PRELUDE = $(BUILD)/generated/maths_prelude.txt

$(MATHS_PRELUDE): engine/cpu/maths.h $(wildcard engine/cpu/maths_*.h)
	@mkdir -p $(@D)
	awk -F'"' '/^#include/ { part = "engine/" $$2; while ((getline < part) > 0) print; close(part); next } 1' $< > $@

LIBS += -lsleef

# Patterns, so that every level's object has them. Scheduling before register allocation, which only GCC offers,
# interleaves the unrolled loops.
INTERLEAVE := $(if $(findstring clang,$(shell $(CC) --version 2>/dev/null)),,-fschedule-insns -fsched-pressure)
$(BUILD)/objects/cpu/maths_level%: ENGINE_FLAGS += $(INTERLEAVE)
$(BUILD)/objects/cpu/sums%: ENGINE_FLAGS += -ffp-contract=fast
$(BUILD)/objects/cpu/matmul_level%: ENGINE_FLAGS += -ffp-contract=fast
