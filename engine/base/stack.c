#include "base/stack.h"

#include "base/error.h"

#include <pthread.h>

// 1 if it cannot be known.
static uintptr_t lowest_address(void) {
  pthread_attr_t attributes;
  void *lowest = NULL;
  size_t size;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0) return 1;
  pthread_attr_getstack(&attributes, &lowest, &size);
  pthread_attr_destroy(&attributes);
  return lowest ? (uintptr_t)lowest : 1;
}

bool stack_check(void) {
  static _Thread_local uintptr_t lowest;
  if (!lowest) lowest = lowest_address();
  // The stack of a host's fiber lies outside the thread's, and so passes.
  uintptr_t left = (uintptr_t)__builtin_frame_address(0) - lowest;
  if (left >= STACK_RESERVE) return true;
  return refuse("this thread has %d KiB of C stack left, but needs %d: give it more, or nest traced functions less",
                (int)(left >> 10), STACK_RESERVE >> 10);
}
