#include "ir/map.h"

#include "base/error.h"
#include "base/memory.h"
#include "base/settings.h"

#include <string.h>

static bool is_scalar_work(const node *n, bool loops) {
  switch (n->prim) {
  case PRIM_INPUT: return !n->type.is_ref && n->type.shape.ndim <= 1;
  case PRIM_LOOP: return loops && program_is_scalar(n->control.bodies[0], true);
  case PRIM_CUSTOM: return program_is_scalar(n->control.bodies[0], loops);
  case PRIM_GATHER: return n->type.shape.ndim == 0 && n->args[0]->prim == PRIM_INPUT && n->count == 2;
  case PRIM_CONST:
  case PRIM_APPLY:
  case PRIM_CAST:
  case PRIM_CHECK:
  case PRIM_BITCAST:
  case PRIM_MOVE:
  case PRIM_STOP:
  case PRIM_RESULT: return n->type.shape.ndim == 0;
  default: return false;
  }
}

static bool all_are_scalar(int count, node *const *nodes) {
  for (int i = 0; i < count; i++) {
    if (!nodes[i]->owner && !is_scalar_constant(nodes[i])) return false;
  }
  return true;
}

bool is_scalar_constant(const node *n) { return is_scalar_work(n, false) && all_are_scalar(n->count, n->args); }

bool program_is_scalar(const program *p, bool loops) {
  for (int i = 0; i < p->nodes.count; i++) {
    const node *n = p->nodes.items[i];
    if (!is_scalar_work(n, loops) || !all_are_scalar(n->count, n->args)) return false;
  }
  return all_are_scalar(p->outputs.count, p->outputs.items);
}

static shape without_last(shape s, bool drop) {
  s.ndim -= drop;
  return s;
}

int map_tables_written(const node *map) {
  const node_list *inputs = &map->mapped->inputs;
  int count = 0;
  while (count < inputs->count && inputs->items[count]->type.is_ref) count++;
  return count;
}

shape map_space(const node *map) { return without_last(map->type.shape, map_is_stacked(map)); }

shape map_argument_space(const node *map, int argument) {
  return without_last(map->args[argument]->type.shape, is_table(map->mapped->inputs.items[argument]));
}

static node *with_rank(node *x, int ndim) {
  shape s = {.ndim = ndim};
  for (int d = 0, from = x->type.shape.ndim - ndim; d < ndim; d++, from++)
    s.dims[d] = from < 0 ? 1 : x->type.shape.dims[from];
  return ir_reshape(x, &s);
}

bool map_find_space(value_type *type, const program *body, node *const *args) {
  bool gains_axis = false;
  *type = (value_type){.dtype = type->dtype, .device = DEVICE_CPU};
  for (int i = 0; i < body->inputs.count; i++) {
    if (!args[i]) return false;
    shape own = without_last(args[i]->type.shape, is_table(body->inputs.items[i]));
    if (!shape_broadcast(&type->shape, &type->shape, &own)) {
      return refuse("the shapes %s and %s do not broadcast together", show_shape(&type->shape).chars,
                    show_shape(&own).chars);
    }
    if (type->device == DEVICE_CPU) type->device = args[i]->type.device;
    gains_axis |= is_table(body->inputs.items[i]);
  }
  return type->shape.ndim + gains_axis <= MAX_DIMS || refuse("a kernel with constants takes fewer dimensions");
}

static bool can_stack(const value_type *space, bool is_stacked) {
  return space->shape.ndim + is_stacked <= MAX_DIMS || refuse("a kernel with several results takes fewer dimensions");
}

static bool make_maps(node **made, program *body, node *const *args, bool is_stacked) {
  int count = body->inputs.count;
  value_type type = {0};
  node **ranked = map_find_space(&type, body, args) && can_stack(&type, is_stacked) ? mem_new(node *, count + 1) : NULL;
  if (!ranked) return false;
  for (int i = 0; i < count; i++) ranked[i] = with_rank(args[i], type.shape.ndim + is_table(body->inputs.items[i]));
  if (is_stacked) type.shape.dims[type.shape.ndim++] = body->outputs.count;
  for (int k = 0; k < (is_stacked ? 1 : body->outputs.count) && shape_valid(&type.shape); k++) {
    type.dtype = body->outputs.items[k]->type.dtype;
    if (!(made[k] = node_new(PRIM_MAP, &type, count, ranked))) break;
    made[k]->mapped = program_retain(body);
    made[k]->output = is_stacked ? 0 : k + 1;
  }
  mem_free(ranked);
  return !failed();
}

node *ir_map(program *body, node *const *args) {
  node *made = NULL;
  return make_maps(&made, body, args, body->outputs.count > 1) ? made : NULL;
}

bool ir_map_each(node **outputs, program *body, node *const *args) { return make_maps(outputs, body, args, false); }

node *map_like(const node *model, node *const *args) {
  node moved = *model;
  if (!map_find_space(&moved.type, model->mapped, args) || !can_stack(&moved.type, map_is_stacked(model))) return NULL;
  if (map_is_stacked(model)) moved.type.shape.dims[moved.type.shape.ndim++] = model->mapped->outputs.count;
  return shape_valid(&moved.type.shape) ? node_like(&moved, args) : NULL;
}

// Each view of a constant is a constant of its own.
static bool same_constant(const node *a, const node *b) {
  if (a->prim != PRIM_CONST || b->prim != PRIM_CONST || a->type.dtype != b->type.dtype) return false;
  if (a->type.device != b->type.device || !shape_equal(&a->type.shape, &b->type.shape)) return false;
  scalar x, y;
  if (node_is_uniform(a, &x) && node_is_uniform(b, &y)) return x.bits == y.bits;
  const layout *own = &a->data.layout, *other = &b->data.layout;
  return a->data.buffer == b->data.buffer && own->offset == other->offset &&
         memcmp(own->strides, other->strides, (size_t)a->type.shape.ndim * sizeof *own->strides) == 0;
}

static bool same_value(const node *a, const node *b) {
  if (a == b || same_constant(a, b)) return true;
  return a->prim == PRIM_RESHAPE && b->prim == PRIM_RESHAPE && shape_equal(&a->type.shape, &b->type.shape) &&
         same_value(a->args[0], b->args[0]);
}

bool same_arguments(int count, node *const *a, node *const *b) {
  for (int i = 0; i < count; i++) {
    if (!same_value(a[i], b[i])) return false;
  }
  return true;
}

// The element of a table argument that each point of a space has the offset of.
static selection map_table_part(const value_type *table, node *offsets, const shape *space) {
  selection part = {.shape = *space, .layout = layout_row_major(&table->shape), .repeats = true};
  for (int d = 0; d < space->ndim; d++) {
    if (table->shape.dims[d] == 1) part.layout.strides[d] = 0;
  }
  part.offsets = ir_broadcast(offsets, space);
  return part;
}

node *ir_read_table(const node *gather, node *table, node *offsets, const shape *space) {
  if (!table) return NULL;
  selection part = map_table_part(&table->type, offsets, space);
  part.layout.offset = gather->window.layout.offset;
  return part.offsets ? ir_gather(table, &part) : NULL;
}
