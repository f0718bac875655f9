# `make reference` writes the files that come from the ops' definitions: see tools/reference.lua.

reference: parallel
	@$(RUN_LUA) tools/reference.lua

.PHONY: reference
