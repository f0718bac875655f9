// Entry points for users' kernels and fits.
#include "api/kernels_binding.h"

#include "api/call.h"
#include "base/settings.h"
#include "kernel/lower.h"
#include "routines/fit.h"
#include "run/devices.h"
#include "transform/map.h"
#include "transform/passes.h"
#include "transform/replay.h"

bool vg_is_scalar_program(const vg_program *p) { return p->captures.count == 0 && program_is_scalar(p, true); }

vg_status vg_table_read(vg_value *out, const vg_value *table, const vg_value *offset) {
  int scope = call_begin();
  selection part = {.offsets = unwrap_tensor(offset)};
  return call_return(scope, out, part.offsets ? ir_gather(unwrap_tensor(table), &part) : NULL);
}

vg_status vg_check_not_nil(vg_value *out, const vg_value *is_nil, int line) {
  int scope = call_begin();
  return call_return(scope, out,
                     ir_check(unwrap_tensor(is_nil), VG_INT32, &(range_check){.purpose = CHECK_NOT_NIL, .axis = line}));
}

vg_status vg_scalar_program(vg_program **out, const vg_program *traced) {
  int scope = call_begin();
  bool fits = traced->inputs.count <= MAP_MOST_INPUTS && traced->outputs.count <= MAP_MOST_OUTPUTS;
  if (!fits) refuse("a kernel takes at most %d arguments", MAP_MOST_INPUTS - 1);
  if (traced->captures.count || !program_is_scalar(traced, true)) refuse("a kernel works on single values only");
  if (!failed()) *out = program_simplify(traced, false);
  return call_end(scope);
}

vg_status vg_scalar_partial(vg_program **out, const vg_program *p, int input) {
  int scope = call_begin();
  *out = scalar_partial(p, input - 1);
  return call_end(scope);
}

static bool suits_input(const node *arg, const node *input) {
  const shape *own = &arg->type.shape;
  if (arg->type.dtype != input->type.dtype) return false;
  return !is_table(input) || (own->ndim > 0 && own->dims[own->ndim - 1] == node_size(input));
}

static workload workload_of(const node *map) {
  double size = (double)node_size(map);
  workload load = {map->type.dtype, size * map->mapped->nodes.count, size};
  for (int i = 0; i < map->count; i++) load.elements += (double)node_size(map->args[i]);
  return load;
}

vg_status vg_map(vg_value *out, vg_program *p, const vg_value *const *args) {
  int scope = call_begin();
  node **nodes = unwrap_all(args, p->inputs.count, unwrap_tensor);
  for (int i = 0; nodes && i < p->inputs.count; i++) {
    if (!suits_input(nodes[i], p->inputs.items[i])) nodes = refuse("argument %d does not suit the kernel", i + 1);
  }
  node *map = nodes ? ir_map(p, nodes) : NULL;
  node *active = map ? place_for_work(nodes[0], workload_of(map)) : NULL;
  if (map && map->type.device == DEVICE_CPU && active != nodes[0]) map = (nodes[0] = active) ? ir_map(p, nodes) : NULL;
  return call_return(scope, out, map);
}

// Lowers the program for arguments that all vary along one axis.
static const fused *lower_sample(arena *memory, program *p) {
  enum { POINTS = 2 };
  node map = {.type.shape = {1, {POINTS}}, .count = p->inputs.count, .mapped = p};
  place *places = scratch(place, map.count + 1);
  const place **args = scratch(const place *, map.count);
  if (failed()) return NULL;
  for (int i = 0; i <= map.count; i++) {
    const node *like = i < map.count ? p->inputs.items[i] : p->outputs.items[0];
    places[i] = (place){i, .dtype = like->type.dtype, .shape = map.type.shape, .layout.strides = {!is_table(like)}};
    if (i < map.count) args[i] = &places[i];
  }
  return lower_map(memory, &map, args, &places[map.count], false);
}

vg_status vg_map_source(const char **out, vg_program *p, bool for_gl) {
  static _Thread_local text source;
  int scope = call_begin();
  arena memory = {0};
  text_free(&source);
  const fused *f = lower_sample(&memory, p);
  if (f) device_kernel_source(for_gl ? DEVICE_GL : DEVICE_CPU, &source, &f->launch);
  arena_free(&memory);
  *out = failed() ? NULL : text_string(&source);
  return call_end(scope);
}

vg_status vg_scalar_lenient(vg_program **out, const vg_program *p) {
  int scope = call_begin();
  *out = scalar_lenient(p);
  return call_end(scope);
}

size_t vg_fit_state_bytes(int parameters) { return fit_state_bytes(parameters); }
void vg_fit_advance(vg_fit *fit, const void *evaluated) { fit_advance(fit, evaluated); }
