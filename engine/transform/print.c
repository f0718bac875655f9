// Programs as text, with positions and axes counted from 1 as users write them.
#include "transform/passes.h"

#include "base/settings.h"
#include "ir/routine.h"
#include "transform/replay.h"

#include <inttypes.h>

typedef struct {
  text *out;
  int next_name, indent;
  int *names; // of the current program's nodes
} printer;

// a, b, ... z, aa, ab, ...
static void print_name(text *out, int name) {
  if (name >= 26) print_name(out, name / 26 - 1);
  text_format(out, "%c", 'a' + name % 26);
}

static void print_type(text *out, const value_type *type) {
  text_format(out, "%s%s", type->is_ref ? "ref " : "", type->weak ? "number" : dtype_name(type->dtype));
  if (type->shape.ndim > 0) text_add(out, show_shape(&type->shape).chars);
  if (type->device != DEVICE_CPU) text_add(out, " on gl");
}

static void print_value(const printer *p, const node *n) {
  scalar value;
  while (!n->owner && (n->prim == PRIM_CAST || n->prim == PRIM_BROADCAST) && n->args[0]->type.dtype == n->type.dtype) {
    n = n->args[0];
  }
  if (n->owner) {
    print_name(p->out, p->names[n->index]);
  } else if (!node_is_uniform(n, &value)) {
    text_add(p->out, n->prim == PRIM_EMPTY ? "<empty " : "<constant ");
    print_type(p->out, &n->type);
    text_add(p->out, ">");
  } else if (n->type.dtype == VG_BOOL) {
    text_add(p->out, value.bits ? "true" : "false");
  } else if (n->type.dtype == VG_FLOAT32) {
    text_format(p->out, "%.7g", (double)value.float32);
  } else {
    text_add(p->out, show_number(scalar_to_double(n->type.dtype, value)).chars);
  }
}

static void print_values(const printer *p, int count, node *const *values) {
  for (int i = 0; i < count; i++) {
    text_add(p->out, i ? ", " : " ");
    print_value(p, values[i]);
  }
}

static void declare(printer *p, const node *n) {
  p->names[n->index] = p->next_name++;
  print_value(p, n);
  text_add(p->out, ": ");
  print_type(p->out, &n->type);
}

static void print_range(text *out, int axis, int64_t start, int64_t count, int64_t step) {
  text_format(out, "%s%" PRId64, axis ? ", " : "[", start + 1);
  if (count != 1) text_format(out, "..%" PRId64, start + 1 + (count - 1) * step);
  if (count != 1 && step != 1) text_format(out, " by %" PRId64, step);
}

// Reads a window as one range for each axis of `whole`, if that is what it is.
static bool as_ranges(const selection *part, const shape *whole, int64_t *start, int64_t *count, int64_t *step) {
  layout rows = layout_row_major(whole);
  int d = 0;
  if (shape_size(&part->shape) == 0) return false;
  for (int axis = 0; axis < whole->ndim; axis++) {
    while (d < part->shape.ndim && part->shape.dims[d] == 1) d++;
    start[axis] = part->layout.offset / rows.strides[axis] % whole->dims[axis];
    count[axis] = 1;
    step[axis] = d < part->shape.ndim ? part->layout.strides[d] / rows.strides[axis] : 0;
    if (step[axis] == 0 || step[axis] * rows.strides[axis] != part->layout.strides[d]) continue;
    int64_t last = start[axis] + (part->shape.dims[d] - 1) * step[axis];
    if (last >= 0 && last < whole->dims[axis]) count[axis] = part->shape.dims[d++];
  }
  while (d < part->shape.ndim && part->shape.dims[d] == 1) d++;
  return d == part->shape.ndim;
}

static void print_strides(text *out, const selection *part) {
  text_format(out, "[from %" PRId64, part->layout.offset + 1);
  for (int d = 0; d < part->shape.ndim; d++) {
    text_format(out, ", %" PRId64 " by %" PRId64, part->shape.dims[d], part->layout.strides[d]);
  }
  text_add(out, "]");
}

// A window that moves is shown where it lies with an offset of 0, less the axes that only its offsets run along.
static void print_window(const printer *p, const node *n) {
  selection part = selection_of(n);
  shape whole = n->args[0]->type.shape;
  dtype own = n->args[0]->type.dtype, seen = (node_writes(n) ? n->args[1] : n)->type.dtype;
  if (seen != own) {
    whole = (shape){1, {shape_size(&whole) * dtype_size(own) / dtype_size(seen)}};
    text_format(p->out, " as %s", dtype_name(seen));
  }
  if (selection_is_whole(&part, shape_size(&whole))) return;
  for (int d = 0; part.offsets && d < part.shape.ndim; d++) {
    if (part.layout.strides[d] == 0 && part.shape.dims[d] > 1) part.shape.dims[d] = 1;
  }
  int64_t start[MAX_DIMS] = {0}, count[MAX_DIMS] = {0}, step[MAX_DIMS] = {0};
  if (whole.ndim > 0 && as_ranges(&part, &whole, start, count, step)) {
    for (int axis = 0; axis < whole.ndim; axis++) print_range(p->out, axis, start[axis], count[axis], step[axis]);
    text_add(p->out, "]");
  } else {
    print_strides(p->out, &part);
  }
  if (!part.offsets) return;
  text_add(p->out, " shifted by ");
  print_value(p, part.offsets);
}

static bool has_window(const node *n) { return node_writes(n) || n->prim == PRIM_GATHER || n->prim == PRIM_GET; }

static const char *name_of(const node *n) {
  if (n->prim == PRIM_APPLY) return ops[n->op].name;
  if (n->prim == PRIM_LOOP && n->control.independent) return "independent loop";
  if (n->prim == PRIM_PART) return n->op == PART_REAL ? "real" : "imag";
  if (n->prim == PRIM_REDUCE) return reducer_names[n->op];
  if (n->prim == PRIM_ROUTINE) return n->call.routine->name;
  if (n->prim == PRIM_GATHER && n->count == 1) return "slice";
  if (n->prim == PRIM_CHECK && n->check.purpose <= CHECK_WINDOW) return "offset_of";
  if (n->prim == PRIM_STOP && n->round_trip) return "raw_bits";
  return primitives[n->prim].name;
}

static void print_attributes(const printer *p, const node *n) {
  text *out = p->out;
  int ndim = n->type.shape.ndim;
  if (n->prim == PRIM_CHECK) text_format(out, " in %" PRId64 "..%" PRId64, n->check.low, n->check.high);
  if (n->prim == PRIM_LIMIT) text_format(out, " along %d", n->axis + 1);
  if (n->prim == PRIM_CUMULATE) text_format(out, " %s along %d", reducer_names[n->op], n->axis + 1);
  for (int d = 0, shown = 0; d < ndim; d++) {
    if (n->prim == PRIM_SLICE) print_range(out, d, n->slice.start[d], n->type.shape.dims[d], n->slice.step[d]);
    if (n->prim == PRIM_PERMUTE) text_format(out, "%s%d", d ? ", " : " to ", n->order[d] + 1);
    if (n->prim == PRIM_REDUCE && n->axes >> d & 1) text_format(out, "%s%d", shown++ ? ", " : " over ", d + 1);
  }
  if (n->prim == PRIM_SLICE) text_add(out, "]");
  if (has_window(n)) print_window(p, n);
  if (!node_writes(n)) return;
  static const char *const assignments[] = {"+=", "*=", "max=", "min=", [REDUCE_LAST] = "="};
  reducer how = n->prim == PRIM_UPDATE ? n->op : n->prim == PRIM_ADDUPDATE ? REDUCE_SUM : REDUCE_LAST;
  text_format(out, " %s", assignments[how]);
  print_values(p, 1, n->args + 1);
}

static void new_line(const printer *p) { text_format(p->out, "\n%*s", 2 * p->indent, ""); }
static void print_program(printer *p, const program *source, const char *title);

static const char *title_of_body(const node *n, int body) {
  if (n->prim == PRIM_COND) return "branch";
  return n->prim == PRIM_CUSTOM && body > 0 ? "rule" : "body";
}

// Siblings that follow one another show their program once.
static void print_kernel(printer *p, const program *source, const node *n) {
  const node *before = n->index ? source->nodes.items[n->index - 1] : NULL;
  if (n->output && n->mapped->outputs.count > 1) text_format(p->out, ", output %d", n->output);
  if (before && before->prim == PRIM_MAP && before->mapped == n->mapped) return;
  new_line(p);
  print_program(p, n->mapped, "kernel");
}

// A node with bodies names its results itself, so the RESULT nodes that follow it print nothing.
static void print_node(printer *p, const program *source, const node *n) {
  bool has_value = !node_has_bodies(n) && n->prim != PRIM_PRINT && n->prim != PRIM_SET && n->prim != PRIM_ADDUPDATE;
  int declared = 0;
  new_line(p);
  for (int i = n->index + !has_value; i < source->nodes.count; i++) {
    const node *result = source->nodes.items[i];
    if (result != n && result->prim != PRIM_RESULT) break;
    if (declared++) text_add(p->out, ", ");
    declare(p, result);
  }
  text_format(p->out, "%s%s", declared ? " = " : "", name_of(n));
  print_values(p, has_window(n) ? 1 : n->count, n->args);
  print_attributes(p, n);
  p->indent++;
  for (int b = 0; node_has_bodies(n) && b < n->control.count; b++) {
    new_line(p);
    print_program(p, n->control.bodies[b], title_of_body(n, b));
  }
  if (n->prim == PRIM_MAP) print_kernel(p, source, n);
  p->indent--;
}

static void print_program(printer *p, const program *source, const char *title) {
  int *outer_names = p->names;
  if (!(p->names = scratch(int, source->nodes.count))) return;
  text_format(p->out, "%s(", title);
  for (int i = 0; i < source->inputs.count; i++) {
    if (i) text_add(p->out, ", ");
    declare(p, source->inputs.items[i]);
  }
  text_add(p->out, ")");
  p->indent++;
  for (int i = 0; i < source->nodes.count && !failed(); i++) {
    const node *n = source->nodes.items[i];
    if (n->prim != PRIM_INPUT && n->prim != PRIM_RESULT) print_node(p, source, n);
  }
  if (source->outputs.count > 0 && !failed()) {
    new_line(p);
    text_add(p->out, "return");
    print_values(p, source->outputs.count, source->outputs.items);
  }
  p->indent--;
  new_line(p);
  text_add(p->out, "end");
  p->names = outer_names;
}

void program_print(text *out, const program *p) { print_program(&(printer){.out = out}, p, "program"); }
