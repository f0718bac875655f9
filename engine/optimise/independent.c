// Marks the loops whose turns can run on several threads, in any order.
//
// Such a loop is ended only by its count, prints nothing, and changes its carries only by chains of UPDATEs that can
// all be done in place: each version of a carry is only read through windows, and never once the next has been made.
// Every window has a footprint: its addresses, as a sum of multiples of the turn, of values from outside the loop, and
// of bounded values that stand for all else. Two turns meet only if the difference of two footprints, one of them a
// write's, can be 0. That is ruled out by bounds and common divisors, which may miss a proof but never make a false
// one.
#include "optimise/rewrite.h"

#include "base/settings.h"
#include "ir/extent.h"

#include <string.h>

// Past these, a loop is left unmarked.
enum { MOST_TERMS = 16, MOST_WINDOWS = 96, MOST_CARRIES = 64, MOST_ROW_LENGTHS = 4, DEEPEST_OFFSETS = 16 };

__extension__ typedef __int128 wide;

// Any multiple of `factor` from `low` to `high` times it.
typedef struct {
  wide factor, low, high;
  const node *shared; // the value from outside the loop that it stands for, if it is one
} term;

// In bytes, since a carry may be written as another dtype.
typedef struct {
  wide constant, per_turn;
  bool wraps; // it is true only modulo 2^64
  int count;
  term terms[MOST_TERMS];
} footprint;

// ---- Whether two footprints can meet ----

static wide common_divisor(wide a, wide b) { return b ? common_divisor(b, a % b) : a; }
static wide floor_quotient(wide a, wide positive) { return a / positive - (a % positive < 0); }

// Whether constant + terms is never 0. The factors are positive, and the largest come first.
static bool avoids_zero(wide constant, const term *terms, int count) {
  wide low = constant, high = constant;
  for (int large = count; large > 0; large--) {
    // The large terms add up to a multiple of their divisor, so the rest must too.
    wide divisor = 0;
    for (int i = 0; i < large; i++) divisor = common_divisor(terms[i].factor, divisor);
    wide multiple = floor_quotient(high, divisor) * divisor;
    if (multiple < low) return true;
    if (large < count && multiple - divisor < low) {
      return avoids_zero(multiple, terms, large) || avoids_zero(constant - multiple, terms + large, count - large);
    }
    low += terms[large - 1].factor * terms[large - 1].low;
    high += terms[large - 1].factor * terms[large - 1].high;
  }
  return low > 0 || high < 0;
}

typedef struct {
  wide constant;
  bool wraps;
  int count;
  term terms[2 * MOST_TERMS + 2];
} difference;

static void add_multiples(difference *d, wide factor, wide low, wide high) {
  if (factor < 0) {
    add_multiples(d, -factor, -high, -low);
  } else if (factor == 0 || low == high) {
    d->constant += factor * low;
  } else {
    int at = 0;
    while (at < d->count && d->terms[at].factor > factor) at++;
    if (at == d->count || d->terms[at].factor != factor) {
      memmove(d->terms + at + 1, d->terms + at, (size_t)(d->count++ - at) * sizeof(term));
      d->terms[at] = (term){.factor = factor};
    }
    d->terms[at].low += low;
    d->terms[at].high += high;
  }
}

static wide shared_factor(const footprint *f, const node *value) {
  for (int i = 0; value && i < f->count; i++) {
    if (f->terms[i].shared == value) return f->terms[i].factor;
  }
  return 0;
}

// With a multiple of each of two factors, the first from `low` to `high` times and the second from 0 to `last`.
static bool never_zero(difference d, wide first, wide low, wide high, wide second, wide last) {
  add_multiples(&d, first, low, high);
  add_multiples(&d, second, 0, last);
  wide lowest = d.constant, highest = d.constant;
  for (int i = 0; i < d.count; i++) {
    lowest += d.terms[i].factor * d.terms[i].low;
    highest += d.terms[i].factor * d.terms[i].high;
  }
  return (!d.wraps || (lowest > INT64_MIN && highest < INT64_MAX)) && avoids_zero(d.constant, d.terms, d.count);
}

// Whether no turn's `a` meets another turn's `b`.
static bool stay_apart(const footprint *a, const footprint *b, wide last_turn) {
  difference d = {.constant = a->constant - b->constant, .wraps = a->wraps || b->wraps};
  for (const term *t = a->terms; t < a->terms + a->count; t++) {
    add_multiples(&d, t->factor - shared_factor(b, t->shared), t->low, t->high);
  }
  for (const term *t = b->terms; t < b->terms + b->count; t++) {
    if (!shared_factor(a, t->shared)) add_multiples(&d, -t->factor, t->low, t->high);
  }
  wide drift = a->per_turn - b->per_turn;
  return never_zero(d, a->per_turn, 0, last_turn, -b->per_turn, last_turn) ||
         (never_zero(d, a->per_turn, 1, last_turn, drift, last_turn) &&
          never_zero(d, a->per_turn, -last_turn, -1, drift, last_turn));
}

// ---- Footprints ----

// One window has several footprints, all true, and a proof may use any. The first is exact but for its bounds, which
// are too wide in a triangular nest. Each of the others keeps the rows of one length, and bounds the rest as a whole.
typedef struct window {
  footprint footprints[1 + MOST_ROW_LENGTHS];
  bool writes;
  struct window *next;
} window;

typedef struct {
  window *windows;
  int version; // the latest; 0 if the carry is only passed on
  int row_count;
  int64_t rows[MOST_ROW_LENGTHS]; // their lengths in bytes
} carry;

typedef struct {
  const nest *body;
  carry *carries;
  int carry_count, windows, versions;
} survey;

// Whether a few products of it and an int64 can be added up without overflow.
static bool is_moderate(wide factor) { return factor < (wide)1 << 52 && -factor < (wide)1 << 52; }

static bool add_term(footprint *f, term t) {
  for (int i = 0; t.shared && i < f->count; i++) {
    if (f->terms[i].shared != t.shared) continue;
    t.factor += f->terms[i].factor;
    f->terms[i] = f->terms[--f->count];
  }
  if (t.factor == 0) return true;
  if (f->count == MOST_TERMS || !is_moderate(t.factor)) return false;
  f->terms[f->count++] = t;
  return true;
}

// The form of a checked position that follows the turn and cannot wrap round, as when the count is not known. It holds
// only if the check passes, but if that fails then so does the call.
static bool passing_form(affine *form, const survey *s, const affine_term *t) {
  if (t->atom->prim != PRIM_CHECK || !affine_of(form, t->home, t->atom->args[0]) || form->range.low < 0) return false;
  bool follows_turn = false;
  for (const affine_term *part = form->terms; part < form->terms + form->count; part++) {
    if (part->atom->prim == PRIM_CHECK) return false;
    follows_turn |= part->is_index && part->home == s->body;
  }
  return follows_turn && affine_add(form, &(affine){.constant = t->atom->check.origin}, -1);
}

static bool add_form(footprint *f, const survey *s, const affine *form, wide scale) {
  f->constant += form->constant * scale;
  f->wraps |= form->wraps;
  for (const affine_term *t = form->terms; t < form->terms + form->count; t++) {
    affine position;
    if (is_moderate(t->factor * scale) && passing_form(&position, s, t)) {
      if (!add_form(f, s, &position, t->factor * scale)) return false;
      continue;
    }
    const nest *home = t->home;
    while (home && home != s->body) home = home->outer;
    if (!add_term(f, (term){t->factor * scale, t->range.low, t->range.high, home ? NULL : t->atom})) return false;
    if (t->is_index && t->home == s->body && t->factor) f->per_turn += f->terms[--f->count].factor;
  }
  return true;
}

// Offsets for every element: a sum of single numbers and of checked positions, each times a constant.
static bool add_offsets(footprint *f, const survey *s, const nest *where, const node *n, wide scale, int depth) {
  affine form;
  scalar known;
  if (depth == DEEPEST_OFFSETS || !is_moderate(scale)) return false;
  if (n->type.shape.ndim == 0) return affine_of(&form, where, n) && add_form(f, s, &form, scale);
  if (n->prim == PRIM_BROADCAST || n->prim == PRIM_RESHAPE || n->prim == PRIM_LIMIT)
    return add_offsets(f, s, where, n->args[0], scale, depth + 1);
  if (n->prim == PRIM_CHECK) {
    return add_term(f,
                    (term){scale, (wide)n->check.low - n->check.origin, (wide)n->check.high - n->check.origin, NULL});
  }
  if (n->prim != PRIM_APPLY) return false;
  if (n->op == OP_multiply && node_is_uniform(n->args[1], &known)) {
    return add_offsets(f, s, where, n->args[0], scale * scalar_to_int(n->type.dtype, known), depth + 1);
  }
  return n->op == OP_add && n->args[0] != n->args[1] && add_offsets(f, s, where, n->args[0], scale, depth + 1) &&
         add_offsets(f, s, where, n->args[1], scale, depth + 1);
}

static bool exact_footprint(footprint *f, const survey *s, const nest *where, const selection *part, int64_t size) {
  *f = (footprint){.constant = (wide)part->layout.offset * size};
  bool ok = add_term(f, (term){1, 0, size - 1, NULL});
  for (int d = 0; ok && d < part->shape.ndim; d++) {
    if (part->shape.dims[d] <= 1) continue;
    ok = add_term(f, (term){(wide)part->layout.strides[d] * size, 0, part->shape.dims[d] - 1, NULL});
  }
  return ok && (!part->offsets || add_offsets(f, s, where, part->offsets, size, 0));
}

// What is left of x by the nearest multiple of `row`.
static int64_t within_row(int64_t x, int64_t row) { return x - (int64_t)floor_quotient((wide)x + row / 2, row) * row; }

// `row` is in elements.
static bool row_footprint(footprint *f, const survey *s, const nest *where, const selection *part, int64_t size,
                          int64_t row) {
  affine rows = {0}, ends[2];
  if (part->offsets && (!affine_of(&rows, where, part->offsets) || rows.wraps)) return false;
  ends[0] = rows;
  ends[0].constant = 0;
  for (int i = 0; i < rows.count; i++) {
    ends[0].terms[i].factor = within_row(rows.terms[i].factor, row);
    rows.terms[i].factor -= ends[0].terms[i].factor;
  }
  ends[1] = ends[0];
  *f = (footprint){.constant = (wide)part->layout.offset * size};
  bool ok = add_form(f, s, &rows, size);
  for (int d = 0; ok && d < part->shape.ndim; d++) {
    int64_t stride = part->layout.strides[d];
    affine length = {.constant = part->shape.dims[d]};
    if (length.constant <= 1) continue;
    if (stride % row == 0) {
      ok = add_term(f, (term){(wide)stride * size, 0, length.constant - 1, NULL});
      continue;
    }
    if (part->lengths && part->lengths[d]) ok = affine_of(&length, where, part->lengths[d]) && !length.wraps;
    ok = ok && affine_add(&ends[stride > 0], &length, stride) &&
         affine_add(&ends[stride > 0], &(affine){.constant = -1}, stride);
  }
  ok = ok && affine_add(&ends[0], &(affine){0}, 0) && affine_add(&ends[1], &(affine){0}, 0);
  wide low = (wide)ends[0].range.low * size, high = (wide)ends[1].range.high * size + size - 1;
  return ok && !ends[0].wraps && !ends[1].wraps && low <= high && add_term(f, (term){1, low, high, NULL});
}

// `limited` is the value whose lengths say how much of the window exists.
static bool note_window(survey *s, const nest *where, carry *c, const node *n, const node *limited) {
  window *w = ++s->windows <= MOST_WINDOWS ? scratch(window, 1) : NULL;
  selection part = selection_of(n);
  part.lengths = node_extents(limited);
  int64_t size = dtype_size(n->type.dtype);
  if (!w || !exact_footprint(w->footprints, s, where, &part, size)) return false;
  for (int i = 0; i < c->row_count; i++) {
    footprint *f = &w->footprints[1 + i];
    if (c->rows[i] % size || !row_footprint(f, s, where, &part, size, c->rows[i] / size)) *f = w->footprints[0];
  }
  w->writes = n->prim == PRIM_UPDATE;
  w->next = c->windows;
  c->windows = w;
  return true;
}

// ---- Chains of updates ----

typedef struct {
  carry *carry; // NULL for any other value
  int number;
} version;

static version version_of(const version *versions, const node *n) {
  return n->owner ? versions[n->index] : (version){0};
}

static bool is_latest(version v) { return v.carry && v.number == v.carry->version; }

static version next_version(survey *s, carry *c) {
  c->version = ++s->versions;
  return (version){c, c->version};
}

static bool follow_body(survey *s, const nest *where, const program *p, version *versions);

// Gives the versions that a body returns. They must be the latest, and no carry may be returned twice.
static bool follow_inner(survey *s, const nest *where, const node *n, int body, const version *args, version *outputs) {
  const program *p = n->control.bodies[body];
  version *versions = scratch(version, p->nodes.count);
  for (int i = 1; versions && i < n->count; i++) versions[p->inputs.items[i - control_first_input(n)]->index] = args[i];
  if (!versions || !follow_body(s, &(nest){n, where, NULL}, p, versions)) return false;
  uint64_t returned = 0;
  for (int i = 0; i < p->outputs.count; i++) {
    outputs[i] = version_of(versions, p->outputs.items[i]);
    uint64_t bit = outputs[i].carry ? UINT64_C(1) << (outputs[i].carry - s->carries) : 0;
    if (bit && (returned & bit || !is_latest(outputs[i]))) return false;
    returned |= bit;
  }
  return true;
}

static bool follow_loop(survey *s, const nest *where, const node *n, version *args, version *results) {
  for (int i = 1; i <= control_results(n); i++) {
    if (args[i].carry && !is_latest(args[i])) return false;
    if (args[i].carry) args[i] = next_version(s, args[i].carry);
  }
  if (!follow_inner(s, where, n, 0, args, results)) return false;
  for (int i = 0; i < control_results(n); i++) {
    if (results[i].carry != args[1 + i].carry) return false;
  }
  return true;
}

static bool follow_cond(survey *s, const nest *where, const node *n, const version *args, version *results) {
  int before[MOST_CARRIES] = {0};
  bool changed[MOST_CARRIES] = {0};
  version *outputs = scratch(version, control_results(n));
  for (int c = 0; c < s->carry_count; c++) before[c] = s->carries[c].version;
  for (int b = 0; b < n->control.count; b++) {
    if (!outputs || !follow_inner(s, where, n, b, args, b ? outputs : results)) return false;
    for (int i = 0; b && i < control_results(n); i++) {
      if (outputs[i].carry != results[i].carry) return false;
    }
    for (int c = 0; c < s->carry_count; c++) {
      changed[c] |= s->carries[c].version != before[c];
      s->carries[c].version = before[c];
    }
  }
  for (int c = 0; c < s->carry_count; c++) {
    if (changed[c]) next_version(s, &s->carries[c]);
  }
  for (int i = 0; i < control_results(n); i++) {
    if (results[i].carry) results[i] = next_version(s, results[i].carry);
  }
  return true;
}

static bool follow_node(survey *s, const nest *where, const node *n, version *versions) {
  for (int i = 0; i < n->count; i++) {
    const node *arg = n->args[i];
    if (i > 0 && version_of(versions, arg).carry) return false;
    // Only the LIMITs of an overhanging window say how much of it is read.
    carry *beneath = arg->prim == PRIM_GATHER && node_overhangs(arg) ? version_of(versions, arg->args[0]).carry : NULL;
    if (beneath && (n->prim != PRIM_LIMIT || !note_window(s, where, beneath, arg, n))) return false;
  }
  version source = n->count ? version_of(versions, n->args[0]) : (version){0};
  if (!source.carry) return true;
  if (!is_latest(source)) return false;
  if (n->prim == PRIM_GATHER) return node_overhangs(n) || note_window(s, where, source.carry, n, n);
  versions[n->index] = n->prim == PRIM_UPDATE ? next_version(s, source.carry) : source;
  if (n->prim == PRIM_UPDATE) return note_window(s, where, source.carry, n, n->args[1]);
  return n->prim == PRIM_RESHAPE || n->prim == PRIM_BITCAST;
}

static bool follow_body(survey *s, const nest *where, const program *p, version *versions) {
  version **results = scratch(version *, p->nodes.count);
  bool ok = results;
  for (int i = 0; ok && i < p->nodes.count; i++) {
    const node *n = p->nodes.items[i];
    if (n->type.device != DEVICE_CPU) return false;
    if (n->prim == PRIM_RESULT) {
      versions[i] = results[n->args[0]->index][n->position];
    } else if (node_has_bodies(n)) {
      version *args = scratch(version, n->count);
      results[i] = scratch(version, control_results(n));
      for (int k = 0; args && k < n->count; k++) args[k] = version_of(versions, n->args[k]);
      ok = !failed() && !args[0].carry &&
           (n->prim == PRIM_LOOP ? follow_loop(s, where, n, args, results[i])
                                 : follow_cond(s, where, n, args, results[i]));
    } else {
      ok = follow_node(s, where, n, versions);
    }
  }
  return ok;
}

// ---- The pass ----

static void start_carry(carry *c, const value_type *type) {
  int64_t row = dtype_size(type->dtype);
  for (int d = type->shape.ndim - 1; d > 0 && c->row_count < MOST_ROW_LENGTHS; d--) {
    row *= type->shape.dims[d];
    if (type->shape.dims[d] > 1 && row > 0) c->rows[c->row_count++] = row;
  }
}

static bool windows_stay_apart(const carry *c, wide last_turn) {
  for (const window *a = c->windows; a; a = a->next) {
    for (const window *b = a; b; b = b->next) {
      bool apart = !a->writes && !b->writes;
      for (int i = 0; !apart && i <= c->row_count; i++)
        apart = stay_apart(&a->footprints[i], &b->footprints[i], last_turn);
      if (!apart) return false;
    }
  }
  return true;
}

static bool has_independent_turns(const nest *body) {
  const node *loop = body->control;
  const program *p = loop->control.bodies[0];
  int64_t turns = interval_of(body->outer, loop->args[0]).high;
  int changed = 0;
  for (int i = 0; i < p->outputs.count; i++) {
    if (p->outputs.items[i] == p->inputs.items[1 + i]) continue;
    if (p->outputs.items[i]->type.shape.ndim == 0) return false; // such as the flag, or a total
    changed++;
  }
  if (changed == 0 || changed > MOST_CARRIES || turns < 2 || node_must_run(loop)) return false;
  survey s = {body, .carries = scratch(carry, changed)};
  version *versions = scratch(version, p->nodes.count);
  carry **carries = scratch(carry *, p->outputs.count);
  for (int i = 0; i < p->outputs.count && !failed(); i++) {
    const node *input = p->inputs.items[1 + i];
    if (p->outputs.items[i] == input) continue;
    start_carry(carries[i] = &s.carries[s.carry_count++], &input->type);
    versions[input->index] = next_version(&s, carries[i]);
  }
  bool independent = !failed() && follow_body(&s, body, p, versions);
  for (int i = 0; independent && i < p->outputs.count; i++) {
    version last = version_of(versions, p->outputs.items[i]);
    if (!carries[i]) continue;
    independent = last.carry == carries[i] && is_latest(last) &&
                  windows_stay_apart(carries[i], (turns < MOST_TURNS ? turns : MOST_TURNS) - 1);
  }
  return independent;
}

static void mark_loops(const nest *where, const program *p) {
  for (int i = 0; i < p->nodes.count && !failed(); i++) {
    node *n = p->nodes.items[i];
    nest inner = {n, where, NULL};
    if (n->prim == PRIM_LOOP) n->control.independent = has_independent_turns(&inner);
    for (int b = 0; node_has_bodies(n) && b < n->control.count; b++) mark_loops(&inner, n->control.bodies[b]);
  }
}

program *mark_independent_loops(const program *p) {
  mark_loops(&(nest){0}, p);
  return failed() ? NULL : program_retain((program *)p);
}
