// Sizes, scratch and threads for the methods of linear algebra. One thread does all of a matrix, so results do not
// depend on how many there are.
#include "routines/linalg_batch.h"

#include "base/error.h"
#include "base/memory.h"
#include "base/pool.h"
#include "cpu/blas.h"
#include "ir/build.h"
#include "routines/linalg_lapack.h"

#include <float.h>
#include <limits.h>
#include <math.h>
#include <string.h>

// A workspace may be seven times its matrix, or a few dozen times a row, and LAPACK counts it in an int.
enum { WORKSPACE_ELEMENTS = 1 << 28, WORKSPACE_COLUMNS = 1 << 24, WORKSPACE_RESULT = 1 << 30 };
// Work is counted in multiplications.
enum { CALL_WORK = 1 << 10, TASK_WORK = 1 << 17, TILE = 16, SLOW_WITHOUT_LAPACK = 256 };

void *take(problem *p, int64_t count, int size) {
  __typeof__(*p->blocks) *block = &p->blocks[p->taken++];
  if (!block->memory) {
    block->bytes = (size_t)(count + 1) * size;
    block->memory = block_alloc(block->bytes);
  }
  p->starved |= !block->memory;
  return block->memory;
}

#define WITHIN(name, type, magnitude)                                                                                  \
  static bool name(const type *numbers, int64_t count, type limit) {                                                   \
    int outside = 0;                                                                                                   \
    for (int64_t i = 0; i < count; i++) outside |= !(magnitude(numbers[i]) <= limit);                                  \
    return !outside;                                                                                                   \
  }
WITHIN(floats_within, float, fabsf)
WITHIN(doubles_within, double, fabs)

bool all_finite(const problem *p, const void *elements, int64_t count) {
  count *= p->parts;
  return p->is_double ? doubles_within(elements, count, DBL_MAX / p->parts)
                      : floats_within(elements, count, FLT_MAX / (float)p->parts);
}

static inline __attribute__((always_inline)) void
transpose(char *to, int64_t to_pitch, const char *from, int64_t from_pitch, int64_t rows, int64_t columns, int size) {
  for (int64_t top = 0; top < rows; top += TILE) {
    int64_t bottom = least(top + TILE, rows);
    for (int64_t j = 0; j < columns; j++) {
      for (int64_t i = top; i < bottom; i++) {
        memcpy(to + (j * to_pitch + i) * size, from + (i * from_pitch + j) * size, size);
      }
    }
  }
}

static void transpose_any(void *to, int64_t to_pitch, const void *from, int64_t from_pitch, int64_t rows,
                          int64_t columns, int size) {
  switch (size) {
  case 4: transpose(to, to_pitch, from, from_pitch, rows, columns, 4); break;
  case 8: transpose(to, to_pitch, from, from_pitch, rows, columns, 8); break;
  default: transpose(to, to_pitch, from, from_pitch, rows, columns, 16);
  }
}

void to_columns(const problem *p, void *to, int64_t pitch, const void *from, int64_t rows, int64_t columns) {
  transpose_any(to, pitch, from, columns, rows, columns, p->size);
}

void to_rows(const problem *p, void *to, const void *from, int64_t pitch, int64_t rows, int64_t columns) {
  // NOLINTNEXTLINE(readability-suspicious-call-argument): LAPACK's columns are the rows to transpose
  transpose_any(to, columns, from, pitch, columns, rows, p->size);
}

void clear_triangle(const problem *p, char *matrix, int64_t rows, int64_t columns, bool below) {
  for (int64_t i = 0; i < rows; i++) {
    int64_t start = below ? 0 : least(i + 1, columns), end = below ? least(i, columns) : columns;
    memset(matrix + (i * columns + start) * p->size, 0, (end - start) * p->size);
  }
}

void set_identity(const problem *p, char *matrix, int64_t n) {
  memset(matrix, 0, n * n * p->size);
  for (int64_t i = 0; i < n; i++) put_element(p, matrix, i * (n + 1), 1);
}

static bool check_limits(const method *how, int64_t rows, int64_t columns) {
  bool has_workspace = how->needs & NEEDS_WORKSPACE;
  bool fits = has_workspace
                  ? rows <= WORKSPACE_ELEMENTS && columns <= WORKSPACE_COLUMNS && rows * columns <= WORKSPACE_ELEMENTS
                  : rows <= INT_MAX && columns <= INT_MAX && rows * columns <= INT_MAX;
  return fits || refuse("a %lld by %lld matrix is too large for LAPACK: the limit is %s", (long long)rows,
                        (long long)columns, has_workspace ? "2^28 elements and 2^24 columns" : "2^31 - 1 elements");
}

// Fills in the sizes, and gives the number of batch axes; or -1 with the error set.
static int measure(problem *p, const method *how, dtype t, const shape *a, const shape *b, const int64_t *given) {
  *p = (problem){.is_complex = given[SETTING_COMPLEX], .is_double = t == VG_FLOAT64, .option = given[SETTING_OPTION]};
  p->parts = 1 + p->is_complex;
  p->real_size = dtype_size(t);
  p->size = p->parts * p->real_size;
  int batch = a->ndim - 1 - p->parts;
  if (batch < 0 || (t != VG_FLOAT32 && t != VG_FLOAT64) || (b && b->ndim != a->ndim)) {
    return refuse("LAPACK needs matrices of float32 or float64"), -1;
  }
  int64_t m = a->dims[batch], n = a->dims[batch + 1], columns = b ? b->dims[batch + 1] : 0;
  if ((how->needs & NEEDS_SQUARE && m != n) || (b && b->dims[batch] != m)) {
    return refuse("the sides of a %lld by %lld matrix do not fit the problem", (long long)m, (long long)n), -1;
  }
  if (!check_limits(how, m, n) || !check_limits(how, m > n ? m : n, columns)) return -1;
  p->m = (int)m;
  p->n = (int)n;
  p->k = (int)least(m, n);
  p->columns = (int)columns;
  return batch;
}

bool linalg_describe(const method *how, value_type *result, node *const *args, const int64_t *given) {
  const value_type *a = &args[0]->type;
  const shape *b = how->arity > 1 ? &args[1]->type.shape : NULL;
  for (int i = 1; i < how->arity; i++) {
    if (args[i]->type.dtype != a->dtype) return refuse("LAPACK needs operands of one dtype");
  }
  problem p;
  int batch = measure(&p, how, a->dtype, &a->shape, b, given);
  if (batch < 0 || (!(how->needs & ELIMINATES) && !lapack_require())) return false;
  if (p.n > SLOW_WITHOUT_LAPACK) lapack_warn_if_absent();
  result->dtype = a->dtype;
  result->shape = b ? *b : a->shape;
  if (!how->result_size) return true;
  result->shape.ndim = batch + 1;
  result->shape.dims[batch] = how->result_size(&p);
  if (!(how->needs & NEEDS_WORKSPACE) || result->shape.dims[batch] / p.parts <= WORKSPACE_RESULT) return true;
  return refuse("the factors of a %d by %d matrix are too large for LAPACK: the limit is 2^30 elements", p.m, p.n);
}

// The identity for a matrix, zeros for a right-hand side, and ones for factors or a cut-off.
node *linalg_harmless(const node *n, int which) {
  const value_type *type = &n->args[which]->type;
  if (which > 0) return ir_number(type->dtype, which - 1);
  int row = type->shape.ndim - 2 - (int)n->call.settings[SETTING_COMPLEX];
  layout distance = {0}; // from a real part on the diagonal
  distance.strides[row] = 2;
  distance.strides[row + 1] = -2;
  if (row + 2 < type->shape.ndim) distance.strides[row + 2] = 1;
  return ir_cast(ir_with_number(OP_equal, ir_iota(VG_INT32, &type->shape, &distance, type->device), 0), type->dtype);
}

typedef struct {
  const method *how;
  int64_t count, group;
  const char *args[ROUTINE_MOST_OPERANDS];
  char *out;
  size_t arg_bytes[ROUTINE_MOST_OPERANDS], out_bytes; // for each matrix
  problem *workers;
  _Atomic int64_t failure; // the least: see ir/matrices.h
} job;

static void run_group(void *context, int64_t index, int worker) {
  job *j = context;
  problem *p = &j->workers[worker];
  int64_t end = least((index + 1) * j->group, j->count);
  for (int64_t item = index * j->group; item < end && item < j->failure / VERDICT_COUNT; item++) {
    for (int i = 0; i < j->how->arity; i++) p->args[i] = j->args[i] + item * j->arg_bytes[i];
    p->out = j->out + item * j->out_bytes;
    p->taken = 0;
    matrix_verdict found = j->how->run(p);
    // Orthogonal transformations overflow only on elements near the dtype's limits, and LAPACK does not say so.
    if (found == DONE && j->how->needs & NEEDS_WORKSPACE && !all_finite(p, p->out, (int64_t)j->out_bytes / p->size)) {
      found = OUT_OF_RANGE;
    }
    if (found == DONE) continue;
    int64_t failure = item * VERDICT_COUNT + (p->starved ? NO_MEMORY : found), before = j->failure;
    while (failure < before && !atomic_compare_exchange_weak(&j->failure, &before, failure)) {
    }
  }
}

static bool report(int64_t failure, const shape *batch) {
  if (failure % VERDICT_COUNT == NO_MEMORY) return fail(VG_NO_MEMORY, "out of memory for LAPACK's workspace");
  return failure % VERDICT_COUNT == NO_LAPACK ? lapack_require() : matrix_fail(failure, batch);
}

bool linalg_run(const method *how, const array *result, const array *args, const int64_t *given) {
  problem model;
  shape batch = args[0].shape;
  batch.ndim = measure(&model, how, args[0].dtype, &args[0].shape, how->arity > 1 ? &args[1].shape : NULL, given);
  if (batch.ndim < 0) return false;
  job j = {.how = how, .count = shape_size(&batch), .failure = INT64_MAX};
  for (int i = 0; i < how->arity; i++) {
    j.arg_bytes[i] = array_bytes(&args[i]) / j.count;
    if (!(j.args[i] = j.arg_bytes[i] ? array_host(&args[i]) : "")) return false;
  }
  j.out_bytes = array_bytes(result) / j.count;
  if (!(j.out = array_host_to_write(result))) return false;
  j.group = 1 + (int64_t)(TASK_WORK / (CALL_WORK + (double)model.m * model.n * (model.k + model.columns)));
  int64_t tasks = (j.count + j.group - 1) / j.group;
  int threads = (int)least(least(settings.threads, BLAS_MAX_THREADS), tasks);
  if (!(j.workers = mem_new(problem, threads))) return false;
  for (int i = 0; i < threads; i++) j.workers[i] = model;
  pool_run_on(threads, tasks, run_group, &j);
  for (int i = 0; i < threads; i++) {
    for (int b = 0; b < MOST_BLOCKS; b++) {
      if (j.workers[i].blocks[b].memory) block_free(j.workers[i].blocks[b].memory, j.workers[i].blocks[b].bytes);
    }
  }
  mem_free(j.workers);
  return j.failure == INT64_MAX || report(j.failure, &batch);
}
