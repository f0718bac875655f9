# `make test-asan` and `make test-tsan` run specs on a build of their own, under the sanitizers.

ASAN_FLAGS = -fsanitize=address,undefined -fno-sanitize-recover=all
TSAN_FLAGS = -fsanitize=thread
THREAD_SPECS = spec/sanitizers/threads.lua spec/engine/concurrency_spec.lua

ifdef REFUSABLE_ALLOCATIONS
OBJECTS += $(BUILD)/objects/faults.o
LIBS += -Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=posix_memalign
$(LIBRARY): $(BUILD)/objects/faults.o
$(BUILD)/objects/faults.o: spec/sanitizers/faults.c
	@mkdir -p $(@D)
	$(CC) $(ENGINE_FLAGS) $(CPPFLAGS) $(CFLAGS) -c -o $@ $<
endif

build-asan:
	@$(MAKE) $(SUBMAKE_FLAGS) --silent library BUILD=$(BUILD)/asan CFLAGS='-O0 -g1 -w $(ASAN_FLAGS)' \
	  LDFLAGS='$(ASAN_FLAGS)' REFUSABLE_ALLOCATIONS=1

build-tsan:
	@$(MAKE) $(SUBMAKE_FLAGS) --silent library BUILD=$(BUILD)/tsan CFLAGS='-O0 -g1 -w $(TSAN_FLAGS)' \
	  LDFLAGS='$(TSAN_FLAGS)'

test-asan:
	@$(PACKAGES) install build run test sanitize
	@$(MAKE) --no-print-directory parallel build-asan
	tools/sanitized.sh $(BUILD)/asan $(or $(SPEC),spec spec/sanitizers/allocations.lua)

test-tsan:
	@$(PACKAGES) install build run test sanitize
	@$(MAKE) --no-print-directory parallel build-tsan
	tools/sanitized.sh $(BUILD)/tsan $(or $(SPEC),$(THREAD_SPECS))

.PHONY: build-asan build-tsan test-asan test-tsan
