// The loops of a direct convolution, written once: convolution_direct.c includes this for each ELEMENT type.

#define NAME(name) NAME_AT(name, ELEMENT)

static WIDE NAME(dot)(int64_t count, const ELEMENT *x, int64_t step, const ELEMENT *w) {
  WIDE total = 0;
  int64_t t = 0;
  while (step == 1 && t + 8 <= count) {
    ELEMENT sums[DOT_LANES] = {0};
    int64_t end = clamped(t + (int64_t)DOT_LANES * FOLD_TERMS, 0, count);
    for (; t + DOT_LANES <= end; t += DOT_LANES) {
      for (int k = 0; k < DOT_LANES; k++) sums[k] += x[t + k] * w[t + k];
    }
    for (int k = 0; k < 8; k++) sums[k] = (sums[k] + sums[k + 8]) + (sums[k + 16] + sums[k + 24]);
    for (; t + 8 <= end; t += 8) {
      for (int k = 0; k < 8; k++) sums[k] += x[t + k] * w[t + k];
    }
    total += ((sums[0] + sums[4]) + (sums[1] + sums[5])) + ((sums[2] + sums[6]) + (sums[3] + sums[7]));
  }
  for (; t < count; t++) total += x[t * step] * w[t];
  return total;
}

static void NAME(add_dots)(WIDE *totals, const passage *p, const ELEMENT *x, const ELEMENT *w) {
  const convolution_axis *a = &p->axis;
  for (int64_t i = 0, start = p->start; i < p->count; i++, start += a->stride) {
    range taps = inside(a, start, a->dilation, a->taps);
    if (taps.first == taps.end) continue;
    totals[i] += NAME(dot)(taps.end - taps.first, x + (start + taps.first * a->dilation), a->dilation, w + taps.first);
  }
}

static inline void NAME(add_tap)(ELEMENT *restrict sums, range outputs, const ELEMENT *x, int64_t start, int64_t stride,
                                 ELEMENT tap) {
  for (int64_t i = outputs.first; i < outputs.end; i++) sums[i] += x[start + i * stride] * tap;
}

// Two to four taps, with a stride of 1. They go together where all of them lie on x, and one by one near its ends.
static inline __attribute__((always_inline)) void NAME(add_group)(int size, ELEMENT *restrict sums, const passage *p,
                                                                  const ELEMENT *x, int64_t start, const ELEMENT *w) {
  int64_t gap = p->axis.dilation, inputs = p->axis.inputs;
  int64_t first = clamped(-start, 0, p->count), end = clamped(inputs - start - (size - 1) * gap, first, p->count);
  for (int64_t i = first, at = start + first; i < end; i++, at++) {
    ELEMENT sum = x[at] * w[0] + x[at + gap] * w[1];
    if (size == 3) sum += x[at + 2 * gap] * w[2];
    if (size == 4) sum += x[at + 2 * gap] * w[2] + x[at + 3 * gap] * w[3];
    sums[i] += sum;
  }
  for (int t = 0; t < size && end - first < p->count; t++, start += gap) {
    range reached = inside(&p->axis, start, 1, p->count);
    for (int64_t i = reached.first; i < first && i < reached.end; i++) sums[i] += x[start + i] * w[t];
    for (int64_t i = clamped(end, reached.first, p->count); i < reached.end; i++) sums[i] += x[start + i] * w[t];
  }
}

static void NAME(add_taps)(ELEMENT *restrict sums, const passage *p, const ELEMENT *x, const ELEMENT *w, range taps) {
  const convolution_axis *a = &p->axis;
  for (int64_t t = taps.first, size = 1; t < taps.end; t += size) {
    int64_t start = p->start + t * a->dilation;
    size = a->stride > 1 ? 1 : clamped(taps.end - t, 1, 4);
    switch (size) {
    case 4: NAME(add_group)(4, sums, p, x, start, w + t); break;
    case 3: NAME(add_group)(3, sums, p, x, start, w + t); break;
    case 2: NAME(add_group)(2, sums, p, x, start, w + t); break;
    default: NAME(add_tap)(sums, inside(a, start, a->stride, p->count), x, start, a->stride, w[t]);
    }
  }
}

static void NAME(fold)(WIDE *restrict totals, ELEMENT *restrict sums, int64_t count) {
  for (int64_t i = 0; i < count; i++) totals[i] += sums[i];
  memset(sums, 0, count * sizeof *sums);
}

// `x` is one image, and `top` the row that its first row of taps lies on.
static void NAME(strip)(const convolution *c, const passage *p, ELEMENT *restrict sums, const ELEMENT *x,
                        const ELEMENT *w, int64_t top) {
  const convolution_axis *down = &c->axes[0], *across = &c->axes[1];
  bool by_dots = sums_by_dots(across), folds = by_dots || c->channels * down->taps * across->taps > FOLD_TERMS;
  WIDE totals[STRIP];
  if (folds) memset(totals, 0, p->count * sizeof *totals);
  memset(sums, 0, p->count * sizeof *sums);
  range rows = inside(down, top, down->dilation, down->taps);
  for (int64_t channel = 0, room = FOLD_TERMS; channel < c->channels; channel++) {
    for (int64_t u = rows.first; u < rows.end; u++) {
      const ELEMENT *row = x + (channel * down->inputs + top + u * down->dilation) * across->inputs;
      const ELEMENT *taps = w + (channel * down->taps + u) * across->taps;
      if (by_dots) NAME(add_dots)(totals, p, row, taps);
      for (range some = {0}; !by_dots && some.end < across->taps; room -= some.end - some.first) {
        if (room == 0) NAME(fold)(totals, sums, p->count), room = FOLD_TERMS;
        some = (range){some.end, clamped(some.end + room, 0, across->taps)};
        NAME(add_taps)(sums, p, row, taps, some);
      }
    }
  }
  for (int64_t i = 0; folds && i < p->count; i++) sums[i] = (ELEMENT)(totals[i] + sums[i]);
}

static void NAME(task)(void *context, int64_t index, int worker) {
  (void)worker;
  const direct_job *j = context;
  const convolution *c = &j->c;
  const convolution_axis *down = &c->axes[0], *across = &c->axes[1];
  for (int64_t s = index * j->strips_in_task; s < j->strips && s < (index + 1) * j->strips_in_task; s++) {
    int64_t row = s / j->strips_in_row, first = s % j->strips_in_row * j->strip, image = row / down->outputs;
    passage p = {*across, first * across->stride - across->padding, clamped(across->outputs - first, 0, j->strip)};
    const ELEMENT *x = (const ELEMENT *)j->x + image * c->channels * down->inputs * across->inputs;
    const ELEMENT *w = (const ELEMENT *)j->w + image / c->images * c->channels * down->taps * across->taps;
    ELEMENT *y = (ELEMENT *)j->y + row * across->outputs + first;
    NAME(strip)(c, &p, y, x, w, row % down->outputs * down->stride - down->padding);
  }
}

#undef ELEMENT
