# The loops over a few parameters are only unrolled at this level.
$(addprefix $(BUILD)/objects/routines/fit_,blocks.o equations.o rows.o sums.o): override CFLAGS += $(FASTEST)

# The solver, for the GL back end's shader. A function must come before its callers.
GENERATED += $(BUILD)/generated/fit_solver.h
FIT_SOLVER = $(addprefix engine/routines/fit_,types.h model.h equations.c sums.c rows.c step.c judge.c results.c \
  attempts.c record.c)

$(BUILD)/generated/fit_solver.h: $(FIT_SOLVER) tools/c_to_glsl.lua tools/embed.lua
	@mkdir -p $(@D)
	$(LUAJIT) tools/c_to_glsl.lua $(@D)/fit_solver.glsl $(FIT_SOLVER)
	$(LUAJIT) tools/embed.lua $@ $(@D)/fit_solver.glsl
