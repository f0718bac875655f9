// Prepares a call's buffers, holds its commands, and commits or abandons the whole.
#include "gl/batch.h"

#include "base/memory.h"
#include "base/notice.h"
#include "gl/knobs.h"
#include "gl/probe.h"

#include <string.h>

enum { MOST_PROGRAMS = 4096 };

typedef struct {
  command command;
  program *program;
  int groups, groups_at_once, window_count, quad_count;
  double group_share; // of a budget
  window windows[MOST_BINDINGS];
  int32_t words[];
} dispatch_command;

typedef struct {
  command command;
  window to, from;
  double share; // of a budget
} copy_command;

static void run_dispatch(queue *q, command *self) {
  static atomic_int dispatched;
  const dispatch_command *d = (const dispatch_command *)self;
  int64_t number = knobs.lose_context || knobs.late_memory || knobs.skip_dispatch ? ++dispatched : -1;
  if (number == knobs.skip_dispatch) return;
  if (number == knobs.late_memory) {
    context_run_out_of_memory();
    return;
  }
  gl.UseProgram(number == knobs.lose_context ? 0 : d->program->name);
  d->program->dispatched = true;
  for (int i = 0; i < d->window_count; i++) {
    const window *w = &d->windows[i];
    context_bind(&q->context, i, w->name, w->start, w->bytes);
  }
  gl.Uniform4iv(WORDS_LOCATION, d->quad_count, d->words);
  for (int first = 0; first < d->groups; first += d->groups_at_once) {
    int groups = (int)smaller(d->groups - first, d->groups_at_once);
    queue_spend(q, groups * d->group_share);
    trace_driver("dispatch %s: %d groups, %.6f of a budget", d->program->recipe.title, groups, groups * d->group_share);
    gl.Uniform1i(FIRST_GROUP_LOCATION, first);
    gl.DispatchCompute((unsigned)groups, 1, 1);
  }
  // The next command may be a dispatch, a copy or a transfer, and may read or overwrite what this one touched.
  unsigned fetches = q->context.can.texels ? GL_TEXTURE_FETCH_BARRIER_BIT : 0;
  gl.MemoryBarrier(GL_SHADER_STORAGE_BARRIER_BIT | GL_BUFFER_UPDATE_BARRIER_BIT | fetches);
}

static void run_copy(queue *q, command *self) {
  const copy_command *c = (const copy_command *)self;
  queue_spend(q, c->share);
  gl.BindBuffer(GL_COPY_READ_BUFFER, c->from.name);
  gl.BindBuffer(GL_COPY_WRITE_BUFFER, c->to.name);
  gl.CopyBufferSubData(GL_COPY_READ_BUFFER, GL_COPY_WRITE_BUFFER, (intptr_t)c->from.start, (intptr_t)c->to.start,
                       (intptr_t)c->from.bytes);
}

static void append(batch *b, command *c) {
  *b->end = c;
  b->end = &c->next;
}

bool batch_dispatch(batch *b, const dispatch *d) {
  budget_expect(b->gpu, d->dtype, d->work);
  int quads = (int)divide_up(d->word_count, 4);
  dispatch_command *c = mem_zeroed(1, sizeof *c + (size_t)quads * 4 * sizeof *c->words);
  if (!c) return false;
  c->command.run = run_dispatch;
  c->program = d->program;
  b->cold |= !d->program->dispatched;
  c->groups = (int)d->groups;
  int64_t budget = work_budget(b->gpu, d->dtype), group_work = larger(divide_up(d->work, larger(d->groups, 1)), 1);
  c->groups_at_once = (int)smaller(larger(budget / group_work, 1), b->can->groups);
  c->group_share = (double)group_work / (double)budget;
  c->window_count = d->window_count;
  c->quad_count = quads;
  memcpy(c->windows, d->windows, (size_t)d->window_count * sizeof *d->windows);
  memcpy(c->words, d->words, (size_t)d->word_count * sizeof *d->words);
  append(b, &c->command);
  return true;
}

bool batch_copy(batch *b, window to, window from) {
  int64_t most = work_budget(b->gpu, VG_UINT32) / (2 * (int64_t)ACCESS_WORK) * 4;
  for (int64_t done = 0; done < from.bytes; done += most) {
    copy_command *c = mem_alloc(sizeof *c);
    if (!c) return false;
    int64_t bytes = smaller(from.bytes - done, most);
    *c = (copy_command){{.run = run_copy},
                        {to.name, to.start + done, bytes},
                        {from.name, from.start + done, bytes},
                        (double)bytes / (double)most};
    append(b, &c->command);
  }
  return true;
}

window batch_window(const batch *b, const buffer *data, int size, int64_t first, int64_t last, int64_t *origin) {
  const copy *c = copy_of(data);
  int64_t start = first * size / b->can->alignment * b->can->alignment;
  *origin = start / size;
  return (window){c->storage->name, c->start + start, round_up((last + 1) * size, 32) - start};
}

window batch_whole(const batch *b, const buffer *data) {
  int64_t origin;
  return batch_window(b, data, 1, 0, (int64_t)data->bytes - 1, &origin);
}

buffer *batch_temporary(batch *b, int64_t bytes) {
  if (!mem_reserve(&b->temporaries, &b->temporary_capacity, b->temporary_count + 1, sizeof(buffer *))) return NULL;
  buffer *temporary = buffer_new((size_t)bytes);
  if (!temporary) return NULL;
  b->temporaries[b->temporary_count++] = temporary;
  return copy_create(b->gpu, temporary) ? temporary : NULL;
}

// Lets go of a copy that is of no use here. It fails if that was the only copy and cannot be read.
static bool evict(const use *u) {
  if (u->kind != USE_OVERWRITE && !buffer_host(u->buffer)) return false;
  buffer_drop_remote(u->buffer);
  return true;
}

// This comes before taking the lock, so that no thread ever holds two.
static bool leave_other_gpus(const gpu *g, const use *uses, int count) {
  for (const use *u = uses; u < uses + count; u++) {
    if (u->buffer->remote && copy_of(u->buffer)->gpu != g && !evict(u)) return false;
  }
  return true;
}

static void recover_from_shortage(gpu *g) {
  static atomic_bool warned;
  warn_once(&warned, "gl:%d ran out of memory in the middle of its work, and its latest results are lost", g->number);
  if (g->checks.table && storage_is_spoiled(g, g->checks.table)) checks_forget(g);
  storage_trim(g);
  g->shortages_seen = g->queue.shortages;
}

static bool make_ready(gpu *g) {
  static atomic_bool warned;
  if (g->dead) return false;
  if (g->shortages_seen != g->queue.shortages) recover_from_shortage(g);
  if (g->queue.lost || g->programs.count >= MOST_PROGRAMS) programs_forget(g);
  if (!g->queue.lost) return true;
  warn_once(&warned, "the context of gl:%d was lost, and with it the tensors that were only there", g->number);
  checks_forget(g);
  storage_trim(g);
  return gpu_restart(g);
}

// Asked before anything is uploaded for work that no shader could do.
static bool has_dtypes(gpu *g, const use *uses, int count) {
  for (const use *u = uses; u < uses + count; u++) {
    if (u->dtype == VG_FLOAT64 && !probe_runs_float64(g)) return false;
  }
  return true;
}

static bool bring(batch *b, use *u) {
  buffer *data = u->buffer;
  if (data->remote && !storage_holds_data(b->gpu, copy_of(data)->storage) && !evict(u)) return false;
  if (data->remote) {
    if (u->kind != USE_OVERWRITE) verdict_include(b->gpu, &b->verdict, &copy_of(data)->verdict);
    return true;
  }
  if (data->host && u->kind != USE_OVERWRITE) return copy_upload(b->gpu, data);
  u->fresh = true;
  return copy_create(b->gpu, data);
}

static void do_nothing(queue *q, void *argument) { (void)q, (void)argument; }

static void send(batch *b) {
  if (b->commands) queue_send(&b->gpu->queue, b->commands);
  // Drivers finish compiling at a program's first dispatch, and their compilers do not survive an exit meanwhile.
  // They may also set more of their own clean-up to run at exit.
  if (b->cold && queue_call(&b->gpu->queue, do_nothing, NULL)) gpu_close_at_exit();
  b->commands = NULL;
  b->end = &b->commands;
  b->cold = false;
}

bool batch_read(batch *b, const buffer *temporary, int64_t bytes, void *host) {
  gpu *g = b->gpu;
  if (g->shortages_seen != g->queue.shortages) return false;
  send(b);
  b->has_sent = true;
  return storage_read(g, copy_of(temporary)->storage, 0, bytes, host) && g->shortages_seen == g->queue.shortages;
}

static void commit(batch *b, const use *uses, int count) {
  for (const use *u = uses; u < uses + count; u++) {
    if (u->kind == USE_READ) continue;
    buffer_drop_host(u->buffer);
    copy_of(u->buffer)->storage->written_in = b->gpu->queue.period;
    verdict_clear(&copy_of(u->buffer)->verdict);
    verdict_include(b->gpu, &copy_of(u->buffer)->verdict, &b->verdict);
  }
  send(b);
}

// A copy on the host still has what the call started from. Of several uses of one buffer, only the first is fresh.
static void abandon(batch *b, const use *uses, int count) {
  for (command *c; (c = b->commands); mem_free(c)) b->commands = c->next;
  for (const use *u = uses; u < uses + count; u++) {
    bool is_half_done = b->has_sent && u->kind != USE_READ;
    if (u->fresh || (is_half_done && u->buffer->host)) buffer_drop_remote(u->buffer);
    if (is_half_done && u->kind == USE_UPDATE && u->buffer->remote && !failed())
      fail(VG_DEVICE_ERROR, "gl:%d failed in the middle of a long loop", b->gpu->number);
  }
}

outcome batch_run(int device, use *uses, int count, bool (*record)(batch *b, const void *work), const void *work) {
  static atomic_bool warned;
  const char *why = NULL;
  gpu *g = gpu_get(device, &why);
  if (!g) {
    warn_once(&warned, "work for gl:%d runs on the CPU: %s", device, why);
    return DECLINED;
  }
  if (!leave_other_gpus(g, uses, count)) return FAILED;
  if (!gpu_lock(g)) return DECLINED;
  batch b = {.gpu = g, .can = abilities_of(g), .end = &b.commands};
  bool recorded = make_ready(g) && has_dtypes(g, uses, count);
  for (int i = 0; i < count && recorded; i++) recorded = bring(&b, &uses[i]);
  recorded = recorded && (!record || record(&b, work)) && !g->queue.lost && !failed();
  recorded = recorded && g->shortages_seen == g->queue.shortages; // or what was brought may be spoiled
  (recorded ? commit : abandon)(&b, uses, count);
  for (int i = 0; i < b.temporary_count; i++) buffer_release(b.temporaries[i]);
  mem_free(b.temporaries);
  verdict_clear(&b.verdict);
  gpu_unlock(g);
  return recorded ? RAN : failed() ? FAILED : DECLINED;
}
