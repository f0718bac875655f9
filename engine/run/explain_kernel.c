// A kernel as a formula. A value that is used once is written where it is used, unless that would make too long a
// line. Any other gets a line and a name of its own: v1, v2 and so on.
#include "run/explain.h"

#include "base/memory.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LONGEST_TERM = 56, MOST_LINES = 40 };
typedef enum { COMPARISON, SUM, PRODUCT, PREFIX, ATOM } precedence;

typedef struct {
  text text;
  precedence binds;
  int uses;
} term;

typedef struct {
  text *out;
  const fused *fused;
  labeller *label_of;
  const void *context;
  term *terms; // one for each instruction
  int indent, names, lines;
} kernel_printer;

static const struct {
  const char *sign;
  precedence binds;
} INFIX[OP_COUNT] = {
    [OP_add] = {"+", SUM},
    [OP_subtract] = {"-", SUM},
    [OP_multiply] = {"*", PRODUCT},
    [OP_divide] = {"/", PRODUCT},
    [OP_remainder] = {"%", PRODUCT},
    [OP_equal] = {"==", COMPARISON},
    [OP_not_equal] = {"~=", COMPARISON},
    [OP_less] = {"<", COMPARISON},
    [OP_less_equal] = {"<=", COMPARISON},
    [OP_greater] = {">", COMPARISON},
    [OP_greater_equal] = {">=", COMPARISON},
};

static char axis_letter(int axis) { return "ijklmnopqrsuwxyzabcdefgh"[axis]; }
_Static_assert(MAX_DIMS <= 24, "each axis needs a letter");

label label_of_number(dtype t, scalar value) {
  label l = {.is_single = true};
  if (t == VG_BOOL) {
    snprintf(l.chars, sizeof l.chars, "%s", value.bits ? "true" : "false");
  } else if (t == VG_UINT64) {
    snprintf(l.chars, sizeof l.chars, "%" PRIu64, value.bits);
  } else if (is_integer(t)) {
    snprintf(l.chars, sizeof l.chars, "%" PRId64, scalar_to_int(t, value));
  } else {
    double number = scalar_to_double(t, value);
    snprintf(l.chars, sizeof l.chars, "%.7g", number);
    if (t != VG_FLOAT64) number = strtod(l.chars, NULL);
    snprintf(l.chars, sizeof l.chars, "%s", show_number(number).chars);
  }
  return l;
}

static void add_term(text *out, const term *t, precedence least) {
  const char *chars = text_string(&t->text);
  text_format(out, t->binds < least ? "(%s)" : "%s", chars ? chars : "");
}

// ---- Operands ----

// Starts the next part of a sum, and returns its magnitude.
static int64_t add_sign(text *out, int start, int64_t number) {
  text_add(out, out->length == start ? (number < 0 ? "-" : "") : number < 0 ? " - " : " + ");
  return llabs(number);
}

// The element's position from 0 in its slot. `moved_by` may be NULL.
static void add_address(const kernel_printer *p, text *out, const instruction *i, const term *moved_by) {
  const binding *b = &p->fused->bindings[i->slot];
  const launch *l = &p->fused->launch;
  int start = out->length;
  if (b->shift) text_add(out, p->label_of(p->context, b->shift).chars);
  if (moved_by) add_sign(out, start, 1), add_term(out, moved_by, SUM);
  for (int d = 0; d < l->space.ndim; d++) {
    int64_t stride = l->operands[i->slot].layout.strides[d];
    if (stride && add_sign(out, start, stride) != 1) text_format(out, "%lld", llabs(stride));
    if (stride) text_format(out, "%c", axis_letter(d));
  }
  if (b->offset || out->length == start) text_format(out, "%" PRId64, add_sign(out, start, b->offset));
}

static void add_element(const kernel_printer *p, text *out, const instruction *i) {
  const binding *b = &p->fused->bindings[i->slot];
  label name = p->label_of(p->context, b->source);
  text_add(out, name.chars);
  if (name.is_single && !b->is_gather) return;
  text_add(out, "[");
  add_address(p, out, i, b->is_gather ? &p->terms[i->args[0]] : NULL);
  if (i->code == K_GATHER && i->args[GATHER_SHIFT]) text_format(out, " + %d", i->args[GATHER_SHIFT]);
  text_add(out, "]");
}

// ---- Values ----

static void add_call(const kernel_printer *p, text *out, const char *name, const instruction *i) {
  text_format(out, "%s(", name);
  for (int a = 0; a < instruction_arity(i); a++) {
    if (a) text_add(out, ", ");
    add_term(out, &p->terms[i->args[a]], COMPARISON);
  }
  text_add(out, ")");
}

static precedence add_apply(const kernel_printer *p, text *out, const instruction *i) {
  if (i->op == OP_negative) {
    text_add(out, "-");
    add_term(out, &p->terms[i->args[0]], ATOM);
    return PREFIX;
  }
  if (!INFIX[i->op].sign) return add_call(p, out, ops[i->op].name, i), ATOM;
  precedence binds = INFIX[i->op].binds;
  add_term(out, &p->terms[i->args[0]], binds == COMPARISON ? SUM : binds);
  text_format(out, " %s ", INFIX[i->op].sign);
  add_term(out, &p->terms[i->args[1]], binds + 1);
  return binds;
}

static void add_reduction(const kernel_printer *p, text *out, const instruction *i) {
  const launch *l = &p->fused->launch;
  text_add(out, reducer_names[i->op == REDUCE_QUICK_SUM ? REDUCE_SUM : i->op]);
  for (int d = l->kept; d < l->space.ndim; d++) text_format(out, "%s%c", d > l->kept ? ", " : " over ", axis_letter(d));
  text_add(out, " of ");
  add_term(out, &p->terms[i->args[0]], COMPARISON);
}

static void add_check(const kernel_printer *p, text *out, const instruction *i) {
  const range_check *check = &p->fused->launch.checks[i->slot];
  text_add(out, "check(");
  add_term(out, &p->terms[i->args[0]], COMPARISON);
  text_format(out, " in %" PRId64 "..%" PRId64 ")", check->low, check->high);
  if (check->origin) text_format(out, "%" PRId64, add_sign(out, 0, -check->origin));
}

static precedence add_value(const kernel_printer *p, text *out, const instruction *i) {
  switch (i->code) {
  case K_INDEX: add_address(p, out, i, NULL); return out->length > 1 ? SUM : ATOM;
  case K_LITERAL: text_add(out, label_of_number(i->dtype, literal_value(i)).chars); return ATOM;
  case K_APPLY: return add_apply(p, out, i);
  case K_CAST: add_call(p, out, dtype_name(i->dtype), i); return ATOM;
  case K_BITCAST: text_add(out, "bits_as_"), add_call(p, out, dtype_name(i->dtype), i); return ATOM;
  case K_CHECK: add_check(p, out, i); return SUM;
  case K_REDUCE: add_reduction(p, out, i); return COMPARISON;
  case K_SPREAD:
  case K_VARIABLE: add_term(out, &p->terms[i->args[0]], COMPARISON); return p->terms[i->args[0]].binds;
  default: add_element(p, out, i); return ATOM;
  }
}

// ---- Lines ----

// Past the limit, only what is stored is shown.
static bool new_line(kernel_printer *p, bool stores) {
  if (++p->lines > MOST_LINES && !stores) return false;
  text_format(p->out, "\n%*s", p->indent, "");
  return true;
}

static bool needs_name(const instruction *i, const term *t) {
  if (i->code == K_REDUCE || i->code == K_VARIABLE) return true;
  if (instruction_arity(i) == 0 || i->code == K_SPREAD) return false;
  return t->uses > 1 || t->text.length > LONGEST_TERM;
}

static void print_value(kernel_printer *p, const instruction *i, term *t) {
  t->binds = add_value(p, &t->text, i);
  if (!needs_name(i, t)) return;
  p->names++;
  if (new_line(p, false)) {
    text_format(p->out, "v%d = ", p->names);
    add_term(p->out, t, COMPARISON);
  }
  t->text.length = 0;
  text_format(&t->text, "v%d", p->names);
  t->binds = ATOM;
}

static void print_statement(kernel_printer *p, const instruction *i) {
  static const char *const assignments[] = {"+=", "*=", "max=", "min=", [REDUCE_LAST] = "="};
  if (i->code == K_REPEAT) p->indent -= 2;
  if (new_line(p, instruction_writes(i))) {
    if (instruction_writes(i)) add_element(p, p->out, i);
    if (i->code == K_ASSIGN) add_term(p->out, &p->terms[i->args[1]], ATOM);
    if (i->code == K_LOOP || i->code == K_REPEAT) {
      text_add(p->out, i->code == K_LOOP ? "while " : "end");
    } else {
      text_format(p->out, " %s ", assignments[i->code == K_SCATTER ? i->op : REDUCE_LAST]);
    }
    if (i->code != K_REPEAT) add_term(p->out, &p->terms[i->args[i->code == K_SCATTER]], COMPARISON);
  }
  if (i->code == K_LOOP) p->indent += 2;
}

static void print_space(const kernel_printer *p) {
  const launch *l = &p->fused->launch;
  if (l->space.ndim) text_format(p->out, "\n%*sfor ", p->indent, "");
  for (int d = 0; d < l->space.ndim; d++) {
    text_format(p->out, "%s%c < ", d ? ", " : "", axis_letter(d));
    if (l->limits[d]) {
      text_format(p->out, "%s (at most ", p->label_of(p->context, p->fused->lengths[l->limits[d] - 1]).chars);
    }
    text_format(p->out, "%" PRId64 "%s", l->space.dims[d], l->limits[d] ? ")" : "");
  }
}

// A value has a name if it is read from inside a loop or assigned there, since its place among the lines then matters.
static void count_uses(const kernel *k, term *terms) {
  int last_boundary = -1;
  for (int n = 0; n < k->length; n++) {
    const instruction *i = &k->code[n];
    if (i->code == K_LOOP || i->code == K_REPEAT || i->code == K_ASSIGN) last_boundary = n;
    for (int a = 0; a < instruction_arity(i); a++) {
      terms[i->args[a]].uses += i->code == K_SPREAD || i->args[a] < last_boundary ? 2 : 1;
    }
  }
}

void explain_kernel(text *out, int indent, const fused *f, labeller *label_of, const void *context) {
  const kernel *k = &f->kernel;
  kernel_printer p = {out, f, label_of, context, mem_new(term, k->length), .indent = indent};
  if (!p.terms) return;
  count_uses(k, p.terms);
  print_space(&p);
  p.indent += f->launch.space.ndim ? 2 : 0;
  for (const instruction *i = k->code; i < k->code + k->length; i++) {
    if (instruction_writes(i) && p.lines > MOST_LINES) {
      text_format(out, "\n%*s... and %d more lines", p.indent, "", p.lines - MOST_LINES);
    }
    if (instruction_writes(i)) p.lines = 0;
    if (instruction_writes(i) || i->code >= K_ASSIGN) {
      print_statement(&p, i);
    } else {
      print_value(&p, i, &p.terms[i - k->code]);
    }
  }
  for (int n = 0; n < k->length; n++) text_free(&p.terms[n].text);
  mem_free(p.terms);
}
