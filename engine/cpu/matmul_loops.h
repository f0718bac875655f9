// The product kernels, written once: matmul_level.c includes this for each ELEMENT type.

#define NAME(name) NAME_AT(name, ELEMENT)
#define VECTOR NAME(vector)
#define LANES ((int64_t)(VECTOR_BYTES / sizeof(ELEMENT)))
#define TILE_COLUMNS (2 * LANES)
#define HAS_BROAD_TILES (FETCHES_AHEAD && VECTOR_BYTES == 64)

typedef ELEMENT VECTOR __attribute__((vector_size(VECTOR_BYTES), aligned(1), may_alias));

#ifdef FLOAT_DTYPE
#define IS_NARROW(t) ((t) != FLOAT_DTYPE)
#define FETCHES_AHEAD true
// Calls an inline function with a dtype, its first argument, as a constant.
#define WITH_DTYPE(t, function, ...)                                                                                   \
  ((t) == VG_BFLOAT16  ? function(VG_BFLOAT16, __VA_ARGS__)                                                            \
   : (t) == VG_FLOAT16 ? function(VG_FLOAT16, __VA_ARGS__)                                                             \
   : (t) == VG_INT8    ? function(VG_INT8, __VA_ARGS__)                                                                \
                       : function(FLOAT_DTYPE, __VA_ARGS__))
#define WIDEN_VECTOR NAME(widen_vector)
#else
#define IS_NARROW(t) ((void)(t), false)
#define FETCHES_AHEAD false
#define WITH_DTYPE(t, function, ...) function(t, __VA_ARGS__)
#define WIDEN_VECTOR(t, from)                                                                                          \
  { 0 }
#endif

INLINE const void *NAME(after)(dtype t, const void *from, int64_t count) {
  return (const char *)from + count * (IS_NARROW(t) ? narrow_size(t) : (int64_t)sizeof(ELEMENT));
}

INLINE VECTOR NAME(load)(dtype t, const void *from, int64_t at) {
  from = NAME(after)(t, from, at);
  return IS_NARROW(t) ? (VECTOR)WIDEN_VECTOR(t, from) : *(const VECTOR *)from;
}

// Some lines of an operand, to be copied as ELEMENTs.
typedef struct {
  const void *first;
  int64_t count, pitch, length, step;
} NAME(lines);

INLINE void NAME(copy_lines_of)(dtype t, ELEMENT *restrict to, int64_t pitch, NAME(lines) lines) {
  for (int64_t line = 0; line < lines.count; line++, to += pitch) {
    const void *from = NAME(after)(t, lines.first, line * lines.pitch);
    int64_t i = 0;
    for (; lines.step == 1 && i + LANES <= lines.length; i += LANES) {
      __builtin_prefetch(NAME(after)(t, from, LINES_AHEAD * lines.pitch + i), 0, 2);
      *(VECTOR *)(to + i) = NAME(load)(t, from, i);
    }
    for (; i < lines.length; i++) {
      const void *element = NAME(after)(t, from, i * lines.step);
      to[i] = IS_NARROW(t) ? (ELEMENT)widen_element(t, element) : *(const ELEMENT *)element;
    }
  }
}

static void NAME(copy_lines)(dtype t, ELEMENT *to, int64_t pitch, const NAME(lines) * lines) {
  WITH_DTYPE(t, NAME(copy_lines_of), to, pitch, *lines);
}

// The same copy, for lines that lie side by side: a vector's worth of each is taken at a time, and transposed. There
// are at most BLOCK_DEPTH lines.
static void NAME(copy_interleaved_lines)(dtype t, ELEMENT *to, int64_t pitch, const NAME(lines) * lines) {
  _Alignas(VECTOR_BYTES) ELEMENT wide[LANES * BLOCK_DEPTH];
  for (int64_t i = 0; i < lines->length; i += LANES) {
    NAME(lines) part = *lines;
    part.first = element_at(lines->first, t, i * lines->step);
    part.length = least(LANES, lines->length - i);
    NAME(lines) across = {part.first, part.length, part.step, part.count, 1};
    if (IS_NARROW(t)) NAME(copy_lines)(t, wide, BLOCK_DEPTH, &across);
    if (!NAME_AT(transpose, LEVEL)(sizeof *to, to + i, pitch, IS_NARROW(t) ? wide : part.first,
                                   IS_NARROW(t) ? BLOCK_DEPTH : part.step, NULL, part.count, part.length))
      NAME(copy_lines)(t, to + i, pitch, &part);
  }
}

static void NAME(pack_rows)(dtype t, ELEMENT *to, int64_t pitch, const NAME(lines) * rows) {
  (rows->pitch == 1 && rows->step != 1 ? NAME(copy_interleaved_lines) : NAME(copy_lines))(t, to, pitch, rows);
}

// Points `a` at a compact copy, whose rows do not evict each other.
static void NAME(pack_block)(product *p, ELEMENT *copy) {
  int64_t pitch = p->k + LINE_PADDING / (int64_t)sizeof *copy;
  NAME(pack_rows)(p->a_dtype, copy, pitch, &(NAME(lines)){p->a, p->m, p->a_row, p->k, p->a_column});
  p->a = copy;
  p->a_row = pitch;
  p->a_column = 1;
}

INLINE void NAME(pack_whole_rows)(dtype t, const product *p, ELEMENT *restrict panel, int64_t pitch, const void *b) {
  for (int64_t at = 0; at < p->k; at++) {
    EACH_BELOW(v, 2)((VECTOR *)(panel + at * pitch))[v] = NAME(load)(t, b, at * p->b_row + v * LANES);
    if (pitch == TILE_COLUMNS) continue;
    EACH_BELOW(v, 2)((VECTOR *)(panel + at * pitch))[2 + v] = NAME(load)(t, b, at * p->b_row + (2 + v) * LANES);
  }
}

// Copies `width` columns of b, from column `first`, into rows of two or four vectors padded with zeros.
static void NAME(pack_panel)(const product *p, ELEMENT *panel, int64_t pitch, int64_t first, int64_t width) {
  const void *b = element_at(p->b, p->b_dtype, first * p->b_column);
  if (width == pitch && p->b_column == 1) {
    WITH_DTYPE(p->b_dtype, NAME(pack_whole_rows), p, panel, pitch, b);
    return;
  }
  if (width < pitch) memset(panel, 0, p->k * pitch * sizeof *panel);
  NAME(pack_rows)(p->b_dtype, panel, pitch, &(NAME(lines)){b, p->k, p->b_row, width, p->b_column});
}

// Some columns of b, as rows of whole vectors that lie `pitch` elements apart, and where their results go.
typedef struct {
  const ELEMENT *b;
  int64_t pitch, width;
  ELEMENT *out;
  bool add;
} NAME(strip);

INLINE void NAME(store_row)(ELEMENT *out, const VECTOR *row, int64_t width, bool add) {
  int64_t j = 0;
  for (; j + LANES <= width; j += LANES) {
    VECTOR sum = row[j / LANES];
    if (add) sum += *(VECTOR *)(out + j);
    *(VECTOR *)(out + j) = sum;
  }
  for (; j < width; j++) out[j] = (add ? out[j] : 0) + ((const ELEMENT *)row)[j];
}

// The tile that starts at `row`. Rows past the end repeat the last. A whole tile goes straight to the result.
INLINE void NAME(multiply_tile)(const product *p, const NAME(strip) * s, int64_t row, runs ahead, int rows,
                                int vectors) {
  const ELEMENT *a[NARROW_TILE_ROWS], *b = s->b;
  VECTOR sums[NARROW_TILE_ROWS][BROAD_VECTORS];
  EACH_BELOW(i, rows) {
    a[i] = (const ELEMENT *)p->a + least(row + i, p->m - 1) * p->a_row;
    EACH_BELOW(v, vectors) sums[i][v] = (VECTOR){0};
  }
  int64_t out_row = p->out_row, rows_left = p->m - row;
  ELEMENT *out = s->out + row * out_row;
  EACH_BELOW(i, rows) { EACH_BELOW(v, vectors) __builtin_prefetch((VECTOR *)(out + i * out_row) + v, 1); }
  int64_t left = p->k, at = 0, a_column = p->a_column, pitch = s->pitch;
  for (; FETCHES_AHEAD && left >= TERMS_PER_RUN; left -= TERMS_PER_RUN) {
    fetch_run(&ahead);
    EACH_BELOW(term, TERMS_PER_RUN) {
      EACH_BELOW(i, rows) { EACH_BELOW(v, vectors) sums[i][v] += a[i][at] * ((const VECTOR *)b)[v]; }
      at += a_column;
      b += pitch;
      __asm__("" : "+r"(at), "+r"(b)); // or the compiler keeps a pointer for each term and row, and spills them
    }
  }
  for (; left > 0; left--, at += a_column, b += pitch) {
    EACH_BELOW(i, rows) { EACH_BELOW(v, vectors) sums[i][v] += a[i][at] * ((const VECTOR *)b)[v]; }
  }
  if (s->width == vectors * LANES && rows_left >= rows) {
    if (s->add) EACH_BELOW(i, rows) {
        EACH_BELOW(v, vectors) sums[i][v] += ((VECTOR *)(out + i * out_row))[v];
      }
    EACH_BELOW(i, rows) { EACH_BELOW(v, vectors)((VECTOR *)(out + i * out_row))[v] = sums[i][v]; }
    return;
  }
  VECTOR tile[NARROW_TILE_ROWS][BROAD_VECTORS];
  EACH_BELOW(i, rows) { EACH_BELOW(v, vectors) tile[i][v] = sums[i][v]; }
  for (int64_t i = 0; i < least(rows, rows_left); i++) NAME(store_row)(out + i * out_row, tile[i], s->width, s->add);
}

// These need every vector register, and compilers spill some when they are inlined. Each returns its rows.
#define TILE(name, rows, vectors)                                                                                      \
  __attribute__((noinline)) static int NAME(name)(const product *p, const NAME(strip) * s, int64_t row, runs ahead) {  \
    NAME(multiply_tile)(p, s, row, ahead, rows, vectors);                                                              \
    return rows;                                                                                                       \
  }
TILE(narrow_tile, NARROW_TILE_ROWS, 1)
TILE(wide_tile, TILE_ROWS, 2)
TILE(broad_tile, BROAD_TILE_ROWS, BROAD_VECTORS)
TILE(low_tile, 2, BROAD_VECTORS)
#undef TILE

// How many of the columns that are left the next strip takes.
static inline int64_t NAME(strip_width)(int64_t left) {
  return least(left, HAS_BROAD_TILES && left > (BROAD_VECTORS - 1) * LANES ? BROAD_VECTORS * LANES : TILE_COLUMNS);
}

static void NAME(multiply_strip)(const product *p, const NAME(strip) * s, wanted_lines *wanted, int count) {
  for (int64_t row = 0; row < p->m;) {
    runs ahead = take_runs(wanted, count, p->k);
    if (!ahead.step) ahead = take_runs(p->wanted_later, p->wanted_count, p->k);
    if (HAS_BROAD_TILES && s->width > TILE_COLUMNS) {
      row += (p->m - row >= BROAD_TILE_ROWS - 1 ? NAME(broad_tile) : NAME(low_tile))(p, s, row, ahead);
    } else {
      row += (s->width > LANES ? NAME(wide_tile) : NAME(narrow_tile))(p, s, row, ahead);
    }
  }
}

// A panel of b stays in the first cache while the block of `a` streams past it from the second. Neither is copied if
// it lies well already, and a narrow one is widened as it is copied. `next` is the block after this, and may be empty.
static void NAME(block)(product *p, ELEMENT *scratch, const product *next, bool b_is_new, bool next_b_is_new) {
  enum { SAME_CACHE_SET = 2048, NEARBY = 256 };
  enum { NEXT_PANEL, NEXT_RESULTS, NEXT_BLOCK, KINDS };
  _Alignas(VECTOR_BYTES) ELEMENT panel[BLOCK_DEPTH * TILE_COLUMNS];
  int64_t size = sizeof(ELEMENT);
  bool lies_well = p->a_column == 1 ? p->a_row * size % SAME_CACHE_SET != 0 : llabs(p->a_column) * size <= NEARBY;
  bool repays_copy = p->n > (p->a_column == 1 ? 4 : 1) * TILE_COLUMNS;
  if (IS_NARROW(p->a_dtype) || (repays_copy && !lies_well)) NAME(pack_block)(p, scratch);
  wanted_lines wanted[KINDS] = {0};
  if (next->m) wanted[NEXT_BLOCK] = lines_of(next->a, next->a_dtype, next->m, next->a_row, next->k, next->a_column);
  for (int64_t column = 0, width; column < p->n; column += width) {
    width = NAME(strip_width)(p->n - column);
    NAME(strip)
    s = {element_at(p->b, p->b_dtype, column * p->b_column), p->b_row, width, (ELEMENT *)p->out + column, p->adds};
    if (IS_NARROW(p->b_dtype) || p->b_column != 1 || width % LANES != 0 || llabs(p->b_row) > 2 * TILE_COLUMNS) {
      s.b = panel;
      s.pitch = width > TILE_COLUMNS ? BROAD_VECTORS * LANES : TILE_COLUMNS;
      NAME(pack_panel)(p, panel, s.pitch, column, width);
    }
    bool is_last = column + width == p->n;
    const product *later = is_last ? next : p;
    int64_t first = is_last ? 0 : column + width, count = NAME(strip_width)(p->n - first);
    wanted[NEXT_PANEL].length = wanted[NEXT_RESULTS].length = 0;
    if (later->m && (is_last ? next_b_is_new : b_is_new)) {
      wanted[NEXT_PANEL] = lines_of(element_at(later->b, p->b_dtype, first * p->b_column), p->b_dtype, later->k,
                                    p->b_row, count, p->b_column);
    }
    if (later->m && !later->adds)
      wanted[NEXT_RESULTS] = lines_of((ELEMENT *)later->out + first, p->out_dtype, later->m, p->out_row, count, 1);
    NAME(multiply_strip)(p, &s, wanted, KINDS);
  }
}

static void NAME(blocked)(const product *p, void *scratch) {
  enum { STAYS_IN_CACHE = 512 << 10 };
  // Narrow pieces take the same depth, or the order of a sum would depend on how its product was cut.
  int64_t depth = HAS_BROAD_TILES ? BLOCK_DEPTH * 2 / BROAD_VECTORS : BLOCK_DEPTH;
  bool b_is_large = p->k * p->n * dtype_size(p->b_dtype) > STAYS_IN_CACHE;
  span rows = {0, BLOCK_ROWS}, columns = {0, p->n}, terms = {0, depth};
  for (product part = product_part(p, rows, columns, terms), next; part.m; part = next) {
    bool b_is_new = b_is_large || rows.start == 0;
    terms.start = terms.start + depth < p->k ? terms.start + depth : 0;
    rows.start += terms.start ? 0 : BLOCK_ROWS;
    next = rows.start < p->m ? product_part(p, rows, columns, terms) : (product){0};
    next.adds |= terms.start > 0;
    NAME(block)(&part, scratch, &next, b_is_new, b_is_large || rows.start == 0);
  }
}

static void NAME(add_parts)(void *out, const void *parts, int64_t size, int64_t count) {
  for (int64_t i = 0; i < size; i++) {
    WIDE total = 0;
    for (int64_t part = 0; part < count; part++) total += ((const ELEMENT *)parts)[part * size + i];
    ((ELEMENT *)out)[i] = (ELEMENT)total;
  }
}

#ifdef FLOAT_DTYPE
#include "cpu/matmul_stream.h"
static const product_kernels NAME(kernels) = {NAME(blocked), NAME(streamed), NAME(add_parts)};
#else
static const product_kernels NAME(kernels) = {NAME(blocked), NULL, NAME(add_parts)};
#endif

#undef ELEMENT
#undef FLOAT_DTYPE
#undef IS_NARROW
#undef WITH_DTYPE
#undef WIDEN_VECTOR
#undef FETCHES_AHEAD
