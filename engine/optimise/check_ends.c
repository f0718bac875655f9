// Range checks leave innermost loops whose bounds are known only at run time.
//
// A value that is `first + slope * index` is in range on every turn if it is on the first and the last. Those two are
// tested before the loop, which then runs as a copy without the check; or, if any test fails, as it was, so that the
// error is that of the first bad turn. Tests also keep every value on the way small enough to be exact in its dtype.
#include "optimise/rewrite.h"

#include "base/settings.h"

#include <math.h>

// A loop with more work than this in a turn would not notice the checks, and is not worth compiling twice.
enum { MOST_NODES = 400, LARGEST_VALUE = 64 };
#define LARGEST_START (INT64_C(1) << 32)
#define LARGEST_REACH 0x1p52

typedef struct {
  node *first; // an int64 outside the loop; NULL if the value is not a line
  int64_t slope;
  double reach; // no value is larger in size
  node *holds;  // the tests that all this rests on, or NULL for none
} line;

static node *integer(int64_t value) { return ir_integer(VG_INT64, value); }
static node *both(node *a, node *b) { return a && b && a != b ? ir_binary(OP_logical_and, a, b) : a ? a : b; }

static node *value_at(const line *l, node *index) {
  node *gained = l->slope == 1 ? index : ir_binary(OP_multiply, index, integer(l->slope));
  return l->slope ? ir_binary(OP_add, l->first, gained) : l->first;
}

static void require_within(line *l, node *last_index, int64_t low, int64_t high) {
  node *last = value_at(l, last_index), *lowest = l->slope < 0 ? last : l->first;
  node *highest = l->slope < 0 ? l->first : last;
  if (-l->reach < (double)low) l->holds = both(l->holds, ir_binary(OP_greater_equal, lowest, integer(low)));
  if (l->reach > (double)high) l->holds = both(l->holds, ir_binary(OP_less_equal, highest, integer(high)));
  l->reach = fmin(l->reach, fmax(fabs((double)low), fabs((double)high)));
}

static bool can_be_line(const node *n) {
  dtype t = n->type.dtype;
  bool is_number = t == VG_FLOAT64 || (!is_inexact(t) && t != VG_BOOL && t != VG_UINT64);
  return is_number && n->type.shape.ndim == 0 && n->type.device == DEVICE_CPU;
}

// `outside` is the node in the loop's own program, and `value` what it has become.
static line constant_line(const nest *where, const node *outside, node *value) {
  if (!can_be_line(outside)) return (line){0};
  interval range = interval_of(where, outside);
  line l = {ir_cast(value, VG_INT64), 0, fmax(fabs((double)range.low), fabs((double)range.high)), NULL};
  if (interval_within(range, -LARGEST_START, LARGEST_START)) return l;
  if (!outside->owner) return (line){0};
  if (outside->type.dtype == VG_FLOAT64) l.holds = ir_binary(OP_equal, ir_cast(l.first, VG_FLOAT64), value);
  require_within(&l, integer(0), -LARGEST_START, LARGEST_START);
  return l;
}

static line line_of(const line *lines, node *n) { return n->owner ? lines[n->index] : constant_line(NULL, n, n); }

static line scaled(line l, int64_t factor) {
  return (line){ir_binary(OP_multiply, l.first, integer(factor)), l.slope * factor, l.reach * fabs((double)factor),
                l.holds};
}

static line applied_line(const line *lines, const node *n) {
  line a = line_of(lines, n->args[0]), b = line_of(lines, n->args[n->count - 1]);
  if (!a.first || !b.first) return (line){0};
  if (n->op == OP_negative) return scaled(a, -1);
  if (n->op == OP_add || n->op == OP_subtract) {
    int64_t slope = n->op == OP_add ? a.slope + b.slope : a.slope - b.slope;
    return (line){ir_binary(n->op, a.first, b.first), slope, a.reach + b.reach, both(a.holds, b.holds)};
  }
  for (int k = 0; n->op == OP_multiply && k < 2; k++) {
    interval factor = n->args[k]->owner ? (interval){0, 1} : interval_of(NULL, n->args[k]);
    if (factor.low == factor.high) return scaled(k ? a : b, factor.low);
  }
  return (line){0};
}

static line derived_line(const line *lines, const node *n, node *last_index) {
  line l = n->prim == PRIM_APPLY ? applied_line(lines, n) : line_of(lines, n->args[0]);
  if (!l.first || l.reach > LARGEST_REACH) return (line){0};
  if (n->prim == PRIM_CHECK) { // positions that count from the end are left to the checked loop
    require_within(&l, last_index, n->check.wrap && n->check.low < 0 ? 0 : n->check.low, n->check.high);
    l.first = ir_binary(OP_subtract, l.first, integer(n->check.origin));
    l.reach += fabs((double)n->check.origin);
  }
  dtype t = n->type.dtype;
  if (dtype_size(t) < 8) require_within(&l, last_index, dtype_lowest(t), (int64_t)dtype_highest(t));
  return l;
}

// Fills in a line for each node of the body. Returns whether all the checks that are lines pass; NULL if there are
// none.
static node *test_ends(const rewriter *r, const node *loop, line *lines) {
  const program *body = loop->control.bodies[0];
  node *count = replayed(&r->replay, loop->args[0]), *last_index = ir_binary(OP_subtract, count, integer(1));
  node *passes = NULL;
  line *index = &lines[body->inputs.items[0]->index];
  *index = (line){integer(0), 1, (double)LARGEST_START, NULL};
  for (int i = body->arity; i < body->inputs.count; i++) {
    lines[body->inputs.items[i]->index] = constant_line(&r->nest, loop->args[i], replayed(&r->replay, loop->args[i]));
  }
  bool any = false;
  for (int i = 0; i < body->nodes.count && !failed(); i++) {
    const node *n = body->nodes.items[i];
    if (!can_be_line(n) || (n->prim != PRIM_APPLY && n->prim != PRIM_CAST && n->prim != PRIM_CHECK)) continue;
    lines[i] = derived_line(lines, n, last_index);
    if (n->prim != PRIM_CHECK || !lines[i].first) continue;
    passes = both(passes, lines[i].holds);
    any = true;
  }
  if (!any) return NULL;
  // With a count of 0 or less the last index may be anything, and either copy does nothing.
  return both(passes, ir_binary(OP_less_equal, count, integer(LARGEST_START)));
}

static bool is_light(const program *body) {
  bool light = body->nodes.count <= MOST_NODES;
  for (int i = 0; light && i < body->nodes.count; i++) {
    const node *n = body->nodes.items[i];
    bool holds_array = n->prim == PRIM_INPUT || n->prim == PRIM_RESULT || node_family(n) == FAMILY_VIEW;
    int64_t work = holds_array ? 0 : node_size(n->prim == PRIM_UPDATE ? n->args[1] : n);
    light = n->prim != PRIM_LOOP && n->type.device == DEVICE_CPU && work <= LARGEST_VALUE;
    for (int b = 0; light && node_has_bodies(n) && b < n->control.count; b++) light = is_light(n->control.bodies[b]);
  }
  return light;
}

static bool may_gain(const node *loop) {
  const program *body = loop->control.bodies[0];
  bool checks = false;
  for (int i = 0; i < body->nodes.count; i++) {
    checks |= body->nodes.items[i]->prim == PRIM_CHECK && can_be_line(body->nodes.items[i]);
  }
  return checks && can_be_line(loop->args[0]) && interval_of(NULL, loop->args[0]).low <= LARGEST_START &&
         is_light(body);
}

// The notes, in the copy without checks, are its lines.
static bool rewrite_checks(rewriter *r, node *n) {
  const line *known = n->prim == PRIM_CHECK ? r->notes : NULL;
  if (known && known[n->index].first) {
    node *index = replayed(&r->replay, r->replay.source->inputs.items[0]);
    return (r->replay.values[n->index] = ir_cast(value_at(&known[n->index], index), n->type.dtype));
  }
  line *lines = n->prim == PRIM_LOOP && may_gain(n) ? scratch(line, n->control.bodies[0]->nodes.count) : NULL;
  node *passes = lines ? test_ends(r, n, lines) : NULL;
  if (!passes) return false;
  program *copies[2] = {0};
  for (int unchecked = 0; unchecked < 2 && !failed() && trace_begin(TRACE_BODY); unchecked++) {
    rewriter inner;
    node **args = replayed_args(&r->replay, n);
    bool entered = rewrite_enter(&inner, r, n, 0, NULL);
    inner.notes = unchecked ? lines : NULL;
    copies[unchecked] = trace_finish(control_results(n), entered ? rewrite_loop(&inner, args) : NULL);
  }
  r->replay.results[n->index] = all_results(ir_cond(ir_cast(passes, VG_INT32), 2, copies));
  return true;
}

program *check_before_loops(const program *p) {
  return has_room_to_nest(p) ? rewrite_if_any_loop(p, may_gain, rewrite_checks) : program_retain((program *)p);
}
