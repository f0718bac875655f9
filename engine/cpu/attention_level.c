// The loops of cpu/attention.h for one instruction set. This file is built once for each.
//
// With P = softmax(scale q k^T) and y = P v, the gradients are dv = P^T dy, dq = dS k and dk = dS^T q, where
// dP = dy v^T and dS = scale P (dP - the sum over the keys of P dP). P is computed again, so nothing else is kept.
#include "cpu/attention.h"
#include "cpu/loops.h"
#include "cpu/maths.h"
#include "cpu/matmul_ahead.h"
#include "cpu/transpose.h"

#include <math.h>
#include <string.h>

#define EACH_LANE(l) for (int l = 0; l < QUERY_LANES; l++) // NOLINT(bugprone-macro-parentheses)

enum { TERMS_OF_A_SUM = 64 }; // longer sums are added up in parts, which keeps them accurate
enum { ARRAYS_OF_A_HEAD = 5 };

typedef struct {
  const attention_head *head;
  int64_t first, queries, keys; // the keys are those that some query may see
  int64_t pitch;                // of the tables: `queries`, rounded up to whole lanes
  void *for_products;
  wanted_lines *wanted; // of each of the next head's arrays
  float *transposed, *weights, *slopes, *shares;
} block;

static block block_at(const attention_head *h, int64_t first, void *scratch, wanted_lines *wanted) {
  block b = {h, first, least(h->block, h->queries - first), .for_products = scratch, wanted};
  b.keys = h->is_causal ? least(h->keys, first + b.queries) : h->keys;
  b.pitch = (b.queries + QUERY_LANES - 1) / QUERY_LANES * QUERY_LANES;
  b.shares = (float *)((char *)scratch + SCRATCH_BYTES);
  b.transposed = b.shares + h->block;
  b.weights = b.transposed + (h->key_width + h->value_width) * h->block;
  b.slopes = b.weights + b.keys * b.pitch;
  return b;
}

static strided_matrix from_query(const block *b, strided_matrix x) {
  return (strided_matrix){(const float *)x.first + b->first * x.row, x.row, x.column};
}

static void multiply(const block *b, product p, strided_matrix left, strided_matrix right) {
  p.a = left.first;
  p.a_row = left.row;
  p.a_column = left.column;
  p.b = right.first;
  p.b_row = right.row;
  p.b_column = right.column;
  p.a_dtype = p.b_dtype = p.out_dtype = VG_FLOAT32;
  p.out_row = p.n;
  p.out_column = 1;
  p.wanted_later = b->wanted;
  p.wanted_count = ARRAYS_OF_A_HEAD;
  NAME_AT(matmul, LEVEL)[VG_FLOAT32]->blocked(&p, b->for_products);
}

// table[key, query] = factor times the dot product of their rows. The spare lanes get zeros.
static void compare_rows(const block *b, float *table, strided_matrix by_key, strided_matrix by_query, int64_t width,
                         float factor) {
  strided_matrix x = from_query(b, by_query);
  float *to = b->transposed;
  if (b->queries < b->pitch) memset(to, 0, (size_t)(width * b->pitch) * sizeof *to);
  if (x.column != 1 || !NAME_AT(transpose, LEVEL)(sizeof *to, to, b->pitch, x.first, x.row, NULL, width, b->queries)) {
    for (int64_t e = 0; e < width; e++) {
      for (int64_t i = 0; i < b->queries; i++)
        to[e * b->pitch + i] = ((const float *)x.first)[i * x.row + e * x.column];
    }
  }
  for (int64_t i = 0; i < width * b->pitch; i++) to[i] *= factor;
  multiply(b, (product){.out = table, .m = b->keys, .n = b->pitch, .k = width}, by_key,
           (strided_matrix){to, b->pitch, 1});
}

static void hide_keys(const block *b) {
  strided_matrix mask = b->head->mask;
  const bool *shown = (const bool *)mask.first + b->first * mask.row;
  for (int64_t key = 0; key < b->keys && (mask.row || mask.column || !*shown); key++) {
    float *scores = b->weights + key * b->pitch;
    const bool *column = shown + key * mask.column;
    for (int64_t i = 0; i < b->queries && (mask.row || !*column); i++)
      scores[i] = column[i * mask.row] ? scores[i] : -INFINITY;
  }
  for (int64_t key = b->first + 1; b->head->is_causal && key < b->keys; key++) {
    float *scores = b->weights + key * b->pitch;
    for (int lane = 0, earlier = (int)(key - b->first); lane < earlier; lane += QUERY_LANES)
      EACH_LANE(l) scores[lane + l] = lane + l < earlier ? -INFINITY : scores[lane + l];
  }
}

// For x <= 0. A denormal result, which would slow the products, is 0.
static inline float weight_of(float x) {
  float normal = m_exp_normal_float(x), rest = x < 0 ? 0 : x; // a NaN stays
  return x >= -87 ? normal : rest;
}

// Turns scores into weights, and gives the share of the whole that a weight of 1 is. A query that sees no key gets 0s.
static void exponentiate(const block *b, float *restrict scores, float *restrict shares) {
  float top[QUERY_LANES], total[QUERY_LANES] = {0};
  EACH_LANE(l) top[l] = -INFINITY;
  for (const float *row = scores; row < scores + b->keys * b->pitch; row += b->pitch)
    EACH_LANE(l) top[l] = row[l] > top[l] ? row[l] : top[l];
  EACH_LANE(l) top[l] = top[l] == -INFINITY ? 0 : top[l];
  for (int64_t key = 0; key < b->keys;) {
    float part[QUERY_LANES] = {0};
    for (int64_t end = least(key + TERMS_OF_A_SUM, b->keys); key < end; key++, scores += b->pitch)
      EACH_LANE(l) part[l] += scores[l] = weight_of(scores[l] - top[l]);
    EACH_LANE(l) total[l] += part[l];
  }
  EACH_LANE(l) shares[l] = 1 / (total[l] == 0 ? 1 : total[l]);
}

static void find_weights(const block *b) {
  const attention_head *h = b->head;
  compare_rows(b, b->weights, h->k, h->q, h->key_width, h->scale);
  hide_keys(b);
  for (int64_t lane = 0; lane < b->pitch; lane += QUERY_LANES) exponentiate(b, b->weights + lane, b->shares + lane);
}

// out[query] = the sum over the keys of table[key, query] times the key's row.
static void sum_over_keys(const block *b, float *out, const float *table, strided_matrix by_key, int64_t width) {
  multiply(b, (product){.out = out + b->first * width, .m = b->queries, .n = width, .k = b->keys},
           (strided_matrix){table, 1, b->pitch}, by_key);
}

static void add_over_queries(const block *b, float *out, const float *table, strided_matrix by_query, int64_t width) {
  multiply(b, (product){.out = out, .m = b->keys, .n = width, .k = b->queries, .adds = true},
           (strided_matrix){table, b->pitch, 1}, from_query(b, by_query));
}

static void forward(const block *b) {
  const attention_head *h = b->head;
  find_weights(b);
  sum_over_keys(b, h->out, b->weights, h->v, h->value_width);
  for (int64_t i = 0; i < b->queries; i++) {
    float *row = h->out + (b->first + i) * h->value_width, share = b->shares[i];
    for (int64_t e = 0; e < h->value_width; e++) row[e] *= share;
  }
}

// Makes P of the weights, and dS of dP.
static void pull_back(const block *b, float *restrict weights, float *restrict slopes, const float *restrict shares) {
  float mean[QUERY_LANES] = {0}, scale = b->head->scale;
  for (int64_t key = 0, at = 0; key < b->keys;) {
    float part[QUERY_LANES] = {0};
    for (int64_t end = least(key + TERMS_OF_A_SUM, b->keys); key < end; key++, at += b->pitch)
      EACH_LANE(l) part[l] += (weights[at + l] *= shares[l]) * slopes[at + l];
    EACH_LANE(l) mean[l] += part[l];
  }
  for (int64_t at = 0; at < b->keys * b->pitch; at += b->pitch)
    EACH_LANE(l) slopes[at + l] = (slopes[at + l] - mean[l]) * scale * weights[at + l];
}

static void backward(const block *b) {
  const attention_head *h = b->head;
  float *dk = h->out + h->queries * h->key_width, *dv = dk + h->keys * h->key_width;
  find_weights(b);
  compare_rows(b, b->slopes, h->v, h->dy, h->value_width, 1);
  for (int64_t lane = 0; lane < b->pitch; lane += QUERY_LANES)
    pull_back(b, b->weights + lane, b->slopes + lane, b->shares + lane);
  add_over_queries(b, dv, b->weights, h->dy, h->value_width);
  add_over_queries(b, dk, b->slopes, h->q, h->key_width);
  sum_over_keys(b, h->out, b->slopes, h->k, h->key_width);
}

static wanted_lines rows_of(strided_matrix x, int64_t count, int64_t width) {
  return lines_of(x.first, VG_FLOAT32, x.first ? count : 0, x.row, width, x.column);
}

void NAME_AT(attention, LEVEL)(const attention_head *h, span queries, const attention_head *next, void *scratch) {
  wanted_lines wanted[ARRAYS_OF_A_HEAD] = {0};
  if (next) {
    wanted[0] = rows_of(next->q, h->queries, h->key_width);
    wanted[1] = rows_of(next->k, h->keys, h->key_width);
    wanted[2] = rows_of(next->v, h->keys, h->value_width);
    wanted[3] = rows_of(next->dy, h->queries, h->value_width);
    wanted[4] = rows_of((strided_matrix){next->out, h->out_size, 1}, 1, h->out_size);
  }
  for (int64_t first = queries.start; first < least(queries.start + queries.length, h->queries); first += h->block) {
    block b = block_at(h, first, scratch, wanted);
    (h->dy.first ? backward : forward)(&b);
  }
}
