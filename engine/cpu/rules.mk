include engine/cpu/maths.mk

# These sources are built once more for each instruction set; cpu/simd.c picks one at run time.
LEVELLED = loops reducers sums positions transpose maths_level matmul_level attention_level
VECTORISE = $(FASTEST) -fno-trapping-math
FLAGS_avx2 = -mavx2 -mfma -mf16c
FLAGS_avx512 = $(FLAGS_avx2) -mavx512f -mavx512dq -mavx512vl -mavx512bw -mprefer-vector-width=512

define level_rules
OBJECTS += $(LEVELLED:%=$(BUILD)/objects/cpu/%.$1.o)
$(LEVELLED:%=$(BUILD)/objects/cpu/%.$1.o): $(BUILD)/objects/cpu/%.$1.o: engine/cpu/%.c
	@mkdir -p $$(@D)
	$$(CC) $$(ENGINE_FLAGS) $$(CPPFLAGS) $$(CFLAGS) $(VECTORISE) -DLEVEL=$1 $(FLAGS_$1) -MMD -MP -c -o $$@ $$<
endef
$(if $(filter x86_64%,$(shell $(CC) -dumpmachine 2>/dev/null)),$(foreach level,avx2 avx512,$(eval $(call level_rules,$(level)))))

$(patsubst %,$(BUILD)/objects/cpu/%.o,$(LEVELLED) box cumulate matmul_tiny scatter): override CFLAGS += $(VECTORISE)

PRELUDE_HEADERS = engine/base/half.h engine/cpu/element.h engine/cpu/combine.h engine/cpu/frame.h engine/cpu/estimates.h
GENERATED += $(BUILD)/generated/cpu_prelude.h
$(BUILD)/generated/cpu_prelude.h: $(MATHS_PRELUDE) $(PRELUDE_HEADERS) tools/embed.lua
	$(LUAJIT) tools/embed.lua $@ $(MATHS_PRELUDE) $(PRELUDE_HEADERS)
