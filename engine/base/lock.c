#include "base/lock.h"

#include <pthread.h>

static pthread_mutex_t locks[LOCK_COUNT];

void lock(lock_name name) { pthread_mutex_lock(&locks[name]); }
void unlock(lock_name name) { pthread_mutex_unlock(&locks[name]); }

static void lock_all(void) {
  for (int i = 0; i < LOCK_COUNT; i++) lock(i);
}

static void unlock_all(void) {
  for (int i = 0; i < LOCK_COUNT; i++) unlock(i);
}

__attribute__((constructor)) static void prepare_locks(void) {
  for (int i = 0; i < LOCK_COUNT; i++) pthread_mutex_init(&locks[i], NULL);
  pthread_atfork(lock_all, unlock_all, unlock_all);
}
