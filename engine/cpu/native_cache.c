// One run of the compiler makes one library, which is stored on disk once, under a name made from its bytes; the entry
// of each source in it holds only that name. Code enters the memory cache as soon as it is asked for, so that a source
// is built once however many ask for it meanwhile.
#include "cpu/native_cache.h"

#include "base/hash.h"
#include "base/lock.h"
#include "base/memory.h"
#include "base/stats.h"
#include "cpu/toolchain.h"
#include "device/disk_cache.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <stdio.h>

enum { MOST_KEPT = 1024 };
// In a source's entry on disk, in place of a library's name.
static const char MISSED[] = "missed";

struct native_library {
  atomic_int references;
  void *handle;
  digest name;
};

// Under LOCK_NATIVE.
static native_code *kept[MOST_KEPT];
static int kept_count;
static uint64_t clock_now;

static digest digest_of(const void *bytes, size_t count) {
  digest d = {0};
  snprintf(d.chars, sizeof d.chars, "vgpu_%016" PRIx64 "%016" PRIx64, hash_bytes(1, bytes, count),
           hash_bytes(2, bytes, count));
  return d;
}

digest native_symbol(const char *source) { return digest_of(source, strlen(source)); }

// ---- Libraries and handles ----

native_library *native_library_load(const void *bytes, size_t count) {
  native_library *l = mem_new(native_library, 1);
  if (!l) return NULL;
  atomic_init(&l->references, 1);
  l->name = digest_of(bytes, count);
  l->handle = toolchain_load(bytes, count);
  if (l->handle) return l;
  mem_free(l);
  return NULL;
}

void native_library_release(native_library *l) {
  if (!l || --l->references) return;
  dlclose(l->handle);
  mem_free(l);
}

void native_release(native_code *code) {
  if (!code || --code->references) return;
  native_library_release(code->library);
  mem_free(code);
}

static native_code *pending_code(const char *source) {
  size_t length = strlen(source);
  native_code *code = mem_zeroed(1, sizeof *code + length + 1);
  if (!code) return NULL;
  atomic_init(&code->references, 1);
  atomic_init(&code->pending, true);
  code->hash = hash_bytes(0, source, length);
  memcpy(code->source, source, length + 1);
  return code;
}

void cache_settle(native_code *code, native_library *l) {
  void *entry = l ? dlsym(l->handle, native_symbol(code->source).chars) : NULL;
  if (entry) {
    l->references++;
    code->library = l;
    code->entry = entry;
  }
  code->pending = false;
}

// ---- In memory ----

// Under LOCK_NATIVE. Code that failed is passed over, so that it can be tried again.
static native_code *look_up(const char *source, uint64_t hash) {
  for (int i = 0; i < kept_count; i++) {
    native_code *code = kept[i];
    if (code->hash != hash || strcmp(code->source, source) != 0 || !(code->pending || code->entry)) continue;
    code->references++;
    code->last_used = ++clock_now;
    return code;
  }
  return NULL;
}

static native_code *recall(const char *source) {
  uint64_t hash = hash_bytes(0, source, strlen(source));
  lock(LOCK_NATIVE);
  native_code *found = look_up(source, hash);
  unlock(LOCK_NATIVE);
  return found;
}

static native_library *recall_library(const digest *name) {
  native_library *found = NULL;
  lock(LOCK_NATIVE);
  for (int i = 0; i < kept_count && !found; i++) {
    if (kept[i]->entry && memcmp(&kept[i]->library->name, name, sizeof *name) == 0) found = kept[i]->library;
  }
  if (found) found->references++;
  unlock(LOCK_NATIVE);
  return found;
}

// Under LOCK_NATIVE. Returns the code that it displaces, if any.
static native_code *insert(native_code *code) {
  code->references++;
  code->last_used = ++clock_now;
  if (kept_count < MOST_KEPT) {
    kept[kept_count++] = code;
    stat_add(kernels, 1);
    return NULL;
  }
  int oldest = 0;
  for (int i = 1; i < MOST_KEPT; i++) oldest = kept[i]->last_used < kept[oldest]->last_used ? i : oldest;
  native_code *evicted = kept[oldest];
  kept[oldest] = code;
  return evicted;
}

// Returns the code, or in its place the same source's that is kept already.
static native_code *keep(native_code *code) {
  lock(LOCK_NATIVE);
  native_code *earlier = look_up(code->source, code->hash), *spare = earlier ? code : insert(code);
  unlock(LOCK_NATIVE);
  native_release(spare);
  return earlier ? earlier : code;
}

native_code *cache_claim(const char *source, bool *is_new) {
  native_code *fresh = pending_code(source), *code = fresh ? keep(fresh) : NULL;
  *is_new = code && code == fresh;
  return code;
}

void cache_clear(void) {
  for (bool more = true; more;) {
    lock(LOCK_NATIVE);
    more = kept_count > 0;
    native_code *code = more ? kept[--kept_count] : NULL;
    unlock(LOCK_NATIVE);
    stat_add(kernels, -(int)more);
    native_release(code);
  }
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

static native_library *load_library(const digest *name) {
  size_t count;
  void *bytes = load_entry(name->chars, &count);
  native_library *l = bytes ? native_library_load(bytes, count) : NULL;
  mem_free(bytes);
  return l;
}

static native_library *library_for(const char *source, bool *was_missed) {
  size_t bytes;
  digest *name = load_entry(source, &bytes);
  native_library *l = NULL;
  if (name && bytes == sizeof MISSED) *was_missed = true;
  if (name && bytes == sizeof *name && !name->chars[bytes - 1]) {
    l = recall_library(name);
    if (!l) l = load_library(name);
  }
  mem_free(name);
  return l;
}

static native_code *load(const char *source, bool *was_missed) {
  native_library *l = library_for(source, was_missed);
  native_code *code = l ? pending_code(source) : NULL;
  if (code) cache_settle(code, l);
  native_library_release(l);
  if (code && code->entry) return keep(code);
  native_release(code);
  return NULL;
}

native_code *cache_find(const char *source, bool *was_missed) {
  native_code *code = recall(source);
  if (code) {
    stat_add(cache_hits, 1);
  } else if ((code = load(source, was_missed))) {
    stat_add(disk_hits, 1);
  }
  return code;
}

void cache_store(const native_library *l, const void *bytes, size_t count, native_code *const *codes, int code_count) {
  store_entry(l->name.chars, bytes, count);
  for (int i = 0; i < code_count; i++) store_entry(codes[i]->source, &l->name, sizeof l->name);
}

void cache_note_missed(const native_code *code) {
  size_t bytes;
  void *entry = load_entry(code->source, &bytes); // another process may have built it meanwhile
  if (!entry) store_entry(code->source, MISSED, sizeof MISSED);
  mem_free(entry);
}
