// Seeding a random stream from the system, afresh after a fork.
#include "array/stream.h"

#include "array/cell.h"

#include <pthread.h>
#include <string.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

// How many forks lie between this process and the one that loaded the library.
static uint64_t forks;
static void count_fork(void) { forks++; }
__attribute__((constructor)) static void watch_for_forks(void) { pthread_atfork(NULL, NULL, count_fork); }

static uint64_t entropy(void) {
  uint64_t word;
  if (getrandom(&word, sizeof word, GRND_NONBLOCK) == sizeof word) return word;
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  return ((uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec) ^ (uint64_t)getpid() << 40;
}

static uint64_t *words_of(const node *stream) { return stream->data.buffer->host; }

static void seed_from_system(node *stream) {
  words_of(stream)[0] = stream->data.random.entropy = entropy();
  words_of(stream)[1] = 0;
}

node *stream_new(void) {
  void *words;
  node *zeros = ir_host_constant(VG_UINT64, &(shape){.ndim = 1, .dims = {2}}, &words);
  if (zeros) memset(words, 0, 2 * sizeof(uint64_t));
  node *stream = cell_new(zeros, true);
  if (!stream) return NULL;
  stream->data.random.is_stream = true;
  stream->data.random.forks = forks;
  seed_from_system(stream);
  return stream;
}

void stream_notice_fork(node *stream) {
  if (stream->data.random.forks == forks) return;
  stream->data.random.forks = forks;
  if (words_of(stream)[0] == stream->data.random.entropy) seed_from_system(stream);
}

void stream_save(node *stream) { memcpy(stream->data.random.before_call, words_of(stream), 2 * sizeof(uint64_t)); }

void stream_restore(node *stream) {
  memcpy(words_of(stream), stream->data.random.before_call, 2 * sizeof(uint64_t));
  stream->data.spoiled = false;
}
