#include "cpu/box.h"

#include "cpu/simd.h"

#include <stdlib.h>
#include <string.h>

// A constant size turns each memcpy of an element into one move, and lets the loops vectorise.
#define SPECIALISED static inline __attribute__((always_inline))
#define WITH_CONSTANT_SIZE(size, function, ...)                                                                        \
  switch (size) {                                                                                                      \
  case 1: function(1, __VA_ARGS__); break;                                                                             \
  case 2: function(2, __VA_ARGS__); break;                                                                             \
  case 4: function(4, __VA_ARGS__); break;                                                                             \
  default: function(8, __VA_ARGS__); break;                                                                            \
  }

enum { WORTH_A_LOOP = 8, VECTOR = 16, LONGEST_INLINE_COPY = 128, CACHE_LINE = 64, FAR_APART = 1024, RUNS_AHEAD = 8 };

typedef uint32_t four __attribute__((vector_size(VECTOR)));
typedef uint64_t two __attribute__((vector_size(VECTOR)));

typedef struct {
  int64_t count, to, from; // the strides are in elements
} walk;

SPECIALISED void fill_sized(size_t size, char *to, const char *value, int64_t count) {
  uint64_t word = 0;
  memcpy(&word, value, size);
  int64_t i = 0, line = CACHE_LINE / (int64_t)size;
  for (; i + line <= count; i += line) {
    for (int64_t k = 0; k < line; k++) memcpy(to + (i + k) * size, &word, size);
  }
  for (; i < count; i++) memcpy(to + i * size, &word, size);
}

void fill_elements(void *to, const void *value, int size, int64_t count) {
  WITH_CONSTANT_SIZE(size, fill_sized, to, value, count);
}

SPECIALISED void gather_sized(int64_t size, char *restrict to, const char *from, const void *addresses, bool wide,
                              int count) {
#pragma GCC unroll 4
  for (int64_t i = 0; i < count; i++) {
    int64_t address = wide ? ((const int64_t *)addresses)[i] : ((const int32_t *)addresses)[i];
    memcpy(to + i * size, from + address * size, size);
  }
}

void gather_elements(void *to, const void *from, const int64_t *addresses, int size, int count) {
  WITH_CONSTANT_SIZE(size, gather_sized, to, from, addresses, true, count);
}

void gather_by_int32(void *to, const void *from, const int32_t *addresses, int size, int count) {
  WITH_CONSTANT_SIZE(size, gather_sized, to, from, addresses, false, count);
}

void gather_runs(void *to, const void *from, const int64_t *starts, int size, int count, int length) {
  int64_t bytes = (int64_t)length * size;
  for (int i = -RUNS_AHEAD; i < count; i++) {
    for (int64_t at = 0; i + RUNS_AHEAD < count && at < bytes; at += CACHE_LINE) {
      __builtin_prefetch((const char *)from + starts[i + RUNS_AHEAD] * size + at);
    }
    if (i >= 0) memcpy((char *)to + i * bytes, (const char *)from + starts[i] * size, bytes);
  }
}

// For short runs, a call of memcpy or a loop with a tail would take longer than the copy. These write whole vectors,
// of which the last ones overlap. A run has from 1 to `vectors` vectors' bytes.
SPECIALISED
void copy_short_runs(int vectors, int64_t size, char *restrict to, const char *from, walk inner, walk outer) {
  int64_t last = inner.count * size - VECTOR;
  for (int64_t j = 0; j < outer.count; j++, to += outer.to * size, from += outer.from * size) {
    uint64_t word = 0;
    memcpy(&word, from, size);
    uint32_t spread = (uint32_t)word * (size == 1 ? 0x01010101 : size == 2 ? 0x00010001 : 1);
    two repeated = size == 8 ? (two){word, word} : (two)(four){spread, spread, spread, spread};
    for (int64_t k = 0; k < vectors; k++) {
      int64_t at = k < vectors / 2 ? k * VECTOR : last - (vectors - 1 - k) * VECTOR;
      memcpy(to + at, inner.from ? from + at : (const char *)&repeated, VECTOR);
    }
  }
}

SPECIALISED void copy_short_plane(int64_t size, char *to, const char *from, walk inner, walk outer) {
  int64_t vectors = (inner.count * size + VECTOR - 1) / VECTOR;
  if (vectors <= 2) copy_short_runs(2, size, to, from, inner, outer);
  if (vectors > 2 && vectors <= 4) copy_short_runs(4, size, to, from, inner, outer);
  if (vectors > 4) copy_short_runs(8, size, to, from, inner, outer);
}

// The hardware does not foresee short runs that lie far apart.
SPECIALISED void prefetch_run(const char *start, int64_t stride, int64_t bytes) {
  if (llabs(stride) < FAR_APART || bytes > FAR_APART) return;
  for (int64_t at = 0; at < bytes; at += CACHE_LINE) __builtin_prefetch(start + RUNS_AHEAD * stride + at);
}

// As the parts of complex numbers lie. The vectors stop short of the last element, whose neighbour may not exist.
SPECIALISED void take_every_other(int64_t size, char *restrict to, const char *from, int64_t count) {
  int64_t i = 0;
#pragma GCC unroll 2
  for (; i + VECTOR / size < count; i += VECTOR / size) {
    four a, b;
    memcpy(&a, from + 2 * i * size, VECTOR);
    memcpy(&b, from + 2 * i * size + VECTOR, VECTOR);
    four taken = size == 4 ? (four){a[0], a[2], b[0], b[2]} : (four){a[0], a[1], b[0], b[1]};
    memcpy(to + i * size, &taken, VECTOR);
  }
  for (; i < count; i++) memcpy(to + i * size, from + 2 * i * size, size);
}

SPECIALISED void interleave_sized(int64_t size, char *restrict to, const char *first, const char *second, int count) {
  for (int64_t i = 0; i < count; i++) {
    memcpy(to + 2 * i * size, first + i * size, size);
    memcpy(to + (2 * i + 1) * size, second + i * size, size);
  }
}

void interleave_elements(void *to, const void *first, const void *second, int size, int count) {
  WITH_CONSTANT_SIZE(size, interleave_sized, to, first, second, count);
}

SPECIALISED void copy_plane(int64_t size, char *restrict to, const char *from, walk inner, walk outer) {
  walk reading = inner.from == 1 ? inner : outer, writing = inner.from == 1 ? outer : inner;
  bool crossed = reading.from == 1 && writing.to == 1 && writing.from != 0;
  if (crossed && simd->transpose((int)size, to, reading.to, from, writing.from, NULL, reading.count, writing.count))
    return;
  bool is_short = inner.to == 1 && inner.count * size >= VECTOR && inner.count * size <= LONGEST_INLINE_COPY;
  if (is_short && (inner.from == 0 || inner.from == 1)) {
    if (inner.from) copy_short_plane(size, to, from, (walk){inner.count, 1, 1}, outer);
    if (!inner.from) copy_short_plane(size, to, from, (walk){inner.count, 1, 0}, outer);
    return;
  }
  for (int64_t j = 0; j < outer.count; j++, to += outer.to * size, from += outer.from * size) {
    if (inner.to == 1 && inner.from == 1) {
      prefetch_run(from, outer.from * size, inner.count * size);
      prefetch_run(to, outer.to * size, inner.count * size);
      memcpy(to, from, inner.count * size);
    } else if (inner.to == 1 && inner.from == 0) {
      fill_sized(size, to, from, inner.count);
    } else if (inner.to == 1 && inner.from == 2 && size >= 4) {
      take_every_other(size, to, from, inner.count);
    } else {
#pragma GCC unroll 4
      for (int64_t i = 0; i < inner.count; i++) memcpy(to + i * inner.to * size, from + i * inner.from * size, size);
    }
  }
}

// walks[0] is the innermost.
static void copy_walks(int size, char *to, const char *from, const walk *walks, int rank) {
  if (rank <= 2) {
    WITH_CONSTANT_SIZE(size, copy_plane, to, from, walks[0], walks[1])
    return;
  }
  walk outer = walks[rank - 1];
  for (int64_t i = 0; i < outer.count; i++) {
    copy_walks(size, to + i * outer.to * size, from + i * outer.from * size, walks, rank - 1);
  }
}

// Long walks go inside short ones, and among the long, those with the smallest steps.
static bool goes_inside(walk a, walk b) {
  if (a.count < WORTH_A_LOOP || b.count < WORTH_A_LOOP) return a.count > b.count;
  return llabs(a.to) + llabs(a.from) < llabs(b.to) + llabs(b.from);
}

// Whether an outer walk takes up just where an inner one leaves off, so that they are one.
static bool continues(walk outer, int64_t count, int64_t to, int64_t from) {
  return outer.to == count * to && outer.from == count * from;
}

void box_copy(const box *b, int size, void *to, const int64_t *to_strides, const void *from,
              const int64_t *from_strides) {
  walk walks[MAX_DIMS];
  walks[0] = walks[1] = (walk){.count = 1};
  int rank = 0;
  for (int d = 0; d < b->rank; d++) {
    walk next = {b->sizes[d], to_strides[d], from_strides[d]};
    for (; d + 1 < b->rank && continues(next, b->sizes[d + 1], to_strides[d + 1], from_strides[d + 1]); d++)
      next = (walk){next.count * b->sizes[d + 1], to_strides[d + 1], from_strides[d + 1]};
    int at = rank++;
    for (; at > 0 && goes_inside(next, walks[at - 1]); at--) walks[at] = walks[at - 1];
    walks[at] = next;
  }
  copy_walks(size, to, from, walks, rank);
}

void transpose_elements(int size, void *to, int64_t to_stride, const void *from, int64_t from_stride, int rows,
                        int columns) {
  copy_walks(size, to, from, (walk[]){{columns, 1, from_stride}, {rows, to_stride, 1}}, 2);
}

void transpose_gathered(int size, void *to, int64_t to_stride, const void *from, const int64_t *starts, int rows,
                        int columns) {
  if (simd->transpose(size, to, to_stride, from, 0, starts, rows, columns)) return;
  for (int64_t row = 0; row < rows; row++)
    gather_elements((char *)to + row * to_stride * size, (const char *)from + row * size, starts, size, columns);
}

void box_addresses(const box *b, int64_t *addresses, int64_t first, const int64_t *strides) {
  addresses[0] = first;
  for (int d = b->rank - 1; d >= 0; d--) {
    int64_t done = b->packed[d], stride = strides[d], copies = b->sizes[d];
    if (done == 1) {
      for (int64_t j = 1; j < copies; j++) addresses[j] = first + j * stride;
      continue;
    }
    for (int64_t j = 1; j < copies; j++) {
      int64_t *restrict copy = addresses + j * done;
      for (int64_t i = 0; i < done; i++) copy[i] = addresses[i] + j * stride;
    }
  }
}
