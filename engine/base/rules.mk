# GCC on x86 copies and clears a shape or a node with `rep`, whose start-up is much of the cost of a small op.
NO_REP := -mstringop-strategy=libcall
NO_REP := $(shell $(CC) $(NO_REP) -Werror -E -x c /dev/null >/dev/null 2>&1 && echo $(NO_REP))
PER_CALL = api/ array/ base/ device/ ir/ kernel/ run/ cpu/launch cpu/loop_run cpu/schedule cpu/small routines/linalg
$(foreach part,$(PER_CALL),$(BUILD)/objects/$(part)%o): ENGINE_FLAGS += $(NO_REP) -fno-plt
