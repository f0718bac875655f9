// Stable sorts, made of unstable sorts of keys. Positions are found by sorting items (see sort_keys.h), and then
// sorting again each run of items whose keys differ only in the bits that did not fit.
#include "routines/sort_cpu.h"

#include "base/memory.h"
#include "base/pool.h"
#include "routines/sort_keys.h"

#include <string.h>

enum { BLOCK_KEYS = 2048, MOST_CHUNKS = 64, ITEM_BITS = 63 };

typedef struct {
  sort_request request;
  key_order order;
  const key_loops *loops, *item_loops;
  const char *in;
  char *out, *scratch;
  int64_t rows, length, kept; // `kept` elements of each row go to the result
  int64_t block_rows, key_bytes, scratch_bytes;
  int block_threads;
} job;

// Some short rows for one thread, or a long one that threads share in chunks.
typedef struct {
  const job *job;
  const char *in;
  char *out, *keys;
  int64_t *items;
  int64_t rows;
  int chunks;
  packing packing;
  int *lost;
  key_survey *surveys;
} block;

static stretch chunk_of(const block *b, int64_t count, int64_t index) {
  return (stretch){count * index / b->chunks, count * (index + 1) / b->chunks};
}

static int bit_length(uint64_t x) { return x ? 64 - __builtin_clzll(x) : 0; }

static key_survey merge_surveys(key_survey a, key_survey b) {
  return (key_survey){a.lowest < b.lowest ? a.lowest : b.lowest, a.highest > b.highest ? a.highest : b.highest,
                      a.in_any | b.in_any, a.in_all & b.in_all};
}

static packing packing_for(key_survey s, int bits) {
  int excess = bit_length((uint64_t)s.highest - (uint64_t)s.lowest) + bits - ITEM_BITS;
  return (packing){s.lowest, excess > 0 ? excess : 0, bits};
}

static bool drops_differences(packing p, key_survey s) {
  return ((s.in_any ^ s.in_all) & (((uint64_t)1 << p.shift) - 1)) != 0;
}

static int64_t position_mask(const block *b) { return ((int64_t)1 << b->packing.bits) - 1; }

static int64_t key_at(const block *b, int64_t position) {
  return b->job->loops->size == 4 ? ((const int32_t *)b->keys)[position] : ((const int64_t *)b->keys)[position];
}

static void sort_items(const block *b, int64_t *items, int64_t count) {
  sort_keys(b->job->item_loops, items, count, (stretch){0, count}, b->job->block_threads);
}

static void settle_ties(const block *b, int64_t *items, int64_t count);

// The items are in the order of their positions, which is right if their keys are equal.
static void settle_run(const block *b, int64_t *items, int64_t count) {
  int64_t mask = position_mask(b);
  key_survey survey = {INT64_MAX, INT64_MIN, 0, UINT64_MAX};
  for (int64_t i = 0; i < count; i++) {
    int64_t key = key_at(b, items[i] & mask);
    survey = merge_surveys(survey, (key_survey){key, key, (uint64_t)key, (uint64_t)key});
  }
  if (survey.lowest == survey.highest) return;
  packing p = packing_for(survey, b->packing.bits);
  for (int64_t i = 0; i < count; i++) items[i] = pack_item(p, key_at(b, items[i] & mask), items[i] & mask);
  sort_items(b, items, count);
  if (drops_differences(p, survey)) settle_ties(b, items, count);
}

static void settle_ties(const block *b, int64_t *items, int64_t count) {
  int64_t mask = position_mask(b);
  for (int64_t i = 1; i < count; i++) {
    if ((items[i] ^ items[i - 1]) > mask) continue;
    int64_t start = i - 1;
    while (i < count && (items[i] ^ items[start]) <= mask) i++;
    settle_run(b, items + start, i - start);
  }
}

// Widens a sorted stretch of a row to take in the items that tie with its ends.
static stretch take_in_ties(const block *b, int64_t *items, stretch sorted) {
  const job *j = b->job;
  int64_t mask = position_mask(b), *after = items + sorted.end;
  int64_t start = j->item_loops->split(items, sorted.start, (items[sorted.start] & ~mask) - 1);
  int64_t extra = j->item_loops->split(after, j->length - sorted.end, after[-1] | mask);
  sort_items(b, items + start, sorted.start - start);
  sort_items(b, after, extra);
  return (stretch){start, sorted.end + extra};
}

static void encode_chunk(void *context, int64_t index, int worker) {
  (void)worker;
  const block *b = context;
  const job *j = b->job;
  stretch s = chunk_of(b, b->rows * j->length, index);
  int64_t at = s.start * j->loops->size;
  b->lost[index] = j->loops->encode(b->keys + at, b->in + at, s.end - s.start, j->order);
  if (j->request.positions && !j->request.kth) b->surveys[index] = j->loops->survey(b->keys + at, s.end - s.start);
}

static void pack_chunk(void *context, int64_t index, int worker) {
  (void)worker;
  const block *b = context;
  stretch s = chunk_of(b, b->rows * b->job->length, index);
  b->job->loops->pack(b->items, b->keys, s.start, s.end, b->packing);
}

static void write_positions(void *context, int64_t index, int worker) {
  (void)worker;
  const block *b = context;
  const job *j = b->job;
  stretch s = chunk_of(b, j->kept, index);
  int64_t mask = position_mask(b);
  for (int64_t row = 0; row < b->rows; row++) {
    int64_t *out = (int64_t *)b->out + row * j->kept, before = row * j->length - 1;
    const int64_t *items = b->items + row * j->length + j->request.first;
    for (int64_t i = s.start; i < s.end; i++) out[i] = (items[i] & mask) - before;
  }
}

static void write_elements(void *context, int64_t index, int worker) {
  (void)worker;
  const block *b = context;
  const job *j = b->job;
  int64_t together = j->kept == j->length ? b->rows : 1, size = j->loops->size;
  stretch s = chunk_of(b, together * j->kept, index);
  for (int64_t row = 0; row < b->rows; row += together) {
    j->loops->decode(b->out + (row * j->kept + s.start) * size,
                     b->keys + (row * j->length + j->request.first + s.start) * size, s.end - s.start, j->order);
  }
}

static void each_chunk(block *b, pool_task task) { pool_run_on(b->job->block_threads, b->chunks, task, b); }

static void find_positions(block *b, stretch wanted) {
  const job *j = b->job;
  key_survey survey = b->surveys[0];
  for (int i = 1; i < b->chunks; i++) survey = merge_surveys(survey, b->surveys[i]);
  b->packing = packing_for(survey, bit_length((uint64_t)(b->rows * j->length - 1)));
  each_chunk(b, pack_chunk);
  bool inexact = drops_differences(b->packing, survey);
  for (int64_t row = 0; row < b->rows; row++) {
    int64_t *items = b->items + row * j->length;
    sort_keys(j->item_loops, items, j->length, wanted, j->block_threads);
    if (!inexact) continue;
    stretch whole_runs = j->kept < j->length ? take_in_ties(b, items, wanted) : wanted;
    settle_ties(b, items + whole_runs.start, whole_runs.end - whole_runs.start);
  }
  each_chunk(b, write_positions);
}

// Selects the kth key from a copy, and then deals the positions out in order, so that the result does not depend on
// how the selection went.
static void partition_positions(const block *b) {
  const job *j = b->job;
  int64_t size = j->loops->size, kth = j->request.kth - 1;
  for (int64_t start = 0; start < b->rows * j->length; start += j->length) {
    memcpy(b->items, b->keys + start * size, (size_t)(j->length * size));
    sort_keys(j->loops, b->items, j->length, (stretch){kth, kth + 1}, j->block_threads);
    int64_t pivot = size == 4 ? ((const int32_t *)b->items)[kth] : b->items[kth];
    int64_t lowest = size == 4 ? INT32_MIN : INT64_MIN;
    int64_t low = 0, equal = pivot == lowest ? 0 : j->loops->split(b->items, kth, pivot - 1), high = j->length - 1;
    int64_t *out = (int64_t *)b->out + start;
    for (int64_t i = 0, length = j->length; i < length; i++) {
      int64_t key = key_at(b, start + i), is_low = key<pivot, is_high = key> pivot;
      out[equal + ((low - equal) & -is_low) + ((high - equal) & -is_high)] = i + 1;
      low += is_low, high -= is_high, equal += key == pivot;
    }
  }
}

static void find_elements(block *b, stretch wanted) {
  const job *j = b->job;
  int64_t row_bytes = j->length * j->loops->size;
  for (int64_t row = 0; row < b->rows; row++) {
    sort_keys(j->loops, b->keys + row * row_bytes, j->length, wanted, j->block_threads);
  }
  each_chunk(b, write_elements);
  int lost = 0;
  for (int i = 0; i < b->chunks; i++) lost |= b->lost[i];
  for (int64_t row = 0; lost && row < b->rows; row++) {
    j->loops->restore(b->out + row * j->kept * j->loops->size, wanted.start, j->kept, b->in + row * row_bytes,
                      b->keys + row * row_bytes, j->length, j->order, lost);
  }
}

static void sort_block(void *context, int64_t index, int worker) {
  const job *j = context;
  int64_t first = index * j->block_rows, chunks = j->length / (SHARE_KEYS_FROM / 2);
  char *scratch = j->scratch + worker * j->scratch_bytes;
  int lost[MOST_CHUNKS];
  key_survey surveys[MOST_CHUNKS];
  block b = {.job = j,
             .in = j->in + first * j->length * j->loops->size,
             .out = j->out + first * j->kept * (j->request.positions ? 8 : j->loops->size),
             .keys = scratch,
             .items = (int64_t *)(scratch + j->key_bytes),
             .rows = j->rows - first < j->block_rows ? j->rows - first : j->block_rows,
             .chunks = chunks > MOST_CHUNKS ? MOST_CHUNKS : (int)chunks + !chunks,
             .lost = lost,
             .surveys = surveys};
  each_chunk(&b, encode_chunk);
  stretch wanted = {j->request.first, j->request.first + j->kept};
  if (j->request.kth) {
    partition_positions(&b);
  } else if (j->request.positions) {
    find_positions(&b, wanted);
  } else {
    find_elements(&b, wanted);
  }
}

bool sort_on_cpu(const array *result, const array *x, sort_request request) {
  int last = x->shape.ndim - 1, size = dtype_size(x->dtype);
  job j = {.request = request,
           .order = {dtypes[x->dtype].kind, request.descending, request.nan_first},
           .loops = key_loops_for(size),
           .item_loops = key_loops_for(8),
           .in = array_host(x),
           .length = x->shape.dims[last],
           .kept = result->shape.dims[last]};
  j.out = j.in ? array_host_to_write(result) : NULL;
  if (!j.out) return false;
  j.rows = shape_size(&x->shape) / j.length;
  j.block_rows = j.length < BLOCK_KEYS ? BLOCK_KEYS / j.length : 1;
  if (j.block_rows > j.rows) j.block_rows = j.rows;

  int threads = j.rows * j.length < SHARE_KEYS_FROM ? 1 : settings.threads;
  bool shares_rows = j.length >= SHARE_KEYS_FROM && j.rows < 4 * (int64_t)threads;
  int workers = shares_rows ? 1 : threads;
  j.block_threads = shares_rows ? threads : 1;
  int64_t lines_of_keys = (j.block_rows * j.length + 15) / 16; // so that workers share no cache line
  j.key_bytes = lines_of_keys * 16 * size;
  j.scratch_bytes = j.key_bytes + (request.positions ? lines_of_keys * 16 * 8 : 0);
  j.scratch = block_alloc((size_t)(workers * j.scratch_bytes));
  if (!j.scratch) return false;
  pool_run_on(workers, (j.rows + j.block_rows - 1) / j.block_rows, sort_block, &j);
  block_free(j.scratch, (size_t)(workers * j.scratch_bytes));
  return true;
}
