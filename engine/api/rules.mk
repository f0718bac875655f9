# The library carries the declarations that Lua's FFI needs, so the two can never disagree.
GENERATED += $(BUILD)/generated/declarations.h

$(BUILD)/generated/declarations.h: engine/vgpu.h tools/cdef.lua tools/embed.lua
	@mkdir -p $(@D)
	$(LUAJIT) tools/cdef.lua $< $(@D)/declarations.txt
	$(LUAJIT) tools/embed.lua $@ $(@D)/declarations.txt
