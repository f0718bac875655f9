include engine/gl/prelude.mk

GENERATED += $(BUILD)/generated/shaders.h

$(BUILD)/generated/shaders.h: tools/embed.lua $(filter-out shaders/maths%,$(wildcard shaders/*.glsl))
	@mkdir -p $(@D)
	$(LUAJIT) tools/embed.lua $@ $(filter %.glsl,$^)
