# The loops over a few parameters are only unrolled at this level.
$(BUILD)/objects/routines/fit_equations.o $(BUILD)/objects/routines/fit_evaluation.o: override CFLAGS += $(FASTEST)
