GENERATED += $(BUILD)/generated/maths_glsl.h

$(BUILD)/generated/maths_glsl.h: tools/embed.lua $(wildcard shaders/maths*.glsl)
	@mkdir -p $(@D)
	$(LUAJIT) tools/embed.lua $@ $(filter %.glsl,$^)
