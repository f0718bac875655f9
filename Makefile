BUILD ?= build
CFLAGS ?= -O2 -g
LUAJIT ?= luajit

# -ffp-contract=off: fusing must never change a result.
ENGINE_FLAGS = -std=c11 -D_GNU_SOURCE -Iengine -I$(BUILD)/generated -fPIC -fvisibility=hidden -pthread \
  -ffp-contract=off -fwrapv -fno-math-errno -Wall -Wextra -Wshadow -Wvla $(if $(WERROR),-Werror)
LIBS = -lm -ldl
LIBRARY = $(BUILD)/vgpu/libvgpu.so

SOURCES = $(wildcard engine/*/*.c)
OBJECTS = $(SOURCES:engine/%.c=$(BUILD)/objects/%.o)
GENERATED =

all: $(LIBRARY)

# A folder's own rules add to SOURCES, OBJECTS, GENERATED and LIBS.
-include $(wildcard engine/*/rules.mk)

# nodelete: LuaJIT unloads libraries at exit, while the engine's threads still run.
$(LIBRARY): $(OBJECTS)
	@mkdir -p $(@D)
	$(CC) -shared -pthread -Wl,-z,nodelete $(LDFLAGS) -o $@ $(OBJECTS) $(LIBS)

$(BUILD)/objects/%.o: engine/%.c | $(GENERATED)
	@mkdir -p $(@D)
	$(CC) $(ENGINE_FLAGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

include tools/lint.mk

clean:
	rm -rf $(BUILD)

-include $(OBJECTS:.o=.d)
.PHONY: all clean
