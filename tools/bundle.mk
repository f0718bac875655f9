# `make bundle` packs vgpu, LuaJIT and the libraries, to run on a machine that has only a GL driver.

BUNDLE = $(BUILD)/vgpu-$(VERSION)-linux-$(shell uname -m)

bundle:
	@$(PACKAGES) install build run
	@$(MAKE) --no-print-directory parallel
	@rm -rf '$(BUNDLE)'
	@$(MAKE) --no-print-directory --silent install-module DESTDIR='$(BUNDLE)' LUADIR=/share/lua/5.1 LIBDIR=/lib/lua/5.1 BINDIR=/bin
	@sh tools/bundle.sh '$(BUNDLE)' "$$(command -v $(LUAJIT))"

.PHONY: bundle
