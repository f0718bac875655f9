// The cache of generated functions. One run of the compiler makes one library, which is stored on disk once, under a
// name made from its bytes; the entry of each source in it holds only that name.
#include "cpu/compiler.h"

#include "base/hash.h"
#include "base/lock.h"
#include "base/memory.h"
#include "base/notice.h"
#include "base/stats.h"
#include "cpu/toolchain.h"
#include "device/disk_cache.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <stdio.h>

enum { MOST_KEPT = 1024 };

typedef struct {
  char chars[40];
} digest;

typedef struct {
  atomic_int references;
  void *handle;
  digest name;
} library;

struct native_code {
  atomic_int references;
  library *library;
  void *entry;
  uint64_t hash, last_used;
  char source[];
};

// Under LOCK_NATIVE.
static native_code *kept[MOST_KEPT];
static int kept_count;
static uint64_t clock_now;

// Also a C identifier.
static digest digest_of(const void *bytes, size_t count) {
  digest d = {0};
  snprintf(d.chars, sizeof d.chars, "vgpu_%016" PRIx64 "%016" PRIx64, hash_bytes(1, bytes, count),
           hash_bytes(2, bytes, count));
  return d;
}

static digest symbol_of(const char *source) { return digest_of(source, strlen(source)); }

// ---- Libraries and handles ----

static library *library_open(const void *bytes, size_t count) {
  library *l = mem_new(library, 1);
  if (!l) return NULL;
  atomic_init(&l->references, 1);
  l->name = digest_of(bytes, count);
  l->handle = toolchain_load(bytes, count);
  if (l->handle) return l;
  mem_free(l);
  return NULL;
}

static void library_release(library *l) {
  if (!l || --l->references) return;
  dlclose(l->handle);
  mem_free(l);
}

void *native_entry(const native_code *code) { return code ? code->entry : NULL; }

void native_release(native_code *code) {
  if (!code || --code->references) return;
  library_release(code->library);
  mem_free(code);
}

// ---- In memory ----

static native_code *recall(const char *source) {
  uint64_t hash = hash_bytes(0, source, strlen(source));
  native_code *found = NULL;
  lock(LOCK_NATIVE);
  for (int i = 0; i < kept_count && !found; i++) {
    if (kept[i]->hash != hash || strcmp(kept[i]->source, source) != 0) continue;
    found = kept[i];
    found->references++;
    found->last_used = ++clock_now;
  }
  unlock(LOCK_NATIVE);
  return found;
}

static library *recall_library(const digest *name) {
  library *found = NULL;
  lock(LOCK_NATIVE);
  for (int i = 0; i < kept_count && !found; i++) {
    if (memcmp(&kept[i]->library->name, name, sizeof *name) == 0) found = kept[i]->library;
  }
  if (found) found->references++;
  unlock(LOCK_NATIVE);
  return found;
}

static void keep(native_code *code) {
  native_code *evicted = NULL;
  lock(LOCK_NATIVE);
  code->last_used = ++clock_now;
  if (kept_count < MOST_KEPT) {
    kept[kept_count++] = code;
    stat_add(kernels, 1);
  } else {
    int oldest = 0;
    for (int i = 1; i < MOST_KEPT; i++) oldest = kept[i]->last_used < kept[oldest]->last_used ? i : oldest;
    evicted = kept[oldest];
    kept[oldest] = code;
  }
  unlock(LOCK_NATIVE);
  native_release(evicted);
}

// A handle to the source's function in the library, which the cache keeps too.
static native_code *adopt(library *l, const char *source) {
  size_t length = strlen(source);
  void *entry = dlsym(l->handle, symbol_of(source).chars);
  native_code *code = entry ? mem_alloc(sizeof *code + length + 1) : NULL;
  if (!code) return NULL;
  atomic_init(&code->references, 2);
  l->references++;
  code->library = l;
  code->entry = entry;
  code->hash = hash_bytes(0, source, length);
  memcpy(code->source, source, length + 1);
  keep(code);
  return code;
}

void native_clear(void) {
  for (bool more = true; more;) {
    lock(LOCK_NATIVE);
    more = kept_count > 0;
    native_code *code = more ? kept[--kept_count] : NULL;
    unlock(LOCK_NATIVE);
    stat_add(kernels, -(int)more);
    native_release(code);
  }
  toolchain_forgive();
}

// ---- On disk ----

static void *load_entry(const char *subject, size_t *bytes) {
  text key = {0};
  text_format(&key, "%s\n%s", toolchain_identity(), subject);
  void *contents = text_string(&key) ? disk_cache_load(key.chars, bytes) : NULL;
  text_free(&key);
  return contents;
}

static void store_entry(const char *subject, const void *contents, size_t bytes) {
  text key = {0};
  text_format(&key, "%s\n%s", toolchain_identity(), subject);
  if (text_string(&key)) disk_cache_store(key.chars, contents, bytes);
  text_free(&key);
}

static library *load_library(const digest *name) {
  size_t count;
  void *bytes = load_entry(name->chars, &count);
  library *l = bytes ? library_open(bytes, count) : NULL;
  mem_free(bytes);
  return l;
}

static native_code *load(const char *source) {
  size_t bytes;
  digest *name = load_entry(source, &bytes);
  library *l = NULL;
  if (name && bytes == sizeof *name && !name->chars[bytes - 1]) {
    l = recall_library(name);
    if (!l) l = load_library(name);
  }
  native_code *code = l ? adopt(l, source) : NULL;
  library_release(l);
  mem_free(name);
  return code;
}

// ---- Finding and building ----

bool compiler_usable(void) { return toolchain_usable(); }

void native_find(int count, const char *const *sources, native_code **results) {
  if (failed() || !toolchain_usable()) return;
  for (int i = 0; i < count; i++) {
    if (results[i] || !sources[i]) continue;
    results[i] = recall(sources[i]);
    if (results[i]) {
      stat_add(cache_hits, 1);
    } else {
      results[i] = load(sources[i]);
      stat_add(disk_hits, results[i] != NULL);
    }
  }
  error_clear();
}

// Writes each missing source once, and returns how many there are.
static int gather_missing(text *unit, int count, const char *const *sources, native_code *const *results) {
  int missing = 0;
  for (int i = 0; i < count; i++) {
    if (results[i] || !sources[i]) continue;
    digest symbol = symbol_of(sources[i]);
    if (missing && text_string(unit) && strstr(unit->chars, symbol.chars)) continue;
    text_format(unit, "#define ENTRY %s\n%s\n#undef ENTRY\n", symbol.chars, sources[i]);
    missing++;
  }
  return missing;
}

static void adopt_missing(library *l, int count, const char *const *sources, native_code **results) {
  for (int i = 0; i < count; i++) {
    if (results[i] || !sources[i]) continue;
    results[i] = recall(sources[i]);
    if (results[i]) continue;
    results[i] = adopt(l, sources[i]);
    store_entry(sources[i], &l->name, sizeof l->name);
  }
}

void native_build(int count, const char *const *sources, native_code **results) {
  if (failed() || !toolchain_usable()) return;
  native_find(count, sources, results);
  text unit = {0};
  int missing = gather_missing(&unit, count, sources, results);
  size_t size = 0;
  void *bytes = missing && text_string(&unit) ? toolchain_compile(unit.chars, &size) : NULL;
  library *l = bytes ? library_open(bytes, size) : NULL;
  if (l) {
    stat_add(compiles, missing);
    log_event("compiled %d C function%s", missing, missing == 1 ? "" : "s");
    store_entry(l->name.chars, bytes, size);
    adopt_missing(l, count, sources, results);
  } else if (bytes && !failed()) {
    toolchain_give_up("made a library that cannot be loaded");
  }
  library_release(l);
  mem_free(bytes);
  text_free(&unit);
  error_clear();
}
