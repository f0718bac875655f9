# The maths prelude as one text, for generated C: each part takes the place of its #include.
MATHS_PRELUDE = $(BUILD)/generated/maths_prelude.txt

$(MATHS_PRELUDE): engine/cpu/maths.h $(wildcard engine/cpu/maths_*.h)
	@mkdir -p $(@D)
	awk -F'"' '/^#include/ { part = "engine/" $$2; while ((getline < part) > 0) print; close(part); next } 1' $< > $@

LIBS += -lsleef
# The header tells which family of functions gives the same bits everywhere: see maths_level.c.
SLEEF_FAMILY = $(shell $(CC) $(CPPFLAGS) -E -include sleef.h -x c /dev/null | \
  awk '/Sleef_cinz_/ { old = 1 } /Sleef_sin/ { found = 1 } END { if (found && !old) print "-DSLEEF_IS_ALL_FMA" }')

# Patterns, so that every level's object has them. Scheduling before register allocation, which only GCC offers,
# interleaves the unrolled loops.
INTERLEAVE := $(if $(findstring clang,$(shell $(CC) --version 2>/dev/null)),,-fschedule-insns -fsched-pressure)
$(BUILD)/objects/cpu/maths_level%: ENGINE_FLAGS += $(INTERLEAVE) $(SLEEF_FAMILY)
$(BUILD)/objects/cpu/sums%: ENGINE_FLAGS += -ffp-contract=fast
$(BUILD)/objects/cpu/matmul_level%: ENGINE_FLAGS += -ffp-contract=fast
# A loop over 16 lanes must become vectors before it is unrolled.
$(BUILD)/objects/cpu/attention_level% $(BUILD)/objects/cpu/reducers%: ENGINE_FLAGS += $(if $(INTERLEAVE),--param=max-completely-peel-times=8)
