# The library carries the declarations that Lua's FFI needs, so the two can never disagree.
GENERATED += $(BUILD)/generated/declarations.h

HEADERS_FOR_LUA = engine/vgpu.h engine/base/binding_types.h engine/io/dlpack_types.h engine/routines/fit_types.h \
  $(sort $(wildcard engine/api/*_binding.h))

$(BUILD)/generated/declarations.h: $(HEADERS_FOR_LUA) tools/cdef.lua tools/embed.lua
	@mkdir -p $(@D)
	$(LUAJIT) tools/cdef.lua $(@D)/declarations.txt $(HEADERS_FOR_LUA)
	$(LUAJIT) tools/embed.lua $@ $(@D)/declarations.txt
