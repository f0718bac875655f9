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

// Eight sizes to each power of two.
static int64_t size_class(int64_t bytes) {
  int64_t step = 256;
  while (step * 16 < bytes) step *= 2;
  return round_up(bytes, step);
}

// A software renderer's pool is the host's own memory.
static int64_t pool_limit(const gpu *g) { return g->info.hardware ? 1 << 30 : 1 << 27; }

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

static storage *remove_idle(gpu *g, int slot) {
  storage *s = g->pool.idle[slot];
  g->pool.count--;
  for (int i = slot; i < g->pool.count; i++) g->pool.idle[i] = g->pool.idle[i + 1];
  g->pool.idle_bytes -= s->capacity;
  return s;
}

void storage_trim(gpu *g) {
  while (g->pool.count) destroy(g, remove_idle(g, g->pool.count - 1));
}

void storage_give_back(gpu *g, storage *s) {
  if (storage_is_lost(g, s) || s->capacity > pool_limit(g)) {
    destroy(g, s);
    return;
  }
  while (g->pool.count == POOL_SLOTS || g->pool.idle_bytes + s->capacity > pool_limit(g)) destroy(g, remove_idle(g, 0));
  s->written_in = 0;
  g->pool.idle[g->pool.count++] = s;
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
  int64_t capacity = size_class(bytes);
  for (int i = g->pool.count; i-- > 0;) {
    if (g->pool.idle[i]->capacity == capacity) return remove_idle(g, i);
  }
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

// Mapping is all that GLES has. Desktop drivers take it as a hint to move the buffer out of video memory.
static bool read_by_mapping(const transfer *t) {
  const void *mapped = gl.MapBufferRange(GL_COPY_READ_BUFFER, (intptr_t)t->start, (intptr_t)t->bytes, GL_MAP_READ_BIT);
  if (!mapped) return false;
  memcpy(t->host, mapped, (size_t)t->bytes);
  return gl.UnmapBuffer(GL_COPY_READ_BUFFER);
}

static void call_read(queue *q, void *argument) {
  const transfer *t = argument;
  if (q->lost) return;
  gl.BindBuffer(GL_COPY_READ_BUFFER, t->name);
  if (!q->context.can.es) {
    gl.GetBufferSubData(GL_COPY_READ_BUFFER, (intptr_t)t->start, (intptr_t)t->bytes, t->host);
  } else if (!read_by_mapping(t)) {
    q->lost = true;
  }
  queue_check(q);
}

bool storage_read(gpu *g, const storage *s, int64_t start, int64_t bytes, void *host) {
  transfer request = {.name = s->name, .start = start, .bytes = bytes, .host = host};
  return storage_holds_data(g, s) && queue_call(&g->queue, call_read, &request) && storage_holds_data(g, s);
}
