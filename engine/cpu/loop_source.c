// Walks a loop's plan as the executor would (run/execute.c), but writes C for each step instead of running it.
// At the head of a loop, and where branches meet, each value must be in the same storage on every path: its "home".
#include "cpu/loop_memory.h"

#include "base/memory.h"
#include "base/settings.h"
#include "base/stack.h"
#include "cpu/emit.h"
#include "cpu/launch.h"
#include "ir/control.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum {
  MOST_INSTRUCTIONS = 6000, // in one function; the compiler's time grows faster than they do
  STACK_FOR_LOCALS = 64 << 10,
  WORK_BETWEEN_LOOKS = 1 << 22, // at the interrupt flag
};

typedef struct {
  text out;
  loop_memory memory;
  compiled_loop *loop;
  loop_preparer *preparer;
  bool is_shared;       // among threads, so nothing inside it need be
  bool declined;        // it has a step that cannot be compiled
  bool rounds_by_sums;  // some code relies on the order of its additions
  bool has_running_sum; // the compiler makes vectors of one if it may reorder sums, but spoils the order of others
  int instructions, loops;
} loop_writer;

// A plan that is being walked.
typedef struct {
  const plan *plan;
  held *slots;
} walk;

static bool going_on(const loop_writer *w) { return !w->declined && !failed(); }

// The slot as seen from the place's own element 0.
static held peek(const walk *at, const place *where) {
  held h = at->slots[where->slot];
  h.start += where->layout.offset * dtype_size(where->dtype);
  return h;
}

static phrase number_at(held h, dtype t) { return phrase_of("*(%s *)(%s)", dtypes[t].c_type, memory_address(h).chars); }
static phrase number_in(const walk *at, const place *where) { return number_at(peek(at, where), where->dtype); }

static void drop_dying(loop_writer *w, const walk *at, const step *s) {
  for (int i = s->first_dying; i != NO_SLOT; i = at->plan->slots[i].next_dying)
    memory_release(&w->memory, &at->slots[i]);
}

// ---- Outside steps ----

static void open_call(loop_writer *w, outside_step added) {
  compiled_loop *c = w->loop;
  if (!list_reserve(c->outside, c->outside_capacity, c->outside_count + 1)) return;
  text_format(&w->out, "if (!frame->call(frame, %d, (void *[]){", c->outside_count);
  c->outside[c->outside_count++] = added;
}

static void close_call(loop_writer *w) { text_add(&w->out, "})) return NATIVE_CALL_FAILED;\n"); }

// A copy of a single number is passed, so that its variable can stay in a register.
static void pass_number(loop_writer *w, dtype t, phrase number) {
  text_format(&w->out, "&(%s){%s}, ", dtypes[t].c_type, number.chars);
}

static void call_library(loop_writer *w, const walk *at, step *s) {
  open_call(w, (outside_step){.step = s});
  for (int i = 0; i < s->input_count; i++) text_format(&w->out, "%s, ", memory_address(peek(at, s->inputs[i])).chars);
  text_add(&w->out, memory_address(peek(at, s->results[0])).chars);
  close_call(w);
}

// ---- Kernels ----

// The most points at which a kernel is inline; 0 if it never is.
//
// An inline kernel with vectors costs the compiler up to a tenth of a second each time that it appears, whereas equal
// outside kernels share their code. So once the function is long, only the tiniest go on being inline.
static int64_t most_points_inline(const loop_writer *w, const launch *l, const reduction_order *order) {
  enum { LONG_FUNCTION = 32 << 10, TINY_KERNEL = 16 };
  if (l->kernel->loops || (order->chunk && !l->limits[order->chunk_axis])) return 0;
  int64_t most =
      w->is_shared || l->kernel->scatters ? INT64_MAX : ((int64_t)2 * WORK_OF_A_THREAD - 1) / l->kernel->cost;
  if (w->out.length > LONG_FUNCTION && most > TINY_KERNEL) most = TINY_KERNEL;
  return order->chunk && most > order->chunk ? order->chunk : most; // a row of one chunk is like one of none
}

static void note_instructions(loop_writer *w, const kernel *k) {
  w->declined |= (w->instructions += k->length) > MOST_INSTRUCTIONS;
  for (const instruction *i = k->code; i < k->code + k->length; i++) {
    bool truncates = i->code == K_CAST && is_float(operand_dtype(k, i)) && !is_float(i->dtype);
    w->rounds_by_sums |= truncates || instruction_is_dear(i) || is_half(i->dtype);
  }
}

static void write_inline(loop_writer *w, kernel_site *site, const reduction_order *order) {
  const launch *l = site->launch;
  compiled_loop *c = w->loop;
  loop_nest *n = mem_alloc(nest_bytes(l));
  if (n && list_reserve(c->checks, c->check_capacity, c->check_count + l->kernel->check_count + 1)) {
    site->first_check = c->check_count;
    for (int i = 0; i < l->kernel->check_count; i++) c->checks[c->check_count++] = l->checks[i];
    nest_make(n, l, order, true);
    size_t scratch_bytes = emit_kernel_inline(&w->out, n, site, &w->memory.stack_left);
    if (scratch_bytes > c->scratch_bytes) c->scratch_bytes = scratch_bytes;
    note_instructions(w, l->kernel);
  }
  mem_free(n);
}

// The one axis of a vector, or of a few side by side, whose length is known only at run time; or else -1.
static int ragged_axis(const launch *l) {
  enum { MOST_VECTORS = 16 };
  int found = -1;
  for (int d = 0; d < l->space.ndim; d++) {
    if (l->limits[d] && shape_size(&l->space) / l->space.dims[d] <= MOST_VECTORS) found = d;
  }
  return found;
}

// A range of a long array may well be short, as a sparse matrix's row is, so its kernel is written both ways.
static void write_launch(loop_writer *w, kernel_site *site, outside_step outside) {
  const launch *l = site->launch;
  const kernel *k = l->kernel;
  reduction_order order = order_for(l);
  int64_t most = most_points_inline(w, l, &order), points = shape_size(&l->space);
  order.chunk = 0;
  if (points <= most) {
    write_inline(w, site, &order);
    return;
  }
  int axis = ragged_axis(l);
  if (axis >= 0 && most > 0) {
    text_format(&w->out, "if (%s <= %" PRId64 ") ", site->lengths[l->limits[axis] - 1].chars,
                most / (points / l->space.dims[axis]));
    write_inline(w, site, &order);
    text_add(&w->out, "else ");
  }
  open_call(w, outside);
  for (const instruction *i = k->code; i < k->code + k->length; i++) {
    if (!instruction_owns_operand(i)) continue;
    const char *address = site->addresses[i->slot].chars;
    text_format(&w->out, "[%d] = ", i->slot);
    if (i->code == K_SCALAR) pass_number(w, i->dtype, phrase_of("*(%s *)(%s)", dtypes[i->dtype].c_type, address));
    if (i->code != K_SCALAR) text_format(&w->out, "%s, ", address);
  }
  for (int i = 0; i < outside.length_count; i++) {
    text_format(&w->out, "[%d] = ", k->operand_count + i);
    pass_number(w, VG_INT64, site->lengths[i]);
  }
  close_call(w);
}

static held shifted(loop_writer *w, const walk *at, held h, const place *shift, dtype t) {
  int before = h.shift;
  h.shift = ++w->memory.shifts;
  text_format(&w->memory.declarations, "int64_t w%d;\n", h.shift);
  text_format(&w->out, "w%d = (int64_t)%s * %d + %s;\n", h.shift, number_in(at, shift).chars, dtype_size(t),
              before ? phrase_of("w%d", before).chars : "0");
  return h;
}

static void count_copy(loop_writer *w, size_t bytes) {
  if (bytes > MOST_BYTES_OF_A_LOCAL) text_format(&w->out, "frame->bytes_copied += %zu;\n", bytes);
}

// Whole numbers that are known become part of the code. Floats gain little from that, and change more often.
static void write_kernel(loop_writer *w, const walk *at, step *s) {
  fused *f = s->kernel.fused;
  int count = f->kernel.operand_count;
  phrase *phrases = mem_new(phrase, count + f->length_count);
  const scalar *known[KERNEL_MAX_OPERANDS];
  for (int i = 0; phrases && i < count; i++) {
    const binding *b = &f->bindings[i];
    bool is_known = b->is_scalar && b->source->is_known && !is_inexact(b->source->dtype);
    known[i] = is_known ? &b->source->known : NULL;
    phrases[i] = phrase_of("0");
    if (!b->source) continue;
    held h = at->slots[b->source->slot];
    h.start += b->offset * dtype_size(b->source->dtype);
    phrases[i] = memory_address(b->shift ? shifted(w, at, h, b->shift, b->source->dtype) : h);
  }
  for (int i = 0; phrases && i < f->length_count; i++) {
    int variable = ++w->memory.shifts;
    text_format(&w->out, "const int64_t w%d = %s;\n", variable, number_in(at, f->lengths[i]).chars);
    phrases[count + i] = phrase_of("w%d", variable);
  }
  kernel_site site = {&f->launch, phrases, known, .lengths = phrases + count};
  if (phrases) write_launch(w, &site, (outside_step){s, &f->launch, f->length_count});
  if (s->kernel.copies) count_copy(w, place_bytes(s->results[0]));
  mem_free(phrases);
}

// A complex array is its parts along one more axis.
static launch *copying_launch(loop_writer *w, const place *from) {
  struct {
    launch launch;
    kernel kernel;
    instruction code[2];
    operand operands[2];
  } *made = arena_alloc(&w->loop->memory, 1, sizeof *made);
  if (!made) return NULL;
  dtype t = part_dtype(from->dtype);
  shape space = from->shape;
  made->operands[0].layout = from->layout;
  if (is_complex(from->dtype) && !(w->declined |= space.ndim == MAX_DIMS)) {
    for (int d = 0; d < space.ndim; d++) made->operands[0].layout.strides[d] *= 2;
    made->operands[0].layout.strides[space.ndim] = 1;
    space.dims[space.ndim++] = 2;
  }
  made->operands[1].layout = layout_row_major(&space);
  made->code[0] = (instruction){K_LOAD, .dtype = t};
  made->code[1] = (instruction){K_STORE, .dtype = t, .slot = 1};
  made->kernel = kernel_describe(made->code, 2);
  made->launch = (launch){.kernel = &made->kernel, .space = space, .operands = made->operands};
  launch_normalise(&made->launch, 0);
  return &made->launch;
}

// `from` gives the strides of the source. The target is row-major.
static void write_copy(loop_writer *w, held target, held source, const place *from) {
  launch *l = shape_size(&from->shape) ? copying_launch(w, from) : NULL;
  const phrase addresses[] = {memory_address(source), memory_address(target)};
  if (l) write_launch(w, &(kernel_site){l, addresses, .known = (const scalar *[2]){0}}, (outside_step){.launch = l});
}

// Takes over `source`.
static held duplicate(loop_writer *w, held source, const place *from, bool may_be_local) {
  held copy = memory_allocate(&w->memory, from->dtype, place_bytes(from), may_be_local);
  write_copy(w, copy, source, from);
  count_copy(w, place_bytes(from));
  memory_release(&w->memory, &source);
  return copy;
}

static void allocate_results(loop_writer *w, const walk *at, const step *s) {
  for (int i = 0; i < s->result_count; i++) {
    const place *result = s->results[i];
    int spare = s->kind == STEP_KERNEL && s->kernel.spares ? s->kernel.spares[i] : NO_SLOT;
    size_t bytes = place_bytes(result);
    bool reuses =
        spare != NO_SLOT && bytes > MOST_BYTES_OF_A_LOCAL && memory_is_whole(&w->memory, at->slots[spare], bytes);
    at->slots[result->slot] =
        reuses ? memory_retain(&w->memory, at->slots[spare]) : memory_allocate(&w->memory, result->dtype, bytes, true);
  }
}

static void write_take_over(loop_writer *w, const walk *at, const step *s) {
  const place *from = s->inputs[0];
  held source = memory_retain(&w->memory, peek(at, from));
  drop_dying(w, at, s);
  bool can_keep = layout_is_row_major(&from->layout, &from->shape) && memory_is_unique(&w->memory, source);
  if (s->kind == STEP_ALIGN) can_keep = !source.shift && source.start % WIDEST_ELEMENT == 0;
  w->loop->widens |= s->kind == STEP_ALIGN;
  at->slots[s->results[0]->slot] = can_keep ? source : duplicate(w, source, from, s->kind == STEP_CLAIM);
}

// ---- Homes ----

static bool is_at(held value, held home) {
  return value.storage == home.storage && value.start == home.start && value.shift == home.shift;
}

static bool is_in_a_home(held value, int count, const held *homes) {
  bool is_in = false;
  for (int i = 0; i < count; i++) is_in |= value.storage == homes[i].storage;
  return is_in;
}

// Takes over a row-major value, and gives it a storage that is all its own.
static held make_home(loop_writer *w, held value, const place *like) {
  return memory_is_whole(&w->memory, value, place_bytes(like)) ? value : duplicate(w, value, like, true);
}

static void exchange(loop_writer *w, int count, held *values, int first, int second) {
  storage *storages = w->memory.storages;
  w->memory.moved_fixed |= storages[first].is_fixed || storages[second].is_fixed;
  text_format(&w->out, "{ char *other = m%d; m%d = m%d; m%d = other; }\n", first, first, second, second);
  int holders = storages[first].holders;
  storages[first].holders = storages[second].holders;
  storages[second].holders = holders;
  for (held *h = values; h < values + count; h++) {
    h->storage = h->storage == first ? second : h->storage == second ? first : h->storage;
  }
}

// Takes over the values, and leaves each in its home. Nothing else holds the homes, though one value may be in
// another's, so first each is made to stand alone.
static void go_home(loop_writer *w, int count, held *values, const held *homes, const place *const *like) {
  loop_memory *m = &w->memory;
  for (int i = 0; i < count && going_on(w); i++) {
    if (is_at(values[i], homes[i])) continue;
    bool is_local = m->storages[homes[i].storage].is_local;
    bool can_exchange = !m->storages[values[i].storage].is_local && memory_is_whole(m, values[i], place_bytes(like[i]));
    bool stays = is_local ? !is_in_a_home(values[i], count, homes) : can_exchange;
    if (!stays) values[i] = duplicate(w, values[i], like[i], is_local);
  }
  for (int i = 0; i < count && going_on(w); i++) {
    if (is_at(values[i], homes[i])) continue;
    if (!m->storages[homes[i].storage].is_local) {
      exchange(w, count, values, values[i].storage, homes[i].storage);
      continue;
    }
    write_copy(w, memory_retain(m, homes[i]), values[i], like[i]);
    memory_release(m, &values[i]);
  }
}

// ---- Branches and loops ----

static void write_step(loop_writer *w, const walk *at, step *s);

// Takes over `inputs`, and gives one reference for each output.
static void write_plan(loop_writer *w, const plan *p, const held *inputs, held *outputs) {
  walk at = {p, mem_new(held, p->slot_count + 1)};
  if (!at.slots || !stack_check()) {
    mem_free(at.slots);
    return;
  }
  for (int i = 0; i < p->slot_count; i++) {
    const slot_record *record = &p->slots[i];
    at.slots[i] = i < p->input_count ? inputs[i] : (held){.storage = NOTHING_HELD};
    if (i < p->input_count && record->last_use < 0) memory_release(&w->memory, &at.slots[i]);
    if (!record->is_constant) continue;
    size_t bytes = record->value.buffer->bytes;
    at.slots[i] = memory_adopt_constant(&w->memory, record->value, bytes % 8 ? VG_UINT8 : VG_UINT64, bytes);
  }
  for (int i = 0; i < p->step_count && going_on(w); i++) {
    write_step(w, &at, &p->steps[i]);
    if (going_on(w)) drop_dying(w, &at, &p->steps[i]);
  }
  for (int i = 0; i < p->output_count && going_on(w); i++)
    outputs[i] = memory_retain(&w->memory, peek(&at, p->outputs[i]));
  for (int i = 0; i < p->slot_count && going_on(w); i++) memory_release(&w->memory, &at.slots[i]);
  mem_free(at.slots);
}

// Three lists, each as long as the step's inputs and results together.
static held *room_for_lists(const step *s) { return mem_new(held, (size_t)3 * (s->input_count + s->result_count)); }

// Such lists, of which the first starts with the step's inputs.
static held *hand_over(loop_writer *w, const walk *at, const step *s) {
  held *values = room_for_lists(s);
  for (int i = 0; values && i < s->input_count; i++) values[i] = memory_retain(&w->memory, peek(at, s->inputs[i]));
  if (values) drop_dying(w, at, s);
  return values;
}

static void write_branches(loop_writer *w, const step *s, const held *inputs, held *homes, held *outputs) {
  loop_memory *m = &w->memory;
  int count = m->count, *holders = mem_new(int, count);
  for (int i = 0; holders && i < count; i++) holders[i] = m->storages[i].holders;
  for (int b = 0; holders && b < s->control.count && going_on(w); b++) {
    for (int i = 0; i < m->count; i++) m->storages[i].holders = i < count ? holders[i] : 0;
    text_format(&w->out, "%s: {\n", b ? phrase_of("case %d", b).chars : "default");
    write_plan(w, s->control.bodies[b], inputs, b ? outputs : homes);
    for (int i = 0; b == 0 && i < s->result_count && going_on(w); i++) homes[i] = make_home(w, homes[i], s->results[i]);
    if (b) go_home(w, s->result_count, outputs, homes, s->results);
    text_add(&w->out, "} break;\n");
  }
  mem_free(holders);
}

static void write_cond(loop_writer *w, const walk *at, const step *s) {
  text_format(&w->out, "switch (%s) {\n", number_in(at, s->inputs[0]).chars);
  held *values = hand_over(w, at, s);
  if (!values) return;
  held *homes = values + s->input_count;
  memory_release(&w->memory, &values[0]);
  write_branches(w, s, values + 1, homes, homes + s->result_count);
  text_add(&w->out, "}\n");
  for (int i = 0; i < s->result_count; i++) at->slots[s->results[i]->slot] = homes[i];
  mem_free(values);
}

bool loop_keeps_carry(const step *loop, int carry) {
  const plan *body = loop->control.bodies[0];
  const place *output = body->outputs[carry];
  return output->slot == 1 + carry && output->layout.offset == 0;
}

static bool has_loops(const plan *p) {
  for (const step *s = p->steps; s < p->steps + p->step_count; s++) {
    if (s->kind == STEP_LOOP) return true;
    for (int b = 0; s->kind == STEP_COND && b < s->control.count; b++) {
      if (has_loops(s->control.bodies[b])) return true;
    }
  }
  return false;
}

// `values` has the homes of the carries and then the captures, from 1. Those that a turn may change are its own.
static void write_turn(loop_writer *w, const step *s, int number, held *values) {
  loop_memory *m = &w->memory;
  held *inputs = values + s->input_count, *outputs = inputs + s->input_count;
  inputs[0] = memory_allocate(m, VG_INT64, sizeof(int64_t), true);
  text_format(&w->out, "m%d[0] = turn%d;\n", inputs[0].storage, number);
  for (int i = 1; i < s->input_count && going_on(w); i++) {
    bool is_lent = i > s->result_count || loop_keeps_carry(s, i - 1);
    inputs[i] = is_lent ? memory_retain(m, values[i]) : values[i];
  }
  if (going_on(w)) write_plan(w, s->control.bodies[0], inputs, outputs);
  if (going_on(w)) go_home(w, s->result_count, outputs, values + 1, s->results);
  for (int i = 0; i < s->result_count && going_on(w); i++) {
    if (loop_keeps_carry(s, i)) memory_release(m, &outputs[i]);
  }
}

// An innermost loop looks at the interrupt flag between strips of turns, so that a strip can become vectors.
static void write_turns(loop_writer *w, const step *s, held *values, const char *first, const char *count) {
  const plan *body = s->control.bodies[0];
  int number = ++w->loops;
  int64_t strip = has_loops(body) ? 1 : (int64_t)fmax(1, WORK_BETWEEN_LOOKS / (plan_work(body, 1) + 1));
  phrase going = number_at(values[1], VG_BOOL);
  const place *turns = s->inputs[0];
  bool is_brief = number > 1 && turns->is_known && turns->known.int64 <= strip;
  text_format(&w->out, "for (int64_t turn%d = %s, count%d = %s; turn%d < count%d && %s;) {\n", number, first, number,
              count, number, number, going.chars);
  w->has_running_sum |= strip > 1 && s->control.has_running_sum;
  if (is_brief) {
    text_format(&w->out, "const int64_t end%d = count%d;\n", number, number);
  } else {
    text_add(&w->out, "if (*frame->stop) return NATIVE_INTERRUPTED;\n");
    text_format(&w->out, "const int64_t end%d = count%d - turn%d > %" PRId64 " ? turn%d + %" PRId64 " : count%d;\n",
                number, number, number, strip, number, strip, number);
  }
  if (strip > 1) {
    text_format(&w->out, "for (; turn%d < end%d && %s; turn%d++) {\n", number, number,
                loop_keeps_carry(s, 0) ? "1" : going.chars, number);
  }
  write_turn(w, s, number, values);
  text_format(&w->out, "%s\n%s}\n", strip > 1 ? "}" : phrase_of("turn%d++;", number).chars, is_brief ? "break;\n" : "");
}

static bool is_worth_threads(const loop_writer *w, const step *s) {
  return s->control.independent && !w->is_shared && step_work(s, LIKELY_TURNS) >= 4.0 * WORK_OF_A_THREAD;
}

static void write_loop(loop_writer *w, const walk *at, step *s) {
  const place *turns = s->inputs[0];
  phrase count = turns->is_known ? spell_literal(VG_INT64, turns->known) : number_in(at, turns);
  held *values = hand_over(w, at, s);
  if (!values) return;
  for (int i = 0; i < s->result_count && going_on(w); i++) {
    if (!loop_keeps_carry(s, i)) values[1 + i] = make_home(w, values[1 + i], s->results[i]);
  }
  if (is_worth_threads(w, s) && w->preparer->inner(w->preparer, s)) {
    open_call(w, (outside_step){.step = s});
    for (int i = 0; i < s->input_count; i++) text_format(&w->out, "%s, ", memory_address(values[i]).chars);
    close_call(w);
  } else {
    write_turns(w, s, values, "0", count.chars);
  }
  for (int i = 0; i < s->input_count && going_on(w); i++) {
    if (i >= 1 && i <= s->result_count) at->slots[s->results[i - 1]->slot] = values[i];
    if (i < 1 || i > s->result_count) memory_release(&w->memory, &values[i]);
  }
  mem_free(values);
}

static void write_step(loop_writer *w, const walk *at, step *s) {
  w->declined |= s->device != DEVICE_CPU || s->kind == STEP_PRINT;
  if (s->allocates) allocate_results(w, at, s);
  if (!going_on(w)) return;
  switch (s->kind) {
  case STEP_ALLOCATE: break;
  case STEP_CLAIM:
  case STEP_ALIGN: write_take_over(w, at, s); break;
  case STEP_WINDOW:
    at->slots[s->results[0]->slot] =
        shifted(w, at, memory_retain(&w->memory, peek(at, s->inputs[0])), s->inputs[1], s->inputs[0]->dtype);
    break;
  case STEP_KERNEL: write_kernel(w, at, s); break;
  case STEP_COND: write_cond(w, at, s); break;
  case STEP_LOOP: write_loop(w, at, s); break;
  default: call_library(w, at, s);
  }
}

// ---- The whole function ----

static void write_root(loop_writer *w, const step *s) {
  loop_memory *m = &w->memory;
  held *values = room_for_lists(s);
  for (int i = 1; values && i < s->input_count; i++) {
    const place *input = s->inputs[i];
    bool changes = i <= s->result_count && !loop_keeps_carry(s, i - 1), is_fixed = changes && w->is_shared;
    size_t bytes = layout_is_row_major(&input->layout, &input->shape) ? place_bytes(input) : 0;
    values[i] = memory_adopt(m, i, input->dtype, bytes, !changes, !is_fixed);
    w->declined |= input->device != DEVICE_CPU;
    if (!failed()) m->storages[values[i].storage].is_fixed = is_fixed;
  }
  if (values && going_on(w)) write_turns(w, s, values, "from[0]", "to[0]");
  for (int i = 1; m->storages && i <= s->result_count && going_on(w); i++) {
    const storage *home = &m->storages[values[i].storage];
    if (home->is_borrowed) continue;
    if (!home->is_local) text_format(&w->out, "frame->memory[%d] = m%d;\n", i, values[i].storage);
    if (home->is_local)
      text_format(&w->out, "__builtin_memcpy(frame->memory[%d], m%d, %zu);\n", i, values[i].storage, home->bytes);
  }
  mem_free(values);
}

// The work of the products that are sure to run, and whose sizes are known.
static double product_work(const plan *p) {
  double work = 0;
  for (const step *s = p->steps; s < p->steps + p->step_count; s++) {
    if (s->kind == STEP_MATMUL && s->input_count == 2) work += step_work(s, 1);
    if (step_has_bodies(s) && s->control.count == 1) work += s->control.sure_turns * product_work(s->control.bodies[0]);
  }
  return work;
}

// A scan over a network's layers would gain no time, and would hold all its temporaries at once.
static bool is_bound_by_products(const step *loop) {
  enum { WORK_FOR_EACH_STEP = 1 << 18 };
  const plan *body = loop->control.bodies[0];
  return !loop->control.independent && product_work(body) > (double)WORK_FOR_EACH_STEP * body->step_count;
}

compiled_loop *loop_write(text *source, step *loop, loop_preparer *preparer) {
  if (is_bound_by_products(loop)) return NULL;
  compiled_loop *c = mem_new(compiled_loop, 1);
  if (!c) return NULL;
  const plan *body = loop->control.bodies[0];
  loop_writer w = {.memory = {c, loop->input_count, .stack_left = STACK_FOR_LOCALS}, .loop = c, .preparer = preparer};
  c->turn_work = plan_work(body, LIKELY_TURNS) + 1;
  w.is_shared = loop->control.independent && loop_keeps_carry(loop, 0);
  write_root(&w, loop);
  c->is_parallel = w.is_shared && !w.memory.moved_fixed;
  bool written = going_on(&w) && text_string(&w.memory.declarations) && text_string(&w.out);
  if (written) {
    emit_heading(source, body->fastmath,
                 w.has_running_sum && !w.rounds_by_sums ? "associative-math,no-signed-zeros" : NULL);
    text_format(source, "%s%sreturn NATIVE_DONE;\n}\n", w.memory.declarations.chars, w.out.chars);
  }
  text_free(&w.out);
  text_free(&w.memory.declarations);
  mem_free(w.memory.storages);
  if (written && text_string(source)) return c;
  loop_free(c);
  return NULL;
}
