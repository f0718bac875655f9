// Matrix products in which an invocation keeps EACH by EACH totals in registers. engine/gl/matmul_shader.c picks one of
// the two mains, and defines its constants, MULTIPLY_ADD, and a_value and b_value, which give an operand's element in
// the dtype of the totals. common.glsl describes the sections.

//: registers
WORD_OUTPUT(2, c_block, c, c_word)

#define M WORD(0)
#define N WORD(1)
#define K WORD(2)
#define ACCUMULATE (WORD(3) != 0)
// Vectors of a, b and c.
#define OFFSETS words[1].xyz
#define BATCH_RANK words[1].w
#define M_STRIDES words[2].xyz
#define N_STRIDES words[3].xyz
#define K_STRIDES words[4].xyz
#define BATCH_AXIS(d) words[5 + d] // three strides and a size
// K may be cut into parts, each with a result of its own. They are the last axis of the batch, and for tiles their
// length is a multiple of DEPTH.
#define PART_LENGTH words[2].w
#define PARTS words[3].w
#define BATCHES words[4].w
#define ZERO to_$D(uvec2(0u))

ivec3 batch_offsets(int batch) {
  ivec3 offsets = OFFSETS;
  for (int d = BATCH_RANK - 1; d >= 0; d--) {
    offsets += batch % BATCH_AXIS(d).w * BATCH_AXIS(d).xyz;
    batch /= BATCH_AXIS(d).w;
  }
  return offsets;
}

ELEMENT totals[EACH][EACH];

void clear_totals() {
  for (int i = 0; i < EACH; i++) {
    for (int j = 0; j < EACH; j++) totals[i][j] = ZERO;
  }
}

void add_outer_product(ELEMENT column[EACH], ELEMENT row[EACH]) {
  for (int i = 0; i < EACH; i++) {
    for (int j = 0; j < EACH; j++) totals[i][j] = MULTIPLY_ADD(column[i], row[j], totals[i][j]);
  }
}

// `offset` is that of the matrix in c.
void store_total(int offset, int m, int n, ELEMENT total) {
  if (m >= M || n >= N) return;
  int address = offset + m * M_STRIDES.z + n * N_STRIDES.z;
  if (ACCUMULATE) total = add_$D(total, to_$D(READ(c_word, address)));
  WRITE(c, address, from_$D(total))
}

//: blocks
// For results too small to fill a tile: each invocation reads its own operands, and the caches do the sharing.
WORD_INPUT(0, a_block, a, a_word)
WORD_INPUT(1, b_block, b, b_word)

void main() {
  int id = GROUP_ID * GROUP + LOCAL_ID, blocks_m = (M + EACH - 1) / EACH, blocks_n = (N + EACH - 1) / EACH;
  int m0 = id / blocks_n % blocks_m * EACH, n0 = id % blocks_n * EACH, batch = id / blocks_n / blocks_m;
  if (batch >= BATCHES) return;
  ivec3 offsets = batch_offsets(batch);
  int first = batch % PARTS * PART_LENGTH, steps = min(PART_LENGTH, K - first);
  ivec2 starts[EACH], k_strides = K_STRIDES.xy; // llvmpipe moves nothing out of a loop by itself
  for (int i = 0; i < EACH; i++) {
    starts[i] = offsets.xy + first * k_strides;
    starts[i] += ivec2(min(m0 + i, M - 1) * M_STRIDES.x, min(n0 + i, N - 1) * N_STRIDES.y);
  }
  clear_totals();
  for (int k = 0; k < steps; k++) {
    ELEMENT column[EACH], row[EACH];
    for (int i = 0; i < EACH; i++) {
      ivec2 at = starts[i] + k * k_strides;
      column[i] = a_value(A_READ(a_word, at.x));
      row[i] = b_value(B_READ(b_word, at.y));
    }
    add_outer_product(column, row);
  }
  for (int i = 0; i < EACH; i++) {
    for (int j = 0; j < EACH; j++) store_total(offsets.z, m0 + i, n0 + j, totals[i][j]);
  }
}

//: tiles
// A work group computes one tile of the result, DEPTH steps of k at a time through shared memory, while the next steps
// are already on their way. A small tile takes fewer invocations than a group has, so the group has several slices,
// which share the steps and add up their totals at the end.
#define ACROSS (TILE_N / EACH)
#define DOWN (TILE_M / EACH)
#define SLICES (GROUP / (ACROSS * DOWN))
#define STEPS (DEPTH / SLICES)

// Both operands go through the same functions, in which `side` is always a constant. An operand's lines are the rows
// of a, or the columns of b. Each invocation fetches four elements that are neighbours in memory: along k or across
// the lines, as ALONG_K says. Where ALIGNED, they are one unit, or two of 8-byte elements. Otherwise a unit is a word.
const int A = 0, B = 1;
const ivec2 SIZE = ivec2(A_SIZE, B_SIZE), LINES = ivec2(TILE_M, TILE_N);
const bvec2 ALONG_K = bvec2(A_ALONG_K, B_ALONG_K), ALIGNED = bvec2(A_ALIGNED, B_ALIGNED);
INPUT(0, a_block, a, a_unit, A_UNIT)
INPUT(1, b_block, b, b_unit, B_UNIT)

uvec4 padded(uint unit) { return uvec4(unit); }
uvec4 padded(uvec2 unit) { return unit.xyxy; }
uvec4 padded(uvec4 unit) { return unit; }
uvec4 unit_of(int side, int i) { return side == A ? padded(a_unit(i)) : padded(b_unit(i)); }

// A step's elements lie side by side. After every four steps comes a gap that spreads a warp's writes over the banks.
#define GAP (128 / DEPTH)
#define ROOM(lines) (DEPTH * (lines) + DEPTH / 4 * GAP)
shared ELEMENT tile[ROOM(TILE_M) + ROOM(TILE_N)];
int step_start(int side, int k) { return k * LINES[side] + (k >> 2) * GAP; }
int side_start(int side) { return side == A ? 0 : ROOM(TILE_M); }

// The line and the step of the j-th of this invocation's four.
ivec2 own_place(int side, int j) {
  uint id = gl_LocalInvocationID.x, run = uint(ALONG_K[side] ? DEPTH : LINES[side]) / 4u;
  ivec2 place = ivec2(int(id % run) * 4 + j, id / run);
  return ALONG_K[side] ? place.yx : place;
}

// Elements stay as bits until they are stashed, since any use of them would wait for memory.
struct quad {
  uvec4 front, back;
};

// `corner` is the tile's first line and step. What lies beyond the operand is read from its edge instead.
quad fetch(int side, int offset, ivec2 corner) {
  ivec2 last = ivec2(side == A ? M : N, K) - 1;
  ivec2 strides = side == A ? ivec2(M_STRIDES.x, K_STRIDES.x) : ivec2(N_STRIDES.y, K_STRIDES.y);
  quad q = quad(uvec4(0u), uvec4(0u));
  if (ALIGNED[side]) {
    ivec2 at = min(corner + own_place(side, 0), last);
    int i = (offset + (ALONG_K[side] ? at.x * strides.x + at.y : at.y * strides.y + at.x)) >> 2;
    q.front = unit_of(side, SIZE[side] == 8 ? 2 * i : i);
    if (SIZE[side] == 8) q.back = unit_of(side, 2 * i + 1);
    return q;
  }
  for (int j = 0; j < 4; j++) {
    ivec2 at = min(corner + own_place(side, j), last) * strides;
    int byte = (offset + at.x + at.y) * SIZE[side];
    q.front[j] = unit_of(side, byte >> 2).x >> (byte & 3) * 8;
    if (SIZE[side] == 8) q.back[j] = unit_of(side, (byte >> 2) + 1).x;
  }
  return q;
}

uvec2 bits_of(int side, quad q, int j) {
  if (!ALIGNED[side]) return uvec2(q.front[j], q.back[j]);
  if (SIZE[side] < 8) return uvec2(q.front[j * SIZE[side] / 4 % 4] >> j * SIZE[side] % 4 * 8, 0u);
  uvec4 two = j < 2 ? q.front : q.back;
  return j % 2 == 0 ? two.xy : two.zw;
}

// Steps past the end count as 0. Lines past it only spoil totals that are never stored.
void stash(int side, quad q, int steps_left) {
  if (LINES[side] * DEPTH < 4 * GROUP && LOCAL_ID >= LINES[side] * DEPTH / 4) return;
  for (int j = 0; j < 4; j++) {
    ivec2 at = own_place(side, j);
    ELEMENT value = side == A ? a_value(bits_of(A, q, j)) : b_value(bits_of(B, q, j));
    tile[side_start(side) + step_start(side, at.y) + at.x] = at.y < steps_left ? value : ZERO;
  }
}

// An invocation's rows and columns come in runs of 4, which shared memory serves as vectors.
int own(int i, int position, int positions) { return (i >> 2) * positions * 4 + position * 4 + (i & 3); }

// Unrolled, the loop below keeps each step's addresses in registers, and a small GPU's then spill.
#ifdef GL_ES
#define TURNS (STEPS + int(m_zero))
#else
#define TURNS STEPS
#endif

void multiply_tiles(int x, int y, int slice) {
  int a_start = side_start(A) + step_start(A, slice * STEPS), b_start = side_start(B) + step_start(B, slice * STEPS);
  for (int k = 0; k < TURNS; k++) {
    ELEMENT column[EACH], row[EACH];
    for (int i = 0; i < EACH; i++) column[i] = tile[a_start + step_start(A, k) + own(i, y, DOWN)];
    for (int j = 0; j < EACH; j++) row[j] = tile[b_start + step_start(B, k) + own(j, x, ACROSS)];
    add_outer_product(column, row);
  }
}

// The totals leave through shared memory, a row of each invocation's at a time, so that neighbours write neighbours.
// The rows move up, because registers cannot be picked by a variable.
void store_tile(int offset, int m0, int n0, int x, int y, int slice) {
  for (int i = 0; i < EACH; i++) {
    for (int j = 0; j < EACH; j++) tile[(slice * DOWN + y) * TILE_N + own(j, x, ACROSS)] = totals[0][j];
    for (int next = 1; next < EACH; next++) totals[next - 1] = totals[next];
    SYNC();
    for (int at = LOCAL_ID; at < DOWN * TILE_N; at += GROUP) {
      ELEMENT total = tile[at];
      for (int s = 1; s < SLICES; s++) total = add_$D(total, tile[s * DOWN * TILE_N + at]);
      store_total(offset, m0 + own(i, at / TILE_N, DOWN), n0 + at % TILE_N, total);
    }
    SYNC();
  }
}

void main() {
  int tiles_m = (M + TILE_M - 1) / TILE_M, tiles_n = (N + TILE_N - 1) / TILE_N, batch = GROUP_ID / tiles_n / tiles_m;
  int m0 = GROUP_ID / tiles_n % tiles_m * TILE_M, n0 = GROUP_ID % tiles_n * TILE_N;
  int k = batch % PARTS * PART_LENGTH;
  ivec3 offsets = batch_offsets(batch);
  uint id = gl_LocalInvocationID.x;
  int x = int(id % uint(ACROSS)), y = int(id / uint(ACROSS) % uint(DOWN));
  int slice = SLICES == 1 ? 0 : int(id / uint(ACROSS * DOWN));

  clear_totals();
  quad a_next = fetch(A, offsets.x, ivec2(m0, k)), b_next = fetch(B, offsets.y, ivec2(n0, k));
  for (int done = 0; done < PART_LENGTH; done += DEPTH, k += DEPTH) {
    stash(A, a_next, K - k);
    stash(B, b_next, K - k);
    SYNC();
    a_next = fetch(A, offsets.x, ivec2(m0, k + DEPTH));
    b_next = fetch(B, offsets.y, ivec2(n0, k + DEPTH));
    multiply_tiles(x, y, slice);
    SYNC();
  }
  store_tile(offsets.z, m0, n0, x, y, slice);
}
