// Grows regions from seeds, and keeps those that pay.
//
// A seed is an axis of a large loop's carry, of a large product, or of a reduction of a large value. The region first
// grows forward: each later node that uses a member joins if the cut passes through it, and the first that cannot join
// ends the region. It then grows backward, over the nodes that only members use before its end. So no path leaves a
// region and comes back, and one loop in the place of its last member can stand for it.
//
// Every choice depends on shapes alone. All the attempts on a program share a budget in proportion to its size.
#include "optimise/regions.h"

#include "transform/replay.h"

#include <math.h>
#include <stdlib.h>

// Sizes that suit any core of the last ten years, in bytes unless they say otherwise.
enum {
  CACHE_BYTES = 1 << 20,       // what a core's own cache can be trusted to hold
  NEAREST_LINES = 256,         // of a loop's carries, that the nearest cache can hold beside what the loop reads
  SPILLED_BYTES = 4 << 20,     // an input this large is slow to read twice
  BLOCK_BYTES = 256 << 10,     // a block that is passed over a few times
  LOOP_BLOCK_BYTES = 16 << 10, // a block that every turn of a loop passes over
  NARROWEST = 16,              // elements that a node should have to itself, for the sake of vectors
  SHORTEST_RUN = 64,           // elements in a row of a block that is cut across rows: at least
  GOOD_RUN = 256,              // and, for the sake of prefetching, by choice
  DEAR_ELEMENT = 16,           // operations on an element that outweigh fetching it from memory
  FEWEST_ROWS = 64,            // of a block's product, to repay packing the other operand
  SHARED_WORK = 1 << 19,       // operations that repay waking the threads
  SHARED_WORK_AWAKE = 1 << 17, // and that repay sharing inside a loop, which keeps them awake
  SHARED_WIDTH = 1 << 15,      // elements from which a node is shared among threads even without blocks
  ENOUGH_BLOCKS = 8,           // to take the place of that
  OPERATIONS_PER_COPY = 2,     // that a loop must do for each element that its blocks copy in and out
  MOST_RESULTS = 2,            // of a region with no loop in it
  BUDGET_PER_NODE = 32,
};

typedef struct {
  int uses, last_use; // an output is used after every node
  int overwritten_at; // the first node that may write to its memory, or 0
  int claims, wanted; // how many of the uses are by members that want one block of it, and along which axis
  int attempt;        // that those two belong to
  int inside;         // how many of the uses are by members
  int64_t origin;     // the size of the largest stored member that it is computed from
  uint32_t tried;     // its axes that have been in a region that did not pay
} facts;

typedef struct {
  const program *program;
  const nest *where;
  bool wants_threads; // no loop around it is shared among them
  node_plan *plans;
  facts *facts;
  int64_t *budget;
  int attempt;
  // The region being grown.
  node **members;
  int count, last, horizon;
  int64_t length;
  block_cost cost;
  bool has_loop, in_place; // whether its seed's carries stay in place where they can
} finder;

static node_plan *plan_of(const finder *f, const node *n) { return &f->plans[n->index]; }
static double bytes_of(const node *n) { return (double)node_size(n) * dtype_size(n->type.dtype); }

// Members of earlier regions are whole again by the time that this one runs.
static bool is_member(const finder *f, const node *n) {
  return n->owner && plan_of(f, n)->role != ROLE_OUTSIDE && f->facts[n->index].attempt == f->attempt;
}

static int cut_axis(const finder *f, const node *n) {
  return is_member(f, n) && plan_of(f, n)->role == ROLE_CUT ? plan_of(f, n)->axis : UNCUT;
}

static void add_member(finder *f, node *n, role part, int axis) {
  facts *known = &f->facts[n->index];
  *plan_of(f, n) = (node_plan){.role = part, .axis = axis};
  known->attempt = f->attempt;
  known->inside = 0;
  f->members[f->count++] = n;
  if (n->index > f->last) f->last = n->index;
  if (known->last_use > f->horizon) f->horizon = known->last_use;
}

static int64_t nodes_in(const node *n) {
  int64_t count = 1;
  for (int b = 0; node_has_bodies(n) && b < n->control.count; b++) {
    const program *body = n->control.bodies[b];
    for (int i = 0; i < body->nodes.count; i++) count += nodes_in(body->nodes.items[i]);
  }
  return count;
}

// ---- Joining ----

static bool divides(const finder *f, const node *n, int axis) {
  return axis == UNCUT || n->type.shape.dims[axis] % f->length == 0;
}

static bool join_as(finder *f, node *n, role part, int axis, const int from[3]) {
  for (int i = 0; i < n->count; i++) {
    bool reads_anywhere = n->prim == PRIM_GATHER && i == 0 && !is_member(f, n->args[0]);
    if (!reads_anywhere && !divides(f, n->args[i], from[i])) return false;
    if (is_member(f, n->args[i]) && (from[i] == UNCUT || cut_axis(f, n->args[i]) != from[i])) return false;
  }
  block_cost cost = f->cost;
  if (!cost_add(&cost, n, from, 1)) return false;
  f->cost = cost;
  add_member(f, n, part, axis);
  return true;
}

static bool join_cut(finder *f, node *n, int axis) {
  int from[3];
  return divides(f, n, axis) && axis_passes(f->where, n, axis, from) && join_as(f, n, ROLE_CUT, axis, from);
}

static bool join_summed(finder *f, node *n) {
  int last = n->type.shape.ndim - 1, axis = n->prim == PRIM_MATMUL ? last : cut_axis(f, n->args[0]);
  bool sums = n->prim == PRIM_REDUCE && (n->op == REDUCE_SUM || n->op == REDUCE_QUICK_SUM) && axis != UNCUT &&
              n->axes >> axis & 1;
  bool is_small = bytes_of(n) <= BLOCK_BYTES / 2.0;
  for (int i = 0; i < n->count; i++) is_small &= value_is_ordinary(n->args[i]);
  return (sums || n->prim == PRIM_MATMUL) && is_small && join_as(f, n, ROLE_SUMMED, axis, (int[3]){axis, last - 1});
}

static node *result_after(const finder *f, const node *control, int nth) {
  int index = control->index + 1 + nth;
  node *n = index < f->program->nodes.count ? f->program->nodes.items[index] : NULL;
  return n && n->prim == PRIM_RESULT && n->args[0] == control ? n : NULL;
}

// `results` has an axis, or UNCUT, for each.
static bool join_control(finder *f, node *n, const int *results, bool in_place) {
  int *arguments = scratch(int, n->count), found = 0;
  while (result_after(f, n, found)) found++;
  if (!arguments || n->control.independent || found != f->facts[n->index].uses || found != control_results(n))
    return false;
  for (int i = 0; i < n->count; i++) {
    arguments[i] = cut_axis(f, n->args[i]);
    if (is_member(f, n->args[i]) && arguments[i] == UNCUT) return false;
  }
  *f->budget -= nodes_in(n);
  control_cut *cut = cut_control(f->where, n, arguments, results, in_place);
  if (!cut || cut->length < 2 || (f->length && cut->length % f->length)) return false;
  if (cut->cost.work < OPERATIONS_PER_COPY * cut->cost.copied) return false;
  if (cut->cost.may_fail && n->index < f->last) return false; // it would fail later than it did
  if (!f->length) f->length = cut->length;
  cost_merge(&f->cost, &cut->cost);
  f->has_loop |= n->prim == PRIM_LOOP;
  add_member(f, n, ROLE_CONTROL, UNCUT);
  plan_of(f, n)->cut = cut;
  for (int i = 0; i < found; i++) {
    node *result = result_after(f, n, i);
    int axis = cut->bodies->result_axis[result->position];
    add_member(f, result,
               cut->bodies->in_place[result->position] ? ROLE_IN_PLACE
               : axis == UNCUT                         ? ROLE_SAME
                                                       : ROLE_CUT,
               axis);
  }
  return true;
}

static int *open_results(const node *control) {
  int *results = scratch(int, control_results(control));
  for (int i = 0; results && i < control_results(control); i++) results[i] = UNCUT;
  return results;
}

static bool join_user(finder *f, node *n) {
  if (node_has_bodies(n)) {
    const int *results = open_results(n);
    return results && join_control(f, n, results, false);
  }
  // Blocks would copy an array that is now updated where it lies.
  if (n->prim == PRIM_UPDATE && !is_member(f, n->args[0]) && !n->args[0]->formula) return false;
  for (int d = 0; d < n->type.shape.ndim; d++) {
    if (join_cut(f, n, d)) return true;
  }
  return n->count > 0 && join_summed(f, n);
}

static void grow_forward(finder *f) {
  for (int i = f->last + 1; i <= f->horizon && i < f->program->nodes.count && --*f->budget > 0; i++) {
    node *n = f->program->nodes.items[i];
    if (is_member(f, n)) continue;
    bool uses_member = false;
    for (int k = 0; k < n->count; k++) uses_member |= is_member(f, n->args[k]);
    if (uses_member && !join_user(f, n)) return;
    if (uses_member) continue;
    // What stays outside runs ahead of the region, which must not change what is printed or which error comes first.
    if (f->cost.may_fail) *f->budget -= nodes_in(n);
    if (node_must_run(n) || (f->cost.may_fail && node_may_fail(n))) return;
  }
}

// A loop is worth having even if its results are wanted again after the region.
static int uses_that_matter(const finder *f, const node *n) {
  int uses = 0;
  if (n->prim != PRIM_RESULT || f->facts[n->index].last_use <= f->last) return f->facts[n->index].uses;
  for (int i = n->index + 1; i <= f->last; i++, --*f->budget) {
    for (int k = 0; k < f->program->nodes.items[i]->count; k++) uses += f->program->nodes.items[i]->args[k] == n;
  }
  return uses;
}

static bool is_claimed(const finder *f, const node *n) {
  const facts *known = &f->facts[n->index];
  return known->attempt == f->attempt && known->claims > 0 && known->claims == uses_that_matter(f, n);
}

static void pull_control(finder *f, node *control) {
  int *results = open_results(control);
  for (int i = 0; results && result_after(f, control, i); i++) {
    const node *result = result_after(f, control, i);
    if (f->facts[result->index].uses == 0) continue;
    if (!is_claimed(f, result)) return;
    results[result->position] = f->facts[result->index].wanted;
  }
  if (results) join_control(f, control, results, false);
}

// A member wants one block of `n`, which joins once all its users do.
static void claim(finder *f, node *n, int axis) {
  if (axis == UNCUT || !n->owner || n->prim == PRIM_INPUT || plan_of(f, n)->role != ROLE_OUTSIDE) return;
  facts *known = &f->facts[n->index];
  if (known->attempt != f->attempt) known->claims = 0;
  known->attempt = f->attempt;
  if (known->claims == 0) known->wanted = axis;
  known->claims += known->wanted == axis;
  if (!is_claimed(f, n)) return;
  if (n->prim == PRIM_RESULT) {
    pull_control(f, n->args[0]);
  } else {
    join_cut(f, n, axis);
  }
}

static void grow_backward(finder *f) {
  for (int m = 0; m < f->count && --*f->budget > 0; m++) {
    const node *n = f->members[m];
    const node_plan *plan = plan_of(f, n);
    int from[3] = {plan->axis, plan->axis - 1};
    if (n->prim == PRIM_LOOP) {
      for (int i = 0; i < control_results(n); i++) claim(f, n->args[1 + i], plan->cut->bodies->result_axis[i]);
    } else if (n->prim != PRIM_COND && n->prim != PRIM_RESULT) {
      if (plan->role == ROLE_CUT) axis_passes(f->where, n, plan->axis, from);
      for (int i = 0; i < n->count; i++) claim(f, n->args[i], from[i]);
    }
  }
}

// ---- Judging ----

static int by_index(const void *a, const void *b) { return (*(node *const *)a)->index - (*(node *const *)b)->index; }

static bool is_fusable(const node *n) { return node_family(n) == FAMILY_VIEW || node_family(n) == FAMILY_POINTWISE; }

// A view, or a formula that is larger than what it is made from, would cost more to store than to compute.
static void choose_exports(finder *f) {
  for (int m = 0; m < f->count; m++) {
    const node *n = f->members[m];
    facts *known = &f->facts[n->index];
    known->origin = is_fusable(n) ? 0 : node_size(n);
    for (int i = 0; i < n->count; i++) {
      if (!is_member(f, n->args[i])) continue;
      facts *theirs = &f->facts[n->args[i]->index];
      theirs->inside++;
      if (is_fusable(n) && theirs->origin > known->origin) known->origin = theirs->origin;
    }
  }
  for (int m = f->count - 1; m >= 0; m--) {
    const node *n = f->members[m];
    const facts *known = &f->facts[n->index];
    if (known->inside == known->uses && plan_of(f, n)->role != ROLE_IN_PLACE) continue;
    bool is_light =
        node_family(n) == FAMILY_VIEW ? node_size(n) >= node_size(n->args[0]) : node_size(n) > known->origin;
    plan_of(f, n)->redone = is_light;
    plan_of(f, n)->exported = !is_light;
    for (int i = 0; is_light && i < n->count; i++) {
      if (is_member(f, n->args[i])) f->facts[n->args[i]->index].inside = -1;
    }
  }
}

// Members run later than they did. One that read an array before it was updated would then make the update copy it.
static bool reads_too_late(const finder *f, const node *n) {
  for (int i = 0; i < n->count; i++) {
    const node *base = view_base(n->args[i]);
    int at = base->owner && !is_member(f, base) ? f->facts[base->index].overwritten_at : 0;
    if (at > n->index && at < f->last && !is_member(f, f->program->nodes.items[at])) return true;
  }
  return false;
}

static bool is_updated(const node *control, int carry) {
  return control->prim == PRIM_LOOP && control->control.bodies[0]->outputs.items[carry]->prim == PRIM_UPDATE;
}

typedef struct {
  double spared, copied; // bytes of products that now never exist whole; and of those that the blocks must copy out
  double input;          // bytes of the largest input
  double reread;         // bytes of the largest stored value, if two members read it
  double streamed;       // bytes of carries that could have been updated in place, and that the blocks only copy out
  int results;
  bool sums;
} savings;

static bool find_savings(finder *f, savings *s) {
  const node *largest = NULL;
  for (int m = 0; m < f->count; m++) {
    const node *n = f->members[m];
    const node_plan *plan = plan_of(f, n);
    if (reads_too_late(f, n)) return false;
    s->sums |= plan->role == ROLE_SUMMED;
    s->results += plan->exported;
    if (n->prim == PRIM_RESULT && plan->role == ROLE_CUT && plan->exported && is_updated(n->args[0], n->position))
      s->streamed += bytes_of(n);
    if (n->prim == PRIM_MATMUL && plan->role == ROLE_CUT) {
      *(plan->exported ? &s->copied : &s->spared) += bytes_of(n);
      cost_keep(&f->cost, n, plan->axis);
    }
    for (int i = 0; i < n->count && node_family(n) != FAMILY_VIEW; i++) {
      const node *base = view_base(n->args[i]);
      if (base->formula || (is_member(f, base) && is_fusable(base))) continue;
      if (!is_member(f, base)) s->input = fmax(s->input, bytes_of(base));
      if (base == largest) s->reread = bytes_of(base);
      if (!largest || bytes_of(base) > bytes_of(largest)) largest = base;
    }
  }
  if (largest && s->reread < bytes_of(largest)) s->reread = 0;
  return true;
}

// The divisor of `length` that is nearest to `aim`, if one is near enough; or else `aim`, which leaves a short block.
static int64_t nearby_divisor(int64_t length, int64_t aim, int64_t fewest) {
  enum { FARTHEST = 4096 };
  for (int64_t away = 0; away <= aim && away < FARTHEST; away++) {
    if (2 * (aim + away) <= length && length % (aim + away) == 0) return aim + away;
    if (2 * away <= aim && 4 * (aim - away) >= 3 * fewest && length % (aim - away) == 0) return aim - away;
  }
  return aim;
}

// In units; 0 if no size pays.
static int64_t choose_block(const finder *f, double bytes) {
  const block_cost *cost = &f->cost;
  double length = (double)f->length, width = cost->work / cost->steps;
  double fewest = fmax(1, length * fmax(NARROWEST / width, 4 * cost->repeated / cost->work));
  if (cost->run) fewest = fmax(fewest, length * SHORTEST_RUN / (double)cost->run);
  if (cost->rows) fewest = fmax(fewest, length * FEWEST_ROWS / cost->rows);
  if (ceil(fewest) * (width >= SHARED_WIDTH || cost->rows ? ENOUGH_BLOCKS : 2) > length) return 0;
  double fits = length * (f->has_loop ? LOOP_BLOCK_BYTES : BLOCK_BYTES) / bytes;
  double aim = fmax(ceil(fewest), floor(fmin(fits, length / ENOUGH_BLOCKS)));
  if (cost->run) aim = fmax(aim, floor(fmin(length * GOOD_RUN / (double)cost->run, length / 2)));
  return nearby_divisor(f->length, (int64_t)aim, (int64_t)ceil(fewest));
}

static int64_t block_if_it_pays(finder *f) {
  savings s = {0};
  if (!find_savings(f, &s) || f->cost.steps == 0) return 0;
  bool is_shared = f->wants_threads && f->cost.work >= (f->where->control ? SHARED_WORK_AWAKE : SHARED_WORK);
  bool loops = f->has_loop && (is_shared || f->cost.bytes > CACHE_BYTES || f->cost.lines > NEAREST_LINES);
  // Light work that streams through long rows is quicker than the same on parts of them, even with threads.
  bool streams = f->in_place && f->cost.run && f->cost.bytes > SPILLED_BYTES;
  if (streams && f->cost.work < DEAR_ELEMENT * (double)f->cost.largest) return 0;
  // Sparing less than must be read anyway does not repay making the products smaller.
  bool keeps_products = s.spared - s.copied >= fmax(CACHE_BYTES, s.input);
  bool reads_once = s.sums && s.reread >= SPILLED_BYTES;
  // A region is compiled whole. A gradient's are long and many, and would take far longer than their kernels do.
  if (!loops && (!(keeps_products || reads_once) || s.results > MOST_RESULTS)) return 0;
  int64_t block = choose_block(f, f->cost.bytes + (f->has_loop ? 0 : s.reread));
  return s.streamed * (double)block / (double)f->length > CACHE_BYTES ? 0 : block;
}

// ---- Seeds ----

static bool plant(finder *f, node *seed, int carry, int axis) {
  if (seed->prim != PRIM_LOOP) {
    f->length = seed->type.shape.dims[axis];
    return f->length > 1 && join_cut(f, seed, axis);
  }
  int *results = open_results(seed);
  if (results) results[carry] = axis;
  return results && join_control(f, seed, results, f->in_place);
}

static bool try_region(finder *f, node *seed, int carry, int axis) {
  f->attempt++;
  f->count = f->last = f->horizon = 0;
  f->length = 0;
  f->cost = (block_cost){0};
  f->has_loop = false;
  if (!plant(f, seed, carry, axis)) return false;
  grow_forward(f);
  grow_backward(f);
  qsort(f->members, (size_t)f->count, sizeof(node *), by_index);
  choose_exports(f);
  int64_t block = block_if_it_pays(f);
  region *found = block ? scratch(region, 1) : NULL;
  if (found) *found = (region){scratch(node *, f->count), f->count, f->length, block};
  for (int m = 0; m < f->count && !failed(); m++) {
    node_plan *plan = plan_of(f, f->members[m]);
    if (found) found->members[m] = f->members[m];
    if (!found && plan->role == ROLE_CUT) f->facts[f->members[m]->index].tried |= 1U << plan->axis;
    if (!found) *plan = (node_plan){0};
  }
  f->plans[f->last].ends = found;
  return found;
}

// Outer axes come first: their blocks are contiguous.
static bool try_seed(finder *f, node *n) {
  const node *model = n;
  int carry = 0;
  if (n->prim == PRIM_LOOP) {
    for (int i = 1; i < control_results(n); i++) {
      if (node_size(n->args[1 + i]) > node_size(n->args[1 + carry])) carry = i;
    }
    model = n->args[1 + carry];
    if (node_size(model) < SHORTEST_RUN) return false;
  } else if (n->prim == PRIM_MATMUL || n->prim == PRIM_REDUCE) {
    bool is_large = n->prim == PRIM_MATMUL && bytes_of(n) >= CACHE_BYTES / 2.0;
    for (int i = 0; i < n->count; i++) is_large |= bytes_of(n->args[i]) >= SPILLED_BYTES;
    if (!is_large) return false;
  } else {
    return false;
  }
  for (int d = 0; d < model->type.shape.ndim; d++) {
    if (*f->budget <= 0 || failed()) break;
    f->in_place = false;
    if (!(f->facts[n->index].tried >> d & 1) && try_region(f, n, carry, d)) return true;
    f->in_place = true;
    if (is_updated(n, carry) && try_region(f, n, carry, d)) return true;
  }
  return false;
}

static void gather_facts(facts *all, const program *p) {
  for (int i = 0; i <= p->nodes.count; i++) {
    const node *n = i < p->nodes.count ? p->nodes.items[i] : NULL;
    for (int k = 0; k < (n ? n->count : p->outputs.count); k++) {
      const node *used = n ? n->args[k] : p->outputs.items[k], *base = view_base(used);
      if (!used->owner) continue;
      all[used->index].uses++;
      all[used->index].last_use = i;
      bool writes = n && ((n->prim == PRIM_UPDATE && k == 0) || (n->prim == PRIM_LOOP && k <= control_results(n)));
      if (writes && base->owner && node_size(base) > 1 && !all[base->index].overwritten_at)
        all[base->index].overwritten_at = i;
    }
  }
}

static bool plan_program(block_plan *plan, finder f) {
  int count = f.program->nodes.count;
  plan->nodes = f.plans = scratch(node_plan, count);
  f.facts = scratch(facts, count);
  f.members = scratch(node *, count);
  if (failed()) return false;
  gather_facts(f.facts, f.program);
  for (int i = 0; i < count && !failed(); i++) {
    if (!try_seed(&f, f.program->nodes.items[i])) continue;
    plan->has_regions = true;
    i = f.last;
  }
  for (int i = 0; i < count && !failed(); i++) {
    const node *n = f.program->nodes.items[i];
    if (!node_has_bodies(n) || f.plans[i].role != ROLE_OUTSIDE) continue;
    block_plan *bodies = scratch(block_plan, n->control.count);
    finder inner = {NULL, &(nest){n, f.where, NULL}, f.wants_threads && !n->control.independent, .budget = f.budget};
    for (int b = 0; bodies && b < n->control.count; b++) {
      inner.program = n->control.bodies[b];
      if (!plan_program(&bodies[b], inner) || !bodies[b].has_regions) continue;
      f.plans[i].bodies = bodies;
      plan->has_regions = true;
    }
  }
  return !failed();
}

bool plan_blocks(block_plan *plan, const program *p) {
  int64_t budget = 0;
  for (int i = 0; i < p->nodes.count; i++) budget += BUDGET_PER_NODE * nodes_in(p->nodes.items[i]);
  *plan = (block_plan){0};
  return plan_program(plan, (finder){p, &(nest){0}, true, .budget = &budget});
}
