// Boxes of elements in strided memory. Strides count elements, and come in the order of the box's axes.
#pragma once
#include "base/shape.h"

typedef struct {
  int rank, count;
  int axes[MAX_DIMS]; // of the launch's space, slowest first
  int sizes[MAX_DIMS];
  int64_t packed[MAX_DIMS]; // the strides of the box when it lies in a register
} box;

// `size` is that of an element. The two sides must not overlap.
void box_copy(const box *b, int size, void *to, const int64_t *to_strides, const void *from,
              const int64_t *from_strides);
// The `rows` rows of `to`, each of `columns` elements, are the columns of `from`.
void transpose_elements(int size, void *to, int64_t to_stride, const void *from, int64_t from_stride, int rows,
                        int columns);
// The same, where each column comes from an offset of its own.
void transpose_gathered(int size, void *to, int64_t to_stride, const void *from, const int64_t *starts, int rows,
                        int columns);
// Writes the address of each element, in packed order.
void box_addresses(const box *b, int64_t *addresses, int64_t first, const int64_t *strides);

// `value` may be the first element of `to`.
void fill_elements(void *to, const void *value, int size, int64_t count);
void interleave_elements(void *to, const void *first, const void *second, int size, int count);
void gather_elements(void *to, const void *from, const int64_t *addresses, int size, int count);
void gather_by_int32(void *to, const void *from, const int32_t *addresses, int size, int count);
void gather_runs(void *to, const void *from, const int64_t *starts, int size, int count, int length);
