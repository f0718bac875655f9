// The streaming kernel, for a few rows times a large matrix: a part of matmul_loops.h, for the floats.
//
// Such a product waits for memory, so `b` is read just once, in the order in which it lies, and widened in registers.
// Where its columns are contiguous, each result is a dot product. Where its rows are, multiples of them are added to
// totals in the first cache. The few rows of `a` are copied to the scratch.

#ifndef VGPU_MATMUL_STREAM_H
#define VGPU_MATMUL_STREAM_H
enum {
  DOT_COLUMNS = 4,
  BYTES_AHEAD = 1024,      // of each stream: the hardware's prefetcher stops at the end of every page
  TOTALS_BYTES = 16 << 10, // with the rows of `b` that pass, they stay in the first cache
  COPIED_ROW_BYTES = (SCRATCH_BYTES - TOTALS_BYTES) / MOST_STREAMED_ROWS - 2 * VECTOR_BYTES, // before its padding
};
#endif

// The copy of `a`, and the part of the product that it is for.
typedef struct {
  product part;
  const ELEMENT *a;
  int64_t pitch;
  bool add; // to what earlier terms left in `out`
} NAME(pass);

INLINE void NAME(put)(const NAME(pass) * s, int64_t row, int64_t column, ELEMENT sum) {
  ELEMENT *out = (ELEMENT *)s->part.out + row * s->part.out_row + column * s->part.out_column;
  *out = s->add ? *out + sum : sum;
}

// ---- Contiguous columns ----

INLINE ELEMENT NAME(sum_of_lanes)(VECTOR x) {
  typedef ELEMENT quarter __attribute__((vector_size(16)));
  union {
    VECTOR whole;
    quarter parts[VECTOR_BYTES / 16];
  } lanes = {x};
  quarter sum = lanes.parts[0];
  EACH_BELOW(i, VECTOR_BYTES / 16 - 1) sum += lanes.parts[i + 1];
  ELEMENT total = sum[0];
  EACH_BELOW(i, (int)(16 / sizeof(ELEMENT)) - 1) total += sum[i + 1];
  return total;
}

// x, with zeros in all but its last `count` lanes.
INLINE VECTOR NAME(last_lanes)(VECTOR x, int64_t count) {
  VECTOR positions;
  for (int lane = 0; lane < LANES; lane++) positions[lane] = (ELEMENT)(LANES - lane);
  __auto_type is_kept = positions <= (ELEMENT)count;
  return (VECTOR)((__typeof__(is_kept))x & is_kept);
}

// Takes in a vector of terms from `at` on, or only the last `count` of them.
INLINE void NAME(dot_step)(dtype t, VECTOR sums[][DOT_COLUMNS], const ELEMENT *a, int64_t pitch, int rows,
                           const void *const *b, int64_t at, int64_t count) {
  VECTOR factors[DOT_ROWS];
  EACH_BELOW(i, rows) {
    factors[i] = *(const VECTOR *)(a + i * pitch + at);
    if (count) factors[i] = NAME(last_lanes)(factors[i], count);
  }
  EACH_BELOW(j, DOT_COLUMNS) {
    VECTOR weights = NAME(load)(t, b[j], at);
    if (count) weights = NAME(last_lanes)(weights, count);
    EACH_BELOW(i, rows) sums[i][j] += factors[i] * weights;
  }
}

// The tile's columns are `apart`, so that from one tile to the next each of them goes on through memory in order.
// Those past the end repeat the last.
INLINE void NAME(dot_tile)(dtype t, const NAME(pass) * s, int64_t row, int rows, int64_t column, int64_t apart) {
  const product *p = &s->part;
  const ELEMENT *a = s->a + row * s->pitch;
  const void *b[DOT_COLUMNS];
  VECTOR sums[DOT_ROWS][DOT_COLUMNS];
  EACH_BELOW(j, DOT_COLUMNS) {
    b[j] = NAME(after)(t, p->b, least(column + j * apart, p->n - 1) * p->b_column);
    EACH_BELOW(i, rows) sums[i][j] = (VECTOR){0};
  }
  int64_t terms = p->k, pitch = s->pitch, at = 0;
  for (; at + LANES <= terms; at += LANES) {
    EACH_BELOW(j, DOT_COLUMNS) __builtin_prefetch((const char *)NAME(after)(t, b[j], at) + BYTES_AHEAD);
    NAME(dot_step)(t, sums, a, pitch, rows, b, at, 0);
  }
  if (at < terms) NAME(dot_step)(t, sums, a, pitch, rows, b, terms - LANES, terms - at);
  EACH_BELOW(j, DOT_COLUMNS) {
    if (column + j * apart >= p->n) break;
    EACH_BELOW(i, rows) NAME(put)(s, row + i, column + j * apart, NAME(sum_of_lanes)(sums[i][j]));
  }
}

INLINE void NAME(dots)(dtype t, const NAME(pass) * s) {
  int64_t apart = (s->part.n + DOT_COLUMNS - 1) / DOT_COLUMNS, m = s->part.m;
  for (int64_t column = 0; column < apart; column++) {
    int64_t row = 0;
    for (; row + DOT_ROWS <= m; row += DOT_ROWS) NAME(dot_tile)(t, s, row, DOT_ROWS, column, apart);
    for (; DOT_ROWS > 4 && row + 4 <= m; row += 4) NAME(dot_tile)(t, s, row, (int)least(4, DOT_ROWS), column, apart);
    for (; row + 2 <= m; row += 2) NAME(dot_tile)(t, s, row, 2, column, apart);
    if (row < m) NAME(dot_tile)(t, s, row, 1, column, apart);
  }
}

// ---- Contiguous rows ----

// Adds multiples of two vectors of each of `count` rows of b, whose factors start at `a`, to two vectors of each total.
INLINE void NAME(add_tile)(dtype t, const NAME(pass) * s, VECTOR *restrict totals, const ELEMENT *a, const void *b,
                           int64_t pitch, int count) {
  VECTOR weights[LINES_AT_ONCE][2];
  EACH_BELOW(line, count) { EACH_BELOW(v, 2) weights[line][v] = NAME(load)(t, b, line * pitch + v * LANES); }
  for (int64_t i = 0; i < s->part.m; i++, a += s->pitch) {
    EACH_BELOW(v, 2) {
      VECTOR sum = a[0] * weights[0][v];
      EACH_BELOW(line, count - 1) sum += a[line + 1] * weights[line + 1][v];
      totals[2 * i + v] += sum;
    }
  }
}

// The totals lie tile after tile.
INLINE void NAME(add_rows)(dtype t, const NAME(pass) * s, VECTOR *totals, span columns, int64_t first, int count) {
  int64_t pitch = s->part.b_row, j = 0;
  const void *b = NAME(after)(t, s->part.b, first * pitch + columns.start);
  for (; j + TILE_COLUMNS <= columns.length; j += TILE_COLUMNS, totals += 2 * s->part.m) {
    EACH_BELOW(line, count) {
      const void *next = NAME(after)(t, b, (count + line) * pitch + j);
      __builtin_prefetch(next, 0, 2);
      if (!IS_NARROW(t)) __builtin_prefetch((const VECTOR *)next + 1, 0, 2);
    }
    NAME(add_tile)(t, s, totals, s->a + first, NAME(after)(t, b, j), pitch, count);
  }
  if (j == columns.length) return;
  ELEMENT padded[LINES_AT_ONCE * TILE_COLUMNS];
  memset(padded, 0, count * TILE_COLUMNS * sizeof *padded);
  NAME(copy_lines)(t, padded, TILE_COLUMNS, &(NAME(lines)){NAME(after)(t, b, j), count, pitch, columns.length - j, 1});
  NAME(add_tile)(FLOAT_DTYPE, s, totals, s->a + first, padded, TILE_COLUMNS, count);
}

INLINE void NAME(multiples)(dtype t, const NAME(pass) * s, VECTOR *totals) {
  const product *p = &s->part;
  int64_t tile_bytes = 2 * p->m * VECTOR_BYTES, most = TOTALS_BYTES / tile_bytes * TILE_COLUMNS;
  for (int64_t start = 0; start < p->n; start += most) {
    span columns = {start, least(most, p->n - start)};
    memset(totals, 0, (columns.length + TILE_COLUMNS - 1) / TILE_COLUMNS * tile_bytes);
    int64_t at = 0;
    for (; at + LINES_AT_ONCE <= p->k; at += LINES_AT_ONCE) NAME(add_rows)(t, s, totals, columns, at, LINES_AT_ONCE);
    for (; at < p->k; at++) NAME(add_rows)(t, s, totals, columns, at, 1);
    const ELEMENT *sums = (const ELEMENT *)totals;
    for (int64_t j = 0; j < columns.length; j += TILE_COLUMNS) {
      for (int64_t i = 0; i < p->m; i++, sums += TILE_COLUMNS) {
        for (int64_t c = 0; c < least(TILE_COLUMNS, columns.length - j); c++) NAME(put)(s, i, start + j + c, sums[c]);
      }
    }
  }
}

// The terms are cut evenly, so that no pass has less than a vector of them.
static void NAME(streamed)(const product *p, void *scratch) {
  ELEMENT *copy = (ELEMENT *)((char *)scratch + TOTALS_BYTES);
  int64_t most = COPIED_ROW_BYTES / (int64_t)sizeof(ELEMENT), passes = (p->k + most - 1) / most;
  for (int64_t pass = 0; pass < passes; pass++) {
    int64_t first = p->k * pass / passes, terms = p->k * (pass + 1) / passes - first;
    int64_t pitch = ((terms + LANES - 1) / LANES | 1) * LANES; // odd, so that the rows do not evict each other
    NAME(pass) s = {product_part(p, (span){0, p->m}, (span){0, p->n}, (span){first, terms}), copy, pitch, pass > 0};
    NAME(copy_lines)(p->a_dtype, copy, pitch, &(NAME(lines)){s.part.a, p->m, p->a_row, terms, p->a_column});
    if (p->b_row == 1) {
      WITH_DTYPE(p->b_dtype, NAME(dots), &s);
    } else {
      WITH_DTYPE(p->b_dtype, NAME(multiples), &s, scratch);
    }
  }
}
