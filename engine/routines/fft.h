// Fourier transforms: what the routine, its tables and its loops share.
#pragma once
#include "ir/fourier.h"

enum {
  FFT_LARGEST_RADIX = 61,
  FFT_GROUP = 16, // the sequences that one sweep takes: whole vectors on every CPU
};

// ---- Tables (fft_tables.c) ----

typedef enum {
  TABLE_LINE,  // the twiddles of each stage in turn, and the order in which the stages leave the results
  TABLE_SPLIT, // the twiddles between the two halves of a split transform: see fft_loops.h
  TABLE_CHIRP, // exp(-i pi j^2 / n), then the transform of its conjugate, wrapped around the padded length
  TABLE_REAL,  // -i exp(-2 pi i k / n), up to k = n / 4
} table_kind;

typedef struct fft_table fft_table;
struct fft_table {
  table_kind kind;
  dtype dtype;
  int64_t n;
  void *numbers;
  int32_t *order;
  int radices[64]; // a LINE's, ending with 0
  size_t bytes;
  int users;
  fft_table *older;
};

// A table from the cache, or a new one; NULL with the error set. Give each back to fft_table_release.
fft_table *fft_table_get(table_kind kind, dtype t, int64_t n);
void fft_table_release(fft_table *table);
// Empties the cache. Tables in use last until they are given back.
void fft_tables_clear(void);

// Whether n has no prime factor above FFT_LARGEST_RADIX.
bool fft_is_smooth(int64_t n);
// The largest divisor of n up to its root.
int64_t fft_split_length(int64_t n);
// The smooth length at which Bluestein's algorithm does its convolution.
int64_t fft_padded_length(int64_t n);

// ---- Loops (fft_level.c) ----

// Item j of sequence s starts at real number s * pitch + j * step.
typedef struct {
  void *data;
  int64_t pitch, step;
} fft_rows;

// Exchanging the real and imaginary parts before and after a transform reverses its direction.
typedef struct {
  fft_rows out, in;
  int64_t count, length; // of the sequences, and of each
  bool swap_out, swap_in;
  double scale;
  const fft_table *line;
  const void *factors;
} fft_pass;

// Works on the items from `first` up to `end` of one sequence.
typedef void (*fft_loop)(const fft_pass *p, int64_t sequence, int64_t first, int64_t end);

typedef struct {
  // Transforms FFT_GROUP sequences from `first`, in place if need be, and applies the SPLIT table in `factors` if there
  // is one. The scratch has room for FFT_GROUP * (length + 1) complex numbers.
  void (*sweep)(const fft_pass *p, int64_t first, void *scratch);
  fft_loop multiply; // by `factors`
  fft_loop copy;     // of real numbers
  fft_loop widen;    // them to complex ones
  fft_loop mirror;   // fills in the second half of a real signal's transform
  // Between the transform of `length` pairs of reals and that of the reals themselves, for k from 0 to length / 2.
  fft_loop untangle, tangle;
} fft_loops;

// For float32 and float64, in each build of fft_level.c. All give the same bits.
extern const fft_loops *const fft_loops_baseline[2], *const fft_loops_avx2[2];

// ---- Transforms (fft_run.c) ----

// `out` and `in` do not overlap. False with the error set.
bool fft_run(const fft_problem *problem, void *out, const void *in);
