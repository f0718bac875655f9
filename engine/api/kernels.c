// Entry points for users' kernels and fits.
#include "api/kernels_binding.h"

#include "api/call.h"
#include "base/labels.h"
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

static reducer reducer_for(vg_update_kind how) {
  return how == VG_UPDATE_ADD ? REDUCE_SUM : how == VG_UPDATE_MAX ? REDUCE_MAX : REDUCE_LAST;
}

vg_status vg_table_write(vg_value *out, const vg_value *table, const vg_value *offset, const vg_value *value,
                         vg_update_kind how) {
  int scope = call_begin();
  selection part = {.offsets = unwrap_tensor(offset)};
  node *target = unwrap_tensor(table), *written = unwrap_tensor(value);
  return call_return(scope, out, part.offsets ? ir_update(target, &part, written, reducer_for(how)) : NULL);
}

static vg_status checked(vg_value *out, const vg_value *x, dtype t, range_check check) {
  int scope = call_begin();
  return call_return(scope, out, ir_check(unwrap_tensor(x), t, &check));
}

vg_status vg_check_not_nil(vg_value *out, const vg_value *is_nil, int line) {
  return checked(out, is_nil, VG_INT32, (range_check){.purpose = CHECK_NOT_NIL, .axis = line});
}

vg_status vg_check_assertion(vg_value *out, const vg_value *fails, const char *complaint) {
  return checked(out, fails, VG_INT32, (range_check){.purpose = CHECK_PARAMETER, .complaint = label_for(complaint)});
}

vg_status vg_check_in_table(vg_value *out, const vg_value *x, int64_t size, int line) {
  return checked(out, x, VG_INT32, (range_check){0, 1, size, 1, CHECK_CLASS, .axis = line});
}

vg_status vg_check_fits(vg_value *out, const vg_value *x, int t) {
  int64_t high = t == VG_UINT64 ? INT64_MAX : (int64_t)dtype_highest(t);
  return checked(out, x, offset_dtype(high - 1), (range_check){0, dtype_lowest(t), high, .purpose = CHECK_FITS});
}

vg_status vg_scalar_program(vg_program **out, const vg_program *traced) {
  int scope = call_begin();
  *out = scalar_tidied(traced);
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

// Replaces the tables among some values, and what is read from them, by the last inputs of the open trace.
static node **as_inputs(int count, node **values, node_list *taken) {
  for (int k = 0; values && k < count; k++) {
    if (values[k]->owner || is_scalar_constant(values[k])) continue;
    int position = 0;
    while (position < taken->count && taken->items[position] != values[k]) position++;
    if (position == taken->count && !(node_list_add(taken, values[k]) && trace_input(&values[k]->type))) return NULL;
    values[k] = trace_current()->inputs.items[trace_current()->arity - taken->count + position];
  }
  return values;
}

// The constant tables that a program reads become inputs of it, and are added to `taken`.
static program *with_tables_as_inputs(const program *p, node_list *taken) {
  node **inputs = trace_like(p, TRACE_FUNCTION);
  replay r = {0};
  if (!inputs) return NULL;
  for (int i = 0, ok = replay_begin(&r, p, inputs); ok && i < p->nodes.count && !failed(); i++) {
    const node *n = p->nodes.items[i];
    if (n->prim == PRIM_INPUT || n->prim == PRIM_RESULT) {
      replay_unchanged(&r, n);
      continue;
    }
    node **args = as_inputs(n->count, replayed_args(&r, n), taken);
    r.values[i] = args ? node_like(n, args) : NULL;
    if (node_has_bodies(n)) r.results[i] = all_results(r.values[i]);
  }
  return trace_finish(p->outputs.count, as_inputs(p->outputs.count, replayed_outputs(&r), taken));
}

// A program with all that it needs as arguments.
typedef struct {
  program *program;
  node **args;
  value_type space;
} map_call;

static workload workload_of(const map_call *call) {
  const program *p = call->program;
  double size = (double)shape_size(&call->space.shape);
  workload load = {p->outputs.count ? p->outputs.items[0]->type.dtype : VG_BOOL, size * p->nodes.count, size};
  for (int i = 0; i < p->inputs.count; i++) load.elements += (double)node_size(call->args[i]);
  return load;
}

static bool map_call_begin(map_call *call, program *given, const vg_value *const *args) {
  node_list more = {0};
  int count = given->inputs.count;
  node **nodes = unwrap_all(args, count, unwrap_tensor);
  program *p = call->program = nodes ? with_tables_as_inputs(given, &more) : NULL;
  call->args = p ? scratch(node *, p->inputs.count) : NULL;
  for (int i = 0; call->args && i < p->inputs.count; i++) {
    call->args[i] = i < count ? nodes[i] : scope_hold(more.items[i - count]);
    if (!suits_input(call->args[i], p->inputs.items[i])) refuse("argument %d does not suit the kernel", i + 1);
  }
  node_list_free(&more);
  if (!call->args || failed() || !map_find_space(&call->space, p, call->args)) return false;
  node *active = place_for_work(call->args[0], workload_of(call));
  if (active && call->space.device == DEVICE_CPU) call->space.device = (call->args[0] = active)->type.device;
  return active;
}

static bool check_scalar(const program *p) {
  return program_is_scalar(p, true) || refuse("a kernel works on single values only");
}

vg_status vg_map(vg_value *out, vg_program *p, const vg_value *const *args) {
  int scope = call_begin();
  map_call call = {0};
  node *map = map_call_begin(&call, p, args) && check_scalar(call.program) ? ir_map(call.program, call.args) : NULL;
  program_release(call.program);
  return call_return(scope, out, map);
}

// The tables that are written are those that lead to an output.
static bool *written_tables(const program *p) {
  bool *written = scratch(bool, p->inputs.count), any = false;
  for (int k = 0; written && k < p->outputs.count; k++) {
    const node *n = p->outputs.items[k];
    while (is_table(n) && n->prim != PRIM_INPUT)
      n = n->prim == PRIM_RESULT ? n->args[0]->args[1 + n->position] : n->args[0];
    for (int i = 0; is_table(n) && i < p->inputs.count; i++) any |= written[i] |= p->inputs.items[i] == n;
  }
  return any ? written : NULL;
}

vg_status vg_map_each(vg_value *const *outs, vg_program *p, const vg_value *const *args) {
  int scope = call_begin();
  map_call call = {0};
  node **outputs = map_call_begin(&call, p, args) ? scratch(node *, p->outputs.count) : NULL;
  const bool *written = outputs ? written_tables(call.program) : NULL;
  bool has_bound = map_turns_outside(call.program, written) != ENDLESS;
  if (written) outputs = map_unfolded(call.program, call.args, written, &call.space, has_bound);
  if (!written && !(outputs && check_scalar(call.program) && ir_map_each(outputs, call.program, call.args)))
    outputs = NULL;
  program_release(call.program);
  return call_return_all(scope, outs, outputs, p->outputs.count);
}

static selection selection_from(const vg_window *w) {
  selection part = {.layout.offset = w->first};
  shape_make(&part.shape, w->ndim, w->dims);
  for (int d = 0; d < part.shape.ndim; d++) part.layout.strides[d] = w->strides[d];
  return part;
}

vg_status vg_window_blank(vg_value *out, const vg_value *like, const vg_window *window) {
  int scope = call_begin();
  const node *model = unwrap_tensor(like);
  value_type type = model ? model->type : (value_type){0};
  type.shape = selection_from(window).shape;
  return call_return(scope, out, failed() ? NULL : ir_empty(&type));
}

vg_status vg_window_read(vg_value *out, const vg_value *x, const vg_window *window) {
  int scope = call_begin();
  selection part = selection_from(window);
  return call_return(scope, out, failed() ? NULL : ir_gather(unwrap_tensor(x), &part));
}

vg_status vg_window_update(vg_value *out, const vg_value *x, const vg_window *window, const vg_value *offsets,
                           const vg_value *values, vg_update_kind how) {
  int scope = call_begin();
  selection part = selection_from(window);
  part.repeats = offsets;
  part.offsets = offsets ? ir_broadcast(unwrap_tensor(offsets), &part.shape) : NULL;
  node *target = unwrap_tensor(x), *written = unwrap_tensor(values);
  return call_return(scope, out, failed() ? NULL : ir_update(target, &part, written, reducer_for(how)));
}

// Lowers the program for arguments that all vary along one axis.
static const fused *lower_sample(arena *memory, program *p) {
  enum { POINTS = 2 };
  node map = {.type.shape = {1, {POINTS}}, .count = p->inputs.count, .mapped = p, .output = 1};
  int count = map.count + p->outputs.count;
  place *places = scratch(place, count);
  const place **pointers = scratch(const place *, count);
  if (failed() || !check_scalar(p)) return NULL;
  for (int i = 0; i < count; i++) {
    const node *like = i < map.count ? p->inputs.items[i] : p->outputs.items[i - map.count];
    places[i] = (place){i, .dtype = like->type.dtype, .shape = map.type.shape, .layout.strides = {!is_table(like)}};
    pointers[i] = &places[i];
  }
  return lower_map(memory, &map, pointers, pointers + map.count, false);
}

vg_status vg_map_source(const char **out, vg_program *given, bool for_gl) {
  static _Thread_local text source;
  int scope = call_begin();
  arena memory = {0};
  node_list tables = {0};
  text_free(&source);
  program *p = with_tables_as_inputs(given, &tables);
  const fused *f = p ? lower_sample(&memory, p) : NULL;
  if (f) device_kernel_source(for_gl ? DEVICE_GL : DEVICE_CPU, &source, &f->launch);
  arena_free(&memory);
  node_list_free(&tables);
  program_release(p);
  *out = failed() ? NULL : text_string(&source);
  return call_end(scope);
}

vg_status vg_scalar_lenient(vg_program **out, const vg_program *p) {
  int scope = call_begin();
  *out = scalar_lenient(p);
  return call_end(scope);
}

vg_status vg_fit_begin_pass(vg_fit *fit) {
  int scope = call_begin();
  fit_begin_pass(fit);
  return call_end(scope);
}

vg_status vg_device_runs_float64(bool *out, const char *device) {
  int scope = call_begin(), number;
  *out = device_by_name(device, &number) && device_runs_float64(number);
  return call_end(scope);
}

void vg_fit_end_pass(vg_fit *fit) { fit_end_pass(fit); }
void vg_fit_advance(vg_fit *fit, const void *evaluated) { fit_advance(fit, evaluated); }
