#include "transform/checkpoints.h"

enum { TURN_BITS = 30, ROOM_IN_A_STACK = 1 << 22 };

static int64_t count_slots(int bits) { return 1 + (int64_t)(TURN_BITS / bits) * ((1 << bits) - 1); }

// Long digits take fewer passes, and more room.
static int choose_bits(int64_t largest_carry) {
  int bits = TURN_BITS / 3;
  while (bits > 1 && (TURN_BITS % bits || largest_carry > ROOM_IN_A_STACK / count_slots(bits))) bits--;
  return bits;
}

// What a 1 in the place of the last digit that is not 0 is worth. Sets `slot` too.
static node *last_place(const checkpoints *c, node *turn, node **slot) {
  int64_t highest = (1 << c->bits) - 1;
  node *worth = ir_integer(VG_INT32, 1);
  *slot = ir_integer(VG_INT32, 0);
  for (int place = TURN_BITS / c->bits - 1; place >= 0; place--) {
    node *shifted = ir_binary(OP_right_shift, turn, ir_integer(VG_INT32, (int64_t)place * c->bits));
    node *digit = ir_binary(OP_bitwise_and, shifted, ir_integer(VG_INT32, highest));
    node *is_set = ir_with_number(OP_greater, digit, 0);
    worth = ir_apply(OP_where, is_set, ir_integer(VG_INT32, (int64_t)1 << (place * c->bits)), worth);
    *slot = ir_apply(OP_where, is_set, ir_with_number(OP_add, digit, (double)(place * highest)), *slot);
  }
  return worth;
}

static const value_type *carry_type(const checkpoints *c, int i) {
  return &c->loop->control.bodies[0]->inputs.items[i]->type;
}

node *checkpoints_begin(checkpoints *c, const tape *t, const node *loop, node *turns) {
  *c = (checkpoints){.loop = loop, .linear = t->episodes[loop->index]->args};
  c->args = scratch(node *, loop->count);
  c->stacks = scratch(node *, loop->count);
  int64_t largest = 0;
  for (int i = 1; i < loop->count && !failed(); i++) {
    if (c->linear[i]) continue;
    c->args[i] = replayed(&t->known, loop->args[i]);
    int64_t size = i <= control_results(loop) ? shape_size(&carry_type(c, i)->shape) : 0;
    largest = size > largest ? size : largest;
  }
  c->bits = choose_bits(largest);
  for (int i = 1; i <= control_results(loop) && !failed(); i++) {
    if (c->linear[i]) continue;
    const value_type *carry = carry_type(c, i);
    shape rows = {2, {count_slots(c->bits), shape_size(&carry->shape)}};
    value_type type = {carry->dtype, .device = carry->device, .shape = rows};
    if (shape_valid(&rows)) c->stacks[i] = stack_write(ir_empty(&type), ir_integer(VG_INT32, 0), c->args[i]);
  }
  return ir_check(turns, VG_INT64, &(range_check){.purpose = CHECK_FITS, .high = (1 << TURN_BITS) - 1});
}

// Runs the turns from `from` up to `to`. Returns whether it goes on, and then each carry and its stack.
static node **run_again(const checkpoints *c, node *const *stacks, node *from, node *to) {
  int carries = control_results(c->loop);
  node **inputs = scratch(node *, c->loop->count), **carried = scratch(node *, c->loop->count), *slot;
  last_place(c, from, &slot);
  for (int i = 1; i < c->loop->count && !failed(); i++) {
    inputs[i] = c->args[i];
    if (!stacks[i]) continue;
    selection entry = stack_entry(stacks[i], &carry_type(c, i)->shape, slot);
    inputs[i] = ir_gather(stacks[i], &entry);
  }
  node *going = ir_binary(OP_less, from, to);
  loop_builder loop;
  if (failed() || !loop_begin(&loop)) return NULL;
  loop_carry(&loop, going, NULL);
  for (int i = 1; i <= carries; i++) {
    if (!stacks[i]) continue;
    inputs[i] = loop_carry(&loop, inputs[i], carry_type(c, i));
    carried[i] = loop_carry(&loop, stacks[i], NULL);
  }
  node *turn = ir_binary(OP_add, from, ir_cast(loop.index, VG_INT32)), *following = ir_with_number(OP_add, turn, 1);
  inputs[0] = ir_cast(turn, VG_INT64);
  node **next = tape_record_body(&(tape){0}, c->loop, inputs, c->linear);
  last_place(c, following, &slot);
  loop_next(&loop, ir_binary(OP_less, following, to));
  for (int i = 1; next && i <= carries; i++) {
    if (!stacks[i]) continue;
    loop_next(&loop, next[i - 1]);
    loop_next(&loop, stack_write(carried[i], slot, next[i - 1]));
  }
  return loop_end(&loop, ir_integer(VG_INT64, REPLAYED));
}

node **checkpoints_recall(const checkpoints *c, loop_builder *backward, node *turn) {
  node **stacks = scratch(node *, c->loop->count), **inputs = scratch(node *, c->loop->count), *slot;
  if (failed()) return NULL;
  for (int i = 1; i < c->loop->count; i++) stacks[i] = c->stacks[i] ? loop_carry(backward, c->stacks[i], NULL) : NULL;
  node *to = ir_cast(turn, VG_INT32), *after = ir_with_number(OP_add, to, 1);
  node *nearest = ir_binary(OP_subtract, after, last_place(c, after, &slot));
  node *from = ir_apply(OP_where, ir_with_number(OP_greater, backward->index, 0), nearest, ir_integer(VG_INT32, 0));
  node **results = run_again(c, stacks, from, to);
  if (!results) return NULL;
  inputs[0] = turn;
  for (int i = 1; i < c->loop->count; i++) {
    inputs[i] = stacks[i] ? *++results : c->args[i];
    if (stacks[i]) loop_next(backward, *++results);
  }
  return inputs;
}
