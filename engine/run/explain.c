// A plan as text. Each slot has a name, given when it is first met: argN and constN come from outside, carryN and
// turnN from a loop, and tN from a step. A body calls what it captures by the name that it has outside.
#include "run/explain.h"

#include "base/memory.h"
#include "base/settings.h"
#include "base/stack.h"
#include "cpu/loop.h"
#include "ir/control.h"
#include "ir/routine.h"
#include "run/compile.h"
#include "run/devices.h"
#include "transform/passes.h"
#include "transform/replay.h"

#include <inttypes.h>
#include <stdio.h>

typedef enum { ARGUMENT, CONSTANT, TEMPORARY, CARRY, TURN, NAME_KINDS } name_kind;

typedef struct {
  text *out;
  const char *const *lines;
  int line_count, indent, counts[NAME_KINDS];
  bool in_compiled_loop;
} printer;

typedef struct {
  label name;
  const place *whole; // how the slot's value lay when it was named
  bool is_held;       // by someone outside the plan, so that a write must copy it
} slot_note;

// One plan that is being printed.
typedef struct {
  printer *printer;
  const plan *plan;
  slot_note *slots;
} scope;

static label next_name(printer *p, name_kind kind) {
  static const char *const stems[] = {"arg", "const", "t", "carry", "turn"};
  label l = {0};
  snprintf(l.chars, sizeof l.chars, "%s%d", stems[kind], ++p->counts[kind]);
  return l;
}

static label label_of(const void *context, const place *where) {
  const scope *in = context;
  if (where->is_known) return label_of_number(where->dtype, where->known);
  slot_note *note = &in->slots[where->slot];
  if (!note->name.chars[0]) {
    bool is_constant = in->plan->slots[where->slot].is_constant;
    *note = (slot_note){next_name(in->printer, is_constant ? CONSTANT : TEMPORARY), where, is_constant};
  }
  label name = note->name;
  name.is_single = shape_size(&note->whole->shape) == 1 && where->dtype == note->whole->dtype && !where->layout.offset;
  return name;
}

static text *new_line(const printer *p, int deeper) {
  text_format(p->out, "\n%*s", p->indent + deeper, "");
  return p->out;
}

static void print_type(text *out, const place *where) {
  text_format(out, "%s%s", dtype_name(where->dtype), where->shape.ndim ? show_shape(&where->shape).chars : "");
  if (layout_is_row_major(&where->layout, &where->shape)) return;
  for (int d = 0; d < where->shape.ndim; d++) {
    text_format(out, "%s%" PRId64, d ? ", " : " with strides ", where->layout.strides[d]);
  }
}

static bool is_whole(const scope *in, const place *where) {
  label_of(in, where);
  const place *whole = in->slots[where->slot].whole;
  if (where->is_known) return true;
  bool same = whole->dtype == where->dtype && shape_equal(&whole->shape, &where->shape) && !where->layout.offset;
  for (int d = 0; same && d < where->shape.ndim; d++) {
    same = where->shape.dims[d] == 1 || whole->layout.strides[d] == where->layout.strides[d];
  }
  return same;
}

static void print_place(const scope *in, const place *where) {
  text *out = in->printer->out;
  text_add(out, label_of(in, where).chars);
  bool is_constant = in->plan->slots[where->slot].is_constant && !where->is_known; // which nothing has declared
  if (is_whole(in, where) && !is_constant) return;
  text_add(out, is_constant ? " (" : " (viewed as ");
  print_type(out, where);
  if (where->layout.offset) text_format(out, ", from element %" PRId64, where->layout.offset);
  text_add(out, ")");
}

static void print_places(const scope *in, int count, const place *const *places) {
  for (int i = 0; i < count; i++) {
    if (i) text_add(in->printer->out, ", ");
    print_place(in, places[i]);
  }
}

static void declare(const scope *in, const place *where) {
  text_format(in->printer->out, "%s: ", label_of(in, where).chars);
  print_type(in->printer->out, where);
}

static void print_line(const scope *in, const step *s) {
  const printer *p = in->printer;
  int line = s->source->node->line;
  if (line > 0 && line <= p->line_count) text_format(p->out, "    -- %s", p->lines[line - 1]);
}

// Ends the first line of a step that computes.
static void print_where(const scope *in, const step *s) {
  text_format(in->printer->out, " on %s", device_name(s->device).chars);
  print_line(in, s);
}

// ---- Steps that store ----

static bool is_output(const plan *p, const place *where) {
  for (int i = 0; i < p->output_count; i++) {
    if (p->outputs[i]->slot == where->slot) return true;
  }
  return false;
}

static const char *reason_for(const scope *in, const step *s, const place *result) {
  static const char *const reasons[] = {
#define X(id, words) words,
      STORAGE_REASONS(X)
#undef X
  };
  const group *g = vertex_group(s->source);
  const vertex *v = g ? g->results : NULL;
  while (v && v->place != result) v = v->next_result;
  if (!v)
    return s->source->node->prim == PRIM_UPDATE ? "it reads what the next write changes" : "it is needed in order";
  if (is_output(in->plan, result)) return in->printer->indent > 2 ? "it is a result of the body" : "it is a result";
  if (v->node->prim == PRIM_MAP) return "a kernel with loops fuses with nothing";
  if (v->node->prim == PRIM_COMPLEX) return "its two parts are put together in memory";
  return v->stored == STORED_RESULT ? "it goes on to a loop, a branch or a result" : reasons[v->stored];
}

static void print_results(const scope *in, const step *s) {
  text *out = in->printer->out;
  for (int i = 0; i < s->result_count; i++) {
    const place *result = s->results[i];
    if (!s->allocates) {
      text_format(new_line(in->printer, 2), "writes into %s, in place", label_of(in, result).chars);
      continue;
    }
    text_add(new_line(in->printer, 2), "stores ");
    declare(in, result);
    text_format(out, ", because %s", reason_for(in, s, result));
    int spare = s->kind == STEP_KERNEL && s->kernel.spares ? s->kernel.spares[i] : NO_SLOT;
    if (spare != NO_SLOT && in->slots[spare].whole && !in->slots[spare].is_held &&
        place_bytes(in->slots[spare].whole) == place_bytes(result)) {
      text_format(out, "; it can reuse the memory of %s", in->slots[spare].name.chars);
    }
  }
}

// Loops have many kernels of one point, which are shown as their statements alone.
static void print_kernel(const scope *in, const step *s) {
  static const char *const forms[] = {"map", "fold", "rows"};
  const fused *f = s->kernel.fused;
  const printer *p = in->printer;
  if (f->launch.space.ndim == 0 && s->device == DEVICE_CPU) {
    explain_kernel(p->out, p->indent, f, label_of, in);
    print_line(in, s);
    return;
  }
  text_format(new_line(p, 0), "%s kernel", f->kernel.loops ? "looping" : forms[f->kernel.form]);
  print_where(in, s);
  print_results(in, s);
  explain_kernel(p->out, p->indent + 2, f, label_of, in);
}

static void print_library_call(const scope *in, const step *s) {
  text *out = in->printer->out;
  int operands = s->kind == STEP_MATMUL ? 2 : s->input_count;
  if (s->kind == STEP_CUMULATE) {
    text_format(out, "running %s along axis %d", reducer_names[s->combine.how], s->combine.axis + 1);
  } else {
    text_add(out, s->kind == STEP_MATMUL ? "matmul" : s->kind == STEP_SCATTER ? "scatter" : s->call->routine->name);
  }
  text_add(out, " of ");
  print_places(in, operands, s->inputs);
  if (operands < s->input_count) text_add(out, ", with the run-time lengths ");
  print_places(in, s->input_count - operands, s->inputs + operands);
  print_where(in, s);
  print_results(in, s);
}

// NULL if the step can take its input's memory.
static const char *reason_to_copy(const scope *in, const step *s) {
  const place *from = s->inputs[0];
  if (!layout_is_row_major(&from->layout, &from->shape)) return "its elements must be put in order";
  if (in->plan->slots[from->slot].is_constant) return "that is a constant";
  if (in->plan->slots[from->slot].last_use != s - in->plan->steps) return "that is used again";
  return in->slots[from->slot].is_held ? "that must keep its value" : NULL;
}

// For the steps that compute nothing.
static void print_memory_step(const scope *in, const step *s) {
  text *out = in->printer->out;
  declare(in, s->results[0]);
  if (s->kind == STEP_ALLOCATE) {
    text_add(out, " is new memory");
  } else if (s->inputs[0]->is_known) {
    text_format(out, " is filled with %s", label_of(in, s->inputs[0]).chars);
  } else if (s->kind == STEP_WINDOW) {
    text_format(out, " is a view of %s, from element %s", label_of(in, s->inputs[0]).chars,
                label_of(in, s->inputs[1]).chars);
    in->slots[s->results[0]->slot].is_held = true;
  } else {
    const char *reason = s->kind == STEP_CLAIM ? reason_to_copy(in, s) : NULL;
    text_add(out, reason ? " is a copy of " : s->kind == STEP_CLAIM ? " takes over the memory of " : " is a view of ");
    print_place(in, s->inputs[0]);
    if (reason) text_format(out, ", because %s", reason);
    if (s->kind == STEP_ALIGN) text_add(out, ", or a copy if that is not aligned");
  }
  print_line(in, s);
}

// ---- Branches and loops ----

static void print_steps(const scope *in);

static bool open_scope(scope *in, printer *p, const plan *body) {
  *in = (scope){p, body, stack_check() ? scratch(slot_note, body->slot_count) : NULL};
  return in->slots;
}

// Names a body's input after the step's input that feeds it, or as a view of that.
static void pass_in(const scope *outer, const step *s, int position, const scope *inner, const place *input) {
  const place *given = s->inputs[position];
  bool lives_on = s->kind == STEP_LOOP || outer->plan->slots[given->slot].last_use != s - outer->plan->steps;
  if (is_whole(outer, given)) {
    inner->slots[input->slot] = (slot_note){label_of(outer, given), .whole = input};
  } else {
    new_line(outer->printer, 0);
    declare(inner, input);
    text_format(outer->printer->out, " is a view of %s", label_of(outer, given).chars);
    if (given->layout.offset) text_format(outer->printer->out, ", from element %" PRId64, given->layout.offset);
  }
  inner->slots[input->slot].is_held = lives_on || outer->slots[given->slot].is_held;
}

static void print_cond(const scope *in, const step *s) {
  printer *p = in->printer;
  text_format(p->out, "branch on %s", label_of(in, s->inputs[0]).chars);
  print_line(in, s);
  for (int b = 0; b < s->control.count; b++) {
    scope body;
    if (!open_scope(&body, p, s->control.bodies[b])) return;
    text_format(new_line(p, 2), "case %d", b);
    p->indent += 4;
    for (int i = 1; i < s->input_count; i++) pass_in(in, s, i, &body, body.plan->inputs[i - 1]);
    print_steps(&body);
    for (int i = 0; i < s->result_count; i++) {
      new_line(p, 0);
      declare(in, s->results[i]);
      text_add(p->out, " is ");
      print_place(&body, body.plan->outputs[i]);
    }
    p->indent -= 4;
  }
}

static bool keep_inner_loop_inline(loop_preparer *self, step *loop) { return (void)self, (void)loop, false; }

// Asks the CPU to write the loop's C, and throws that away.
static bool print_how_it_runs(printer *p, step *s) {
  bool is_parallel = s->control.independent, is_compiled = p->in_compiled_loop;
  const char *how = "it is part of the compiled loop around it";
  if (!is_compiled && s->device != DEVICE_CPU) {
    how = "it runs turn by turn, and sends each kernel to the GPU";
  } else if (!is_compiled && !compiler_usable()) {
    how = "it runs turn by turn, since there is no C compiler";
  } else if (!is_compiled) {
    text source = {0};
    compiled_loop *c = loop_write(&source, s, &(loop_preparer){keep_inner_loop_inline});
    is_compiled = c;
    is_parallel = c && c->is_parallel;
    how = c ? "it becomes one C function once it is hot"
            : "it runs turn by turn, since it prints, uses a GPU, is too long or is mostly large products";
    loop_free(c);
    text_free(&source);
  }
  text_add(new_line(p, 0), how);
  if (is_compiled && is_parallel) text_add(p->out, "; its turns are independent, so threads can share them");
  return is_compiled;
}

// The first carry says whether to go on. It is left out if it always does.
static void print_loop(const scope *in, step *s) {
  printer *p = in->printer;
  scope body;
  if (!open_scope(&body, p, s->control.bodies[0])) return;
  const place *count = s->inputs[0], *const *inputs = body.plan->inputs;
  int first = loop_keeps_carry(s, 0) && s->inputs[1]->is_known && s->inputs[1]->known.bits;
  body.slots[0] = (slot_note){next_name(p, TURN), inputs[0], true};
  for (int i = first; i < s->result_count; i++)
    body.slots[1 + i] = (slot_note){next_name(p, CARRY), .whole = inputs[1 + i]};
  if (first) body.slots[1] = (slot_note){{.chars = "true"}, .whole = inputs[1]};
  text_format(p->out, "loop for %s", body.slots[0].name.chars);
  if (!count->is_known || count->known.int64 < REPLAYED) text_format(p->out, " < %s", label_of(in, count).chars);
  if (!first) text_format(p->out, ", while %s", body.slots[1].name.chars);
  print_line(in, s);
  p->indent += 2;
  bool was_compiled = p->in_compiled_loop;
  p->in_compiled_loop = print_how_it_runs(p, s);
  for (int i = 1 + first; i <= s->result_count; i++) {
    new_line(p, 0);
    declare(&body, inputs[i]);
    text_add(p->out, " starts as ");
    print_place(in, s->inputs[i]);
  }
  for (int i = 1 + s->result_count; i < s->input_count; i++) pass_in(in, s, i, &body, inputs[i]);
  print_steps(&body);
  for (int i = 0; i < s->result_count; i++) {
    in->slots[s->results[i]->slot] = body.slots[1 + i];
    if (loop_keeps_carry(s, i)) continue;
    text_format(new_line(p, 0), "%s becomes ", body.slots[1 + i].name.chars);
    print_place(&body, body.plan->outputs[i]);
  }
  p->in_compiled_loop = was_compiled;
  p->indent -= 2;
}

static void print_steps(const scope *in) {
  for (step *s = in->plan->steps; s < in->plan->steps + in->plan->step_count && !failed(); s++) {
    text *out = s->kind == STEP_KERNEL ? NULL : new_line(in->printer, 0);
    if (s->kind < STEP_KERNEL) {
      print_memory_step(in, s);
    } else if (s->kind == STEP_KERNEL) {
      print_kernel(in, s);
    } else if (s->kind == STEP_LOOP) {
      print_loop(in, s);
    } else if (s->kind == STEP_COND) {
      print_cond(in, s);
    } else if (s->kind == STEP_PRINT) {
      text_add(out, s->input_count ? "print " : "print");
      print_places(in, s->input_count, s->inputs);
      print_line(in, s);
    } else {
      print_library_call(in, s);
    }
  }
}

// ---- A whole program ----

static void print_plan(printer *p, const plan *whole, const program *traced, const bool *donated) {
  scope in;
  if (!open_scope(&in, p, whole)) return;
  text_add(p->out, whole->fastmath ? "plan, with fastmath" : "plan");
  if (traced->fastmath && !whole->fastmath) text_add(p->out, ", without fastmath, because it rounds a quotient");
  text_add(p->out, " (turns and addresses count from 0)");
  p->indent = 2;
  for (int i = 0; i < whole->input_count; i++) {
    const value_type *type = &traced->inputs.items[i]->type;
    bool is_donated = i < traced->arity && donated[i];
    in.slots[i] = (slot_note){next_name(p, ARGUMENT), whole->inputs[i], !type->is_ref && !is_donated};
    new_line(p, 0);
    declare(&in, whole->inputs[i]);
    if (type->device != DEVICE_CPU) text_format(p->out, " on %s", device_name(type->device).chars);
    if (type->weak) text_add(p->out, ", a Lua number");
    if (is_donated && !type->is_ref && !type->weak) text_add(p->out, ", donated");
    if (type->is_ref) text_add(p->out, i < traced->arity ? ", a Ref" : ", a captured Ref");
  }
  print_steps(&in);
  int returned = traced->outputs.count;
  for (int i = 0, final = returned; i < whole->input_count; final += traced->inputs.items[i++]->type.is_ref) {
    if (!(traced->inputs.items[i]->effects & ~VG_READS)) continue;
    text_format(new_line(p, 0), "%s becomes ", in.slots[i].name.chars);
    print_place(&in, whole->outputs[final]);
  }
  if (returned) text_add(new_line(p, 0), "return ");
  print_places(&in, returned, whole->outputs);
}

// How the value lies, or will once it has been computed.
static layout layout_of(const node *n) {
  if (n->prim == PRIM_CONST || n->prim == PRIM_CELL) return n->data.layout;
  layout own = layout_row_major(&n->type.shape), viewed = {0};
  if (node_family(n) != FAMILY_VIEW) return own;
  layout source = layout_of(n->args[0]);
  return view_layout(n, &source, &viewed) ? viewed : own;
}

bool explain_program(text *out, program *p, node *const *args, const bool *donated, const char *const *lines,
                     int line_count) {
  array *inputs = scratch(array, p->inputs.count);
  for (int i = 0; inputs && i < p->inputs.count; i++) inputs[i].layout = layout_of(args[i]);
  const executable *code = inputs ? compile(p, inputs) : NULL;
  if (!code) return false;
  print_plan(&(printer){out, lines, .line_count = line_count}, executable_plan(code), p, donated);
  text_add(out, "\n\nmade from the optimised ");
  program_print(out, compiled_program(p));
  return !failed() && text_string(out);
}
