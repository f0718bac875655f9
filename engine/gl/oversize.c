// Rewrites launches that tiling alone cannot fit to the device as several that it can, with temporaries between them.
#include "gl/launch.h"

#include "base/memory.h"

#include <string.h>

// A launch with code and operands of its own.
typedef struct {
  launch launch;
  kernel kernel;
  instruction code[LOOPING_MAX_LENGTH];
  operand operands[KERNEL_MAX_OPERANDS];
} draft;

static draft *draft_from(const launch *l) {
  draft *d = mem_alloc(sizeof *d);
  if (!d) return NULL;
  d->launch = *l;
  d->launch.kernel = &d->kernel;
  d->launch.operands = d->operands;
  d->kernel = *l->kernel;
  d->kernel.code = memcpy(d->code, l->kernel->code, (size_t)l->kernel->length * sizeof *d->code);
  memcpy(d->operands, l->operands, (size_t)l->kernel->operand_count * sizeof *d->operands);
  return d;
}

static bool record_map(batch *b, const instruction *code, int length, operand *operands, const shape *space) {
  kernel k = kernel_describe(code, length);
  launch l = {.kernel = &k, .space = *space, .operands = operands};
  launch_normalise(&l, 0);
  return launch_record(b, &l, BEST_LAYOUT);
}

// The points at which an instruction has a value.
static shape space_of(const launch *l, const instruction *i) {
  shape space = l->space;
  if (i->per_row) space.ndim = l->kept;
  return space;
}

static bool make_temporary(batch *b, operand *o, const shape *space, dtype t) {
  layout in_order = layout_row_major(space);
  *o = (operand){.buffer = batch_temporary(b, shape_size(space) * dtype_size(t))};
  memcpy(o->layout.strides, in_order.strides, (size_t)space->ndim * sizeof *in_order.strides);
  return o->buffer;
}

// ---- Staging ----

static bool record_copy(batch *b, const operand *to, const operand *from, const shape *space, dtype t) {
  const instruction code[] = {{K_LOAD, .dtype = t}, {K_STORE, .dtype = t, .slot = 1}};
  return record_map(b, code, 2, (operand[]){*from, *to}, space);
}

// Copies the staged loads in or the staged stores out.
static bool move_staged(batch *b, const launch *l, draft *d, const bool *staged, bool stores) {
  for (const instruction *i = d->code; i < d->code + d->kernel.length; i++) {
    if (!instruction_owns_operand(i) || !staged[i->slot]) continue;
    shape space = space_of(l, i);
    operand *own = &l->operands[i->slot], *temporary = &d->operands[i->slot];
    if (!stores && !make_temporary(b, temporary, &space, i->dtype)) return false;
    if (stores != (i->code == K_STORE)) continue;
    if (!record_copy(b, stores ? own : temporary, stores ? temporary : own, &space, i->dtype)) return false;
  }
  return true;
}

bool record_staged(batch *b, const launch *l, const bool *staged) {
  draft *d = draft_from(l);
  bool recorded = d && move_staged(b, l, d, staged, false) && launch_record(b, &d->launch, BEST_LAYOUT) &&
                  move_staged(b, l, d, staged, true);
  mem_free(d);
  return recorded;
}

// ---- Gathers from large tables ----

// Keeps only the last instruction and what it depends on.
static void prune(draft *d, int length, const operand *operands) {
  bool needed[KERNEL_MAX_LENGTH] = {0};
  uint16_t moved_to[KERNEL_MAX_LENGTH], kept = 0, slots = 0;
  needed[length - 1] = true;
  for (int n = length - 1; n >= 0; n--) {
    for (int a = 0; needed[n] && a < instruction_arity(&d->code[n]); a++) needed[d->code[n].args[a]] = true;
  }
  for (int n = 0; n < length; n++) {
    if (!needed[n]) continue;
    instruction i = d->code[n];
    for (int a = 0; a < instruction_arity(&i); a++) i.args[a] = moved_to[i.args[a]];
    if (instruction_has_operand(&i)) {
      d->operands[slots] = operands[i.slot];
      i.slot = slots++;
    }
    moved_to[n] = kept;
    d->code[kept++] = i;
  }
  d->kernel = kernel_describe(d->code, kept);
}

// Stores the argument of the gather at code[n], whose operand in `l` is where it goes.
static bool record_argument(batch *b, const launch *l, int n) {
  draft *d = draft_from(l);
  if (!d) return false;
  d->code[n].code = K_STORE;
  d->code[n].dtype = d->code[d->code[n].args[0]].dtype;
  prune(d, n + 1, l->operands);
  if (d->kernel.form == FORM_MAP) {
    d->launch.space = space_of(l, &l->kernel->code[n]);
    d->launch.kept = d->launch.space.ndim;
    for (int i = 0; i < d->kernel.length; i++) d->code[i].per_row = false;
  }
  bool recorded = launch_record(b, &d->launch, BEST_LAYOUT);
  mem_free(d);
  return recorded;
}

// Each pass keeps the results so far, and adds those whose address falls in its window.
static bool record_passes(batch *b, const operand *results, const operand *table, const operand *offsets,
                          const shape *space, dtype t, dtype offset_type) {
  enum { ADDRESS, OFFSET, SIZE, ZERO, WINDOW, BEFORE, AFTER };
  const dtype u = VG_UINT64;
  const instruction code[] = {
      {K_INDEX, .dtype = VG_INT64, .slot = ADDRESS},
      {K_LOAD, .dtype = offset_type, .slot = OFFSET},
      {K_CAST, .dtype = VG_INT64, .args = {1}},
      {K_APPLY, OP_add, VG_INT64, .args = {0, 2}},
      {K_CAST, .dtype = u, .args = {3}},
      {K_SCALAR, .dtype = u, .slot = SIZE},
      {K_APPLY, OP_less, VG_BOOL, .args = {4, 5}},
      {K_SCALAR, .dtype = VG_INT64, .slot = ZERO},
      {K_APPLY, OP_where, VG_INT64, .args = {6, 3, 7}},
      {K_GATHER, .dtype = t, .slot = WINDOW, .args = {8}},
      {K_LOAD, .dtype = t, .slot = BEFORE},
      {K_APPLY, OP_where, t, .args = {6, 9, 10}},
      {K_STORE, .dtype = t, .slot = AFTER, .args = {11}},
  };
  int64_t bytes = (int64_t)table->buffer->bytes, step = b->can->block / b->can->alignment * b->can->alignment;
  for (int64_t start = 0; start < bytes; start += step) {
    copy view = {.storage = copy_of(table->buffer)->storage, .start = start};
    buffer part = {.bytes = (size_t)smaller(step, bytes - start), .remote = &view.remote};
    operand operands[] = {[ADDRESS] = {.layout = table->layout},
                          [OFFSET] = *offsets,
                          [SIZE] = {.value.int64 = (int64_t)part.bytes / dtype_size(t)},
                          [WINDOW] = {.buffer = &part},
                          [BEFORE] = *results,
                          [AFTER] = *results};
    operands[ADDRESS].layout.offset -= start / dtype_size(t);
    if (!record_map(b, code, sizeof code / sizeof *code, operands, space)) return false;
  }
  return true;
}

bool record_gathering_apart(batch *b, const launch *l, int n) {
  const instruction *gather = &l->kernel->code[n];
  dtype offset_type = l->kernel->code[gather->args[0]].dtype;
  shape space = space_of(l, gather);
  operand offsets, results;
  if (!make_temporary(b, &offsets, &space, offset_type) || !make_temporary(b, &results, &space, gather->dtype))
    return false;
  draft *d = draft_from(l);
  if (!d) return false;
  d->operands[gather->slot] = offsets;
  bool recorded = record_argument(b, &d->launch, n) &&
                  record_passes(b, &results, &l->operands[gather->slot], &offsets, &space, gather->dtype, offset_type);
  d->operands[gather->slot] = results;
  d->code[n].code = K_LOAD;
  d->code[n].args[0] = 0;
  recorded = recorded && launch_record(b, &d->launch, BEST_LAYOUT);
  mem_free(d);
  return recorded;
}
