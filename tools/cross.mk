# `make cross` compiles and links the engine for aarch64, to prove that it can be: CFLAGS is -O0, and nothing is run.
# `make musl` only checks its syntax, against that C library.

ARM = $(BUILD)/aarch64
ARM_LIBRARIES = $(abspath $(ARM))/root/usr/lib/aarch64-linux-gnu
ARM_APT = apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Dir::State::status=/dev/null \
  -o Dir::State::Lists="$$PWD/lists" -o Dir::Cache="$$PWD"

# Debian's packages are unpacked here and not installed, which would add an architecture to the whole system.
$(ARM)/libraries.ok:
	@mkdir -p $(ARM)/apt/lists/partial
	cd $(ARM)/apt && { $(ARM_APT) update; $(ARM_APT) download libsleef-dev libsleef3 zlib1g-dev zlib1g; }
	for package in $(ARM)/apt/*.deb; do dpkg-deb -x "$$package" $(ARM)/root || exit; done
	ln -sf $$(find $(abspath $(ARM))/root -name libz.so.1) $(ARM_LIBRARIES)/libz.so
	@rm -rf $(ARM)/apt && touch $@

cross: $(ARM)/libraries.ok
	@$(PACKAGES) install build cross
	@$(MAKE) $(SUBMAKE_FLAGS) --silent library BUILD=$(ARM) CC=aarch64-linux-gnu-gcc CFLAGS=-O0 WERROR=1 \
	  CPPFLAGS='-I$(ARM)/root/usr/include -I$(ARM)/root/usr/include/aarch64-linux-gnu' \
	  LDFLAGS='-L$(ARM_LIBRARIES) -Wl,--no-undefined'
	@readelf -h $(ARM)/vgpu/libvgpu.so | grep AArch64

# musl's compiler sees no headers but its own, so it gets links to zlib's.
musl: $(GENERATED)
	@$(PACKAGES) install build cross
	@mkdir -p $(BUILD)/musl
	@ln -sf $$(echo '#include <zlib.h>' | $(CC) $(CPPFLAGS) -M -x c - | grep -oE '[^ ]*/z(lib|conf)\.h') $(BUILD)/musl
	@musl-gcc $(ENGINE_FLAGS) -Werror -I$(BUILD)/musl -fsyntax-only $(SOURCES)

.PHONY: cross musl
