// Moves buffers to and from a GPU. Data that is lost, or that came from a failed check, is an error on every read.
#include "gl/copy.h"

#include "base/memory.h"
#include "base/notice.h"
#include "base/stats.h"

static bool report_fork(void) {
  return fail(VG_DEVICE_ERROR, "the tensor's data is on a GPU, which a forked process cannot reach");
}

static bool report_loss(const copy *c) {
  if (!storage_is_lost(c->gpu, c->storage))
    return fail(VG_DEVICE_ERROR, "the tensor's data was lost when gl:%d ran out of memory", c->gpu->number);
  return fail(VG_DEVICE_ERROR, "the tensor's data was lost with the context of gl:%d", c->gpu->number);
}

static bool is_valid(copy *c) {
  // Settling asks the driver, which may have bad news.
  if (!storage_holds_data(c->gpu, c->storage) || !verdict_settle(c->gpu, &c->verdict) ||
      storage_is_spoiled(c->gpu, c->storage))
    return report_loss(c);
  return !c->verdict.failed || range_check_fail(&c->verdict.check, c->verdict.value);
}

static bool download(remote *r, size_t start, size_t bytes, void *host) {
  copy *c = (copy *)r;
  if (!gpu_lock(c->gpu)) return report_fork();
  bool done = is_valid(c) && (storage_read(c->gpu, c->storage, (int64_t)start, (int64_t)bytes, host) || report_loss(c));
  gpu_unlock(c->gpu);
  if (!done) return false;
  stat_add(downloads, 1);
  log_event("download: %zu bytes from gl:%d", bytes, c->gpu->number);
  return true;
}

static void finish(queue *q, void *unused) {
  (void)unused;
  if (!q->lost) gl.Finish();
  queue_check(q);
}

static bool check(remote *r) {
  copy *c = (copy *)r;
  if (!gpu_lock(c->gpu)) return report_fork();
  bool valid = is_valid(c);
  gpu_unlock(c->gpu);
  return valid;
}

static bool wait_for(remote *r) {
  copy *c = (copy *)r;
  if (!gpu_lock(c->gpu)) return report_fork();
  queue_call(&c->gpu->queue, finish, NULL);
  gpu_unlock(c->gpu);
  return check(r);
}

static void release(remote *r) {
  copy *c = (copy *)r;
  stat_foreign_bytes(-c->bytes);
  if (gpu_lock(c->gpu)) {
    verdict_clear(&c->verdict);
    storage_give_back(c->gpu, c->storage);
    gpu_unlock(c->gpu);
  } else {
    mem_free(c->storage);
  }
  mem_free(c);
}

bool copy_create(gpu *g, buffer *b) {
  static const remote_calls calls = {download, wait_for, check, release};
  copy *c = mem_alloc(sizeof *c);
  storage *s = c ? storage_take(g, (int64_t)b->bytes) : NULL;
  if (!s) {
    mem_free(c);
    return false;
  }
  *c = (copy){.remote.calls = &calls, .gpu = g, .storage = s, .bytes = (int64_t)b->bytes};
  stat_foreign_bytes(c->bytes);
  b->remote = &c->remote;
  return true;
}

bool copy_upload(gpu *g, buffer *b) {
  if (!copy_create(g, b)) return false;
  if (!storage_write(g, copy_of(b)->storage, b->host, (int64_t)b->bytes)) {
    buffer_drop_remote(b);
    return false;
  }
  stat_add(uploads, 1);
  log_event("upload: %zu bytes to gl:%d", b->bytes, g->number);
  return true;
}
