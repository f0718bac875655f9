// The engine's own threads.
#pragma once
#include <pthread.h>
#include <stdbool.h>

// Starts a thread with every signal blocked, since signals are for the host's threads. It is detached if `thread` is
// NULL. A stack size of 0 is the system's default. Sets no error.
bool thread_start(pthread_t *thread, void *(*run)(void *), void *argument, size_t stack_bytes);
