// Cuts a launch's space into boxes, and shares them among threads. A box holds whole rows, unless the rows are cut
// into chunks (see cpu/order.h): then each box leaves totals, which are merged in order and finished by the
// interpreter.
#include "cpu/launch.h"

#include "base/interrupt.h"
#include "base/memory.h"
#include "base/pool.h"
#include "cpu/kernel_code.h"
#include "cpu/simd.h"
#include "cpu/worker.h"
#include "device/plan.h"

#include <math.h>
#include <string.h>

enum {
  WORK_OF_A_TASK = 256 << 10, // a smaller one would lose more by moving to another core's cache than balance gains
  MOST_TASKS_PER_THREAD = 32,
  LOOPING_TASKS_PER_THREAD = 256, // any point may take long
  FEWEST_POINTS_TO_COUNT = 2048,  // towards an eager kernel's heat
  STACK_BYTES = 24 << 10,
  CACHE_LINE = 64,
};

// Steps that a thread may interpret in a kernel's loops: as long as a look in the cache takes, and the compiler.
enum { PATIENCE_TO_LOOK = 1 << 14, PATIENCE_TO_BUILD = 1 << 21, HEAD_START = 16 };
static const int64_t UNLIMITED = INT64_MAX / 4;

typedef struct {
  launch launch; // with its run-time lengths
  void *const *addresses;
  const kernel_code *code;
  native_function entry;
  schedule schedule;
  int64_t patience;

  // Tasks take single grains of the axes before `cut_axis`, a part of that one, and all of the rest.
  int64_t grains[MAX_DIMS], counts[MAX_DIMS];
  int cut_axis, threads;
  int64_t parts, boxes, chunks;

  int64_t *numbers;
  char *workers, *scratch, *totals;
  size_t worker_spacing, scratch_spacing, total_spacing;
  _Atomic int64_t first_stopped; // later tasks need not run
  struct thread_state {
    bool started;
    check_failure failure; // of generated code, with its task as the position
  } * states;
} launch_job;

static int64_t clamp(int64_t x, int64_t high) { return x < 1 ? 1 : x > high ? high : x; }
static size_t in_lines(size_t bytes) { return (bytes + CACHE_LINE - 1) & -(size_t)CACHE_LINE; }

native_frame cpu_frame(void **memory, char *scratch) {
  return (native_frame){memory, .scratch = scratch, .stop = interrupt_flag(), .transpose = transpose_elements,
                        .transpose_gathered = transpose_gathered};
}

// ---- Tasks ----

static void divide_work(launch_job *j) {
  const launch *l = &j->launch;
  const reduction_order *order = &j->schedule.order;
  int64_t work = shape_size(&l->space) * l->kernel->cost, grains = 1;
  j->chunks = order->chunk ? clamp(l->space.dims[order->chunk_axis] / order->chunk, INT64_MAX) : 1;
  j->parts = j->boxes = j->threads = 1;
  j->cut_axis = -1;
  if (l->kernel->loops) work = UNLIMITED;
  if (work < (int64_t)2 * WORK_OF_A_THREAD || l->kernel->scatters) return;
  for (int d = 0; d < l->kept; d++) {
    j->grains[d] = j->entry ? nest_grain(j->code->nest, d) : j->schedule.tiling.extents[d];
    grains *= j->counts[d] = clamp(l->space.dims[d] / j->grains[d], INT64_MAX);
  }
  j->threads = (int)clamp(work / WORK_OF_A_THREAD, clamp(settings.threads, grains * j->chunks));
  int64_t each = l->kernel->loops ? LOOPING_TASKS_PER_THREAD : MOST_TASKS_PER_THREAD;
  int64_t tasks = j->threads == 1 ? 1 : j->threads * clamp(work / j->threads / WORK_OF_A_TASK, each);
  bool splits_columns = l->kernel->form != FORM_MAP && order->interleaved; // whose memory is best read in long runs
  if (splits_columns || j->chunks > 1) tasks = clamp(tasks, (int64_t)j->threads * 2);
  for (int64_t wanted = tasks / j->chunks; wanted > 1 && j->cut_axis + 1 < l->kept; wanted /= j->parts) {
    j->cut_axis++;
    j->boxes *= j->parts = j->counts[j->cut_axis] < 2 * wanted ? j->counts[j->cut_axis] : wanted;
  }
}

// The last part of an axis also takes what is left over.
static void take_part(int64_t *from, int64_t *to, int64_t part, int64_t parts, int64_t count, int64_t grain) {
  *from = count * part / parts * grain;
  if (part + 1 < parts) *to = count * (part + 1) / parts * grain;
}

static void find_box(const launch_job *j, int64_t task, int64_t *from, int64_t *to) {
  const reduction_order *order = &j->schedule.order;
  for (int d = 0; d < j->launch.space.ndim; d++) {
    from[d] = 0;
    to[d] = j->launch.space.dims[d];
  }
  int axis = order->chunk_axis;
  if (j->chunks > 1) take_part(&from[axis], &to[axis], task / j->boxes, j->chunks, j->chunks, order->chunk);
  int64_t rest = task % j->boxes;
  for (int d = j->cut_axis; d >= 0; d--) {
    int64_t parts = d == j->cut_axis ? j->parts : j->counts[d];
    take_part(&from[d], &to[d], rest % parts, parts, j->counts[d], j->grains[d]);
    rest /= parts;
  }
}

// Fills in each reduction's totals of a chunk, from a row on. Gives the loops of each too, and returns their count.
static int find_totals(const launch_job *j, int64_t chunk, int64_t row, row_totals *found,
                       const reducer_loops **loops) {
  const kernel *k = j->launch.kernel;
  int count = 0;
  char *next = j->totals + (size_t)chunk * k->reduction_count * 2 * j->total_spacing;
  for (const instruction *i = k->code; i < k->code + k->length; i++) {
    if (i->code != K_REDUCE) continue;
    loops[count] = &simd->reductions->of[i->op][operand_dtype(k, i)];
    found[count] = totals_from_row(loops[count], (row_totals){next, next + j->total_spacing}, row);
    count++;
    next += 2 * j->total_spacing;
  }
  return count;
}

static worker *worker_of(launch_job *j, int thread) {
  worker *w = (worker *)(j->workers + thread * j->worker_spacing);
  if (j->states[thread].started) return w;
  j->states[thread].started = true;
  worker_start(w, &j->schedule);
  if (!j->launch.kernel->loops) return w;
  int64_t tiles = clamp(shape_size(&j->launch.space) / j->schedule.first.points.count / j->threads, INT64_MAX);
  w->patience = j->patience / HEAD_START;
  w->patience_of_a_tile = j->patience / tiles / 2;
  return w;
}

static bool run_code(const launch_job *j, int64_t task, int thread, const int64_t *from, const int64_t *to,
                     const row_totals *chunk) {
  native_frame frame = cpu_frame((void **)j->addresses, j->scratch + thread * j->scratch_spacing);
  frame.numbers = j->numbers;
  frame.totals = (void *const *)chunk;
  int status = j->entry(&frame, from, to);
  check_failure *failure = &j->states[thread].failure;
  if (status == NATIVE_BAD_VALUE && task < failure->position) {
    *failure = (check_failure){task, frame.failed_check, frame.culprit};
  }
  return status == NATIVE_DONE;
}

static void run_task(void *context, int64_t task, int thread) {
  launch_job *j = context;
  int64_t from[MAX_DIMS], to[MAX_DIMS];
  row_totals own[KERNEL_MOST_REDUCTIONS], *chunk = j->totals ? own : NULL;
  const reducer_loops *loops[KERNEL_MOST_REDUCTIONS];
  if (task > j->first_stopped) return;
  find_box(j, task, from, to);
  if (chunk) find_totals(j, task / j->boxes, point_position(from, &j->launch.space, 0, j->launch.kept), own, loops);
  if (j->entry ? run_code(j, task, thread, from, to, chunk) : worker_run(worker_of(j, thread), from, to, chunk)) return;
  for (int64_t known = j->first_stopped; task < known;) atomic_compare_exchange_weak(&j->first_stopped, &known, task);
}

static void finish_chunks(launch_job *j) {
  static const int64_t origin[MAX_DIMS];
  row_totals merged[KERNEL_MOST_REDUCTIONS] = {0}, later[KERNEL_MOST_REDUCTIONS];
  const reducer_loops *loops[KERNEL_MOST_REDUCTIONS];
  find_totals(j, 0, 0, merged, loops);
  for (int64_t chunk = 1; chunk < j->chunks; chunk++) {
    int count = find_totals(j, chunk, 0, later, loops);
    for (int r = 0; r < count; r++) loops[r]->merge((int)launch_rows(&j->launch), merged[r], later[r]);
  }
  worker_finish(worker_of(j, 0), origin, j->launch.space.dims, merged);
}

static bool report_failure(launch_job *j) {
  check_failure first = {.position = NO_FAILURE};
  for (int thread = 0; thread < j->threads; thread++) {
    const struct thread_state *state = &j->states[thread];
    const check_failure *own = state->started && !j->entry ? &worker_of(j, thread)->failure : &state->failure;
    if (failure_precedes(own, &first)) first = *own;
  }
  if (first.position == NO_FAILURE && j->states[0].started) first = worker_of(j, 0)->failure;
  return first.position == NO_FAILURE || range_check_fail(&j->launch.checks[first.check], first.value);
}

// ---- The whole launch ----

// Memory from the stack while that lasts.
typedef struct {
  _Alignas(CACHE_LINE) char nearby[STACK_BYTES];
  size_t used;
  struct {
    void *block;
    size_t bytes;
  } taken[6];
  int taken_count;
} workspace;

static void *take(workspace *room, size_t bytes) {
  bytes = in_lines(bytes);
  if (!ALLOCATES_EXACTLY && bytes <= STACK_BYTES - room->used) return room->nearby + (room->used += bytes) - bytes;
  void *block = block_alloc(bytes + 1);
  room->taken[room->taken_count].block = block;
  room->taken[room->taken_count++].bytes = bytes + 1;
  return block;
}

static bool set_up(launch_job *j, workspace *room) {
  const launch *l = &j->launch;
  const kernel *k = l->kernel;
  bool interprets = !j->entry || j->schedule.order.chunk;
  void *memory = interprets ? take(room, schedule_bytes(k)) : NULL;
  if (interprets && !memory) return false;
  if (interprets) schedule_make(&j->schedule, memory);
  divide_work(j);
  j->totals = NULL;
  j->total_spacing = in_lines((size_t)launch_rows(l) * sizeof(int64_t));
  if (j->schedule.order.chunk) j->totals = take(room, j->chunks * k->reduction_count * 2 * j->total_spacing);
  j->worker_spacing = interprets ? worker_bytes(&j->schedule) : 0;
  j->workers = take(room, (j->entry ? 1 : j->threads) * j->worker_spacing);
  j->states = take(room, j->threads * sizeof *j->states);
  if (j->entry) {
    j->scratch_spacing = j->code->scratch_bytes;
    j->scratch = take(room, j->threads * j->scratch_spacing);
    j->numbers = take(room, (size_t)number_of_bounds(l->space.ndim, k, k->check_count) * sizeof(int64_t));
  }
  if (failed()) return false;
  for (int thread = 0; thread < j->threads; thread++)
    j->states[thread] = (struct thread_state){.failure.position = NO_FAILURE};
  if (j->entry) nest_numbers(j->numbers, l, &l->space);
  return true;
}

// False with no error set if the interpreter ran out of patience, or there was an interrupt.
static bool run_job(launch_job *j, const kernel_code *code, int64_t patience) {
  workspace room;
  room.used = room.taken_count = 0;
  j->code = code;
  j->entry = code && !j->schedule.rows_are_empty ? (native_function)native_entry(code->code) : NULL;
  j->patience = patience;
  j->first_stopped = INT64_MAX;
  bool ok = set_up(j, &room);
  bool may_stop_early = j->launch.kernel->loops; // which spares only the tasks after the one that stops
  if (ok) (may_stop_early ? pool_run_on : pool_sweep)(j->threads, j->chunks * j->boxes, run_task, j);
  if (ok && j->totals && j->first_stopped == INT64_MAX) finish_chunks(j);
  ok = ok && (!j->launch.kernel->check_count || report_failure(j)) && j->first_stopped == INT64_MAX;
  for (int i = 0; i < room.taken_count; i++) block_free(room.taken[i].block, room.taken[i].bytes);
  return ok;
}

// Nobody knows beforehand how long a kernel's loops will run. So the interpreter gives up once they look like taking as
// long as the compiler would, and the launch starts again. Its stores fill a new buffer, so that does no harm.
static bool run_patiently(launch_job *j, const launch *l) {
  static const int64_t patience[] = {PATIENCE_TO_LOOK, PATIENCE_TO_BUILD, UNLIMITED};
  const double heat[] = {WORTH_LOOKING_UP / 8, WORTH_LOOKING_UP, INFINITY};
  for (int attempt = 0;; attempt++) {
    kernel_code *code = kernel_code_if_hot(l, &j->schedule.order, heat[attempt]);
    bool ran = run_job(j, code, code || !compiler_usable() ? UNLIMITED : patience[attempt]);
    kernel_code_release(code);
    if (ran || failed() || !interrupt_check()) return ran;
    if (attempt == 2) return interrupt_report();
  }
}

// False if no row exists.
static bool apply_lengths(launch_job *j, const int64_t *lengths) {
  launch *l = &j->launch;
  j->schedule.rows_are_empty = false;
  for (int d = 0; d < l->space.ndim; d++) {
    int64_t length = l->limits[d] ? lengths[l->limits[d] - 1] : l->space.dims[d];
    if (length == 0 && d < l->kept) return false;
    j->schedule.rows_are_empty |= length == 0;
    l->space.dims[d] = length ? length : 1;
  }
  return true;
}

// Scheduling would take longer than a short fold of one row does, which is a single segment of adjacent elements.
static bool fold_one_segment(const launch *l, void *const *addresses, const reduction_order *order) {
  const instruction *code = l->kernel->code;
  if (l->kernel->length != 3 || code[0].code != K_LOAD || code[1].code != K_REDUCE || l->space.ndim != 1) return false;
  int64_t length = l->space.dims[0], total, extra;
  if (l->kept || l->limits[0] || l->operands[code[0].slot].layout.strides[0] != 1) return false;
  if (order->chunk || length > order->segment) return false;
  const reducer_loops *loops = &simd->reductions->of[code[1].op][code[0].dtype];
  row_totals t = {&total, &extra};
  loops->start(1, t);
  (order->lanes ? loops->in_lanes : loops->in_turn)(1, t, addresses[code[0].slot], (int)length, length, 0);
  loops->finish(1, addresses[code[2].slot], t);
  return true;
}

bool cpu_launch_at(const launch *l, void *const *addresses, const int64_t *lengths) {
  const kernel_code *prepared = l->prepared;
  launch_job j;
  j.launch = *l;
  j.addresses = j.schedule.addresses = addresses;
  j.schedule.launch = &j.launch;
  j.schedule.order = prepared ? prepared->order : order_for(l);
  if (fold_one_segment(l, addresses, &j.schedule.order)) return true;
  if (!apply_lengths(&j, lengths)) return true;
  bool runs_once = l->kernel->loops && l->kernel->scatters; // a GPU declined it, and only the interpreter knows it
  if (prepared || runs_once) return run_job(&j, prepared, UNLIMITED) || (!failed() && interrupt_report());
  if (l->kernel->loops) return run_patiently(&j, l);
  double points = (double)shape_size(&j.launch.space);
  bool counts = points >= FEWEST_POINTS_TO_COUNT && !kernel_is_one_pass(l) && !kernel_sums_columns(l);
  kernel_code *code =
      counts ? kernel_code_if_hot(l, &j.schedule.order, points * l->kernel->cost / WORK_IN_A_SECOND) : NULL;
  bool ran = run_job(&j, code, UNLIMITED);
  kernel_code_release(code);
  return ran;
}

// Whatever is read comes to the host before any other copy of what is written is dropped.
bool cpu_launch(const launch *l) {
  const kernel *k = l->kernel;
  void *addresses[KERNEL_MAX_OPERANDS];
  for (const instruction *i = k->code; i < k->code + k->length; i++) {
    if (!instruction_has_operand(i)) continue;
    operand *o = &l->operands[i->slot];
    addresses[i->slot] = &o->value;
    if (!o->buffer) continue;
    char *host = instruction_writes(i) ? buffer_host_to_write(o->buffer) : buffer_host(o->buffer);
    if (!host) return false;
    addresses[i->slot] = host + o->layout.offset * dtype_size(i->dtype);
  }
  return cpu_launch_at(l, addresses, l->lengths);
}
