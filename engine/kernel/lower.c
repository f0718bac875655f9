#include "kernel/lower.h"

#include "base/settings.h"

#include <string.h>

// Which element of a value a point of the kernel's space wants: along the value's axis d, the one at
// start + step * (the point's position along `axis`), or just `start` where the axis is NO_AXIS.
enum { NO_AXIS = -1 };
typedef struct {
  struct {
    int axis;
    int64_t start, step;
  } along[MAX_DIMS];
  bool per_row;
} index_map;

typedef struct {
  fused *result;
  const vertex *root;
  shape space;
  instruction code[KERNEL_MAX_LENGTH];
  operand operands[KERNEL_MAX_OPERANDS];
  binding bindings[KERNEL_MAX_OPERANDS];
  range_check checks[KERNEL_MAX_LENGTH / 2];
  int length, operand_count, check_count;
} lowering;

static int emit(lowering *l, instruction i) {
  for (int at = 0; at < l->length; at++) {
    if (memcmp(&l->code[at], &i, sizeof i) == 0) return at;
  }
  l->code[l->length] = i;
  return l->length++;
}

static layout map_layout(const index_map *map, const layout *source, int ndim) {
  layout mapped = {.offset = source->offset};
  for (int d = 0; d < ndim; d++) {
    mapped.offset += map->along[d].start * source->strides[d];
    if (map->along[d].axis != NO_AXIS) mapped.strides[map->along[d].axis] += map->along[d].step * source->strides[d];
  }
  return mapped;
}

static bool same_place(const place *a, const place *b) { return a == b || (a && b && a->slot == b->slot); }

// Emits an instruction that has an operand, unless it would repeat an earlier one.
static int emit_access(lowering *l, instruction i, binding b, const layout *addresses) {
  for (int at = 0; at < l->length && i.code != K_STORE; at++) {
    i.slot = l->code[at].slot;
    if (memcmp(&l->code[at], &i, sizeof i) != 0) continue;
    const binding *other = &l->bindings[i.slot];
    bool same_addresses = memcmp(&l->operands[i.slot].layout, addresses, sizeof *addresses) == 0;
    // NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage): an instruction's operand is set before it is emitted
    if (same_addresses && same_place(other->source, b.source) && other->shift == b.shift) return at;
  }
  i.slot = (uint16_t)l->operand_count++;
  b.offset = addresses->offset;
  l->bindings[i.slot] = b;
  l->operands[i.slot] = (operand){.layout = *addresses};
  return emit(l, i);
}

static int emit_load(lowering *l, const place *source, const place *shift, const layout *addresses, bool per_row) {
  bool is_scalar = source->device == DEVICE_CPU;
  for (int d = 0; d < l->space.ndim; d++) is_scalar &= addresses->strides[d] == 0;
  instruction i = {.code = is_scalar ? K_SCALAR : K_LOAD, .dtype = source->dtype, .per_row = per_row && !is_scalar};
  return emit_access(l, i, (binding){.source = source, .shift = shift, .is_scalar = is_scalar}, addresses);
}

// The map of a value whose axes longer than 1 are, in order, those of `from`.
static index_map map_squeezed(const index_map *map, const shape *from, const shape *to) {
  index_map result = {.per_row = map->per_row};
  for (int d = 0, source = 0; d < to->ndim; d++) {
    result.along[d].axis = NO_AXIS;
    if (to->dims[d] == 1) continue;
    while (from->dims[source] == 1) source++;
    result.along[d] = map->along[source++];
  }
  return result;
}

// For a value of shape `s` whose axes are the space's own.
static index_map map_identity(const shape *s, bool per_row) {
  index_map map = {.per_row = per_row};
  for (int d = 0; d < s->ndim; d++) {
    map.along[d].axis = s->dims[d] == 1 ? NO_AXIS : d;
    map.along[d].step = 1;
  }
  return map;
}

static index_map map_through_view(const index_map *map, const node *view) {
  const shape *source = &view->args[0]->type.shape;
  if (view->prim == PRIM_RESHAPE) return map_squeezed(map, &view->type.shape, source);
  index_map result = *map;
  for (int d = 0; d < source->ndim; d++) {
    if (view->prim == PRIM_PERMUTE) result.along[view->order[d]] = map->along[d];
    if (view->prim == PRIM_SLICE) {
      result.along[d].start = view->slice.start[d] + map->along[d].start * view->slice.step[d];
      result.along[d].step *= view->slice.step[d];
    }
    if (view->prim == PRIM_BROADCAST && source->dims[d] == 1) {
      result.along[d].axis = NO_AXIS;
      result.along[d].start = 0;
    }
  }
  return result;
}

// It recurses once for each op of a chain, so whatever needs a map or a layout of its own is kept out of its frame.
static int lower(lowering *l, vertex *v, const index_map *map);
#define OWN_FRAME __attribute__((noinline))

OWN_FRAME static int lower_stored(lowering *l, const place *stored, const index_map *map) {
  layout addresses = map_layout(map, &stored->layout, stored->shape.ndim);
  return emit_load(l, stored, NULL, &addresses, map->per_row);
}

OWN_FRAME static int lower_iota(lowering *l, const node *n, instruction i, const index_map *map) {
  layout addresses = map_layout(map, &n->window.layout, n->type.shape.ndim);
  i.code = K_INDEX;
  return emit_access(l, i, (binding){0}, &addresses);
}

OWN_FRAME static int lower_over_space(lowering *l, vertex *v) {
  index_map whole = map_identity(&l->space, false);
  return lower(l, v, &whole);
}

OWN_FRAME static int lower_gather(lowering *l, const vertex *v, const index_map *map) {
  const node *n = v->node;
  const place *source = v->args[0]->in_order;
  layout addresses = map_layout(map, &n->window.layout, n->type.shape.ndim);
  addresses.offset += source->layout.offset;
  if (n->count == 1) return emit_load(l, source, NULL, &addresses, map->per_row);
  if (offsets_known_to_host(n)) return emit_load(l, source, v->args[1]->place, &addresses, map->per_row);
  instruction i = {.code = K_GATHER, .dtype = n->type.dtype, .per_row = map->per_row};
  i.args[0] = (uint16_t)lower(l, v->args[1], map);
  return emit_access(l, i, (binding){.source = source, .is_gather = true}, &addresses);
}

static int compute(lowering *l, const vertex *v, const index_map *map) {
  const node *n = v->node;
  instruction i = {.dtype = n->type.dtype, .per_row = map->per_row, .op = n->op};
  if (n->prim == PRIM_GATHER) return lower_gather(l, v, map);
  if (n->prim == PRIM_IOTA) return lower_iota(l, n, i, map);
  for (int k = 0; k < n->count; k++) {
    i.args[k] = (uint16_t)(n->prim == PRIM_REDUCE ? lower_over_space(l, v->args[k]) : lower(l, v->args[k], map));
  }
  if (n->prim == PRIM_CAST && n->type.dtype == n->args[0]->type.dtype) return i.args[0];
  i.code = n->prim == PRIM_APPLY ? K_APPLY : n->prim == PRIM_CAST ? K_CAST : n->prim == PRIM_CHECK ? K_CHECK : K_REDUCE;
  if (i.code == K_CHECK) {
    i.slot = (uint16_t)l->check_count;
    l->checks[l->check_count++] = n->check;
  }
  return emit(l, i);
}

OWN_FRAME static void follow_view(index_map *map, const vertex *view) {
  *map = map_through_view(map, view->node);
  map->per_row |= view->spreads;
}

OWN_FRAME static int lower_view(lowering *l, vertex *v, const index_map *map) {
  index_map inner = *map;
  dtype wanted = v->node->type.dtype;
  for (; v != v->base; v = v->args[0]) follow_view(&inner, v);
  instruction i = {.code = K_BITCAST, .dtype = wanted, .per_row = inner.per_row};
  i.args[0] = (uint16_t)lower(l, v, &inner);
  if (wanted != v->node->type.dtype) i.args[0] = (uint16_t)emit(l, i);
  // NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): what lower returns has been emitted
  if (inner.per_row == map->per_row || l->code[i.args[0]].code == K_SCALAR) return i.args[0];
  return emit(l, (instruction){.code = K_SPREAD, .dtype = wanted, .args = {i.args[0]}});
}

static int lower(lowering *l, vertex *v, const index_map *map) {
  if (v->place && v != l->root) return lower_stored(l, v->place, map);
  if (v != v->base) return lower_view(l, v, map);
  if (v->uses.scattered) return compute(l, v, map); // each use may want other elements
  if (v->lowered.kernel != l->result) {
    v->lowered.instruction = compute(l, v, map);
    v->lowered.kernel = l->result;
  }
  return v->lowered.instruction;
}

static void emit_store(lowering *l, int value, const index_map *map, int ndim, const destination *to) {
  layout addresses = map_layout(map, &to->layout, ndim);
  instruction i = {.dtype = to->target->dtype, .per_row = map->per_row, .args = {(uint16_t)value}};
  if (to->how != REDUCE_LAST) {
    instruction combine = {.code = K_APPLY, .op = reducer_op(to->how), .dtype = i.dtype};
    combine.args[0] = (uint16_t)emit_load(l, to->target, to->shift, &addresses, false);
    combine.args[1] = (uint16_t)value;
    i.args[0] = (uint16_t)emit(l, combine);
  }
  i.code = K_STORE;
  emit_access(l, i, (binding){.source = to->target, .shift = to->shift}, &addresses);
}

// Two stores, so that the parts share whatever work they have in common.
static bool store_parts(lowering *l, arena *memory, const vertex *z, const index_map *map, const destination *to) {
  place *parts = arena_copy(memory, to->target, 1, sizeof *parts);
  if (!parts) return false;
  parts->dtype = part_dtype(parts->dtype);
  int ndim = z->node->type.shape.ndim, values[] = {lower(l, z->args[0], map), lower(l, z->args[1], map)};
  destination each = {.target = parts, .layout.offset = 2 * to->layout.offset, .how = REDUCE_LAST};
  for (int d = 0; d < ndim; d++) each.layout.strides[d] = 2 * to->layout.strides[d];
  for (int i = 0; i < 2; i++, each.layout.offset++) {
    emit_store(l, values[i], map, ndim, &each);
    l->code[l->length - 1].op = STORE_REAL + i;
  }
  return true;
}

static fused *package(lowering *l, arena *memory) {
  fused *f = l->result;
  const instruction *code = arena_copy(memory, l->code, (size_t)l->length, sizeof *code);
  f->bindings = arena_copy(memory, l->bindings, (size_t)l->operand_count, sizeof *l->bindings);
  f->launch.operands = arena_copy(memory, l->operands, (size_t)l->operand_count, sizeof *l->operands);
  f->launch.checks = arena_copy(memory, l->checks, (size_t)l->check_count, sizeof *l->checks);
  if (!code || !f->bindings || !f->launch.operands || !f->launch.checks) return NULL;
  f->kernel = kernel_describe(code, l->length);
  f->launch.kernel = &f->kernel;
  f->launch.space = l->space;
  launch_normalise(&f->launch, f->kernel.form == FORM_MAP ? 0 : l->root->reduction->axes);
  return f;
}

fused *lower_kernel(arena *memory, const vertex *root, vertex *value, const destination *to) {
  lowering l; // large, so only the counts are set
  l.length = l.operand_count = l.check_count = 0;
  l.root = root;
  l.result = arena_new(memory, fused, 1);
  if (!l.result) return NULL;
  const shape *own = &value->node->type.shape;
  l.space = root->reduction ? root->reduction->args[0]->type.shape : *own;
  bool per_row = shape_size(own) != shape_size(&l.space);
  const shape *level = per_row ? &root->reduction->type.shape : &l.space;
  index_map identity = map_identity(level, per_row), map = map_squeezed(&identity, level, own);
  if (value->node->prim == PRIM_COMPLEX) return store_parts(&l, memory, value, &map, to) ? package(&l, memory) : NULL;
  emit_store(&l, lower(&l, value, &map), &map, own->ndim, to);
  return package(&l, memory);
}
