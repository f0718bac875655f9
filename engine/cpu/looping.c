// Runs a looping kernel a group of points at a time: compiled if it has been, and otherwise through the precompiled
// loops, one instruction at a time. Nobody knows beforehand how long a loop will run, so the interpreter gives up once
// it looks like taking as long as the compiler would, and the launch starts again compiled.
#include "cpu/looping.h"

#include "base/interrupt.h"
#include "base/memory.h"
#include "base/pool.h"
#include "cpu/box.h"
#include "cpu/compiler.h"
#include "cpu/fused.h"
#include "cpu/simd.h"

#include <math.h>
#include <string.h>

enum { GROUP = 4 * BLOCK, GROUP_BYTES = GROUP * sizeof(scalar), TASKS_PER_THREAD = 256 };
// Instructions for each thread: as long as it takes to look in the cache, and as long as it takes to compile.
enum { WORTH_LOOKING = 1 << 14, WORTH_COMPILING = 1 << 21, HEAD_START = 16 };

static const int64_t UNLIMITED = INT64_MAX / (2 * (int64_t)MAX_THREADS);

typedef struct {
  void **values;     // each instruction's lanes
  int64_t *wide;     // a group of offsets, or of checked values
  int64_t allowance; // instructions that it may still interpret
  int64_t failed_group;
  const range_check *failed_check;
  double failed_value;
} lane_worker;

typedef struct {
  const launch *launch;
  looping_entry native;
  int64_t head_start, allowance_of_a_group;
  char *bases[KERNEL_MAX_OPERANDS];
  int64_t points, groups, tasks;
  int width; // the points of a group
  char *memory;
  size_t worker_bytes;
  _Atomic int64_t first_failure; // later groups need not run
  lane_worker workers[MAX_THREADS];
} job;

static size_t pointer_bytes(const kernel *k) { return ((size_t)k->length * sizeof(void *) + 63) & -(size_t)64; }

static void start_worker(const job *j, lane_worker *w, char *memory) {
  const launch *l = j->launch;
  w->allowance = j->head_start;
  w->values = (void **)memory;
  w->wide = (int64_t *)(memory += pointer_bytes(l->kernel));
  for (int n = 0; n < l->kernel->length; n++) {
    const instruction *i = &l->kernel->code[n];
    w->values[n] = memory += GROUP_BYTES;
    if (i->code != K_SCALAR && i->code != K_LITERAL) continue;
    scalar value = i->code == K_SCALAR ? l->operands[i->slot].value : literal_value(i);
    fill_elements(memory, &value, dtype_size(i->dtype), GROUP);
  }
}

static void convert(int count, void *out, dtype to, const void *values, dtype from) {
  simd->elements->cast[from][to](count, out, values, NULL, NULL, 0);
}

// Moves a group between an operand and its lanes, a run along the last axis at a time.
static void transfer(const job *j, const lane_worker *w, int n, int64_t first, int count) {
  const shape *space = &j->launch->space;
  const instruction *i = &j->launch->kernel->code[n];
  const layout *at = &j->launch->operands[i->slot].layout;
  const int64_t packed = 1, size = dtype_size(i->dtype), last = space->ndim - 1;
  const int64_t length = last < 0 ? 1 : space->dims[last], stride = last < 0 ? 0 : at->strides[last];
  box run = {.rank = 1, .packed = {1}};
  for (int done = 0; done < count; done += run.sizes[0]) {
    int64_t address = at->offset, rest = first + done, left = length - rest % length;
    for (int64_t d = last; d >= 0; rest /= space->dims[d--]) address += rest % space->dims[d] * at->strides[d];
    run.sizes[0] = (int)(left < count - done ? left : count - done);
    char *lanes = (char *)w->values[n] + done * size;
    if (i->code == K_INDEX) box_addresses(&run, w->wide + done, address, &stride);
    if (i->code == K_LOAD) box_copy(&run, (int)size, lanes, &packed, j->bases[i->slot] + address * size, &stride);
    if (i->code == K_STORE) box_copy(&run, (int)size, j->bases[i->slot] + address * size, &stride, lanes, &packed);
  }
  if (i->code == K_INDEX) convert(count, w->values[n], i->dtype, w->wide, VG_INT64);
  char *end = (char *)w->values[n] + count * size;
  if (i->code != K_STORE && count % BLOCK) fill_elements(end, end - size, (int)size, BLOCK - count % BLOCK);
}

static char *table_of(const job *j, const instruction *i) {
  return j->bases[i->slot] + j->launch->operands[i->slot].layout.offset * dtype_size(i->dtype);
}

static bool check_lanes(const job *j, lane_worker *w, const instruction *i, int count, void *out) {
  const range_check *check = &j->launch->checks[i->slot];
  dtype t = j->launch->kernel->code[i->args[0]].dtype;
  const char *value = w->values[i->args[0]];
  if (simd->elements->check[t](count, w->wide, value, check)) {
    convert(count, out, i->dtype, w->wide, VG_INT64);
    return true;
  }
  while (simd->elements->check[t](1, w->wide, value, check)) value += dtype_size(t);
  w->failed_check = check;
  w->failed_value = scalar_to_double(t, scalar_load(t, value));
  return false;
}

// The other end of the loop that starts or ends at n.
static int matching_end(const instruction *code, int n, int direction) {
  for (int depth = 0;; n += direction) {
    depth += (code[n].code == K_LOOP) - (code[n].code == K_REPEAT);
    if (depth == 0) return n;
  }
}

static void apply(const kernel *k, const instruction *i, int count, void *out, void *const *values) {
  dtype t = operand_dtype(k, i);
  maths_loop library = library_loop(i->op, t);
  const void *a = values[i->args[0]], *b = ops[i->op].arity > 1 ? values[i->args[1]] : a;
  if (library) library(count, out, a, b);
  if (!library) simd->elements->apply[i->op][t](count, out, a, b, values[i->args[2]], 0);
}

static bool interpret_group(const job *j, lane_worker *w, int count) {
  const kernel *k = j->launch->kernel;
  const bool *stop = interrupt_flag();
  for (int n = 0; n < k->length; n++) {
    if (--w->allowance < 0 || __atomic_load_n(stop, __ATOMIC_RELAXED)) return false;
    const instruction *i = &k->code[n];
    void *out = w->values[n], *a = instruction_arity(i) ? w->values[i->args[0]] : NULL;
    switch (i->code) {
    case K_APPLY: apply(k, i, count, out, w->values); break;
    case K_CAST: convert(count, out, i->dtype, a, operand_dtype(k, i)); break;
    case K_ASSIGN: out = w->values[i->args[1]]; // fall through
    case K_BITCAST:
    case K_VARIABLE:
    case K_STORE: convert(count, out, i->dtype, a, i->dtype); break;
    case K_GATHER:
      convert(count, w->wide, VG_INT64, a, operand_dtype(k, i));
      gather_elements(out, table_of(j, i), w->wide, dtype_size(i->dtype), count);
      break;
    case K_CHECK:
      if (!check_lanes(j, w, i, count, out)) return false;
      break;
    case K_LOOP: n = a && memchr(a, true, (size_t)count) ? n : matching_end(k->code, n, 1); break;
    case K_REPEAT: n = matching_end(k->code, n, -1) - 1; break;
    default: break;
    }
  }
  return true;
}

// A group that fails when compiled is interpreted, which finds the value at fault.
static bool compute_group(const job *j, lane_worker *w, int count) {
  const launch *l = j->launch;
  if (!j->native) return interpret_group(j, w, count);
  void *operands[KERNEL_MAX_OPERANDS];
  for (int n = 0; n < l->kernel->length; n++) {
    const instruction *i = &l->kernel->code[n];
    if (instruction_has_operand(i)) operands[i->slot] = i->code == K_GATHER ? table_of(j, i) : w->values[n];
  }
  return j->native(count, operands, l->checks, interrupt_flag()) == 0 || interpret_group(j, w, count);
}

static void transfer_all(const job *j, const lane_worker *w, bool stores, int64_t first, int count) {
  for (int n = 0; n < j->launch->kernel->length; n++) {
    instruction_code code = j->launch->kernel->code[n].code;
    if (stores ? code == K_STORE : code == K_LOAD || code == K_INDEX) transfer(j, w, n, first, count);
  }
}

static void run_task(void *context, int64_t task, int thread) {
  job *j = context;
  lane_worker *w = &j->workers[thread];
  if (!w->values) start_worker(j, w, j->memory + thread * j->worker_bytes);
  int64_t end = j->groups * (task + 1) / j->tasks;
  for (int64_t group = j->groups * task / j->tasks; group < end && group < j->first_failure; group++) {
    int64_t first = group * j->width;
    int count = (int)(j->points - first < j->width ? j->points - first : j->width);
    w->allowance += j->allowance_of_a_group;
    transfer_all(j, w, false, first, count);
    if (compute_group(j, w, count)) {
      transfer_all(j, w, true, first, count);
      continue;
    }
    w->failed_group = group;
    for (int64_t known = j->first_failure; group < known;)
      atomic_compare_exchange_weak(&j->first_failure, &known, group);
  }
}

static bool fetch_operands(job *j) {
  const launch *l = j->launch;
  for (const instruction *i = l->kernel->code; i < l->kernel->code + l->kernel->length; i++) {
    buffer *b = instruction_has_operand(i) ? l->operands[i->slot].buffer : NULL;
    if (b && !(j->bases[i->slot] = i->code == K_STORE ? buffer_host_to_write(b) : buffer_host(b))) return false;
  }
  return true;
}

// False with no error set if it ran out of patience, or was interrupted.
static bool run_job(const launch *l, const void *native, int64_t patience) {
  job j = {l, (looping_entry)native, patience / HEAD_START, .points = shape_size(&l->space),
           .first_failure = INT64_MAX};
  j.width = j.points > (int64_t)GROUP * BLOCK ? GROUP : BLOCK; // a few points may each take long, and need sharing
  j.groups = (j.points - 1) / j.width + 1;
  int threads = j.groups < settings.threads ? (int)j.groups : settings.threads;
  j.tasks = j.groups < (int64_t)threads * TASKS_PER_THREAD ? j.groups : (int64_t)threads * TASKS_PER_THREAD;
  j.allowance_of_a_group = patience / j.groups * threads;
  j.worker_bytes = pointer_bytes(l->kernel) + (size_t)(l->kernel->length + 1) * GROUP_BYTES;
  if (!fetch_operands(&j) || !(j.memory = block_alloc(threads * j.worker_bytes))) return false;
  pool_run_on(threads, j.tasks, run_task, &j);
  block_free(j.memory, threads * j.worker_bytes);
  for (const lane_worker *w = j.workers; w < j.workers + threads; w++) {
    if (w->failed_check && w->failed_group == j.first_failure)
      return range_check_fail(w->failed_check, w->failed_value);
  }
  return j.first_failure == INT64_MAX;
}

static bool may_go_on(void) { return !failed() && interrupt_check(); }

static bool run_patiently(const launch *l, const char *source) {
  native_code *code = NULL;
  native_find(1, &source, &code);
  bool ran = !native_entry(code) && run_job(l, NULL, WORTH_COMPILING);
  if (!ran && may_go_on()) native_build(1, &source, &code, INFINITY);
  ran = ran || (!failed() && run_job(l, native_entry(code), UNLIMITED));
  native_release(code);
  return ran;
}

bool looping_launch(const launch *l) {
  if (run_job(l, l->native, l->native || !compiler_usable() ? UNLIMITED : WORTH_LOOKING)) return true;
  if (!may_go_on()) return false;
  text source = {0};
  looping_source(&source, l->kernel);
  bool ran = text_string(&source) && run_patiently(l, source.chars);
  text_free(&source);
  return may_go_on() && ran;
}
