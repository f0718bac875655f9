// Runs compiled loops, and the steps that they leave to the engine.
#include "cpu/loop.h"

#include "base/interrupt.h"
#include "base/memory.h"
#include "base/pool.h"
#include "base/stats.h"
#include "cpu/blas.h"
#include "cpu/cumulate.h"
#include "cpu/launch.h"
#include "cpu/matmul.h"
#include "device/profile.h"
#include "ir/routine.h"

#include <stdio.h>
#include <string.h>

enum { TASKS_PER_THREAD = 64, WORK_OF_A_TASK = 16 << 10, MESSAGE_SIZE = 512 };

static bool run_turns(const step *loop, void **inputs, slot *temporaries, int64_t first, int64_t count);

// ---- Outside steps ----

// The loop holds the memory, so the buffer is only a way to pass it.
static array array_at(buffer *stand_in, const place *where, void *address) {
  *stand_in = (buffer){.references = 1, .bytes = place_bytes(where), .host = address};
  return array_in_slot(where, (slot){stand_in, 0});
}

static bool run_library(const step *s, void **addresses) {
  buffer stand_ins[ROUTINE_MOST_OPERANDS + 1];
  array args[ROUTINE_MOST_OPERANDS], result = array_at(stand_ins, s->results[0], addresses[s->input_count]);
  int count = s->kind == STEP_MATMUL ? 2 : s->input_count;
  for (int i = 0; i < count; i++) args[i] = array_at(&stand_ins[1 + i], s->inputs[i], addresses[i]);
  if (s->kind == STEP_CUMULATE) return cpu_cumulate(1, &result, args, s->combine.axis, s->combine.how) == RAN;
  if (s->kind == STEP_ROUTINE) {
    const routine *r = s->call->routine;
    if (r->run_in_parts) return r->run_in_parts(DEVICE_CPU, &result, args, s->call->settings);
    return r->run(&result, args, s->call->settings) || blame_origin(s->call->op, s->call->line);
  }
  int64_t numbers[MAX_DIMS + 3];
  for (int i = count; i < s->input_count; i++) numbers[i] = *(const int64_t *)addresses[i];
  step_limit_product(s, numbers, &result, &args[0], &args[1]);
  return cpu_matmul(1, &result, &args[0], &args[1]) == RAN;
}

static bool run_outside(native_frame *frame, int number, void **addresses) {
  const outside_step *outside = &((const compiled_loop *)frame->loop)->outside[number];
  const launch *l = outside->launch;
  if (!interrupt_check()) return false; // the code's own looks are spaced by a guess at how long its steps take
  stat_add(cpu_calls, 1);
  if (l) {
    int64_t lengths[MAX_DIMS];
    for (int i = 0; i < outside->length_count; i++)
      lengths[i] = *(const int64_t *)addresses[l->kernel->operand_count + i];
    return cpu_launch_at(l, addresses, lengths);
  }
  // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): what has no launch has a step
  if (outside->step->kind != STEP_LOOP) return run_library(outside->step, addresses);
  return run_turns(outside->step, addresses, NULL, 0, *(const int64_t *)addresses[0]);
}

// Steps that run on several threads at once are left in their loop's time.
static bool time_outside(native_frame *frame, int number, void **addresses) {
  const compiled_loop *c = frame->loop;
  timer timed = c->is_parallel || !c->outside[number].step ? (timer){0} : timer_begin();
  bool ran = run_outside(frame, number, addresses);
  if (ran) timer_end_step(timed, c->outside[number].step, NULL);
  return ran;
}

// ---- Turns ----

typedef struct {
  const step *loop;
  const compiled_loop *compiled;
  int64_t first, turns, tasks;
  int threads, width; // of each thread's row of `memory`
  void **memory;
  char *scratch;
  _Atomic int64_t first_failed; // later tasks need not run
  struct failure {
    int64_t task;
    vg_status status;
    char message[MESSAGE_SIZE];
  } * failures; // one for each thread, since an error belongs to the thread that set it
} loop_job;

static bool run_range(const loop_job *j, int thread, int64_t from, int64_t to) {
  const compiled_loop *c = j->compiled;
  native_frame frame = cpu_frame(j->memory + (size_t)thread * j->width, j->scratch + thread * c->scratch_bytes);
  frame.call = profile_is_open() ? time_outside : run_outside;
  frame.loop = c;
  int status = ((native_function)native_entry(c->code))(&frame, &from, &to);
  if (frame.bytes_copied) stat_add(bytes_copied, frame.bytes_copied);
  if (status == NATIVE_BAD_VALUE) range_check_fail(&c->checks[frame.failed_check], frame.culprit);
  return status == NATIVE_INTERRUPTED ? interrupt_report() : status == NATIVE_DONE;
}

static int64_t first_turn(const loop_job *j, int64_t task) {
  return j->first + j->turns / j->tasks * task + j->turns % j->tasks * task / j->tasks;
}

static void run_task(void *context, int64_t task, int thread) {
  loop_job *j = context;
  interrupt_share(true);
  bool ok = task > j->first_failed || run_range(j, thread, first_turn(j, task), first_turn(j, task + 1));
  interrupt_share(false);
  if (ok) return;
  struct failure *own = &j->failures[thread];
  if (!own->status || task < own->task) {
    own->task = task;
    own->status = error_status();
    snprintf(own->message, sizeof own->message, "%s", error_message());
  }
  error_clear();
  for (int64_t known = j->first_failed; task < known;) atomic_compare_exchange_weak(&j->first_failed, &known, task);
}

static bool run_on_threads(loop_job *j) {
  if (!(j->failures = mem_new(struct failure, j->threads))) return false;
  j->first_failed = INT64_MAX;
  pool_run_on(j->threads, j->tasks, run_task, j);
  bool goes_on = interrupt_check();
  for (const struct failure *f = j->failures; goes_on && f < j->failures + j->threads; f++) {
    if (f->status && f->task == j->first_failed) error_set(f->status, "%s", f->message);
  }
  mem_free(j->failures);
  return goes_on && j->first_failed == INT64_MAX;
}

static void divide_turns(loop_job *j) {
  const compiled_loop *c = j->compiled;
  double work = c->turn_work * (double)j->turns;
  int64_t most = c->outside_count && settings.threads > BLAS_MAX_THREADS ? BLAS_MAX_THREADS : settings.threads;
  if (most > j->turns) most = j->turns;
  j->threads = !c->is_parallel || work < 2.0 * WORK_OF_A_THREAD ? 1 : (int)most;
  if (j->threads > work / WORK_OF_A_THREAD + 1) j->threads = (int)(work / WORK_OF_A_THREAD) + 1;
  j->tasks = (int64_t)j->threads * TASKS_PER_THREAD;
  if (work / WORK_OF_A_TASK < (double)j->tasks) j->tasks = (int64_t)(work / WORK_OF_A_TASK) + 1;
  if (j->tasks > j->turns) j->tasks = j->turns;
}

static char *address_of(slot s, bool to_write) {
  char *host = !s.buffer ? NULL : to_write ? buffer_host_to_write(s.buffer) : buffer_host(s.buffer);
  return host ? host + s.start : NULL;
}

// `owned` gets a buffer for each of a thread's temporaries.
static bool fill_memory(const loop_job *j, int thread, void **inputs, slot *owned) {
  const compiled_loop *c = j->compiled;
  void **row = memcpy(j->memory + (size_t)thread * j->width, inputs, (size_t)j->loop->input_count * sizeof *inputs);
  for (int i = 0; i < c->array_count; i++) {
    const loop_array *a = &c->arrays[i];
    if (!a->constant.buffer) owned[i].buffer = buffer_new(a->bytes);
    if (!(row[j->loop->input_count + i] = address_of(a->constant.buffer ? a->constant : owned[i], false))) return false;
  }
  return true;
}

// A carry may end in a temporary. If `temporaries` is given, it gets those of the first thread, and `inputs` is left
// with where the carries are.
static bool run_turns(const step *loop, void **inputs, slot *temporaries, int64_t first, int64_t count) {
  const compiled_loop *c = loop->control.prepared;
  if (first >= count) return true;
  loop_job j = {loop, c, first, count - first, .width = loop->input_count + c->array_count};
  divide_turns(&j);
  size_t scratch_bytes = j.threads * c->scratch_bytes + 1;
  slot *owned = mem_new(slot, j.threads * c->array_count + 1);
  j.memory = mem_new(void *, (size_t)j.threads *j.width);
  j.scratch = block_alloc(scratch_bytes);
  bool ok = owned && j.memory && j.scratch;
  for (int t = 0; ok && t < j.threads; t++) ok = fill_memory(&j, t, inputs, owned + (size_t)t * c->array_count);
  ok = ok && (j.threads > 1 ? run_on_threads(&j) : run_range(&j, 0, first, count));
  int handed_over = ok && temporaries ? c->array_count : 0;
  if (ok && temporaries) {
    memcpy(temporaries, owned, (size_t)handed_over * sizeof *owned);
    memcpy(inputs, j.memory, (size_t)loop->input_count * sizeof *inputs);
  }
  for (int i = handed_over; owned && i < j.threads * c->array_count; i++) buffer_release(owned[i].buffer);
  block_free(j.scratch, scratch_bytes);
  mem_free(j.memory);
  mem_free(owned);
  return ok;
}

// ---- From the executor's slots and back ----

static bool is_ready(const compiled_loop *c) {
  for (const outside_step *o = c->outside; o < c->outside + c->outside_count; o++) {
    if (o->step && o->step->kind == STEP_LOOP && !is_ready(o->step->control.prepared)) return false;
  }
  return native_entry(c->code);
}

static bool make_writable(slot *carry, size_t bytes) {
  if (!buffer_is_shared(carry->buffer) && !carry->buffer->borrowed) return true;
  slot copy = {buffer_new(bytes), 0};
  const char *from = address_of(*carry, false);
  char *to = from ? address_of(copy, true) : NULL;
  if (to) memcpy(to, from, bytes);
  if (to && bytes > sizeof(scalar)) stat_add(bytes_copied, (int64_t)bytes);
  buffer_release(to ? carry->buffer : copy.buffer);
  if (to) *carry = copy;
  return to;
}

// `all` has the loop's values and then its temporaries. Each carry takes whichever is at its final address.
static void follow_carries(const step *loop, slot *all, int count, void *const *addresses) {
  for (int i = 1; i <= loop->result_count; i++) {
    if (loop_keeps_carry(loop, i - 1)) continue;
    int found = i;
    while (found < count && address_of(all[found], false) != addresses[i]) found++;
    slot other = all[i];
    all[i] = all[found];
    all[found] = other;
  }
}

outcome cpu_run_loop(const step *loop, slot *values, int64_t first, int64_t count) {
  const compiled_loop *c = loop->control.prepared;
  if (!is_ready(c)) return DECLINED;
  for (int i = 1; c->widens && i < loop->input_count; i++) {
    if (values[i].start % WIDEST_ELEMENT && place_bytes(loop->inputs[i]) >= WIDEST_ELEMENT) return DECLINED;
  }
  int total = loop->input_count + c->array_count;
  slot *all = mem_new(slot, total);
  void **addresses = mem_new(void *, loop->input_count);
  bool ok = all && addresses;
  for (int i = 1; ok && i < loop->input_count; i++) {
    bool changes = i <= loop->result_count && !loop_keeps_carry(loop, i - 1);
    ok = (!changes || make_writable(&values[i], place_bytes(loop->inputs[i]))) &&
         (addresses[i] = address_of(values[i], changes));
    if (changes) all[i] = values[i];
  }
  ok = ok && run_turns(loop, addresses, all + loop->input_count, first, count);
  if (ok) follow_carries(loop, all, total, addresses);
  for (int i = 1; ok && i < total; i++) {
    if (i >= loop->input_count) buffer_release(all[i].buffer);
    if (i < loop->input_count && all[i].buffer) values[i] = all[i];
  }
  mem_free(all);
  mem_free(addresses);
  return ok ? RAN : FAILED;
}

void loop_free(compiled_loop *c) {
  if (!c) return;
  native_release(c->code);
  mem_free(c->outside);
  mem_free(c->arrays);
  mem_free(c->checks);
  arena_free(&c->memory);
  mem_free(c);
}
