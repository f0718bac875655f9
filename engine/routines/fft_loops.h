// The loops of Fourier transforms, written once: fft_level.c includes this for each REAL type.
//
// Each lane of a vector belongs to another sequence, so the butterflies need no shuffles, and no result depends on the
// vectors' width. The stages decimate in frequency, in place, and the results are put in order as they are stored.

#define NAME(name) NAME_AT(name, REAL)
#define VECTOR NAME(vector)
#define LANES ((int)(VECTOR_BYTES / sizeof(REAL)))
#define WORDS ((int)(2 * sizeof(REAL) / sizeof(double)))
#define COMPLEX NAME(complex)

typedef struct {
  VECTOR re, im;
} COMPLEX;

INLINE COMPLEX NAME(plus)(COMPLEX a, COMPLEX b) { return (COMPLEX){a.re + b.re, a.im + b.im}; }
INLINE COMPLEX NAME(minus)(COMPLEX a, COMPLEX b) { return (COMPLEX){a.re - b.re, a.im - b.im}; }
INLINE COMPLEX NAME(plus_i)(COMPLEX a, COMPLEX b) { return (COMPLEX){a.re - b.im, a.im + b.re}; }  // a + i b
INLINE COMPLEX NAME(minus_i)(COMPLEX a, COMPLEX b) { return (COMPLEX){a.re + b.im, a.im - b.re}; } // a - i b
INLINE COMPLEX NAME(scaled)(COMPLEX a, REAL by) { return (COMPLEX){a.re * by, a.im * by}; }
INLINE COMPLEX NAME(swapped)(COMPLEX a, bool swap) { return swap ? (COMPLEX){a.im, a.re} : a; }
INLINE COMPLEX NAME(times)(COMPLEX a, COMPLEX b) {
  return (COMPLEX){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}
// `twiddles` is NULL for the butterflies whose twiddles are 1.
INLINE COMPLEX NAME(turned)(COMPLEX a, const REAL *twiddles, int64_t which) {
  if (!twiddles) return a;
  REAL re = twiddles[2 * which], im = twiddles[2 * which + 1];
  return (COMPLEX){a.re * re - a.im * im, a.re * im + a.im * re};
}

// `pitch` counts reals.
INLINE COMPLEX NAME(load)(const REAL *from, int64_t pitch, int count) {
  VECTOR a = (VECTOR)load_half(WORDS, (const char *)from, 0, pitch * (int64_t)sizeof(REAL), count);
  VECTOR b = (VECTOR)load_half(WORDS, (const char *)from, 1, pitch * (int64_t)sizeof(REAL), count);
  return (COMPLEX){SHUFFLE(a, b, NAME(EVEN)), SHUFFLE(a, b, NAME(ODD))};
}

// Lanes past the count must hold what the last one does.
INLINE void NAME(store)(REAL *to, int64_t pitch, int count, COMPLEX z) {
  store_half(WORDS, (char *)to, 0, pitch * (int64_t)sizeof(REAL), count, (vector_double)SHUFFLE(z.re, z.im, NAME(LOW)));
  store_half(WORDS, (char *)to, 1, pitch * (int64_t)sizeof(REAL), count,
             (vector_double)SHUFFLE(z.re, z.im, NAME(HIGH)));
}

// ---- Butterflies ----

// Pairs each input with its mirror image, which halves the products.
INLINE void NAME(odd_butterfly)(int radix, COMPLEX *x, int64_t gap, const REAL *roots, const REAL *twiddles) {
  COMPLEX sums[FFT_LARGEST_RADIX / 2], differences[FFT_LARGEST_RADIX / 2], first = x[0], total = first;
  for (int r = 1; r <= radix / 2; r++) {
    sums[r - 1] = NAME(plus)(x[r * gap], x[(radix - r) * gap]);
    differences[r - 1] = NAME(minus)(x[r * gap], x[(radix - r) * gap]);
    total = NAME(plus)(total, sums[r - 1]);
  }
  x[0] = total;
  for (int64_t k = 1; k <= radix / 2; k++) {
    COMPLEX even = NAME(plus)(first, NAME(scaled)(sums[0], roots[2 * k]));
    COMPLEX odd = NAME(scaled)(differences[0], roots[2 * k + 1]);
    for (int64_t r = 1, root = k; r < radix / 2; r++) {
      root += root + k < radix ? k : k - radix;
      even = NAME(plus)(even, NAME(scaled)(sums[r], roots[2 * root]));
      odd = NAME(plus)(odd, NAME(scaled)(differences[r], roots[2 * root + 1]));
    }
    x[k * gap] = NAME(turned)(NAME(plus_i)(even, odd), twiddles, k - 1);
    x[(radix - k) * gap] = NAME(turned)(NAME(minus_i)(even, odd), twiddles, radix - k - 1);
  }
}

INLINE void NAME(butterfly)(int radix, COMPLEX *x, int64_t gap, const REAL *roots, const REAL *twiddles) {
  if (radix == 2) {
    COMPLEX a = x[0], b = x[gap];
    x[0] = NAME(plus)(a, b);
    x[gap] = NAME(turned)(NAME(minus)(a, b), twiddles, 0);
  } else if (radix == 4) {
    COMPLEX a = NAME(plus)(x[0], x[2 * gap]), b = NAME(minus)(x[0], x[2 * gap]);
    COMPLEX c = NAME(plus)(x[gap], x[3 * gap]), d = NAME(minus)(x[gap], x[3 * gap]);
    x[0] = NAME(plus)(a, c);
    x[gap] = NAME(turned)(NAME(minus_i)(b, d), twiddles, 0);
    x[2 * gap] = NAME(turned)(NAME(minus)(a, c), twiddles, 1);
    x[3 * gap] = NAME(turned)(NAME(plus_i)(b, d), twiddles, 2);
  } else {
    NAME(odd_butterfly)(radix, x, gap, roots, twiddles);
  }
}

// One stage, on each block of radix * gap among `size` items.
INLINE void NAME(stage_of)(int radix, COMPLEX *x, int64_t size, int64_t gap, const REAL *roots) {
  for (const COMPLEX *end = x + size; x < end; x += radix * gap) {
    NAME(butterfly)(radix, x, gap, roots, NULL);
    for (int64_t j = 1; j < gap; j++) {
      const REAL *twiddles = roots + 2 * (radix + j * (radix - 1));
      if (!twiddles) __builtin_unreachable();
      NAME(butterfly)(radix, x + j, gap, roots, twiddles);
    }
  }
}

static void NAME(stage)(int radix, COMPLEX *x, int64_t size, int64_t gap, const REAL *roots) {
  switch (radix) {
  case 2: NAME(stage_of)(2, x, size, gap, roots); break;
  case 3: NAME(stage_of)(3, x, size, gap, roots); break;
  case 4: NAME(stage_of)(4, x, size, gap, roots); break;
  case 5: NAME(stage_of)(5, x, size, gap, roots); break;
  case 7: NAME(stage_of)(7, x, size, gap, roots); break;
  default: NAME(stage_of)(radix | 1, x, size, gap, roots);
  }
}

// Depth first, until a block fits the first cache.
static void NAME(stages)(COMPLEX *x, int64_t size, const int *radices, const REAL *numbers) {
  for (int64_t length = size; *radices;) {
    int radix = *radices++;
    length /= radix;
    NAME(stage)(radix, x, size, length, numbers);
    numbers += 2 * (radix + length * (radix - 1));
    if (size * sizeof *x > NEAR_BYTES) {
      for (int r = 0; r < radix; r++) NAME(stages)(x + r * length, length, radices, numbers);
      return;
    }
  }
}

// ---- Sweeps ----

// Some vectors of a group, side by side; each has `lanes` sequences, and length + 1 places in the scratch.
INLINE void NAME(load_vectors)(const fft_pass *p, COMPLEX *x, int64_t first, int vectors, int64_t pitch, int lanes) {
  const REAL *in = (const REAL *)p->in.data + first * pitch;
  int64_t length = p->length, step = p->in.step, swap = p->swap_in;
  for (int64_t j = 0; j < length; j++, in += step) {
    UNROLLED for (int64_t v = 0; v < vectors; v++) {
      if (vectors > 1) __builtin_prefetch(in + v * LANES * pitch + ITEMS_AHEAD * step);
      if (vectors == 1) __builtin_prefetch(in + j % LANES * pitch + ROW_AHEAD / sizeof *in);
      COMPLEX z = NAME(load)(in + v * LANES * pitch, pitch, lanes);
      VECTOR *parts = (VECTOR *)&x[v * (length + 1) + j];
      parts[swap] = z.re;
      parts[1 - swap] = z.im;
    }
  }
}

INLINE void NAME(store_vectors)(const fft_pass *p, const COMPLEX *x, int64_t first, int vectors, int64_t pitch,
                                int lanes) {
  REAL *out = (REAL *)p->out.data + first * pitch, scale = (REAL)p->scale;
  const int32_t *order = p->line->order;
  int64_t length = p->length, step = p->out.step, swap = p->swap_out;
  for (int64_t k = 0; k < length; k++, out += step) {
    UNROLLED for (int64_t v = 0; v < vectors; v++) {
      if (vectors > 1) __builtin_prefetch(out + v * LANES * pitch + ITEMS_AHEAD * step, 1);
      if (vectors == 1) __builtin_prefetch(out + k % LANES * pitch + ROW_AHEAD / sizeof *out, 1);
      const VECTOR *parts = (const VECTOR *)&x[v * (length + 1) + order[k]];
      NAME(store)(out + v * LANES * pitch, pitch, lanes, (COMPLEX){parts[swap] * scale, parts[1 - swap] * scale});
    }
  }
}

static void NAME(apply_split)(const fft_pass *p, COMPLEX *x, int64_t first, int lanes) {
  const REAL *near = (const REAL *)p->factors + first % FFT_GROUP;
  const REAL *far = (const REAL *)p->factors + 2 * p->length * (FFT_GROUP + first / FFT_GROUP);
  const int32_t *order = p->line->order;
  for (int64_t k = 1, length = p->length; k < length; k++) {
    const REAL *run = near + k * 2 * FFT_GROUP;
    COMPLEX twiddle = NAME(turned)((COMPLEX){*(const VECTOR *)run, *(const VECTOR *)(run + FFT_GROUP)}, far, k);
    x[order[k]] = NAME(times)(x[order[k]], twiddle);
  }
  for (int64_t k = 0; lanes < LANES && k < p->length; k++) {
    REAL *parts = (REAL *)&x[k];
    for (int lane = lanes; lane < LANES; lane++)
      parts[lane] = parts[lane - 1], parts[LANES + lane] = parts[LANES + lane - 1];
  }
}

// Columns are moved a whole group at a time, to use all of each cache line, and rows a vector at a time.
static void NAME(sweep)(const fft_pass *p, int64_t first, void *scratch) {
  bool is_whole = first + FFT_GROUP <= p->count;
  bool columns_in = is_whole && p->in.pitch == 2, columns_out = is_whole && p->out.pitch == 2;
  COMPLEX *x = scratch;
  if (columns_in) NAME(load_vectors)(p, x, first, FFT_GROUP / LANES, 2, LANES);
  for (int64_t at = first; at < first + FFT_GROUP && at < p->count; at += LANES) {
    int lanes = p->count - at < LANES ? (int)(p->count - at) : LANES;
    if (!columns_in && lanes == LANES) NAME(load_vectors)(p, x, at, 1, p->in.pitch, LANES);
    if (lanes < LANES) NAME(load_vectors)(p, x, at, 1, p->in.pitch, lanes);
    NAME(stages)(x, p->length, p->line->radices, p->line->numbers);
    if (p->factors) NAME(apply_split)(p, x, at, lanes);
    if (!columns_out && lanes == LANES) NAME(store_vectors)(p, x, at, 1, p->out.pitch, LANES);
    if (lanes < LANES) NAME(store_vectors)(p, x, at, 1, p->out.pitch, lanes);
    if (columns_in || columns_out) x += p->length + 1;
  }
  if (columns_out) NAME(store_vectors)(p, scratch, first, FFT_GROUP / LANES, 2, LANES);
}

// ---- Loops along one sequence ----

INLINE REAL *NAME(item)(const fft_rows *rows, int64_t sequence, int64_t j) {
  return (REAL *)rows->data + sequence * rows->pitch + j * rows->step;
}

INLINE void NAME(multiply_some)(const fft_pass *p, int64_t sequence, int64_t j, int lanes) {
  COMPLEX z = NAME(swapped)(NAME(load)(NAME(item)(&p->in, sequence, j), p->in.step, lanes), p->swap_in);
  z = NAME(scaled)(NAME(times)(z, NAME(load)((const REAL *)p->factors + 2 * j, 2, lanes)), (REAL)p->scale);
  NAME(store)(NAME(item)(&p->out, sequence, j), p->out.step, lanes, NAME(swapped)(z, p->swap_out));
}

static void NAME(multiply)(const fft_pass *given, int64_t sequence, int64_t j, int64_t end) {
  const fft_pass p = *given; // stores cannot change a copy
  for (; j + LANES <= end; j += LANES) NAME(multiply_some)(&p, sequence, j, LANES);
  if (j < end) NAME(multiply_some)(&p, sequence, j, (int)(end - j));
}

static void NAME(copy)(const fft_pass *p, int64_t sequence, int64_t first, int64_t end) {
  REAL *out = NAME(item)(&p->out, sequence, 0), scale = (REAL)p->scale;
  const REAL *in = NAME(item)(&p->in, sequence, 0);
  if (p->out.step == 1 && p->in.step == 1) {
    for (int64_t j = first; j < end; j++) out[j] = in[j] * scale;
  } else {
    for (int64_t j = first; j < end; j++) out[j * p->out.step] = in[j * p->in.step] * scale;
  }
}

// Item length - k becomes the conjugate of item k, counting k from 1.
static void NAME(mirror)(const fft_pass *p, int64_t sequence, int64_t first, int64_t end) {
  REAL *x = NAME(item)(&p->out, sequence, 0), *back = x + 2 * p->length;
  int64_t k = first + 1;
  for (; k + LANES <= end; k += LANES) {
    COMPLEX z = NAME(load)(x + 2 * k, 2, LANES);
    NAME(store)(back - 2 * k, -2, LANES, (COMPLEX){z.re, -z.im});
  }
  for (; k <= end; k++) back[-2 * k] = x[2 * k], back[1 - 2 * k] = -x[2 * k + 1];
}

static void NAME(widen)(const fft_pass *p, int64_t sequence, int64_t first, int64_t end) {
  REAL *out = NAME(item)(&p->out, sequence, 0);
  const REAL *in = NAME(item)(&p->in, sequence, 0);
  for (int64_t j = first; j < end; j++) out[2 * j] = in[j], out[2 * j + 1] = 0;
}

// Items k and m - k of either transform depend on those two of the other.
INLINE void NAME(mix_some)(REAL *out, const REAL *in, const fft_pass *p, int64_t k, REAL scale, bool back, int lanes) {
  COMPLEX a = NAME(load)(in + 2 * k, 2, lanes), b = NAME(load)(in + 2 * (p->length - k), -2, lanes);
  COMPLEX root = NAME(load)((const REAL *)p->factors + 2 * k, 2, lanes), sum = {a.re + b.re, a.im - b.im};
  COMPLEX t = NAME(times)((COMPLEX){a.re - b.re, a.im + b.im}, (COMPLEX){root.re, back ? -root.im : root.im});
  NAME(store)(out + 2 * (p->length - k), -2, lanes, NAME(scaled)((COMPLEX){sum.re - t.re, t.im - sum.im}, scale));
  NAME(store)(out + 2 * k, 2, lanes, NAME(scaled)(NAME(plus)(sum, t), scale));
}

INLINE void NAME(mix)(const fft_pass *given, int64_t sequence, int64_t k, int64_t end, bool back) {
  const fft_pass p = *given;
  REAL *out = NAME(item)(&p.out, sequence, 0), scale = (REAL)p.scale;
  const REAL *in = NAME(item)(&p.in, sequence, 0);
  if (k == 0) {
    REAL a = in[0], b = in[back ? 2 * p.length : 1];
    out[0] = (a + b) * scale;
    out[back ? 1 : 2 * p.length] = (a - b) * scale;
    if (!back) out[1] = out[2 * p.length + 1] = 0;
    k++;
  }
  if (!back) scale /= 2;
  for (; k + LANES <= end; k += LANES) NAME(mix_some)(out, in, &p, k, scale, back, LANES);
  if (k < end) NAME(mix_some)(out, in, &p, k, scale, back, (int)(end - k));
}

static void NAME(untangle)(const fft_pass *p, int64_t sequence, int64_t first, int64_t end) {
  NAME(mix)(p, sequence, first, end, false);
}

static void NAME(tangle)(const fft_pass *p, int64_t sequence, int64_t first, int64_t end) {
  NAME(mix)(p, sequence, first, end, true);
}

static const fft_loops NAME(loops) = {NAME(sweep),  NAME(multiply), NAME(copy),  NAME(widen),
                                      NAME(mirror), NAME(untangle), NAME(tangle)};

#undef REAL
