// Transposes through vector registers, built for each instruction set.
#pragma once
#include <stdbool.h>
#include <stdint.h>

// The `rows` rows of `to`, each of `columns` elements, become the columns of `from`. Strides count elements.
// With `starts`, each row of `from` lies at its own offset instead of a stride after the one before.
// False, with nothing done, for elements of under 4 bytes, or a block too thin for any vector.
typedef bool transposing_loop(int size, void *to, int64_t to_stride, const void *from, int64_t from_stride,
                              const int64_t *starts, int64_t rows, int64_t columns);

transposing_loop transpose_baseline, transpose_avx2, transpose_avx512;
