// Builds a Fourier transform of any length and kind from sweeps, and spreads it over the threads.
//
// - A batch of short sequences is swept as it is. A long or lone sequence is split: seen as a matrix, its columns are
//   swept, twiddled and stored as rows, and the columns of that are swept again.
// - A length with a large prime factor becomes a convolution at a smooth length (Bluestein's algorithm).
// - An even number of reals is transformed as half as many complex numbers.
//
// The choices depend on the shape alone, never on the threads or the instruction set, so neither do the results.
#include "base/memory.h"
#include "base/pool.h"
#include "cpu/simd.h"
#include "routines/fft.h"

#include <string.h>

enum {
  SHORTEST_SPLIT = 128,
  LONGEST_SWEEP = 8192,
  SMALLEST_BATCH = 4,
  TASK_ITEMS = 8192,
  SHARED_FROM = 1 << 15, // the length from which threads share each sequence
};

typedef struct {
  fft_problem problem;
  const fft_loops *loops;
  int64_t real_size;
  int64_t length, smooth; // of the complex transform, and of the one that does its work
  fft_table *lines[2], *split, *chirp, *real;

  void *out, *in;
  int64_t sequences, chunk, chunks; // in a row of the data, in a task, and the tasks in a row
  int threads_within;               // a task
  // Each worker's memory, and the bytes of its parts.
  char *memory;
  size_t worker_bytes, sweep_bytes, padded_bytes, wide_bytes;
} job;

// One task's view of the job.
typedef struct {
  const job *job;
  int64_t count;
  char *sweep;
  fft_rows padded[2], wide[2];
} task;

typedef struct {
  const task *task;
  const fft_pass *pass;
  fft_loop loop;
  int64_t items;
} step;

static int64_t pieces(int64_t length, int64_t piece) { return (length + piece - 1) / piece; }
static int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }

static fft_rows shifted(const job *j, fft_rows rows, int64_t reals, int64_t step_size) {
  return (fft_rows){(char *)rows.data + reals * j->real_size, rows.pitch, step_size};
}

// ---- Passes ----

static void run_step(step s, int64_t count, pool_task part) {
  if (s.task->job->threads_within > 1) {
    pool_run_on(s.task->job->threads_within, count, part, &s);
  } else {
    for (int64_t i = 0; i < count; i++) part(&s, i, 0);
  }
}

static void sweep_part(void *context, int64_t index, int worker) {
  const step *s = context;
  s->task->job->loops->sweep(s->pass, index * FFT_GROUP, s->task->sweep + worker * s->task->job->sweep_bytes);
}

static void sweep(const task *t, fft_pass p) {
  p.length = p.line->n;
  run_step((step){t, .pass = &p}, pieces(p.count, FFT_GROUP), sweep_part);
}

static void loop_part(void *context, int64_t index, int worker) {
  (void)worker;
  const step *s = context;
  int64_t first = index * TASK_ITEMS, end = smaller(first + TASK_ITEMS, s->items);
  for (int64_t sequence = 0; sequence < s->task->count; sequence++) s->loop(s->pass, sequence, first, end);
}

static void along(const task *t, fft_loop loop, int64_t items, fft_pass p) {
  run_step((step){t, &p, loop, items}, pieces(items, TASK_ITEMS), loop_part);
}

static void copy_reals(const task *t, fft_rows out, fft_rows in, int64_t items, double scale) {
  along(t, t->job->loops->copy, items, (fft_pass){out, in, .scale = scale});
}

static void clear_from(const task *t, fft_rows rows, int64_t first_real) {
  for (int64_t s = 0; s < t->count; s++) {
    memset(shifted(t->job, rows, s * rows.pitch + first_real, 0).data, 0,
           (rows.pitch - first_real) * t->job->real_size);
  }
}

// ---- Transforms, whose results never overlap their inputs ----

static void smooth_transform(const task *t, fft_rows out, fft_rows in, bool back, double scale) {
  const job *j = t->job;
  fft_pass p = {out, in, t->count, .swap_out = back, .swap_in = back, .scale = scale, .line = j->lines[0]};
  if (!j->split) {
    sweep(t, p);
    return;
  }
  int64_t height = j->lines[0]->n, width = j->lines[1]->n;
  for (int64_t s = 0; s < t->count; s++) {
    void *from = shifted(j, in, s * in.pitch, 0).data, *to = shifted(j, out, s * out.pitch, 0).data;
    fft_rows columns = {from, in.step, width * in.step}, rows = {to, height * out.step, out.step};
    sweep(t, (fft_pass){rows, columns, width, .swap_in = back, .scale = 1, .line = j->lines[0],
                        .factors = j->split->numbers});
    columns = (fft_rows){to, out.step, height * out.step};
    sweep(t, (fft_pass){columns, columns, height, .swap_out = back, .scale = scale, .line = j->lines[1]});
  }
}

static void complex_transform(const task *t, fft_rows out, fft_rows in, bool back, double scale) {
  const job *j = t->job;
  if (!j->chirp) {
    smooth_transform(t, out, in, back, scale);
    return;
  }
  const char *chirp = j->chirp->numbers, *spectrum = chirp + 2 * j->length * j->real_size;
  fft_rows a = t->padded[0], b = t->padded[1];
  along(t, j->loops->multiply, j->length, (fft_pass){a, in, .swap_in = back, .scale = 1, .factors = chirp});
  clear_from(t, a, 2 * j->length);
  smooth_transform(t, b, a, false, 1);
  along(t, j->loops->multiply, j->smooth, (fft_pass){b, b, .scale = 1, .factors = spectrum});
  smooth_transform(t, a, b, true, 1);
  along(t, j->loops->multiply, j->length, (fft_pass){out, a, .swap_out = back, .scale = scale, .factors = chirp});
}

static void mirror(const task *t, fft_rows rows) {
  int64_t n = t->job->problem.n;
  along(t, t->job->loops->mirror, (n - 1) / 2, (fft_pass){rows, .length = n});
}

static void of_reals(const task *t, fft_rows out, fft_rows in) {
  const job *j = t->job;
  int64_t n = j->problem.n;
  if (j->real) {
    complex_transform(t, out, shifted(j, in, 0, 2), false, 1);
    along(t, j->loops->untangle, n / 4 + 1,
          (fft_pass){out, out, .length = n / 2, .scale = j->problem.scale, .factors = j->real->numbers});
  } else {
    along(t, j->loops->widen, n, (fft_pass){t->wide[0], .in = in});
    complex_transform(t, t->wide[1], t->wide[0], false, 1);
    copy_reals(t, shifted(j, out, 0, 1), shifted(j, t->wide[1], 0, 1), n + 1, j->problem.scale);
    for (int64_t s = 0; s < t->count; s++) memset(shifted(j, out, s * out.pitch + 1, 0).data, 0, j->real_size);
  }
  if (j->problem.kind == FFT_WHOLE_OF_REALS) mirror(t, out);
}

static void to_reals(const task *t, fft_rows out, fft_rows in) {
  const job *j = t->job;
  int64_t n = j->problem.n;
  fft_rows a = t->wide[0];
  if (j->real) {
    along(t, j->loops->tangle, n / 4 + 1, (fft_pass){a, in, .length = n / 2, .scale = 1, .factors = j->real->numbers});
    complex_transform(t, shifted(j, out, 0, 2), a, true, j->problem.scale);
    return;
  }
  copy_reals(t, shifted(j, a, 0, 1), shifted(j, in, 0, 1), n + 1, 1);
  for (int64_t s = 0; s < t->count; s++) memset(shifted(j, a, s * a.pitch + 1, 0).data, 0, j->real_size);
  mirror(t, a);
  complex_transform(t, t->wide[1], a, true, 1);
  copy_reals(t, out, t->wide[1], n, j->problem.scale);
}

// ---- Tasks ----

// The sequences of a row of the data, from `first`. Without inner axes there is one row.
static fft_rows rows_of(const job *j, void *data, int64_t items, bool is_real, int64_t row, int64_t first) {
  int64_t inner = j->problem.inner, width = is_real ? 1 : 2;
  fft_rows rows = {data, inner > 1 ? width : items * width, inner * width};
  return shifted(j, rows, row * items * rows.step + first * rows.pitch, rows.step);
}

static void run_task(void *context, int64_t index, int worker) {
  const job *j = context;
  const fft_problem *p = &j->problem;
  int64_t row = index / j->chunks, first = index % j->chunks * j->chunk;
  task t = {j, smaller(j->chunk, j->sequences - first), .sweep = j->memory + worker * j->worker_bytes};
  char *padded = t.sweep + j->threads_within * j->sweep_bytes, *wide = padded + 2 * j->padded_bytes;
  for (int i = 0; i < 2; i++) {
    t.padded[i] = (fft_rows){padded + i * j->padded_bytes, 2 * j->smooth, 2};
    t.wide[i] = (fft_rows){wide + i * j->wide_bytes, 2 * j->length, 2};
  }
  fft_rows in = rows_of(j, j->in, fft_items_in(p->kind, p->n), fft_takes_reals(p->kind), row, first);
  fft_rows out = rows_of(j, j->out, fft_items_out(p->kind, p->n), p->kind == FFT_TO_REALS, row, first);
  if (p->kind <= FFT_BACKWARD) {
    complex_transform(&t, out, in, p->kind == FFT_BACKWARD, p->scale);
  } else {
    (p->kind == FFT_TO_REALS ? to_reals : of_reals)(&t, out, in);
  }
}

static bool get_tables(job *j) {
  dtype t = j->problem.dtype;
  bool halves = j->problem.kind > FFT_BACKWARD && j->problem.n % 2 == 0;
  j->length = j->problem.n / (halves ? 2 : 1);
  j->smooth = fft_is_smooth(j->length) ? j->length : fft_padded_length(j->length);
  bool splits = j->smooth > LONGEST_SWEEP || (j->smooth >= SHORTEST_SPLIT && j->sequences < SMALLEST_BATCH);
  int64_t height = splits ? fft_split_length(j->smooth) : j->smooth;
  return (!halves || (j->real = fft_table_get(TABLE_REAL, t, j->problem.n))) &&
         (j->smooth == j->length || (j->chirp = fft_table_get(TABLE_CHIRP, t, j->length))) &&
         (j->lines[0] = fft_table_get(TABLE_LINE, t, height)) &&
         (!splits || ((j->lines[1] = fft_table_get(TABLE_LINE, t, j->smooth / height)) &&
                      (j->split = fft_table_get(TABLE_SPLIT, t, j->smooth))));
}

static size_t bytes_of(const job *j, int64_t numbers) { return (size_t)pieces(numbers * 2 * j->real_size, 64) * 64; }

static bool run_tasks(job *j) {
  j->chunk = smaller(j->sequences, j->split ? 1 : FFT_GROUP * pieces(TASK_ITEMS, FFT_GROUP * j->smooth));
  j->chunks = pieces(j->sequences, j->chunk);
  int64_t tasks = j->chunks * (j->problem.inner > 1 ? j->problem.outer : 1);
  int threads = settings.threads, across = j->smooth >= SHARED_FROM ? 1 : (int)smaller(threads, tasks);
  j->threads_within = j->smooth >= SHARED_FROM ? threads : 1;

  int wides = j->problem.kind <= FFT_BACKWARD ? 0 : j->real ? j->problem.kind == FFT_TO_REALS : 2;
  j->sweep_bytes = bytes_of(j, FFT_GROUP * (j->lines[j->split != NULL]->n + 1));
  j->padded_bytes = j->chirp ? bytes_of(j, j->chunk * j->smooth) : 0;
  j->wide_bytes = wides ? bytes_of(j, j->chunk * j->length) : 0;
  j->worker_bytes = j->threads_within * j->sweep_bytes + 2 * j->padded_bytes + wides * j->wide_bytes;
  if (!(j->memory = block_alloc(across * j->worker_bytes))) return false;
  if (across > 1) pool_run_on(across, tasks, run_task, j);
  for (int64_t i = 0; across == 1 && i < tasks; i++) run_task(j, i, 0);
  block_free(j->memory, across * j->worker_bytes);
  return true;
}

bool fft_run(const fft_problem *problem, void *out, const void *in) {
  const fft_loops *const *loops = fft_loops_baseline;
#ifdef __x86_64__
  if (simd->level > 0) loops = fft_loops_avx2;
#endif
  job j = {*problem, loops[problem->dtype == VG_FLOAT64], dtype_size(problem->dtype), .out = out, .in = (void *)in};
  j.sequences = problem->inner > 1 ? problem->inner : problem->outer;
  bool ran = get_tables(&j) && run_tasks(&j);
  fft_table *const tables[] = {j.lines[0], j.lines[1], j.split, j.chirp, j.real};
  for (int i = 0; i < 5; i++) fft_table_release(tables[i]);
  return ran;
}
