// Finds LAPACK's functions, and passes them their arguments as Fortran does.
#include "routines/linalg_lapack.h"

#include "base/error.h"
#include "base/notice.h"
#include "cpu/blas.h"

#include <float.h>
#include <limits.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>

// Fortran takes every argument by address, and then the length of each string. A callee ignores words beyond its own,
// so one type serves every function, with 1 in the spare places.
enum { MOST_WORDS = 18 };
typedef uintptr_t word;
typedef void (*fortran)(word, word, word, word, word, word, word, word, word, word, word, word, word, word, word, word,
                        word, word);

const char WORKSPACE[] = "";

static fortran functions[LAPACK_FUNCTION_COUNT][2][2]; // by whether it is complex, then whether it is double
static const blas_library *library;
static const char *trouble;

static void find_functions(void) {
  static const char *const names[][2] = {
#define X(id, for_real, for_complex) {#for_real, #for_complex},
      LAPACK_FUNCTIONS(X)
#undef X
  };
  library = blas_with_lapack(&trouble);
  if (!library) return;
  trouble = NULL;
  for (int f = 0; f < LAPACK_FUNCTION_COUNT; f++) {
    for (int kind = 0; kind < 4; kind++) {
      char name[16];
      snprintf(name, sizeof name, "%c%s_", "sdcz"[kind], names[f][kind / 2]);
      fortran *function = &functions[f][kind / 2][kind % 2];
      if (!(*function = library_symbol(&library->file, name))) trouble = "the library lacks some of its functions";
    }
  }
}

bool lapack_is_present(void) {
  static pthread_once_t tried = PTHREAD_ONCE_INIT;
  pthread_once(&tried, find_functions);
  return !trouble;
}

bool lapack_require(void) {
  return lapack_is_present() ||
         refuse("needs LAPACK, from the package libopenblas0-pthread or liblapack3 (%s)", trouble);
}

void lapack_warn_if_absent(void) {
  static atomic_bool warned;
  if (!lapack_is_present()) warn_once(&warned, "linalg has no LAPACK (%s), so large systems are slow", trouble);
}

static int invoke(fortran f, const void *const *args, int count, void *work, int work_count) {
  word w[MOST_WORDS];
  int used = 0, info = 0;
  for (int i = 0; i < count; i++) {
    if (args[i] == WORKSPACE) {
      w[used++] = (word)work;
      w[used++] = (word)&work_count;
    } else if (args[i]) {
      w[used++] = (word)args[i];
    }
  }
  w[used++] = (word)&info;
  while (used < MOST_WORDS) w[used++] = 1;
  int team_size = blas_enter(library);
  f(w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7], w[8], w[9], w[10], w[11], w[12], w[13], w[14], w[15], w[16], w[17]);
  blas_leave(library, team_size);
  return info;
}

int lapack_call(problem *p, lapack_function f, const void *const *args, int count) {
  if (p->starved) return -1;
  fortran function = functions[f][p->is_complex][p->is_double];
  bool has_workspace = false;
  for (int i = 0; i < count; i++) has_workspace |= args[i] == WORKSPACE;
  if (!has_workspace) return invoke(function, args, count, NULL, 0);
  int *work_count = &p->blocks[p->taken].count;
  if (!*work_count) {
    union {
      float singles[2];
      double doubles[2];
    } answer = {0};
    invoke(function, args, count, &answer, -1);
    // The size comes back as a float, which may have been rounded down.
    double wanted = p->is_double ? answer.doubles[0] : answer.singles[0] * (1.0 + FLT_EPSILON);
    *work_count = (int)fmin(fmax(wanted, 1), INT_MAX);
  }
  void *work = take(p, *work_count, p->size);
  return work ? invoke(function, args, count, work, *work_count) : -1;
}
