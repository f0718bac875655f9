// The key_loops for one type of KEY. sort_level.c includes this once for each.
#define OWN(name) NAME_AT(name, KEY)
#define KEY_MIN (~KEY_MAX)

// A float's key is its magnitude's bits with its sign, which makes the two zeros one.
static int OWN(encode)(void *into, const void *elements, int64_t count, key_order order) {
  KEY *restrict keys = into;
  const KEY *restrict bits = elements;
  KEY flip = (order.descending ? -1 : 0) ^ (order.kind == KIND_UNSIGNED ? KEY_MIN : 0);
  if (order.kind != KIND_FLOAT) {
    for (int64_t i = 0; i < count; i++) keys[i] = bits[i] ^ flip;
    return 0;
  }
  KEY nan_key = order.nan_first ? KEY_MIN : KEY_MAX, any_nan = 0, any_negative_zero = 0;
  for (int64_t i = 0; i < count; i++) {
    KEY magnitude = bits[i] & KEY_MAX, sign = -(KEY)(bits[i] < 0), is_nan = -(KEY)(magnitude > INFINITE_BITS);
    keys[i] = ((((magnitude ^ sign) - sign) ^ flip) & ~is_nan) | (nan_key & is_nan);
    any_nan |= is_nan;
    any_negative_zero |= -(KEY)(bits[i] == KEY_MIN);
  }
  return (any_nan ? LOST_NAN : 0) | (any_negative_zero ? LOST_SIGN_OF_ZERO : 0);
}

static void OWN(decode)(void *elements, const void *from, int64_t count, key_order order) {
  KEY *restrict bits = elements;
  const KEY *restrict keys = from;
  KEY flip = (order.descending ? -1 : 0) ^ (order.kind == KIND_UNSIGNED ? KEY_MIN : 0);
  KEY is_signed_magnitude = order.kind == KIND_FLOAT ? -1 : 0;
  for (int64_t i = 0; i < count; i++) {
    KEY key = keys[i] ^ flip, sign = -(KEY)(key < 0) & is_signed_magnitude;
    bits[i] = ((key ^ sign) - sign) | (sign & KEY_MIN);
  }
}

static void OWN(restore)(void *out, int64_t first, int64_t count, const void *row, const void *sorted, int64_t length,
                         key_order order, int lost) {
  const KEY *bits = row, *keys = sorted;
  for (int what = LOST_SIGN_OF_ZERO; what <= LOST_NAN; what++) {
    if (!(lost & what)) continue;
    KEY key = what == LOST_NAN ? (order.nan_first ? KEY_MIN : KEY_MAX) : -(KEY)order.descending;
    int64_t at = -first;
    for (int64_t i = 0; i < length; i++) at += keys[i] < key;
    for (int64_t i = 0; i < length && at < count; i++) {
      KEY magnitude = bits[i] & KEY_MAX;
      if (what == LOST_NAN ? magnitude <= INFINITE_BITS : magnitude != 0) continue;
      if (at >= 0) ((KEY *)out)[at] = bits[i];
      at++;
    }
  }
}

static key_survey OWN(survey)(const void *from, int64_t count) {
  const KEY *keys = from;
  KEY lowest = KEY_MAX, highest = KEY_MIN, in_any = 0, in_all = -1;
  for (int64_t i = 0; i < count; i++) {
    lowest = keys[i] < lowest ? keys[i] : lowest;
    highest = keys[i] > highest ? keys[i] : highest;
    in_any |= keys[i];
    in_all &= keys[i];
  }
  return (key_survey){lowest, highest, (uint64_t)(int64_t)in_any, (uint64_t)(int64_t)in_all};
}

static void OWN(pack)(int64_t *restrict items, const void *from, int64_t start, int64_t end, packing p) {
  const KEY *restrict keys = from;
  for (int64_t i = start; i < end; i++) items[i] = pack_item(p, keys[i], i);
}

// An insertion sort that never stops early, since a wrong guess at a branch costs more than the whole pass.
INLINE void OWN(sort_handful)(KEY *keys, int64_t count) {
  for (int64_t i = 1; i < count; i++) {
    KEY moving = keys[i];
    for (int64_t j = i; j > 0; j--) {
      KEY before = keys[j - 1];
      keys[j] = before > moving ? before : moving;
      moving = before > moving ? moving : before;
    }
    keys[0] = moving;
  }
}

static void OWN(sort_few)(void *keys, int64_t count) {
#ifdef __AVX2__
  if (count * (int)sizeof(KEY) >= VECTOR) {
    sort_vectors(keys, (int)(count * (int)sizeof(KEY)), sizeof(KEY));
    return;
  }
#endif
  OWN(sort_handful)(keys, count);
}

INLINE KEY OWN(middle_of)(KEY a, KEY b, KEY c) {
  KEY low = a < b ? a : b, high = a < b ? b : a, capped = high < c ? high : c;
  return low > capped ? low : capped;
}

static int64_t OWN(pivot)(const void *from, int64_t count) {
  enum { SAMPLES = 64, SAMPLE_WELL_FROM = 8192 };
  const KEY *keys = from;
  KEY samples[SAMPLES];
  if (count < SAMPLE_WELL_FROM) {
    int64_t step = count / 9;
    for (int64_t i = 0; i < 3; i++) {
      const KEY *first = keys + step / 2 + i * step;
      samples[i] = OWN(middle_of)(first[0], first[3 * step], first[6 * step]);
    }
    return OWN(middle_of)(samples[0], samples[1], samples[2]);
  }
  int64_t step = (count / SAMPLES - 1) | 1; // odd, so as not to fall in with a period of the data
  for (int64_t i = 0; i < SAMPLES; i++) samples[i] = keys[step / 2 + i * step];
  OWN(sort_few)(samples, SAMPLES);
  return samples[SAMPLES / 2 - 1];
}

static int64_t OWN(split)(void *all, int64_t count, int64_t pivot) {
#ifdef __AVX2__
  if (count * (int)sizeof(KEY) >= 2 * BATCH) {
    return split_vectors(all, count * (int)sizeof(KEY), pivot, sizeof(KEY)) / (int)sizeof(KEY);
  }
#endif
  KEY *keys = all;
  int64_t below = 0;
  for (int64_t i = 0; i < count; i++) {
    KEY key = keys[i];
    keys[i] = keys[below];
    keys[below] = key;
    below += key <= pivot;
  }
  return below;
}

static const key_loops OWN(loops) = {
    .size = sizeof(KEY),
#ifdef __AVX2__
    .few = MOST_VECTORS * VECTOR / (int)sizeof(KEY),
#else
    .few = 16,
#endif
    .encode = OWN(encode),
    .decode = OWN(decode),
    .restore = OWN(restore),
    .survey = OWN(survey),
    .pack = OWN(pack),
    .sort_few = OWN(sort_few),
    .pivot = OWN(pivot),
    .split = OWN(split),
};

#undef OWN
#undef KEY
#undef KEY_MIN
#undef KEY_MAX
#undef INFINITE_BITS
