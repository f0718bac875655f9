#include "ir/map.h"

#include "base/error.h"
#include "base/settings.h"
#include "ir/build.h"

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
    const node *n = nodes[i];
    if (!n->owner && !(is_scalar_work(n, false) && all_are_scalar(n->count, n->args))) return false;
  }
  return true;
}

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

shape map_space(const node *map) { return without_last(map->type.shape, map->mapped->outputs.count > 1); }

shape map_argument_space(const node *map, int argument) {
  return without_last(map->args[argument]->type.shape, is_table(map->mapped->inputs.items[argument]));
}

static node *with_rank(node *x, int ndim) {
  shape s = {.ndim = ndim};
  for (int d = 0, from = x->type.shape.ndim - ndim; d < ndim; d++, from++)
    s.dims[d] = from < 0 ? 1 : x->type.shape.dims[from];
  return ir_reshape(x, &s);
}

node *ir_map(program *body, node *const *args) {
  int count = body->inputs.count;
  value_type type = {.dtype = body->outputs.items[0]->type.dtype, .device = DEVICE_CPU};
  bool gains_axis = body->outputs.count > 1;
  for (int i = 0; i < count; i++) {
    if (!args[i]) return NULL;
    shape own = without_last(args[i]->type.shape, is_table(body->inputs.items[i]));
    if (!shape_broadcast(&type.shape, &type.shape, &own)) {
      return refuse("the shapes %s and %s do not broadcast together", show_shape(&type.shape).chars,
                    show_shape(&own).chars);
    }
    if (type.device == DEVICE_CPU) type.device = args[i]->type.device;
    gains_axis |= is_table(body->inputs.items[i]);
  }
  if (type.shape.ndim + gains_axis > MAX_DIMS) return refuse("a kernel with constants takes fewer dimensions");
  node *ranked[MAP_MOST_INPUTS + 2]; // a derivative adds a table
  if (count > MAP_MOST_INPUTS + 2) return refuse("a kernel takes at most %d arguments", MAP_MOST_INPUTS);
  for (int i = 0; i < count; i++) ranked[i] = with_rank(args[i], type.shape.ndim + is_table(body->inputs.items[i]));
  if (body->outputs.count > 1) type.shape.dims[type.shape.ndim++] = body->outputs.count;
  node *n = shape_valid(&type.shape) ? node_new(PRIM_MAP, &type, count, ranked) : NULL;
  if (n) n->mapped = program_retain(body);
  return n;
}

node *ir_read_table(const node *gather, node *table, node *offsets, const shape *space) {
  if (!table) return NULL;
  selection part = {.shape = *space, .layout = layout_row_major(&table->type.shape), .repeats = true};
  part.layout.offset = gather->window.layout.offset;
  for (int d = 0; d < space->ndim; d++) {
    if (table->type.shape.dims[d] == 1) part.layout.strides[d] = 0;
  }
  part.offsets = ir_broadcast(offsets, space);
  return part.offsets ? ir_gather(table, &part) : NULL;
}
