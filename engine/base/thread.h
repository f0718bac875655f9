// The engine's own threads, and what it keeps for each thread that calls it.
#pragma once
#include <pthread.h>
#include <stdbool.h>

// Starts a thread with every signal blocked, since signals are for the host's threads. It is detached if `thread` is
// NULL. A stack size of 0 is the system's default. Sets no error.
bool thread_start(pthread_t *thread, void *(*run)(void *), void *argument, size_t stack_bytes);

static inline void *this_thread(void) {
#if defined(__aarch64__) || (defined(__x86_64__) && __GNUC__ >= 11)
  return __builtin_thread_pointer();
#else
  return (void *)pthread_self(); // NOLINT(performance-no-int-to-ptr)
#endif
}

// The thread that loaded the library, which is most often its only caller.
extern void *first_thread;
static inline bool on_first_thread(void) { return __builtin_expect(this_thread() == first_thread, 1); }

// A variable that each thread has, and `name()`, its address. In a loaded library every use of a thread-local is a
// function call, which made a tenth of a small op. So the first thread's is an ordinary static.
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a type
#define PER_THREAD(type, name)                                                                                         \
  static type name##_of_first;                                                                                         \
  static _Thread_local type name##_of_others;                                                                          \
  static __attribute__((noinline)) type *name##_elsewhere(void) { return &name##_of_others; }                          \
  static inline type *name(void) { return on_first_thread() ? &name##_of_first : name##_elsewhere(); }
// NOLINTEND(bugprone-macro-parentheses)
