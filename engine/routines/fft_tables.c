// The tables of Fourier transforms, and a bounded cache of the latest. Each root of unity is computed by itself, in
// double, so that no error builds up.
#include "base/memory.h"
#include "routines/fft.h"

#include <math.h>
#include <pthread.h>
#include <string.h>

enum { MOST_TABLES = 64, MOST_BYTES = 128 << 20 };

bool fft_is_smooth(int64_t n) {
  for (int p = 2; p <= FFT_LARGEST_RADIX && n > 1; p++) {
    while (n % p == 0) n /= p;
  }
  return n == 1;
}

int64_t fft_split_length(int64_t n) {
  int64_t length = (int64_t)sqrt((double)n);
  while (n % length) length--;
  return length;
}

int64_t fft_padded_length(int64_t n) {
  int64_t best = INT64_MAX, least = 2 * n - 1;
  for (int64_t fives = 1; fives <= 25; fives *= 5) {
    for (int64_t odd = fives; odd <= 27 * fives; odd *= 3) {
      int64_t length = odd * FFT_GROUP;
      while (length < least) length *= 2;
      if (length < best) best = length;
    }
  }
  return best;
}

// ---- Filling ----

static void put(const fft_table *t, int64_t at, double real, double imaginary) {
  if (t->dtype == VG_FLOAT32) {
    memcpy((float *)t->numbers + 2 * at, (float[]){(float)real, (float)imaginary}, 2 * sizeof(float));
  } else {
    memcpy((double *)t->numbers + 2 * at, (double[]){real, imaginary}, 2 * sizeof(double));
  }
}

// exp(-2 pi i k / n), for k >= 0. Whole quarter turns come off exactly, which leaves at most an eighth of one.
static void put_root(const fft_table *t, int64_t at, int64_t k, int64_t n) {
  int64_t quarters = (8 * k + n) / (2 * n);
  static const long double HALF_PI = 1.570796326794896619231321691639751442L;
  double angle = (double)((long double)(4 * k - quarters * n) / n * HALF_PI), c = cos(angle), s = sin(angle);
  const double turning[] = {c, -s, -c, s, c};
  put(t, at, turning[quarters % 4], turning[quarters % 4 + 1]);
}

static bool allocate(fft_table *t, int64_t numbers, int64_t places) {
  size_t number_bytes = (size_t)numbers * 2 * dtype_size(t->dtype);
  t->bytes = number_bytes + (size_t)places * sizeof *t->order;
  if (!(t->numbers = block_alloc(t->bytes))) return false;
  t->order = (int32_t *)((char *)t->numbers + number_bytes);
  return true;
}

// A stage's numbers are the roots of its radix, then radix - 1 twiddles for each butterfly of a block.
static bool fill_line(fft_table *t) {
  int stages = 0;
  int64_t rest = t->n, at = 0, count = t->n;
  for (int p = FFT_LARGEST_RADIX; p > 2; p -= 2) {
    bool is_prime = p <= 7 || (p % 3 && p % 5 && p % 7);
    for (; is_prime && rest % p == 0; rest /= p) t->radices[stages++] = p;
  }
  for (; rest > 1; rest /= t->radices[stages++]) t->radices[stages] = rest % 4 ? 2 : 4;
  for (int s = 0; s < stages; s++) count += t->radices[s];
  if (!allocate(t, count, t->n)) return false;
  t->order[0] = 0;
  for (int64_t s = 0, length = t->n, done = 1; s < stages; done *= t->radices[s], length /= t->radices[s++]) {
    int radix = t->radices[s];
    for (int r = 0; r < radix; r++) put_root(t, at++, r, radix);
    for (int64_t j = 0; j < length / radix; j++) {
      for (int r = 1; r < radix; r++) put_root(t, at++, j * r, length);
    }
    for (int64_t k = done; k < done * radix; k++) t->order[k] = t->order[k - done] + (int32_t)(length / radix);
  }
  return true;
}

// The twiddle of column j and result k is root j k: the product of one for j % FFT_GROUP and one for the rest of j.
// The first kind come in runs of FFT_GROUP real parts and FFT_GROUP imaginary ones, which is how vectors want them.
static bool fill_split(fft_table *t) {
  int64_t length = fft_split_length(t->n), groups = (t->n / length + FFT_GROUP - 1) / FFT_GROUP, at = 0;
  if (!allocate(t, (FFT_GROUP + groups) * length, 0)) return false;
  size_t size = dtype_size(t->dtype);
  for (int64_t k = 0; k < length; k++) {
    char *run = (char *)t->numbers + at * 2 * size, pairs[sizeof(double[2][FFT_GROUP])];
    for (int j = 0; j < FFT_GROUP; j++) put_root(t, at++, j * k, t->n);
    memcpy(pairs, run, size * 2 * FFT_GROUP);
    for (int i = 0; i < 2 * FFT_GROUP; i++) memcpy(run + (i % 2 * FFT_GROUP + i / 2) * size, pairs + i * size, size);
  }
  for (int64_t group = 0; group < groups; group++) {
    for (int64_t k = 0; k < length; k++) put_root(t, at++, group * FFT_GROUP * k, t->n);
  }
  return true;
}

static bool fill_chirp(fft_table *t) {
  int64_t n = t->n, padded = fft_padded_length(n);
  size_t size = 2 * (size_t)dtype_size(t->dtype);
  fft_table wrapped = {.dtype = t->dtype};
  if (!allocate(t, n + padded, 0) || !allocate(&wrapped, padded, 0)) return false;
  memset(wrapped.numbers, 0, wrapped.bytes);
  for (int64_t j = 0, square = 0; j < n; square = (square + 2 * j++ + 1) % (2 * n)) {
    put_root(t, j, square, 2 * n);
    put_root(&wrapped, j, 2 * n - square, 2 * n);
    if (j > 0) memcpy((char *)wrapped.numbers + (padded - j) * size, (char *)wrapped.numbers + j * size, size);
  }
  fft_problem spectrum = {FFT_FORWARD, t->dtype, padded, 1, 1, 1 / (double)padded};
  bool filled = fft_run(&spectrum, (char *)t->numbers + n * size, wrapped.numbers);
  block_free(wrapped.numbers, wrapped.bytes);
  return filled;
}

static bool fill_real(fft_table *t) {
  if (!allocate(t, t->n / 4 + 1, 0)) return false;
  for (int64_t k = 0; k <= t->n / 4; k++) put_root(t, k, 4 * k + t->n, 4 * t->n);
  return true;
}

// ---- The cache ----

// The lock guards the list, newest first, and every table's users, of which the list is one.
static pthread_mutex_t cache_lock = PTHREAD_MUTEX_INITIALIZER;
static fft_table *newest;

static void lock_cache(void) { pthread_mutex_lock(&cache_lock); }
static void unlock_cache(void) { pthread_mutex_unlock(&cache_lock); }
__attribute__((constructor)) static void survive_forks(void) { pthread_atfork(lock_cache, unlock_cache, unlock_cache); }

void fft_table_release(fft_table *table) {
  if (!table) return;
  lock_cache();
  bool is_last = --table->users == 0;
  unlock_cache();
  if (!is_last) return;
  if (table->numbers) block_free(table->numbers, table->bytes);
  mem_free(table);
}

static void trim_to(int count, size_t bytes) {
  lock_cache();
  fft_table **link = &newest;
  for (; *link && count-- > 0 && (*link)->bytes <= bytes; link = &(*link)->older) bytes -= (*link)->bytes;
  fft_table *dropped = *link;
  *link = NULL;
  unlock_cache();
  for (fft_table *next = NULL; dropped; dropped = next) {
    next = dropped->older;
    fft_table_release(dropped);
  }
}

void fft_tables_clear(void) { trim_to(0, 0); }

static void put_first(fft_table *table) {
  table->users++;
  table->older = newest;
  newest = table;
}

static fft_table *find(table_kind kind, dtype t, int64_t n) {
  lock_cache();
  fft_table **link = &newest;
  while (*link && ((*link)->n != n || (*link)->kind != kind || (*link)->dtype != t)) link = &(*link)->older;
  fft_table *found = *link;
  if (found) {
    *link = found->older;
    put_first(found);
  }
  unlock_cache();
  return found;
}

fft_table *fft_table_get(table_kind kind, dtype t, int64_t n) {
  static bool (*const fill[])(fft_table *) = {fill_line, fill_split, fill_chirp, fill_real};
  fft_table *table = find(kind, t, n);
  if (table || !(table = mem_new(fft_table, 1))) return table;
  *table = (fft_table){kind, t, n, .users = 1};
  if (!fill[kind](table)) {
    fft_table_release(table);
    return NULL;
  }
  if (table->bytes > MOST_BYTES) return table;
  lock_cache();
  put_first(table);
  unlock_cache();
  trim_to(MOST_TABLES, MOST_BYTES);
  return table;
}
