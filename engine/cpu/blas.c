// Finds a BLAS library, and hands it the products that it can take as they lie.
#include "cpu/blas.h"
#include "base/notice.h"
#include "cpu/simd.h"

#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

enum { CBLAS_ROW_MAJOR = 101, CBLAS_AS_IS = 111, CBLAS_TRANSPOSED = 112, OPENBLAS_PTHREADS = 1 };

#define GEMM(name, type)                                                                                               \
  void (*(name))(int order, int a_form, int b_form, int m, int n, int k, type scale, const void *a, int a_pitch,       \
                 const void *b, int b_pitch, type out_scale, void *out, int out_pitch)
static GEMM(sgemm, float);
static GEMM(dgemm, double);

static struct {
  optional_library library;
  bool is_usable;
  bool was_named; // by VGPU_BLAS
  char name[256], problem[256];
} opened;

// OpenBLAS falls back to its oldest kernels on a CPU that is newer than itself.
static bool suits_this_cpu(const optional_library *library) {
  const char *(*core)(void) = library_symbol(library, "openblas_get_corename");
  if (!core) return true;
  static const char *const cores[] = {"Haswell", "Zen", "Excavator", "SkylakeX", "Cooperlake", "SapphireRapids"};
  enum { FIRST_WITH_AVX512 = 3 };
  for (size_t i = simd->level == 2 ? FIRST_WITH_AVX512 : 0; i < sizeof cores / sizeof *cores; i++) {
    if (strcasecmp(core(), cores[i]) == 0) return true;
  }
  return simd->level == 0;
}

// Why an OpenBLAS will not do; NULL if it will, or if this is some other library.
static const char *prepare_openblas(const optional_library *library) {
  const char *(*configuration)(void) = library_symbol(library, "openblas_get_config");
  int (*threading)(void) = library_symbol(library, "openblas_get_parallel");
  void (*set_threads)(int) = library_symbol(library, "openblas_set_num_threads");
  if (!configuration || !threading || !set_threads) return NULL;
  if (strstr(configuration(), "USE64BITINT")) return "it has 64-bit integers";
  // A serial build may not be called from two threads, and an OpenMP one would start a team from each.
  if (threading() != OPENBLAS_PTHREADS) return "it is not a pthreads build";
  set_threads(1);
  return NULL;
}

// Why the library cannot be used, or NULL once it is open.
static const char *adopt(const char *name) {
  optional_library *library = &opened.library;
  *library = (optional_library){.files = {name}, .lazy = true};
  const char *problem = library_open(library);
  if (problem) return problem;
  if (!library_symbol(library, "cblas_sgemm") || !library_symbol(library, "cblas_dgemm")) {
    return "it lacks cblas_sgemm or cblas_dgemm";
  }
  problem = prepare_openblas(library);
  if (problem) return problem;
  opened.is_usable = true;
  snprintf(opened.name, sizeof opened.name, "%s", name);
  return NULL;
}

static bool is_limited(int resource) {
  struct rlimit limit;
  return getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
}

static const char *adopt_openblas(void) {
  // OpenBLAS maps 128 MB for each thread, and tries for ever when it cannot.
  if (is_limited(RLIMIT_AS) || is_limited(RLIMIT_DATA)) {
    return "the address space is limited; VGPU_BLAS=libopenblas.so.0 loads it regardless";
  }
  // The first name is Fedora's for the pthreads build.
  return adopt("libopenblasp.so.0") ? adopt("libopenblas.so.0") : NULL;
}

static void open_library(void) {
  const char *asked = getenv("VGPU_BLAS"), *problem = "VGPU_BLAS is none";
  if (!asked || !*asked) {
    problem = adopt_openblas();
  } else if (strcmp(asked, "none") != 0) {
    opened.was_named = true;
    snprintf(opened.name, sizeof opened.name, "%s", asked);
    problem = adopt(asked);
  }
  if (problem) snprintf(opened.problem, sizeof opened.problem, "%s", problem);
}

const optional_library *blas_library(const char **problem) {
  static pthread_once_t tried = PTHREAD_ONCE_INIT;
  pthread_once(&tried, open_library);
  *problem = opened.problem;
  return opened.is_usable ? &opened.library : NULL;
}

static void find_products(void) {
  static atomic_bool warned;
  const char *problem;
  const optional_library *library = blas_library(&problem);
  if (library && suits_this_cpu(library)) {
    sgemm = library_symbol(library, "cblas_sgemm");
    dgemm = library_symbol(library, "cblas_dgemm");
    log_event("matmul uses %s", opened.name);
    return;
  }
  if (library) problem = "it has no kernels for this CPU";
  if (opened.was_named) {
    warn_once(&warned, "cannot use VGPU_BLAS=%s (%s); matmul uses its own kernels", opened.name, problem);
  } else {
    log_event("cannot use OpenBLAS (%s), so matmul keeps to its own kernels", problem);
  }
}

// Whether lines of `length` elements with these strides are contiguous, and do not overlap.
static bool lies_in_lines(int64_t pitch, int64_t step, int64_t length) {
  return step == 1 && pitch >= length && pitch <= INT_MAX;
}

#define KERNEL(name, gemm)                                                                                             \
  static void name(const product *p, void *scratch) {                                                                  \
    (void)scratch;                                                                                                     \
    bool a_as_is = lies_in_lines(p->a_row, p->a_column, p->k), b_as_is = lies_in_lines(p->b_row, p->b_column, p->n);   \
    gemm(CBLAS_ROW_MAJOR, a_as_is ? CBLAS_AS_IS : CBLAS_TRANSPOSED, b_as_is ? CBLAS_AS_IS : CBLAS_TRANSPOSED,          \
         (int)p->m, (int)p->n, (int)p->k, 1, p->a, (int)(a_as_is ? p->a_row : p->a_column), p->b,                      \
         (int)(b_as_is ? p->b_row : p->b_column), 0, p->out, (int)p->out_row);                                         \
  }
KERNEL(multiply_floats, sgemm)
KERNEL(multiply_doubles, dgemm)

static bool can_take(int64_t rows, int64_t columns, int64_t row_step, int64_t column_step) {
  if (rows > INT_MAX || columns > INT_MAX) return false;
  return lies_in_lines(row_step, column_step, columns) || lies_in_lines(column_step, row_step, rows);
}

product_kernel blas_kernel(dtype t, const product *p) {
  static pthread_once_t loaded = PTHREAD_ONCE_INIT;
  if (!is_float(t) || !can_take(p->m, p->k, p->a_row, p->a_column) || !can_take(p->k, p->n, p->b_row, p->b_column)) {
    return NULL;
  }
  pthread_once(&loaded, find_products);
  if (!sgemm) return NULL;
  return t == VG_FLOAT32 ? multiply_floats : multiply_doubles;
}
