// Cuts a batch of matrix products into tasks for the pool, and picks the kernel that runs them.
// The cuts depend on the shapes and the machine, never on the number of threads, so neither do the results.
#include "cpu/matmul.h"
#include "base/memory.h"
#include "base/pool.h"
#include "cpu/blas.h"
#include "cpu/launch.h"
#include "cpu/simd.h"
#include "cpu/small.h"
#include "ir/product.h"

#include <sched.h>
#include <string.h>

// Work is counted in multiplications.
enum {
  TINY_WORK = 160,             // up to here, setting up costs more than vectors save
  BLAS_WORK = 1 << 24,         // from here, OpenBLAS repays its fixed costs
  SHORT_SIDE = 16,             // of the result: up to here, its copying of the large operand is wasted
  SHORT_SIDE_AVX512 = 256,     // any side: up to here, the engine's broad tiles are up to a half faster
  TASK_WORK = 1 << 18,         // worth handing to another thread
  ELEMENT_WORK = 8,            // what moving one element costs
  CUT_MULTIPLE = 32,           // keeps the kernels' tiles whole
  STREAMED_ELEMENTS = 1 << 12, // of a plain matrix, for the square of the rows that it multiplies
  SLICE_TERMS = 8192,
  MAX_PARTIAL_SUMS = 1 << 20,
};

typedef struct {
  product first; // of the batch
  shape batch;
  int64_t a_strides[MAX_DIMS], b_strides[MAX_DIMS];
  // A task is one piece of each of `group` products in a row. A piece has at most these rows, columns and terms.
  int64_t group, rows, columns, terms;
  product_kernel kernel;
  int most_threads;
  char *scratch; // SCRATCH_BYTES for each worker
} job;

static int64_t pieces(int64_t length, int64_t piece) { return (length + piece - 1) / piece; }

// Matrices that share one b, and follow each other as their rows do, are one tall matrix.
static void stack_rows(job *j) {
  product *p = &j->first;
  for (; j->batch.ndim > 0; j->batch.ndim--) {
    int d = j->batch.ndim - 1;
    if (j->batch.dims[d] == 1) continue;
    if (j->b_strides[d] != 0 || (p->m > 1 && j->a_strides[d] != p->m * p->a_row)) return;
    if (p->m == 1) p->a_row = j->a_strides[d];
    p->m *= j->batch.dims[d];
  }
}

static bool describe(job *j, const array *out, const array *a, const array *b) {
  int row = out->shape.ndim - 2, column = row + 1;
  product *p = &j->first;
  *p = (product){0};
  if (!(p->a = array_host(a)) || !(p->b = array_host(b)) || !(p->out = array_host_to_write(out))) return false;
  p->m = out->shape.dims[row];
  p->n = p->out_row = out->shape.dims[column];
  p->k = a->shape.dims[column];
  p->a_row = a->layout.strides[row];
  p->a_column = a->layout.strides[column];
  p->b_row = b->layout.strides[row];
  p->b_column = b->layout.strides[column];
  p->out_column = 1;
  p->a_dtype = a->dtype;
  p->b_dtype = b->dtype;
  p->out_dtype = out->dtype;
  j->batch.ndim = row;
  for (int d = 0; d < row; d++) {
    j->batch.dims[d] = out->shape.dims[d];
    j->a_strides[d] = a->layout.strides[d];
    j->b_strides[d] = b->layout.strides[d];
  }
  stack_rows(j);
  return true;
}

static bool widens(const product *p) { return p->a_dtype != p->out_dtype || p->b_dtype != p->out_dtype; }

// The product of b's transpose and a's, which writes the same memory.
static product transposed(const product *p) {
  return (product){p->b, p->a,        p->out,   p->b_dtype,  p->a_dtype, p->out_dtype,  p->n,       p->m,
                   p->k, p->b_column, p->b_row, p->a_column, p->a_row,   p->out_column, p->out_row, .adds = false};
}

// Streaming has a cost for each row and line, so more rows need longer lines. The blocked kernel has no trouble with
// the rows of a plain matrix that is in the cache, and is then a little faster.
static bool suits_streaming(const product *p) {
  if (!is_float(p->out_dtype) || p->m > MOST_STREAMED_ROWS || least(p->n, p->k) <= SHORT_SIDE) return false;
  if (p->b_row == 1) return p->k >= p->m * SHORTEST_STREAMED_LINE;
  bool repays = widens(p) || p->k * p->n >= p->m * p->m * STREAMED_ELEMENTS;
  return p->b_column == 1 && p->n >= p->m * SHORTEST_STREAMED_LINE && repays;
}

// Whether the product is of a few rows and a large matrix. One with a few columns is turned into such a product.
static bool arrange_to_stream(job *j) {
  if (suits_streaming(&j->first)) return true;
  product turned = transposed(&j->first);
  if (!suits_streaming(&turned)) return false;
  j->first = turned;
  for (int d = 0; d < j->batch.ndim; d++) {
    int64_t a_stride = j->a_strides[d];
    j->a_strides[d] = j->b_strides[d];
    j->b_strides[d] = a_stride;
  }
  return true;
}

static int64_t processors(void) {
  static _Atomic int64_t count;
  cpu_set_t allowed;
  if (!count) count = sched_getaffinity(0, sizeof allowed, &allowed) ? MAX_THREADS : CPU_COUNT(&allowed);
  return count;
}

static double piece_work(const job *j) {
  double rows = (double)j->rows, columns = (double)j->columns, terms = (double)j->terms;
  return rows * columns * terms + ELEMENT_WORK * (rows * terms + terms * columns + rows * columns);
}

static int64_t pieces_per_product(const job *j) {
  return pieces(j->first.m, j->rows) * pieces(j->first.n, j->columns) * pieces(j->first.k, j->terms);
}

// Long sums are cut into slices, which are added up in double: that keeps them accurate, and gives even a dot product
// to every thread. The result is cut no finer than the machine needs, as each piece reads its operands afresh.
static void cut(job *j) {
  const product *p = &j->first;
  int64_t count = shape_size(&j->batch);
  int64_t slices = least(p->k / SLICE_TERMS, MAX_PARTIAL_SUMS / (count * p->m * p->n));
  j->terms = slices > 1 ? pieces(p->k, slices) : p->k;
  j->rows = p->m;
  j->columns = p->n;
  for (int64_t down = 1, across = 1; piece_work(j) > 2 * TASK_WORK;) {
    int64_t tasks = count * pieces_per_product(j);
    if (tasks % processors() == 0 || tasks >= 4 * processors() ||
        (j->rows <= CUT_MULTIPLE && j->columns <= CUT_MULTIPLE))
      break;
    if (j->rows >= j->columns) {
      j->rows = pieces(pieces(p->m, ++down), CUT_MULTIPLE) * CUT_MULTIPLE;
    } else {
      j->columns = pieces(pieces(p->n, ++across), CUT_MULTIPLE) * CUT_MULTIPLE;
    }
  }
  j->group = 1 + (int64_t)(TASK_WORK / piece_work(j));
}

// Moves to the next product of the batch, whose position on each axis is in `at`.
static void advance(const job *j, product *p, int64_t *at) {
  int64_t a_move = 0, b_move = 0;
  for (int d = j->batch.ndim - 1; d >= 0; d--) {
    int64_t step = at[d] + 1 < j->batch.dims[d] ? 1 : -at[d];
    at[d] += step;
    a_move += step * j->a_strides[d];
    b_move += step * j->b_strides[d];
    if (step == 1) break;
  }
  p->a = element_at(p->a, p->a_dtype, a_move);
  p->b = element_at(p->b, p->b_dtype, b_move);
  p->out = (char *)p->out + j->first.m * j->first.n * dtype_size(p->out_dtype);
}

// Takes the next digit of a task's index.
static span next_span(int64_t *index, int64_t length, int64_t piece) {
  int64_t count = pieces(length, piece), position = *index % count;
  *index /= count;
  return (span){position * piece, piece};
}

static void run_task(void *context, int64_t index, int worker) {
  const job *j = context;
  int64_t count = shape_size(&j->batch), size = dtype_size(j->first.out_dtype), at[MAX_DIMS];
  span columns = next_span(&index, j->first.n, j->columns), rows = next_span(&index, j->first.m, j->rows);
  span terms = next_span(&index, j->first.k, j->terms), group = next_span(&index, count, j->group);
  product p = product_part(&j->first, rows, columns, terms);
  p.out = (char *)p.out + (terms.start / j->terms * count + group.start) * j->first.m * j->first.n * size;
  int64_t rest = group.start;
  for (int d = j->batch.ndim - 1; d >= 0; d--) {
    at[d] = next_span(&rest, j->batch.dims[d], 1).start;
    p.a = element_at(p.a, p.a_dtype, at[d] * j->a_strides[d]);
    p.b = element_at(p.b, p.b_dtype, at[d] * j->b_strides[d]);
  }
  for (int64_t left = least(group.length, count - group.start); left > 0; left--) {
    j->kernel(&p, j->scratch + (size_t)worker * SCRATCH_BYTES);
    advance(j, &p, at);
  }
}

static const product_kernels *own_kernels(dtype t) {
#ifdef __x86_64__
  if (simd->level > 0) return simd->level == 2 ? matmul_avx512[t] : matmul_avx2[t];
#endif
  return matmul_baseline[t];
}

// For a product that is not streamed.
static void choose_kernel(job *j, bool is_tiny) {
  const product *p = &j->first;
  double work = (double)p->m * (double)p->n * (double)p->k;
  j->kernel = own_kernels(p->out_dtype)->blocked;
  if (widens(p)) return;
  if (is_tiny || work <= TINY_WORK) j->kernel = tiny_products[p->out_dtype];
  bool is_large = simd->level == 2 ? least(least(p->m, p->n), p->k) > SHORT_SIDE_AVX512
                                   : work >= BLAS_WORK && least(p->m, p->n) > SHORT_SIDE;
  product_kernel library = is_large ? blas_kernel(p) : NULL;
  if (!library) return;
  j->kernel = library;
  j->most_threads = BLAS_MAX_THREADS;
}

static bool run(job *j) {
  int64_t tasks = pieces(shape_size(&j->batch), j->group) * pieces_per_product(j);
  int64_t threads = least(least(settings.threads, tasks), j->most_threads);
  if (!(j->scratch = block_alloc(threads * SCRATCH_BYTES))) return false;
  pool_run_on((int)threads, tasks, run_task, j);
  block_free(j->scratch, threads * SCRATCH_BYTES);
  return true;
}

static bool run_in_slices(job *j, const array *out) {
  int64_t slices = pieces(j->first.k, j->terms);
  size_t bytes = slices * array_bytes(out);
  void *result = j->first.out, *parts = block_alloc(bytes);
  if (!parts) return false;
  j->first.out = parts;
  bool ran = run(j);
  if (ran) own_kernels(out->dtype)->add_parts(result, parts, shape_size(&out->shape), slices);
  block_free(parts, bytes);
  return ran;
}

// Adds the instructions that load an operand as the dtype `t`, and returns where the last is.
static uint16_t add_load(instruction *code, int *length, uint16_t slot, dtype from, dtype t) {
  code[(*length)++] = (instruction){K_LOAD, .dtype = from, .slot = slot};
  while (from != t) {
    from = is_half(from) ? VG_FLOAT32 : t;
    code[*length] = (instruction){K_CAST, .dtype = from, .args = {(uint16_t)(*length - 1)}};
    ++*length;
  }
  return (uint16_t)(*length - 1);
}

// A matrix and a vector make a kernel like any other, over the space {..., m, n, k}.
static bool multiply_thin(const array *out, const array *a, const array *b) {
  dtype t = out->dtype;
  int n = out->shape.ndim - 1, m = n - 1, k = n + 1, length = 0;
  instruction code[9];
  uint16_t left = add_load(code, &length, 0, a->dtype, t), right = add_load(code, &length, 1, b->dtype, t);
  code[length] = (instruction){K_APPLY, OP_multiply, t, .args = {left, right}};
  code[length + 1] = (instruction){K_REDUCE, product_reducer(t, a->shape.dims[n]), t, true, .args = {right + 1}};
  code[length + 2] = (instruction){K_STORE, 0, t, true, .slot = 2, .args = {right + 2}};
  kernel fold = kernel_describe(code, length + 3);
  operand sides[] = {operand_of(a), operand_of(b), operand_of(out)};
  launch l = {&fold, out->shape, .operands = sides};
  l.space.dims[l.space.ndim++] = a->shape.dims[n];
  sides[0].layout.strides[k] = a->layout.strides[n];
  sides[1].layout.strides[k] = b->layout.strides[m];
  sides[0].layout.strides[n] = sides[1].layout.strides[m] = sides[2].layout.strides[k] = 0;
  launch_normalise(&l, 1U << k);
  return cpu_launch(&l);
}

static bool multiply(const array *out, const array *a, const array *b) {
  int64_t terms = a->shape.dims[a->shape.ndim - 1];
  bool is_uniform = a->dtype == out->dtype && b->dtype == out->dtype;
  bool is_tiny = is_uniform && product_is_tiny(&out->shape, terms);
  bool is_thin = !is_tiny && product_is_thin(&out->shape) && terms > 1 && out->shape.ndim < MAX_DIMS;
  if (is_thin && is_uniform) return small_thin_product(out, a, b) || multiply_thin(out, a, b);
  job j;
  if (!describe(&j, out, a, b)) return false;
  if (is_tiny && j.batch.ndim == 0) {
    tiny_products[out->dtype](&j.first, NULL);
    return true;
  }
  j.most_threads = MAX_THREADS;
  if (!is_tiny && arrange_to_stream(&j)) {
    j.kernel = own_kernels(out->dtype)->streamed;
  } else if (is_thin && least(j.first.m, j.first.n) == 1) {
    return multiply_thin(out, a, b);
  } else {
    choose_kernel(&j, is_tiny);
  }
  cut(&j);
  return j.terms < j.first.k ? run_in_slices(&j, out) : run(&j);
}

// Run-time lengths may leave gaps in the result, or no terms at all.
static bool multiply_apart(const array *out, const array *a, const array *b) {
  array packed;
  bool ok = array_new(&packed, out->dtype, &out->shape) && array_host(&packed);
  if (ok && shape_size(&a->shape) == 0) memset(array_host(&packed), 0, array_bytes(&packed));
  ok = ok && (shape_size(&a->shape) == 0 || multiply(&packed, a, b));
  const instruction code[] = {{K_LOAD, .dtype = out->dtype}, {K_STORE, .dtype = out->dtype, .slot = 1}};
  kernel copy = kernel_describe(code, 2);
  launch l = {&copy, out->shape, .operands = (operand[]){operand_of(&packed), operand_of(out)}};
  launch_normalise(&l, 0);
  ok = ok && cpu_launch(&l);
  array_release(&packed);
  return ok;
}

outcome cpu_matmul(int device, const array *out, const array *a, const array *b) {
  (void)device;
  if (shape_size(&out->shape) == 0) return RAN;
  bool is_whole = array_is_row_major(out) && shape_size(&a->shape) > 0;
  return (is_whole ? multiply : multiply_apart)(out, a, b) ? RAN : FAILED;
}
