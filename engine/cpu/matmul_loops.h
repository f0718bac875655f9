// The product kernels, written once: matmul_level.c includes this for each ELEMENT type.

#define NAME(name) NAME_AT(name, ELEMENT)
#define VECTOR NAME(vector)
#define LANES ((int64_t)(VECTOR_BYTES / sizeof(ELEMENT)))
#define TILE_COLUMNS (2 * LANES)

typedef ELEMENT VECTOR __attribute__((vector_size(VECTOR_BYTES), aligned(1), may_alias));

// Points `a` at a compact copy, made in the order in which it lies, so that its lines do not evict each other.
static void NAME(pack_block)(product *p, ELEMENT *restrict copy) {
  bool by_rows = llabs(p->a_column) <= llabs(p->a_row);
  int64_t lines = by_rows ? p->m : p->k, line_step = by_rows ? p->a_row : p->a_column;
  int64_t length = by_rows ? p->k : p->m, step = by_rows ? p->a_column : p->a_row;
  int64_t pitch = length + LINE_PADDING / (int64_t)sizeof *copy;
  for (int64_t line = 0; line < lines; line++) {
    const ELEMENT *from = (const ELEMENT *)p->a + line * line_step;
    for (int64_t i = 0; i < length; i++) copy[line * pitch + i] = from[i * step];
  }
  p->a = copy;
  p->a_row = by_rows ? pitch : 1;
  p->a_column = by_rows ? 1 : pitch;
}

// Copies `width` columns of b, from column `first`, into rows of two vectors padded with zeros.
static void NAME(pack_panel)(const product *p, VECTOR *restrict panel, int64_t first, int64_t width) {
  const ELEMENT *b = (const ELEMENT *)p->b + first * p->b_column;
  if (width == TILE_COLUMNS && p->b_column == 1) {
    for (int64_t t = 0; t < p->k; t++) {
      for (int v = 0; v < 2; v++) panel[2 * t + v] = ((const VECTOR *)(b + t * p->b_row))[v];
    }
    return;
  }
  if (width < TILE_COLUMNS) memset(panel, 0, 2 * p->k * sizeof *panel);
  for (int64_t j = 0; j < width; j++) {
#pragma GCC unroll 4
    for (int64_t t = 0; t < p->k; t++) ((ELEMENT *)panel)[t * TILE_COLUMNS + j] = b[t * p->b_row + j * p->b_column];
  }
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
INLINE void NAME(multiply_tile)(const product *p, const NAME(strip) * s, int64_t row, int rows, int vectors) {
  const ELEMENT *a[NARROW_TILE_ROWS], *b = s->b;
  VECTOR sums[NARROW_TILE_ROWS][2];
  EACH_BELOW(i, rows) {
    a[i] = (const ELEMENT *)p->a + least(row + i, p->m - 1) * p->a_row;
    sums[i][0] = sums[i][1] = (VECTOR){0};
  }
  int64_t left = p->k, at = 0;
  do {
    EACH_BELOW(i, rows) { EACH_BELOW(v, vectors) sums[i][v] += a[i][at] * ((const VECTOR *)b)[v]; }
    at += p->a_column;
    b += s->pitch;
  } while (--left > 0);
  int64_t out_row = p->out_row, rows_left = p->m - row;
  ELEMENT *out = s->out + row * out_row;
  if (s->width == vectors * LANES && rows_left >= rows) {
    if (s->add) EACH_BELOW(i, rows) {
        EACH_BELOW(v, vectors) sums[i][v] += ((VECTOR *)(out + i * out_row))[v];
      }
    EACH_BELOW(i, rows) { EACH_BELOW(v, vectors)((VECTOR *)(out + i * out_row))[v] = sums[i][v]; }
    return;
  }
  VECTOR tile[NARROW_TILE_ROWS][2];
  EACH_BELOW(i, rows) { EACH_BELOW(v, vectors) tile[i][v] = sums[i][v]; }
  for (int64_t i = 0; i < least(rows, rows_left); i++) NAME(store_row)(out + i * out_row, tile[i], s->width, s->add);
}

// These need every vector register, and compilers spill some when they are inlined.
__attribute__((noinline)) static void NAME(wide_tile)(const product *p, const NAME(strip) * s, int64_t row) {
  NAME(multiply_tile)(p, s, row, TILE_ROWS, 2);
}

__attribute__((noinline)) static void NAME(narrow_tile)(const product *p, const NAME(strip) * s, int64_t row) {
  NAME(multiply_tile)(p, s, row, NARROW_TILE_ROWS, 1);
}

// A panel of b stays in the first cache while the block of `a` streams past it from the second. Neither is copied if
// it lies well already.
static void NAME(block)(product *p, ELEMENT *scratch, bool add) {
  enum { SAME_CACHE_SET = 2048 };
  _Alignas(VECTOR_BYTES) VECTOR panel[2 * BLOCK_DEPTH];
  bool rows_lie_well = p->a_column == 1 && p->a_row * (int64_t)sizeof(ELEMENT) % SAME_CACHE_SET != 0;
  if (p->n > 4 * TILE_COLUMNS && !rows_lie_well) NAME(pack_block)(p, scratch);
  for (int64_t column = 0; column < p->n; column += TILE_COLUMNS) {
    NAME(strip)
    s = {(const ELEMENT *)p->b + column, p->b_row, least(TILE_COLUMNS, p->n - column), (ELEMENT *)p->out + column, add};
    if (p->b_column != 1 || s.width % LANES != 0 || llabs(p->b_row) > 2 * TILE_COLUMNS) {
      NAME(pack_panel)(p, panel, column, s.width);
      s.b = (const ELEMENT *)panel;
      s.pitch = TILE_COLUMNS;
    }
    for (int64_t row = 0; s.width > LANES && row < p->m; row += TILE_ROWS) NAME(wide_tile)(p, &s, row);
    for (int64_t row = 0; s.width <= LANES && row < p->m; row += NARROW_TILE_ROWS) NAME(narrow_tile)(p, &s, row);
  }
}

static void NAME(blocked)(const product *p, void *scratch) {
  for (int64_t row = 0; row < p->m; row += BLOCK_ROWS) {
    for (int64_t t = 0; t < p->k; t += BLOCK_DEPTH) {
      product part = product_part(p, sizeof(ELEMENT), (span){row, BLOCK_ROWS}, (span){0, p->n}, (span){t, BLOCK_DEPTH});
      NAME(block)(&part, scratch, t > 0);
    }
  }
}

static void NAME(add_parts)(void *out, const void *parts, int64_t size, int64_t count) {
  for (int64_t i = 0; i < size; i++) {
    WIDE total = 0;
    for (int64_t part = 0; part < count; part++) total += ((const ELEMENT *)parts)[part * size + i];
    ((ELEMENT *)out)[i] = (ELEMENT)total;
  }
}

static const product_kernels NAME(kernels) = {NAME(blocked), NAME(add_parts)};

#undef ELEMENT
