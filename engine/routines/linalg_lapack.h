// Calls LAPACK, in whichever of its four element types a problem has.
//
// LAPACK prints when an argument is out of range, and may loop for ever on a NaN: callers rule out both.
#pragma once
#include "routines/linalg_batch.h"

// X(enum value, the name for real elements, for complex ones)
#define LAPACK_FUNCTIONS(X)                                                                                            \
  X(GETRF, getrf, getrf)                                                                                               \
  X(GETRS, getrs, getrs)                                                                                               \
  X(GETC2, getc2, getc2)                                                                                               \
  X(GESC2, gesc2, gesc2)                                                                                               \
  X(TRTRS, trtrs, trtrs)                                                                                               \
  X(POTRF, potrf, potrf)                                                                                               \
  X(GEQRF, geqrf, geqrf)                                                                                               \
  X(ORGQR, orgqr, ungqr)                                                                                               \
  X(SYEVD, syevd, heevd)                                                                                               \
  X(GEEV, geev, geev)                                                                                                  \
  X(GESDD, gesdd, gesdd)                                                                                               \
  X(GELSD, gelsd, gelsd)

typedef enum {
#define X(id, for_real, for_complex) id,
  LAPACK_FUNCTIONS(X)
#undef X
      LAPACK_FUNCTION_COUNT
} lapack_function;

// Each opens the library, the first time. The second fails with an error that names the package.
bool lapack_is_present(void);
bool lapack_require(void);
void lapack_warn_if_absent(void);

// Stands for the pair of arguments `work, lwork`, which are taken from the problem's scratch.
extern const char WORKSPACE[];

// Gives `info`, which is not among the arguments; or -1 if the problem is starved. An argument that is NULL is left
// out, as the real workspace of a complex function is from its real twin.
int lapack_call(problem *p, lapack_function f, const void *const *args, int count);
#define lapack(p, f, ...)                                                                                              \
  lapack_call(p, f, (const void *[]){__VA_ARGS__}, sizeof((const void *[]){__VA_ARGS__}) / sizeof(void *))

// A leading dimension, which must be positive even for an empty matrix.
static inline int pitch_for(int rows) { return rows > 0 ? rows : 1; }
