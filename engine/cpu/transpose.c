// A square with a vector on each side is transposed by interleaving its first half of rows with its second, as many
// times as that side has bits. The last squares overlap their neighbours. With vectors as long as a cache line each
// line is read just once, which matters when a stride that is a power of two puts them all in the same set.
#include "cpu/transpose.h"

#include "cpu/loops.h"

#include <string.h>

#if defined(__AVX512F__)
enum { WIDEST_VECTOR = 64 };
#elif defined(__AVX__)
enum { WIDEST_VECTOR = 32 };
#else
enum { WIDEST_VECTOR = 16 };
#endif

#define UNROLLED _Pragma("GCC unroll 16")
#define PAIRS_1(at, side) (at), (at) + (side)
#define PAIRS_2(at, side) PAIRS_1(at, side), PAIRS_1((at) + 1, side)
#define PAIRS_4(at, side) PAIRS_2(at, side), PAIRS_2((at) + 2, side)
#define PAIRS_8(at, side) PAIRS_4(at, side), PAIRS_4((at) + 4, side)
#ifdef __clang__
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (vector){__VA_ARGS__})
#endif

// NOLINTBEGIN(bugprone-macro-parentheses): an argument is a type
#define TRANSPOSER(type, side, half)                                                                                   \
  __attribute__((always_inline)) static inline void squares_##type##_##side(                                           \
      type *to, int64_t to_stride, const type *from, int64_t from_stride, const int64_t *starts, int64_t rows,         \
      int64_t columns) {                                                                                               \
    typedef type vector __attribute__((vector_size((side) * sizeof(type))));                                           \
    for (int64_t next_column = 0; next_column < columns; next_column += (side)) {                                      \
      int64_t column = next_column < columns - (side) ? next_column : columns - (side);                                \
      for (int64_t next_row = 0; next_row < rows; next_row += (side)) {                                                \
        int64_t row = next_row < rows - (side) ? next_row : rows - (side);                                             \
        vector square[side], mixed[side];                                                                              \
        UNROLLED for (int i = 0; i < (side); i++) {                                                                    \
          memcpy(&square[i], from + (starts ? starts[column + i] : (column + i) * from_stride) + row, sizeof(vector)); \
          if (!starts) __builtin_prefetch(from + (column + i + COLUMNS_AHEAD) * from_stride + row, 0, 2);              \
        }                                                                                                              \
        UNROLLED for (int round = 1; round < (side); round *= 2) {                                                     \
          UNROLLED for (int64_t i = 0; i < (half); i++) {                                                              \
            mixed[2 * i] = SHUFFLE(square[i], square[i + (half)], PAIRS_##half(0, side));                              \
            mixed[2 * i + 1] = SHUFFLE(square[i], square[i + (half)], PAIRS_##half(half, side));                       \
          }                                                                                                            \
          UNROLLED for (int i = 0; i < (side); i++) square[i] = mixed[i];                                              \
        }                                                                                                              \
        UNROLLED for (int i = 0; i < (side); i++) {                                                                    \
          memcpy(to + (row + i) * to_stride + column, &square[i], sizeof(vector));                                     \
        }                                                                                                              \
      }                                                                                                                \
    }                                                                                                                  \
  }
// NOLINTEND(bugprone-macro-parentheses)

enum { COLUMNS_AHEAD = 16 }; // the hardware does not foresee short runs that lie far apart

TRANSPOSER(uint32_t, 4, 2)
TRANSPOSER(uint32_t, 8, 4)
TRANSPOSER(uint32_t, 16, 8)
TRANSPOSER(uint64_t, 2, 1)
TRANSPOSER(uint64_t, 4, 2)
TRANSPOSER(uint64_t, 8, 4)

bool NAME_AT(transpose, LEVEL)(int size, void *to, int64_t to_stride, const void *from, int64_t from_stride,
                               const int64_t *starts, int64_t rows, int64_t columns) {
  int64_t bytes = (rows < columns ? rows : columns) * size;
#define TRY(type, side)                                                                                                \
  if (size == sizeof(type) && (side) * sizeof(type) <= WIDEST_VECTOR && bytes >= (int64_t)sizeof(type) * (side)) {     \
    if (starts) squares_##type##_##side(to, to_stride, from, 0, starts, rows, columns);                                \
    if (!starts) squares_##type##_##side(to, to_stride, from, from_stride, NULL, rows, columns);                       \
    return true;                                                                                                       \
  }
  TRY(uint32_t, 16)
  TRY(uint32_t, 8)
  TRY(uint32_t, 4)
  TRY(uint64_t, 8)
  TRY(uint64_t, 4)
  TRY(uint64_t, 2)
  return false;
}
