#include "cpu/kernel_code.h"

#include "base/hash.h"
#include "base/lock.h"
#include "base/memory.h"
#include "base/settings.h"
#include "cpu/emit.h"
#include "device/profile.h"

#include <string.h>

enum { TABLE_SIZE = 1024, WAYS = 4 };

kernel_code *kernel_code_new(const launch *l, text *source) {
  kernel_code *c = mem_zeroed(1, sizeof *c + nest_bytes(l) + (size_t)l->kernel->length * sizeof(instruction));
  if (!c) return NULL;
  c->references = 1;
  c->order = order_for(l);
  c->nest = (loop_nest *)(c + 1);
  nest_make(c->nest, l, &c->order, false);
  memcpy((char *)c->nest + c->nest->bytes, l->kernel->code, (size_t)l->kernel->length * sizeof(instruction));
  c->scratch_bytes = emit_kernel(source, l->kernel, c->nest);
  if (text_string(source)) return c;
  mem_free(c);
  return NULL;
}

void kernel_code_release(kernel_code *c) {
  if (!c || --c->references > 0) return;
  native_release(c->code);
  mem_free(c);
}

bool kernel_is_one_pass(const launch *l) {
  const kernel *k = l->kernel;
  int last = l->space.ndim - 1, passes = k->reduction_count;
  if (last < 0 || l->space.dims[last] < KERNEL_LONGEST_ROW / 8) return false;
  for (const instruction *i = k->code; i < k->code + k->length; i++) {
    if (i->per_row || i->code == K_SCALAR || i->code == K_LITERAL) continue;
    bool is_access = i->code == K_LOAD || i->code == K_STORE;
    passes += !is_access || l->operands[i->slot].layout.strides[last] != 1;
    passes += i->code == K_GATHER || i->code == K_SCATTER;
  }
  return passes <= 1;
}

bool kernel_sums_columns(const launch *l) {
  enum { FEWEST_COLUMNS = 64, FEWEST_POINTS = 16 << 10 };
  const instruction *code = l->kernel->code;
  if (l->kernel->length != 3 || code[0].code != K_LOAD || code[1].code != K_REDUCE) return false;
  if (code[1].op != REDUCE_SUM || !is_float(code[0].dtype) || l->space.ndim != 2 || l->kept != 1) return false;
  bool are_adjacent = l->operands[code[0].slot].layout.strides[0] == 1;
  return are_adjacent && l->space.dims[0] >= FEWEST_COLUMNS && shape_size(&l->space) >= FEWEST_POINTS;
}

// An entry's heat goes by the hash alone, but its code is used only for an equal kernel and nest.
typedef struct {
  uint64_t hash, last_used;
  double heat;
  int length; // of the kernel
  kernel_code *code;
} entry;

static entry table[TABLE_SIZE];
static uint64_t uses;

// Call with the lock. `*evicted` is for the caller to release.
static entry *entry_for(uint64_t hash, kernel_code **evicted) {
  entry *set = &table[hash % (TABLE_SIZE / WAYS) * WAYS], *found = set;
  for (entry *e = set; e < set + WAYS && found->hash != hash; e++) {
    if (e->hash == hash || e->last_used < found->last_used) found = e;
  }
  if (found->hash != hash) {
    *evicted = found->code;
    *found = (entry){.hash = hash};
  }
  found->last_used = ++uses;
  return found;
}

static bool serves(const entry *e, const kernel *k, const loop_nest *n) {
  const loop_nest *own = e->code ? e->code->nest : NULL;
  return own && e->length == k->length && own->bytes == n->bytes && memcmp(own, n, n->bytes) == 0 &&
         memcmp((const char *)own + own->bytes, k->code, (size_t)k->length * sizeof(instruction)) == 0;
}

static kernel_code *fetch(const launch *l, bool builds, double seconds) {
  timer timed = timer_begin();
  text source = {0};
  kernel_code *c = kernel_code_new(l, &source);
  native_code *code = NULL;
  if (c && builds) native_build(1, (const char *[]){source.chars}, &code, seconds);
  if (c && !builds) native_find(1, (const char *[]){source.chars}, &code);
  text_free(&source);
  error_clear();
  timer_end_compile(timed, DEVICE_CPU, COMPILING_C);
  if (code) c->code = code;
  if (code) return c;
  kernel_code_release(c);
  return NULL;
}

static void remember(uint64_t hash, const kernel *k, kernel_code *c) {
  kernel_code *evicted = NULL;
  c->references++;
  lock(LOCK_HOT_KERNELS);
  entry *e = entry_for(hash, &evicted);
  if (e->code) evicted = e->code;
  e->code = c;
  e->length = k->length;
  unlock(LOCK_HOT_KERNELS);
  kernel_code_release(evicted);
}

kernel_code *kernel_code_if_hot(const launch *l, const reduction_order *order, double seconds) {
  size_t bytes = nest_bytes(l);
  loop_nest *n = compiler_usable() ? block_alloc(bytes) : NULL;
  if (!n) return error_clear(), NULL;
  nest_make(n, l, order, false);
  uint64_t hash = hash_bytes(l->kernel->hash, n, bytes);
  kernel_code *evicted = NULL;
  lock(LOCK_HOT_KERNELS);
  entry *e = entry_for(hash, &evicted);
  kernel_code *c = serves(e, l->kernel, n) ? e->code : NULL;
  if (c) c->references++;
  double before = e->heat, after = e->heat += seconds;
  unlock(LOCK_HOT_KERNELS);
  kernel_code_release(evicted);
  block_free(n, bytes);
  bool builds = before < WORTH_BUILDING && after >= WORTH_BUILDING;
  bool looks = before < WORTH_LOOKING_UP && after >= WORTH_LOOKING_UP;
  if (!c && (builds || looks) && (c = fetch(l, builds, seconds))) remember(hash, l->kernel, c);
  return c;
}

void kernel_code_forget_all(void) {
  for (entry *e = table; e < table + TABLE_SIZE; e++) {
    lock(LOCK_HOT_KERNELS);
    kernel_code *c = e->code;
    *e = (entry){0};
    unlock(LOCK_HOT_KERNELS);
    kernel_code_release(c);
  }
}
