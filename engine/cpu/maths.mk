# The maths prelude as one text, for generated C: each part takes the place of its #include.
MATHS_PRELUDE = $(BUILD)/generated/maths_prelude.txt

$(MATHS_PRELUDE): engine/cpu/maths.h $(wildcard engine/cpu/maths_*.h)
	@mkdir -p $(@D)
	awk -F'"' '/^#include/ { part = "engine/" $$2; while ((getline < part) > 0) print; close(part); next } 1' $< > $@
