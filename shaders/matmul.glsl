// Matrix products in which an invocation keeps EACH by EACH totals in registers. engine/gl/matmul.c defines EACH and
// MULTIPLY_ADD, and picks one of the two mains. common.glsl describes the sections.

//: registers
WORD_INPUT(0, a_block, a, a_word)
WORD_INPUT(1, b_block, b, b_word)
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
#define BATCHES words[4].w
#define BATCH_AXIS(d) words[5 + d] // three strides and a size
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
// For results too thin or small to fill a tile: each invocation reads its own operands, and the caches do the sharing.
void main() {
  int id = GROUP_ID * GROUP + LOCAL_ID, blocks_m = (M + EACH - 1) / EACH, blocks_n = (N + EACH - 1) / EACH;
  int m0 = id / blocks_n % blocks_m * EACH, n0 = id % blocks_n * EACH, batch = id / blocks_n / blocks_m;
  if (batch >= BATCHES) return;
  ivec3 offsets = batch_offsets(batch);
  clear_totals();
  for (int k = 0; k < K; k++) {
    ELEMENT column[EACH], row[EACH];
    for (int i = 0; i < EACH; i++) {
      ivec2 at = offsets.xy + k * K_STRIDES.xy;
      at += ivec2(min(m0 + i, M - 1) * M_STRIDES.x, min(n0 + i, N - 1) * N_STRIDES.y);
      column[i] = to_$D(READ(a_word, at.x));
      row[i] = to_$D(READ(b_word, at.y));
    }
    add_outer_product(column, row);
  }
  for (int i = 0; i < EACH; i++) {
    for (int j = 0; j < EACH; j++) store_total(offsets.z, m0 + i, n0 + j, totals[i][j]);
  }
}

//: tiles
// A work group computes one tile of the result, DEPTH steps of k at a time through shared memory, while the next
// steps are already on their way.
#define DEPTH 8
#define ACROSS 16
#define DOWN (GROUP / ACROSS)
#define TILE_M (DOWN * EACH)
#define TILE_N (ACROSS * EACH)
#define A_LOADS (TILE_M * DEPTH / GROUP)
#define B_LOADS (TILE_N * DEPTH / GROUP)

// The padding spreads a column over the banks.
shared ELEMENT a_tile[DEPTH * (TILE_M + 4)];
shared ELEMENT b_tile[DEPTH * (TILE_N + 4)];

// The place in a tile, and the step, of this invocation's i-th load. Neighbours load what is adjacent in memory.
ivec2 load_place(int i, int width, bool along_k) {
  uint n = uint(LOCAL_ID + i * GROUP);
  return along_k ? ivec2(n / uint(DEPTH), n % uint(DEPTH)) : ivec2(n % uint(width), n / uint(width));
}

// An invocation's rows and columns come in runs of 4, which shared memory serves as vectors.
int own(int i, int position, int positions) { return i / 4 * positions * 4 + position * 4 + i % 4; }

void multiply_tiles(int x, int y) {
  for (int k = 0; k < DEPTH; k++) {
    ELEMENT column[EACH], row[EACH];
    for (int i = 0; i < EACH; i++) column[i] = a_tile[k * (TILE_M + 4) + own(i, y, DOWN)];
    for (int j = 0; j < EACH; j++) row[j] = b_tile[k * (TILE_N + 4) + own(j, x, ACROSS)];
    add_outer_product(column, row);
  }
}

void main() {
  int tiles_m = (M + TILE_M - 1) / TILE_M, tiles_n = (N + TILE_N - 1) / TILE_N;
  int m0 = GROUP_ID / tiles_n % tiles_m * TILE_M, n0 = GROUP_ID % tiles_n * TILE_N;
  ivec3 offsets = batch_offsets(GROUP_ID / tiles_n / tiles_m);
  bool a_along_k = abs(K_STRIDES.x) < abs(M_STRIDES.x), b_along_k = abs(K_STRIDES.y) < abs(N_STRIDES.y);
  int x = LOCAL_ID % ACROSS, y = LOCAL_ID / ACROSS;

  ELEMENT a_next[A_LOADS], b_next[B_LOADS];
  clear_totals();
  // Each turn fetches the steps from k0 on, and multiplies those that the turn before fetched.
  for (int k0 = 0; k0 < K + DEPTH; k0 += DEPTH) {
    for (int i = 0; i < A_LOADS; i++) {
      ivec2 at = load_place(i, TILE_M, a_along_k);
      int address = offsets.x + (m0 + at.x) * M_STRIDES.x + (k0 + at.y) * K_STRIDES.x;
      a_next[i] = ZERO;
      if (m0 + at.x < M && k0 + at.y < K) a_next[i] = to_$D(READ(a_word, address));
    }
    for (int i = 0; i < B_LOADS; i++) {
      ivec2 at = load_place(i, TILE_N, b_along_k);
      int address = offsets.y + (n0 + at.x) * N_STRIDES.y + (k0 + at.y) * K_STRIDES.y;
      b_next[i] = ZERO;
      if (n0 + at.x < N && k0 + at.y < K) b_next[i] = to_$D(READ(b_word, address));
    }
    if (k0 > 0) multiply_tiles(x, y);
    SYNC();
    for (int i = 0; i < A_LOADS; i++) {
      ivec2 at = load_place(i, TILE_M, a_along_k);
      a_tile[at.y * (TILE_M + 4) + at.x] = a_next[i];
    }
    for (int i = 0; i < B_LOADS; i++) {
      ivec2 at = load_place(i, TILE_N, b_along_k);
      b_tile[at.y * (TILE_N + 4) + at.x] = b_next[i];
    }
    SYNC();
  }

  for (int i = 0; i < EACH; i++) {
    for (int j = 0; j < EACH; j++) store_total(offsets.z, m0 + own(i, y, DOWN), n0 + own(j, x, ACROSS), totals[i][j]);
  }
}
