# The sorting loops are built once more for AVX2, which also serves AVX-512 machines.
$(BUILD)/objects/routines/sort_level.o: override CFLAGS += $(FASTEST)

ifneq ($(filter x86_64%,$(shell $(CC) -dumpmachine 2>/dev/null)),)
OBJECTS += $(BUILD)/objects/routines/sort_level.avx2.o
$(BUILD)/objects/routines/sort_level.avx2.o: engine/routines/sort_level.c
	@mkdir -p $(@D)
	$(CC) $(ENGINE_FLAGS) $(CPPFLAGS) $(CFLAGS) $(FASTEST) -DLEVEL=avx2 $(FLAGS_avx2) -MMD -MP -c -o $@ $<
endif
