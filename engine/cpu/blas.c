// Finds the BLAS and LAPACK libraries, and hands BLAS the products that it can take as they lie.
#include "cpu/blas.h"
#include "base/lock.h"
#include "base/notice.h"
#include "cpu/simd.h"

#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>

enum { CBLAS_ROW_MAJOR = 101, CBLAS_AS_IS = 111, CBLAS_TRANSPOSED = 112, OPENBLAS_SERIAL = 0, OPENBLAS_OPENMP = 2 };
// On one thread OpenBLAS takes its own size, a buffer of 128 MiB and, if it is built with OpenMP, a second one.
enum { OPENBLAS_ROOM = 336 << 20 };

#define GEMM(name, type)                                                                                               \
  void (*(name))(int order, int a_form, int b_form, int m, int n, int k, type scale, const void *a, int a_pitch,       \
                 const void *b, int b_pitch, type out_scale, void *out, int out_pitch)
static GEMM(sgemm, float);
static GEMM(dgemm, double);

typedef struct {
  blas_library library;
  bool is_usable;
  char name[256], problem[320];
} choice;
static choice blas, lapack;

// ---- Opening ----

// NULL if VGPU_BLAS leaves the choice open.
static const char *asked_name(void) {
  const char *asked = getenv("VGPU_BLAS");
  return asked && *asked ? asked : NULL;
}

static bool is_limited(int resource) {
  struct rlimit limit;
  return getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
}

// OpenBLAS maps a buffer for each thread, and tries for ever when it cannot. Who names a library takes that risk.
static bool must_save_room(void) { return !asked_name() && (is_limited(RLIMIT_AS) || is_limited(RLIMIT_DATA)); }

static bool has_room(size_t bytes) {
  void *room = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return room != MAP_FAILED && munmap(room, bytes) == 0;
}

// OpenBLAS starts its threads as it is loaded, so only the environment can stop it.
static const char *open_without_threads(optional_library *file) {
  static const char *const names[] = {"OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"};
  const char *before[2];
  char values[2][64];
  for (int i = 0; i < 2; i++) {
    if ((before[i] = getenv(names[i]))) snprintf(values[i], sizeof values[i], "%s", before[i]);
  }
  bool is_set = setenv(names[0], "1", true) == 0 && setenv(names[1], "1", true) == 0;
  const char *problem = is_set ? library_open(file) : "out of memory";
  for (int i = 0; i < 2; i++) before[i] ? setenv(names[i], values[i], true) : unsetenv(names[i]);
  return problem;
}

// Why an OpenBLAS will not do; NULL if it will, or if this is some other library.
static const char *prepare_openblas(blas_library *library) {
  const char *(*configuration)(void) = library_symbol(&library->file, "openblas_get_config");
  int (*threading)(void) = library_symbol(&library->file, "openblas_get_parallel");
  void (*set_threads)(int) = library_symbol(&library->file, "openblas_set_num_threads");
  if (!configuration || !threading || !set_threads) return NULL;
  if (strstr(configuration(), "USE64BITINT")) return "it has 64-bit integers";
  library->takes_turns = threading() == OPENBLAS_SERIAL || must_save_room();
  if (threading() == OPENBLAS_OPENMP) {
    library->team_size = library_symbol(&library->file, "omp_get_max_threads");
    library->set_team_size = library_symbol(&library->file, "omp_set_num_threads");
    if (!library->team_size || !library->set_team_size) return "its OpenMP threads cannot be limited";
  }
  int team_size = blas_enter(library);
  set_threads(1);
  // It keeps the buffer of its first call, which must therefore come while there is still room.
  void (*factor)(int *, int *, double *, int *, int *, int *) = library_symbol(&library->file, "dgetrf_");
  if (factor && must_save_room()) factor(&(int){1}, &(int){1}, &(double){1}, &(int){1}, &(int){0}, &(int){0});
  blas_leave(library, team_size);
  return NULL;
}

static bool adopt(choice *c, const char *name) {
  snprintf(c->name, sizeof c->name, "%s", name);
  c->library = (blas_library){.file = {.files = {c->name}, .lazy = true}};
  const char *problem = must_save_room() ? open_without_threads(&c->library.file) : library_open(&c->library.file);
  if (!problem) problem = prepare_openblas(&c->library);
  if (problem) snprintf(c->problem, sizeof c->problem, "%s", problem);
  return c->is_usable = !problem;
}

static void open_blas(void) {
  // The first name is Fedora's for the pthreads build, and the last is Alpine's.
  static const char *const names[] = {"libopenblasp.so.0", "libopenblas.so.0", "libopenblas.so.3"};
  if (asked_name()) {
    adopt(&blas, asked_name());
    return;
  }
  for (size_t i = 0; i < sizeof names / sizeof *names && !blas.is_usable; i++) adopt(&blas, names[i]);
}

static bool blas_has(const char *symbol) {
  static pthread_once_t tried = PTHREAD_ONCE_INIT;
  pthread_once(&tried, open_blas);
  return blas.is_usable && library_symbol(&blas.library.file, symbol);
}

static bool is_switched_off(void) { return asked_name() && strcmp(asked_name(), "none") == 0; }

// Any liblapack.so.3 may be OpenBLAS under another name, but Debian keeps the reference ones in folders of their own.
static void open_reference_lapack(void) {
  if (adopt(&lapack, "/usr/$LIB/blas/libblas.so.3") && adopt(&lapack, "/usr/$LIB/lapack/liblapack.so.3")) return;
  snprintf(lapack.problem, sizeof lapack.problem,
           "ulimit -v or -d leaves less than the %d MiB that OpenBLAS needs: raise it, or install the smaller "
           "liblapack3, or name such a library in VGPU_BLAS",
           OPENBLAS_ROOM >> 20);
}

static void open_lapack(void) {
  if (is_switched_off()) {
    snprintf(lapack.problem, sizeof lapack.problem, "VGPU_BLAS is none");
  } else if (must_save_room() && !has_room(OPENBLAS_ROOM)) {
    open_reference_lapack();
  } else if (blas_has("dgesdd_")) {
    lapack = blas;
  } else {
    adopt(&lapack, "liblapack.so.3");
  }
  if (lapack.is_usable) log_event("linalg uses %s", lapack.name);
}

const blas_library *blas_with_lapack(const char **problem) {
  static pthread_once_t tried = PTHREAD_ONCE_INIT;
  pthread_once(&tried, open_lapack);
  *problem = lapack.problem;
  return lapack.is_usable ? &lapack.library : NULL;
}

// ---- Calling ----

int blas_enter(const blas_library *library) {
  if (library->takes_turns) lock(LOCK_BLAS);
  if (!library->set_team_size) return 0;
  int team_size = library->team_size();
  library->set_team_size(1);
  return team_size;
}

void blas_leave(const blas_library *library, int team_size) {
  if (library->set_team_size) library->set_team_size(team_size);
  if (library->takes_turns) unlock(LOCK_BLAS);
}

// ---- Products ----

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

// NULL if there is no reason.
static const char *why_no_products(void) {
  if (is_switched_off()) return "VGPU_BLAS is none";
  if (must_save_room()) return "the address space is limited; VGPU_BLAS=libopenblas.so.0 loads it regardless";
  if (!blas_has("cblas_sgemm") || !blas_has("cblas_dgemm")) {
    return blas.is_usable ? "it lacks cblas_sgemm or cblas_dgemm" : blas.problem;
  }
  if (blas.library.takes_turns) return "it is a serial build, which two threads cannot call at once";
  return suits_this_cpu(&blas.library.file) ? NULL : "it has no kernels for this CPU";
}

static void find_products(void) {
  static atomic_bool warned;
  const char *problem = why_no_products();
  if (!problem) {
    sgemm = library_symbol(&blas.library.file, "cblas_sgemm");
    dgemm = library_symbol(&blas.library.file, "cblas_dgemm");
    log_event("matmul uses %s", blas.name);
  } else if (asked_name() && !is_switched_off()) {
    warn_once(&warned, "cannot use VGPU_BLAS=%s (%s); matmul uses its own kernels", blas.name, problem);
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
    int team_size = blas_enter(&blas.library);                                                                         \
    gemm(CBLAS_ROW_MAJOR, a_as_is ? CBLAS_AS_IS : CBLAS_TRANSPOSED, b_as_is ? CBLAS_AS_IS : CBLAS_TRANSPOSED,          \
         (int)p->m, (int)p->n, (int)p->k, 1, p->a, (int)(a_as_is ? p->a_row : p->a_column), p->b,                      \
         (int)(b_as_is ? p->b_row : p->b_column), 0, p->out, (int)p->out_row);                                         \
    blas_leave(&blas.library, team_size);                                                                              \
  }
KERNEL(multiply_floats, sgemm)
KERNEL(multiply_doubles, dgemm)

static bool can_take(int64_t rows, int64_t columns, int64_t row_step, int64_t column_step) {
  if (rows > INT_MAX || columns > INT_MAX) return false;
  return lies_in_lines(row_step, column_step, columns) || lies_in_lines(column_step, row_step, rows);
}

product_kernel blas_kernel(const product *p) {
  static pthread_once_t loaded = PTHREAD_ONCE_INIT;
  dtype t = p->out_dtype;
  if (!is_float(t) || !can_take(p->m, p->k, p->a_row, p->a_column) || !can_take(p->k, p->n, p->b_row, p->b_column)) {
    return NULL;
  }
  pthread_once(&loaded, find_products);
  if (!sgemm) return NULL;
  return t == VG_FLOAT32 ? multiply_floats : multiply_doubles;
}
