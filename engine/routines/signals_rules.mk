# The loops of convolutions and Fourier transforms are built once more for AVX2, which AVX-512 machines run too.
SIGNAL_LOOPS = convolution_direct fft_level

$(SIGNAL_LOOPS:%=$(BUILD)/objects/routines/%.o): override CFLAGS += $(VECTORISE)

ifneq ($(filter x86_64%,$(shell $(CC) -dumpmachine 2>/dev/null)),)
OBJECTS += $(SIGNAL_LOOPS:%=$(BUILD)/objects/routines/%.avx2.o)
$(SIGNAL_LOOPS:%=$(BUILD)/objects/routines/%.avx2.o): $(BUILD)/objects/routines/%.avx2.o: engine/routines/%.c
	@mkdir -p $(@D)
	$(CC) $(ENGINE_FLAGS) $(CPPFLAGS) $(CFLAGS) $(VECTORISE) -DLEVEL=avx2 -DEXTRA_LEVEL -mavx2 -MMD -MP -c -o $@ $<
endif
