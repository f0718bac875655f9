# make           builds build/vgpu/libvgpu.so, and installs nothing (WERROR=1 makes warnings errors)
# make demo      clusters data on the CPU and on GL (DATA=file.csv for your own)
# make test      runs the specs (SPEC=spec/TOPIC/NAME_spec.lua for one file)
# make bench     times vgpu against its peers (ROWS="word ..." picks rows, PYTHON=path supplies the peers)
# make lint      runs the linters; `make format` lays out the C code
# make reference rewrites docs/reference.md and the editor definitions
# make install   copies the module, the command and the C library under PREFIX; `make rock` packs the latest commit
# make bundle    packs vgpu, LuaJIT and the libraries into one archive, for a machine that has only a GL driver
# docs/guide/building.md has the rest: test-asan, test-tsan, test-luajit, bench-layers, fuzz, cross, musl and gl-stats.
# All but gl-stats first install the Debian packages that they lack, as do demo, test, bench, lint and bundle.

BUILD ?= build
CFLAGS ?= -O2 -g
LUAJIT ?= luajit
PREFIX ?= /usr/local
LUADIR ?= $(PREFIX)/share/lua/5.1
LIBDIR ?= $(PREFIX)/lib/lua/5.1
BINDIR ?= $(PREFIX)/bin
C_LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include

# -ffp-contract=off: fusing must never change a result.
ENGINE_FLAGS = -std=c11 -D_GNU_SOURCE -Iengine -I$(BUILD)/generated -fPIC -fvisibility=hidden -pthread \
  -ffp-contract=off -fwrapv -fno-math-errno -Wall -Wextra -Wshadow -Wvla $(if $(WERROR),-Werror)
LIBS = -lm -ldl
# For the inner loops, unless CFLAGS asks for a quick build.
FASTEST := $(if $(filter -O0 -Og -O1,$(CFLAGS)),,-O3 -g0)
LIBRARY = $(BUILD)/vgpu/libvgpu.so
VERSION = $(shell sed -n 's/.*define VG_VERSION "\(.*\)"/\1/p' engine/vgpu.h)
SONAME = libvgpu.so.$(basename $(VERSION))

SOURCES = $(wildcard engine/*/*.c)
OBJECTS = $(SOURCES:engine/%.c=$(BUILD)/objects/%.o)
GENERATED =

DIRECTORY = lua/vgpu/names/directory.lua
OP_MODULES = $(sort $(wildcard lua/vgpu/ops/*/*.lua))

all: $(LIBRARY) $(DIRECTORY)
library: $(LIBRARY)

# A folder's own rules add to SOURCES, OBJECTS, GENERATED and LIBS.
-include $(wildcard engine/*/rules.mk)

# nodelete: LuaJIT unloads libraries at exit, while the engine's threads still run.
$(LIBRARY): $(OBJECTS)
	@mkdir -p $(@D)
	$(CC) -shared -pthread -Wl,-z,nodelete,-soname,$(SONAME) $(LDFLAGS) -o $@ $(OBJECTS) $(LIBS)

$(BUILD)/objects/%.o: engine/%.c | $(GENERATED)
	@mkdir -p $(@D)
	$(CC) $(ENGINE_FLAGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

PACKAGES = CC='$(CC)' CPPFLAGS='$(CPPFLAGS)' LUAJIT='$(LUAJIT)' sh tools/packages.sh
LUA_PATHS = LUA_PATH='lua/?.lua;lua/?/init.lua;./?.lua;./?/init.lua;;' LUA_CPATH='$(BUILD)/?.so;;'
RUN_LUA = $(LUA_PATHS) $(LUAJIT)
SUBMAKE_FLAGS = --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))

# The folders are listed too, since their dates show that a module has gone.
$(DIRECTORY): tools/directory.lua $(LIBRARY) $(OP_MODULES) $(sort $(dir $(OP_MODULES)))
	@$(RUN_LUA) tools/directory.lua $@ $(OP_MODULES)

# One list of all that is missing, in place of the compiler's first complaint.
$(OBJECTS) $(GENERATED): | $(BUILD)/packages.ok
$(BUILD)/packages.ok: tools/packages.sh
	@$(PACKAGES) check build
	@mkdir -p $(@D) && touch $@

# `all` on every core, unless -j says otherwise.
parallel:
	@$(MAKE) -q $(LIBRARY) --no-print-directory || echo "vgpu: building $(LIBRARY)"
	@$(MAKE) $(SUBMAKE_FLAGS) --silent all

# The demo goes on without GL or OpenBLAS; the build stops it if more is missing.
demo:
	@$(PACKAGES) install build run || true
	@$(MAKE) --no-print-directory parallel
	@$(RUN_LUA) examples/kmeans.lua $(if $(DATA),"$$DATA")

test:
	@$(PACKAGES) install build run test
	@$(MAKE) --no-print-directory parallel
	busted --output=plainTerminal $(SPEC)

# What a rock holds.
install-module: all
	for file in $$(cd lua && find vgpu -name '*.lua'); do \
	  install -D -m 644 lua/$$file '$(DESTDIR)$(LUADIR)'/$$file || exit; \
	done
	install -D -m 755 $(LIBRARY) '$(DESTDIR)$(LIBDIR)/vgpu/libvgpu.so'
	install -D -m 755 lua/bin/vgpu '$(DESTDIR)$(BINDIR)/vgpu'

# The module becomes a link to the C library, so that a program that uses both has one engine.
install: install-module
	install -D -m 644 engine/vgpu.h '$(DESTDIR)$(INCLUDEDIR)/vgpu.h'
	install -D -m 755 $(LIBRARY) '$(DESTDIR)$(C_LIBDIR)/$(SONAME)'
	ln -sf $(SONAME) '$(DESTDIR)$(C_LIBDIR)/libvgpu.so'
	ln -sfr '$(DESTDIR)$(C_LIBDIR)/$(SONAME)' '$(DESTDIR)$(LIBDIR)/vgpu/libvgpu.so'
	install -D -m 644 tools/vgpu.pc.in '$(DESTDIR)$(C_LIBDIR)/pkgconfig/vgpu.pc'
	sed -i -e 's|@INCLUDEDIR@|$(abspath $(INCLUDEDIR))|; s|@LIBDIR@|$(abspath $(C_LIBDIR))|; s|@VERSION@|$(VERSION)|' \
	  '$(DESTDIR)$(C_LIBDIR)/pkgconfig/vgpu.pc'

rock:
	@mkdir -p $(BUILD)/rock
	sed 's|git+file://[^"]*|git+file://$(CURDIR)|' rockspec/vgpu-scm-1.rockspec > $(BUILD)/rock/vgpu-scm-1.rockspec
	cd $(BUILD)/rock && luarocks pack vgpu-scm-1.rockspec

include tools/bundle.mk tools/conda.mk tools/cross.mk tools/gl_stats.mk tools/lint.mk tools/reference.mk tools/sanitize.mk
include spec/bench/rules.mk spec/fuzz/rules.mk

clean:
	rm -rf $(BUILD) $(DIRECTORY)

-include $(OBJECTS:.o=.d)
.PHONY: all library parallel demo test install install-module rock clean
