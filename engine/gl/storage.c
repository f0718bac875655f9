// Allocates, recycles, writes and reads buffer objects. Commands run in order with a barrier after each dispatch, so
// a buffer can be handed out again while earlier work on it is still in flight.
#include "gl/storage.h"

#include "base/memory.h"
#include "base/notice.h"
#include "gl/knobs.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

// Writes up to this size are copied into their command, so that the caller need not wait.
enum { SMALL_WRITE = 1 << 14 };

// Each costs the driver memory of its own, however small it is.
enum { MOST_IDLE = 1 << 14 };

// Eight sizes to each power of two. Rounds `*bytes` up to the next, and returns its number.
static int size_class(int64_t *bytes) {
  int64_t step = 256;
  int doublings = 0;
  for (; step * 16 < *bytes; step *= 2) doublings++;
  *bytes = round_up(*bytes, step);
  return 8 * doublings + (int)(*bytes / step);
}

// What a GPU does not have to itself is the host's memory, which other programs need too.
int64_t storage_pool_limit(const gpu *g) {
  if (!g->info.hardware) return 1 << 27;
  return larger(g->queue.context.own_memory / 8, smaller((int64_t)(memory_limit() / 32), 1 << 29));
}

static void run_deletion(queue *q, command *self) { context_delete_buffer(&q->context, ((storage *)self)->name); }

static void destroy(gpu *g, storage *s) {
  g->pool.allocated_bytes -= s->capacity;
  if (storage_is_lost(g, s)) {
    mem_free(s);
    return;
  }
  s->deletion = (command){.run = run_deletion};
  queue_send(&g->queue, &s->deletion);
}

static storage *remove_idle(gpu *g, int class) {
  storage *s = g->pool.idle[class];
  g->pool.idle[class] = s->next_idle;
  g->pool.count--;
  g->pool.idle_bytes -= s->capacity;
  return s;
}

static int stalest_class(const gpu *g) {
  int found = -1;
  for (int class = 0; class < SIZE_CLASSES; class ++) {
    if (g->pool.idle[class] && (found < 0 || g->pool.last_used[class] < g->pool.last_used[found])) found = class;
  }
  return found;
}

void storage_trim(gpu *g) {
  for (int class = 0; class < SIZE_CLASSES; class ++) {
    while (g->pool.idle[class]) destroy(g, remove_idle(g, class));
  }
}

void storage_give_back(gpu *g, storage *s) {
  int64_t limit = storage_pool_limit(g);
  if (storage_is_lost(g, s) || s->capacity > limit) {
    destroy(g, s);
    return;
  }
  while (g->pool.count == MOST_IDLE || g->pool.idle_bytes + s->capacity > limit)
    destroy(g, remove_idle(g, stalest_class(g)));
  int class = size_class(&s->capacity);
  s->written_in = 0;
  s->next_idle = g->pool.idle[class];
  g->pool.idle[class] = s;
  g->pool.last_used[class] = ++g->pool.uses;
  g->pool.count++;
  g->pool.idle_bytes += s->capacity;
}

bool storage_is_spoiled(const gpu *g, const storage *s) {
  for (int i = 0; i < g->queue.shortages; i++) {
    if (g->queue.short_periods[i] == s->written_in) return true;
  }
  return false;
}

static void run_allocation(queue *q, void *argument) {
  storage *s = argument;
  if (!queue_check(q)) return; // an earlier command's error must not pass for this one's
  gl.GenBuffers(1, &s->name);
  gl.BindBuffer(GL_COPY_WRITE_BUFFER, s->name);
  gl.BufferData(GL_COPY_WRITE_BUFFER, (intptr_t)s->capacity, NULL, GL_DYNAMIC_COPY);
  if (!gl.GetError()) return;
  gl.DeleteBuffers(1, &s->name);
  s->name = 0;
}

static bool allocate(gpu *g, storage *s) {
  if (knobs.memory && g->pool.allocated_bytes + s->capacity > knobs.memory) return false;
  return s->capacity <= INTPTR_MAX && queue_call(&g->queue, run_allocation, s) && s->name;
}

storage *storage_take(gpu *g, int64_t bytes) {
  static atomic_bool warned;
  int64_t capacity = bytes;
  int class = size_class(&capacity);
  if (g->pool.idle[class]) return remove_idle(g, class);
  storage *s = mem_new(storage, 1);
  if (!s) return NULL;
  *s = (storage){.generation = g->generation, .capacity = capacity};
  if (!allocate(g, s)) {
    storage_trim(g);
    if (!allocate(g, s)) {
      if (!g->queue.lost) {
        warn_once(&warned, "gl:%d is out of memory (%" PRId64 " bytes more were needed); such work runs on the CPU",
                  g->number, bytes);
      }
      mem_free(s);
      return NULL;
    }
  }
  g->pool.allocated_bytes += capacity;
  return s;
}

typedef struct {
  command command;
  unsigned name;
  int64_t start, bytes;
  void *host;
  char contents[];
} transfer;

static void run_write(queue *q, command *self) {
  (void)q;
  const transfer *t = (const transfer *)self;
  trace_driver("write: %" PRId64 " bytes", t->bytes);
  gl.BindBuffer(GL_COPY_WRITE_BUFFER, t->name);
  gl.BufferSubData(GL_COPY_WRITE_BUFFER, 0, (intptr_t)t->bytes, t->host);
}

static void call_write(queue *q, void *argument) {
  if (!q->lost) run_write(q, argument);
  queue_check(q);
}

bool storage_write(gpu *g, storage *s, const void *host, int64_t bytes) {
  s->written_in = g->queue.period;
  transfer request = {.command.run = run_write, .name = s->name, .bytes = bytes, .host = (void *)host};
  transfer *own = bytes <= SMALL_WRITE ? mem_alloc(sizeof *own + (size_t)bytes) : NULL;
  if (!own) return !failed() && queue_call(&g->queue, call_write, &request) && storage_holds_data(g, s);
  *own = request;
  own->host = memcpy(own->contents, host, (size_t)bytes);
  queue_send(&g->queue, &own->command);
  return !g->queue.lost;
}

static bool read_mapped(unsigned name, int64_t start, int64_t bytes, void *host) {
  gl.BindBuffer(GL_COPY_READ_BUFFER, name);
  const void *mapped = gl.MapBufferRange(GL_COPY_READ_BUFFER, (intptr_t)start, (intptr_t)bytes, GL_MAP_READ_BIT);
  if (!mapped) return false;
  memcpy(host, mapped, (size_t)bytes);
  return gl.UnmapBuffer(GL_COPY_READ_BUFFER);
}

static void stage(queue *q, unsigned staging, unsigned name, int64_t start, int64_t bytes) {
  trace_driver("stage: %" PRId64 " bytes", bytes);
  if (knobs.fail_staging) {
    context_run_out_of_memory();
    return;
  }
  gl.BindBuffer(GL_COPY_READ_BUFFER, name);
  gl.BindBuffer(GL_COPY_WRITE_BUFFER, staging);
  gl.CopyBufferSubData(GL_COPY_READ_BUFFER, GL_COPY_WRITE_BUFFER, (intptr_t)start, 0, (intptr_t)bytes);
  queue_flush(q);
}

// A driver may move a buffer that the host reads out of video memory for good, and the pool would then hand it to other
// work. So the host reads only the staging buffers: one, while the GPU fills the other.
static bool read_staged(queue *q, const transfer *t) {
  const context *c = &q->context;
  int64_t step = c->staging_bytes, pieces = divide_up(t->bytes, step);
  for (int64_t i = 0; i <= pieces; i++) {
    if (i < pieces) stage(q, c->staging[i % 2], t->name, t->start + i * step, smaller(step, t->bytes - i * step));
    int64_t done = (i - 1) * step;
    if (i && !read_mapped(c->staging[(i - 1) % 2], 0, smaller(step, t->bytes - done), (char *)t->host + done))
      return false;
  }
  return true;
}

// If the driver ran out of memory, it may have been in the copy, and the staging buffer then holds an earlier result.
static void call_read(queue *q, void *argument) {
  const transfer *t = argument;
  if (q->lost || !t->bytes) return;
  if (q->context.staging[0]) {
    int shortages = q->shortages;
    bool is_read = read_staged(q, t);
    if (!queue_check(q) || (is_read && q->shortages == shortages)) return;
  }
  if (!read_mapped(t->name, t->start, t->bytes, t->host)) q->lost = true;
  queue_check(q);
}

bool storage_read(gpu *g, const storage *s, int64_t start, int64_t bytes, void *host) {
  transfer request = {.name = s->name, .start = start, .bytes = bytes, .host = host};
  return storage_holds_data(g, s) && queue_call(&g->queue, call_read, &request) && storage_holds_data(g, s);
}
