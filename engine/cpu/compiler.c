// Builds. A build is a list of sources for one run of the compiler, and a thread of its own sees it through: it starts
// the compiler, loads and stores the library, and settles each code. A caller that wants the code now waits for that.
//
// Builds that nobody waits for take turns, so as to leave the program a core, and those in the queue are merged. Builds
// that are waited for start at once, and a large one is shared among the cores.
//
// Every pending code is in exactly one build. At exit the running builds are cancelled. In a forked child, which has no
// threads but one, they go back to the queue, and start again when the child first asks for pending code.
#include "cpu/compiler.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/notice.h"
#include "base/stats.h"
#include "base/thread.h"
#include "cpu/native_cache.h"
#include "cpu/toolchain.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

// What a run of the compiler takes on a typical machine. `builds.slowness` scales both by what is measured.
static const double SECONDS_TO_START = 0.07, SECONDS_A_BYTE = 1.5e-5;
// Generated code is taken to halve the time of the work at hand, which must pay for the wait.
static const double SPEEDUP = 2;
// The longest that `auto` waits only to fill the disk cache.
static const double SECONDS_FOR_THE_CACHE = 1;
enum { MOST_MERGED_BYTES = 1 << 16, THREAD_STACK_BYTES = 512 << 10 };

typedef struct build {
  struct build *next;
  native_code **codes;
  int count, capacity;
  size_t bytes; // of source
  bool fastmath;
  bool is_awaited, has_thread, has_compiler;
  compiler_run run;
} build;

// The lock is held across a fork, and whenever a build's thread does what a child could not recover from: changing a
// run's descriptors, or calling the dynamic loader. The locks of base/lock.h may be taken under it.
static struct {
  pthread_mutex_t lock;
  pthread_cond_t progress;
  build *first; // oldest first
  int threads;
  bool exiting;
  atomic_bool forked; // the queue waits for a thread to start it
  double slowness;
} builds = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, .slowness = 1};

static double typical_seconds(double bytes) { return SECONDS_TO_START + bytes * SECONDS_A_BYTE; }

static int cores(void) {
  int usable = usable_cores(), allowed = settings.threads;
  return usable < allowed ? usable : allowed;
}

// Among how many compilers to share so much source. Each must have enough to do to repay starting it.
static int share_count(size_t bytes) {
  return (int)fmax(1, fmin(cores(), (double)bytes * SECONDS_A_BYTE / (2 * SECONDS_TO_START)));
}

// ---- One build, on its thread ----

static void start_builds(void);

// Under the lock.
static void retire(build *b, native_library *library) {
  build **link = &builds.first;
  while (*link != b) link = &(*link)->next;
  *link = b->next;
  for (int i = 0; i < b->count; i++) {
    cache_settle(b->codes[i], library);
    native_release(b->codes[i]);
  }
  mem_free(b->codes);
  mem_free(b);
  pthread_cond_broadcast(&builds.progress);
}

// A source can be asked for again while it is queued, if the memory cache has forgotten it meanwhile.
static bool repeats_earlier(const build *b, int index) {
  const native_code *code = b->codes[index];
  for (int i = 0; i < index; i++) {
    if (b->codes[i]->hash == code->hash && strcmp(b->codes[i]->source, code->source) == 0) return true;
  }
  return false;
}

static bool start_compiler(build *b) {
  text unit = {0};
  for (int i = 0; i < b->count; i++) {
    if (repeats_earlier(b, i)) continue;
    const char *source = b->codes[i]->source;
    text_format(&unit, "#define ENTRY %s\n%s\n#undef ENTRY\n", native_symbol(source).chars, source);
  }
  pthread_mutex_lock(&builds.lock);
  bool started = !builds.exiting && text_string(&unit) && toolchain_start(&b->run, unit.chars, b->fastmath);
  b->has_compiler = started;
  pthread_mutex_unlock(&builds.lock);
  text_free(&unit);
  return started;
}

static native_library *compile(build *b) {
  double began = clock_seconds();
  if (!start_compiler(b)) return NULL;
  size_t size = 0;
  void *bytes = toolchain_finish(&b->run, &size);
  pthread_mutex_lock(&builds.lock);
  toolchain_close(&b->run);
  b->has_compiler = false;
  if (bytes) builds.slowness = (builds.slowness + (clock_seconds() - began) / typical_seconds((double)b->bytes)) / 2;
  native_library *library = bytes ? native_library_load(bytes, size) : NULL;
  pthread_mutex_unlock(&builds.lock);
  if (library) cache_store(library, bytes, size, b->codes, b->count);
  if (bytes && !library && !failed()) toolchain_give_up("made a library that cannot be loaded");
  mem_free(bytes);
  return library;
}

static void *see_through(void *argument) {
  build *b = argument;
  native_library *library = compile(b);
  // A script that always ends before its build does would never fill the cache: see should_wait.
  if (!library && b->run.cancelled && settings.compile == COMPILE_AUTO) cache_note_missed(b->codes[0]);
  pthread_mutex_lock(&builds.lock);
  if (library) {
    stat_add(compiles, b->count);
    log_event("compiled %d C function%s", b->count, b->count == 1 ? "" : "s");
  }
  builds.threads--;
  retire(b, library);
  native_library_release(library);
  start_builds();
  pthread_mutex_unlock(&builds.lock);
  return NULL;
}

// ---- The queue, under the lock ----

static void start_build(build *b) {
  bool is_wanted = b->count > 0 && !builds.exiting && toolchain_usable();
  b->has_thread = is_wanted && thread_start(NULL, see_through, b, THREAD_STACK_BYTES);
  builds.threads += b->has_thread;
  if (b->has_thread) return;
  if (is_wanted) toolchain_give_up("could not be started");
  retire(b, NULL);
}

static void start_builds(void) {
  builds.forked = false;
  int spare_cores = cores() - 1;
  for (build *b = builds.first, *next; b; b = next) {
    next = b->next;
    if (!b->has_thread && (b->is_awaited || builds.threads == 0 || builds.threads < spare_cores)) start_build(b);
  }
}

static build *new_build(bool fastmath, bool is_awaited) {
  build **link = &builds.first;
  while (*link) link = &(*link)->next;
  build *b = *link = mem_new(build, 1);
  if (b) b->fastmath = fastmath, b->is_awaited = is_awaited;
  return b;
}

// The queued build of this kind that has the least source, or a new one while there are fewer than `shares`.
static build *build_to_join(bool fastmath, bool is_awaited, int shares) {
  build *lightest = NULL;
  for (build *b = builds.first; b; b = b->next) {
    if (b->has_thread || b->fastmath != fastmath || b->is_awaited != is_awaited) continue;
    if (!is_awaited && b->bytes >= MOST_MERGED_BYTES) continue;
    if (!lightest || b->bytes < lightest->bytes) lightest = b;
    shares--;
  }
  return shares > 0 ? new_build(fastmath, is_awaited) : lightest;
}

static native_code *enqueue(const char *source, bool is_awaited, int shares) {
  bool is_new, fastmath = strncmp(source, NATIVE_FASTMATH, strlen(NATIVE_FASTMATH)) == 0;
  native_code *code = cache_claim(source, &is_new);
  if (!is_new) return code;
  build *b = build_to_join(fastmath, is_awaited, shares);
  if (b && list_reserve(b->codes, b->capacity, b->count + 1)) {
    code->references++;
    b->codes[b->count++] = code;
    b->bytes += strlen(source);
  } else {
    cache_settle(code, NULL);
  }
  return code;
}

// Lets the build that holds the code go ahead of the queue.
static void hasten(const native_code *code) {
  for (build *b = builds.first; b; b = b->next) {
    for (int i = 0; i < b->count && !b->is_awaited; i++) b->is_awaited = b->codes[i] == code;
  }
}

// ---- Forks and exits ----

static void lock_builds(void) { pthread_mutex_lock(&builds.lock); }
static void unlock_builds(void) { pthread_mutex_unlock(&builds.lock); }

static void disown_builds(void) {
  for (build *b = builds.first; b; b = b->next) {
    if (b->has_compiler) toolchain_close(&b->run);
    b->is_awaited = b->has_thread = b->has_compiler = false;
  }
  builds.threads = 0;
  builds.forked = builds.first;
  pthread_cond_init(&builds.progress, NULL);
  unlock_builds();
}

static void cancel_builds(void) {
  lock_builds();
  builds.exiting = true;
  for (build *b = builds.first; b; b = b->next) {
    if (b->has_compiler) toolchain_cancel(&b->run);
    if (b->has_thread) b->run.cancelled = true; // even if its compiler has yet to start
  }
  while (builds.threads > 0) pthread_cond_wait(&builds.progress, &builds.lock);
  unlock_builds();
}

static void watch_for_forks_and_exit(void) {
  pthread_atfork(lock_builds, unlock_builds, disown_builds);
  if (atexit(cancel_builds) != 0) log_event("a build that is under way at exit will be left to clean up after itself");
}

// ---- Asking for code ----

bool compiler_usable(void) { return toolchain_usable(); }

static bool native_pending(const native_code *code) {
  if (!code || !code->pending) return false;
  if (builds.forked) {
    lock_builds();
    start_builds();
    unlock_builds();
  }
  return true;
}

void *native_entry(const native_code *code) { return !code || native_pending(code) ? NULL : code->entry; }

// Returns whether an earlier process ended while it was building one of those that are missing.
static bool find(int count, const char *const *sources, native_code **results) {
  bool was_missed = false;
  for (int i = 0; i < count; i++) {
    if (!results[i] && sources[i]) results[i] = cache_find(sources[i], &was_missed);
  }
  error_clear();
  return was_missed;
}

void native_find(int count, const char *const *sources, native_code **results) {
  if (!failed() && toolchain_usable()) find(count, sources, results);
}

// Under the lock. If an earlier process ended too soon to store this code, one short wait serves all later ones.
static bool should_wait(size_t bytes, double expected_seconds, bool was_missed) {
  if (settings.compile != COMPILE_AUTO) return settings.compile == COMPILE_WAIT;
  double seconds = builds.slowness * typical_seconds((double)bytes / share_count(bytes));
  return seconds + expected_seconds / SPEEDUP < expected_seconds || (was_missed && seconds < SECONDS_FOR_THE_CACHE);
}

void native_build(int count, const char *const *sources, native_code **results, double expected_seconds) {
  static pthread_once_t watching = PTHREAD_ONCE_INIT;
  if (failed() || !toolchain_usable()) return;
  bool was_missed = find(count, sources, results);
  size_t bytes = 0;
  for (int i = 0; i < count; i++) bytes += sources[i] && (!results[i] || results[i]->pending) ? strlen(sources[i]) : 0;
  if (bytes == 0) return;
  pthread_once(&watching, watch_for_forks_and_exit);
  lock_builds();
  bool waits = should_wait(bytes, expected_seconds, was_missed);
  int shares = waits ? share_count(bytes) : 1;
  for (int i = 0; i < count; i++) {
    if (sources[i] && !results[i]) results[i] = enqueue(sources[i], waits, shares);
  }
  for (int i = 0; waits && i < count; i++) hasten(results[i]);
  start_builds();
  for (int i = 0; waits && i < count; i++) {
    while (results[i] && results[i]->pending) pthread_cond_wait(&builds.progress, &builds.lock);
  }
  unlock_builds();
  error_clear();
}

void native_clear(void) {
  cache_clear();
  toolchain_forgive();
}
