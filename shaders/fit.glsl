// A step of a fit, with an invocation for each model. The solver itself is the C of engine/routines/fit_*.c,
// as tools/c_to_glsl.lua spells it. It goes between these two sections, the first of which stands in for its headers.
// common.glsl describes the sections.

//: declarations
#define COUNT WORD(0)
#define LANES WORD(1) // that have work, in each group
#define RECORDS_START WORD(2)
#define EVALUATED_START WORD(3)
#define TARGET_START WORD(4)
#define SETTING(i) WORD(5 + (i))
#define MODEL (GROUP_ID * LANES + LOCAL_ID)

#define FOR_SIZE(n, statement) statement
#define LENGTHS(e) e.lengths
#define SPANS(e, n) e.spans
#define TRIANGLE(e, n) e.triangle
#define FLT_EPSILON m_two_to(0.0, -23)
#define DBL_EPSILON m_two_to(0.0, -52)
#define DBL_MIN 2.2250738585072014e-308
#define DBL_MAX 1.7976931348623157e308
#define FLT_MAX 3.4028234663852886e38
#define NEGLIGIBLE_WEIGHT (WIDE ? 1.0e-280 : 1.0e-30)

#define N SETTING(VG_FIT_COUNT)
#define SUM_COUNT ((N + 1) * (N + 2) / 2 + 2)
#define RESULTS_AT (IS_SECOND_PASS ? record_width(N) : 0)
#define ROW_WIDTH (RESULTS_AT + record_width(N))
const uint NO_PARAMETERS = 0u;

#define vg_fit_status int
#define attempt_kind int
#define trial_kind int
#define parameter_set uint

// Arrays lie in `work`, and are known by where they start. Those of all the models are interleaved.
layout(std430, binding = 3) buffer work_block { T work[]; };
#define AT(array, i) work[(array) + (i) * COUNT]
#define VECTOR(k) ((k) * (N + 2) * COUNT + MODEL)
#define MATRIX(k) (VECTOR(MOST_VECTORS) + (k) * (N * (N + 1) + 3) * COUNT)
#if VECTORS + 11 > MOST_VECTORS || MATRICES + 3 > MOST_MATRICES
#error engine/gl/fit.c must make room for more arrays
#endif

struct problem {
  int points, max_iterations;
  T weighted, tolerance;
  bool is_least_squares, has_floor, scale_errors, is_large_batch, is_second_pass, is_in_records;
};

struct evaluation {
  int fault;
  T unit, cost, squares, power;
  int lengths, spans, triangle;
};

struct progress {
  int iterations, attempt, trial, status, obstacle;
  bool finished;
  parameter_set held;
  T promise, radius, damping, step_length, fall, misfit_at_rescale, best_cost, best_unit;
};

struct model {
  problem fit;
  progress at;
  int values, trial, low, high, scales, newton;
  evaluation now;
} the;

WORD_INPUT(0, records_block, records, records_word)
WORD_INPUT(1, evaluated_block, evaluated, evaluated_word)
WORD_OUTPUT(2, target_block, target, target_word)

bool is_among(parameter_set set, int i) { return (set >> i & 1u) != 0u; }
parameter_set only(int i) { return 1u << i; }
int triangle_size(int n) { return n * (n + 1); }
int row_start(int n, int row) { return row * (n + 1); }
int product_at(int row, int column) { return row * (row + 1) / 2 + column; }
int record_width(int n) { return VG_FIT_VECTORS_AT + VG_FIT_COVARIANCES * n + triangle_size(n); }
T larger(T a, T b) { return a > b ? a : b; }
T smaller(T a, T b) { return a < b ? a : b; }

// `m` is the model's place in the batch.
bool gives_float32(int m) { return IS_SECOND_PASS ? SETTING(VG_FIT_GIVES_FLOAT32) != 0 : !WIDE; }
bool works_in_float32(int m) { return !WIDE; }
T fit_epsilon(int m) { return WIDE ? DBL_EPSILON : FLT_EPSILON; }
T rounded(int m, T x) { return m_keep(x); }
T freedom(int m) { return the.fit.weighted - T(N); }
void take_evaluation(int m, evaluation e) { the.now = e; }
T record_get(int m, int at) { return to_$D(READ(records_word, RECORDS_START + m * ROW_WIDTH + at)); }
void record_put(int m, int at, T x) { WRITE(target, TARGET_START + m * ROW_WIDTH + at, from_$D(x)) }
T evaluated_number(int at) { return to_$D(READ(evaluated_word, EVALUATED_START + at)); }
T row_number(int m, int point, int i) { return evaluated_number((m * the.fit.points + point) * (N + 3) + i); }
void add_rows(int m, int t, int factors);

// A float32 is a root here, and so far from either end of its range.
T unit_for(T x) {
  int exponent;
  m_significand(x, exponent);
  return x > 0.0 && m_isfinite(x) ? m_two_to(0.0, clamp(exponent, -1020, 1020)) : 1.0;
}

//: main
// llvmpipe silently ends every loop once a shader has gone round 65535 times in all, and then ends this one early too.
bool loops_were_cut() {
  int turns = 0;
  while (turns < 2 + int(m_zero)) turns++;
  return turns < 2;
}

evaluation evaluation_in(int vector, int matrix) {
  return evaluation(VG_FIT_CONVERGED, 1.0, 0.0, 0.0, 0.0, VECTOR(vector), VECTOR(vector + 1), MATRIX(matrix));
}

void add_rows(int m, int t, int factors) {
  int row = VECTOR(VECTORS + 10);
  for (int point = 0; point < the.fit.points; point++) {
    for (int i = 0; i <= N; i++) AT(row, i) = row_number(m, point, i) * AT(factors, i);
    triangle_add_row(N, t, row, 1.0, 0);
  }
}

void main() {
  int m = MODEL;
  if (LOCAL_ID >= LANES || m >= COUNT) return;
  bool is_finished = record_get(m, VG_FIT_FINISHED_AT) != 0.0;
  for (int i = is_finished ? 0 : record_width(N); i < ROW_WIDTH; i++) record_put(m, i, record_get(m, i));
  if (!is_finished) {
    the.fit = problem(SETTING(VG_FIT_POINTS), SETTING(VG_FIT_MAX_ITERATIONS), record_get(m, VG_FIT_WEIGHTED_AT),
                      record_get(m, VG_FIT_TOLERANCE_AT), SETTING(VG_FIT_IS_LEAST_SQUARES) != 0,
                      SETTING(VG_FIT_HAS_FLOOR) != 0, SETTING(VG_FIT_SCALE_ERRORS) != 0,
                      SETTING(VG_FIT_IS_LARGE_BATCH) != 0, IS_SECOND_PASS, true);
    record_put(m, VG_FIT_WEIGHTED_AT, the.fit.weighted);
    record_put(m, VG_FIT_TOLERANCE_AT, the.fit.tolerance);
    the.values = VECTOR(VECTORS), the.trial = VECTOR(VECTORS + 1), the.low = VECTOR(VECTORS + 2);
    the.high = VECTOR(VECTORS + 3), the.scales = VECTOR(VECTORS + 4), the.newton = VECTOR(VECTORS + 5);
    the.now = evaluation_in(VECTORS + 6, MATRICES);
    evaluation found = evaluation_in(VECTORS + 8, MATRICES + 1);
    if (IS_SECOND_PASS) {
      evaluate_rows(m, found);
    } else {
      int sums = MATRIX(MATRICES + 2);
      for (int i = 0; i < SUM_COUNT; i++) AT(sums, i) = evaluated_number(m * SUM_COUNT + i);
      evaluate_sums(m, found, sums);
    }
    advance_record(m, found);
  }
  // The count of turns is shared with the neighbours, which a model that had finished need not suffer for.
  if (is_finished || !loops_were_cut()) return;
  // The next pass takes the model up from its start.
  record_put(m, VG_FIT_FINISHED_AT, 1.0);
  record_put(m, RESULTS_AT + VG_FIT_STATUS_AT, T(VG_FIT_IN_DOUBT));
  record_put(m, RESULTS_AT + VG_FIT_ITERATIONS_AT, 0.0);
}
