// Attention and its gradient in float32 on the CPU, where a block of scores stays in the cache from one product to the
// next, and causal attention skips the keys that a block cannot see.
//
// They take q {..., L, E}, k {..., S, E}, v {..., S, V} and a mask {..., L, S}, and the gradient also dy {..., L, V}.
// That gives one row for each head: the gradients by q, k and v in turn. The settings are the scale's bits, and whether
// it is causal. lua/vgpu/ops/neural/attention.lua has the formula, which serves wherever these do not.
#include "cpu/attention.h"

#include "base/error.h"
#include "base/memory.h"
#include "base/pool.h"
#include "cpu/simd.h"
#include "routines/routines.h"

#include <string.h>

enum { Q, K, V, MASK, DY };
enum { SCALE_BITS, IS_CAUSAL };

static int64_t rows_of(const shape *s) { return s->dims[s->ndim - 2]; }
static int64_t columns_of(const shape *s) { return s->dims[s->ndim - 1]; }

static bool check_operands(node *const *args, int count) {
  const shape *q = &args[Q]->type.shape, *v = &args[V]->type.shape;
  bool fits = q->ndim >= 2 && v->ndim == q->ndim;
  for (int i = 0; fits && i < count; i++) {
    shape wanted = *q;
    wanted.dims[q->ndim - 2] = rows_of(i == K || i == V ? v : q);
    wanted.dims[q->ndim - 1] = i == MASK ? rows_of(v) : columns_of(i == V || i == DY ? v : q);
    fits = shape_equal(&args[i]->type.shape, &wanted) && node_size(args[i]) > 0 && columns_of(&wanted) <= INT32_MAX &&
           args[i]->type.dtype == (i == MASK ? VG_BOOL : VG_FLOAT32);
  }
  return fits || refuse("the operands of attention do not go together");
}

static bool describe(value_type *result, node *const *args, const int64_t *given) {
  (void)given;
  if (!check_operands(args, MASK + 1)) return false;
  result->dtype = VG_FLOAT32;
  result->shape = args[Q]->type.shape;
  result->shape.dims[result->shape.ndim - 1] = columns_of(&args[V]->type.shape);
  return true;
}

static bool describe_gradient(value_type *result, node *const *args, const int64_t *given) {
  (void)given;
  if (!check_operands(args, DY + 1)) return false;
  result->dtype = VG_FLOAT32;
  result->shape = args[Q]->type.shape;
  int64_t *length = &result->shape.dims[--result->shape.ndim - 1];
  *length = 0;
  for (int i = Q; i <= V; i++) *length += rows_of(&args[i]->type.shape) * columns_of(&args[i]->type.shape);
  return true;
}

typedef struct {
  attention_head first;
  const array *args;
  int count;
  int64_t heads, parts, part; // a task takes one of a head's parts, which have this many queries
  char *scratch;
} attention_job;

static attention_head head_at(const attention_job *j, int64_t position) {
  attention_head h = j->first;
  strided_matrix *matrices[] = {&h.q, &h.k, &h.v, &h.mask, &h.dy};
  h.out += position * h.out_size;
  const shape *s = &j->args[Q].shape;
  for (int d = s->ndim - 3; d >= 0; position /= s->dims[d--]) {
    for (int i = 0; i < j->count; i++) {
      const array *x = &j->args[i];
      matrices[i]->first = element_at(matrices[i]->first, x->dtype, position % s->dims[d] * x->layout.strides[d]);
    }
  }
  return h;
}

static attention_loop *own_loop(void) {
#ifdef __x86_64__
  if (simd->level > 0) return simd->level == 2 ? attention_avx512 : attention_avx2;
#endif
  return attention_baseline;
}

static void run_task(void *context, int64_t task, int worker) {
  enum { SMALL_HEAD = 64 << 10 }; // elements: two such fit in the cache
  const attention_job *j = context;
  int64_t position = task / j->parts;
  attention_head h = head_at(j, position), next = head_at(j, (position + 1) % j->heads);
  bool is_small = j->parts == 1 && (h.queries + h.keys) * (h.key_width + h.value_width) <= SMALL_HEAD;
  int64_t by_q = h.queries * h.key_width;
  if (h.dy.first) memset(h.out + by_q, 0, (size_t)(h.out_size - by_q) * sizeof *h.out);
  own_loop()(&h, (span){task % j->parts * j->part, j->part}, is_small ? &next : NULL,
             j->scratch + worker * attention_scratch_bytes(&h));
}

static bool run_on(int count, const array *result, const array *args, const int64_t *given) {
  enum { MANY_QUERIES = 512, TASKS_PER_THREAD = 4, WORK_FOR_THREADS = 1 << 19 };
  attention_job j = {.args = args, .count = count};
  attention_head *h = &j.first;
  strided_matrix *matrices[] = {&h->q, &h->k, &h->v, &h->mask, &h->dy};
  for (int i = 0, last = args[Q].shape.ndim - 1; i < count; i++) {
    *matrices[i] =
        (strided_matrix){array_host(&args[i]), args[i].layout.strides[last - 1], args[i].layout.strides[last]};
    if (!matrices[i]->first) return false;
  }
  if (!(h->out = array_host_to_write(result))) return false;
  h->queries = rows_of(&args[Q].shape);
  h->keys = rows_of(&args[K].shape);
  h->key_width = columns_of(&args[K].shape);
  h->value_width = columns_of(&args[V].shape);
  memcpy(&h->scale, &(uint32_t){(uint32_t)given[SCALE_BITS]}, sizeof h->scale);
  h->is_causal = given[IS_CAUSAL];
  // Longer blocks read the keys less often, and shorter ones skip more of them.
  h->block = h->is_causal && h->queries < MANY_QUERIES ? QUERY_LANES : 2 * QUERY_LANES;
  j.heads = shape_size(&args[Q].shape) / (h->queries * h->key_width);
  h->out_size = shape_size(&result->shape) / j.heads;
  // All of a head's blocks add to the same gradients, so one thread takes them, in order.
  bool is_whole = count > DY || (h->queries < MANY_QUERIES && j.heads >= (int64_t)TASKS_PER_THREAD * settings.threads);
  j.part = is_whole ? h->queries : h->block;
  j.parts = (h->queries + j.part - 1) / j.part;
  int64_t tasks = j.heads * j.parts;
  bool is_shared = (double)shape_size(&args[Q].shape) * (double)h->keys >= WORK_FOR_THREADS;
  int64_t threads = is_shared ? least(settings.threads, tasks) : 1;
  size_t scratch_bytes = (size_t)(threads * attention_scratch_bytes(h));
  if (!(j.scratch = block_alloc(scratch_bytes))) return false;
  pool_run_on((int)threads, tasks, run_task, &j);
  block_free(j.scratch, scratch_bytes);
  return true;
}

static bool run(const array *result, const array *args, const int64_t *given) {
  return run_on(MASK + 1, result, args, given);
}

static bool run_gradient(const array *result, const array *args, const int64_t *given) {
  return run_on(DY + 1, result, args, given);
}

static const routine attention = {"attention", MASK + 1, describe, run, .takes_strides = true};
static const routine gradient = {"attention_gradient", DY + 1, describe_gradient, run_gradient, .takes_strides = true};

const routine *const attention_routines[] = {&attention, &gradient, NULL};
