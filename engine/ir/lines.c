#include "ir/lines.h"

#include "base/labels.h"
#include "ir/program.h"
#include "ir/routine.h"

static _Thread_local node *awaited;

int lines_current(void) { return trace_current() ? trace_current()->line : 0; }

void lines_set_current(int line) {
  program *p = trace_current();
  if (p) p->line = line;
}

void lines_follow(const node *n) {
  program *p = trace_current();
  if (p) p->line = n->line || !p->parent ? n->line : p->parent->line;
}

void lines_await(node *n) {
  node_retain(n);
  node_release(awaited);
  awaited = n;
}

static bool may_refuse(const node *n) {
  return n->prim == PRIM_CHECK || (n->prim == PRIM_ROUTINE && n->call.routine->harmless);
}

bool lines_wanted(bool checks_only) {
  program *p = trace_current();
  while (p && checks_only && p->lines_noted < p->nodes.count && !may_refuse(p->nodes.items[p->lines_noted]))
    p->lines_noted++;
  return awaited || (p && p->lines_noted < p->nodes.count);
}

void lines_note(int line, const char *name, const char *op, bool all) {
  if (awaited && !awaited->line) awaited->line = line;
  node_release(awaited);
  awaited = NULL;
  program *p = trace_current();
  if (!p) return;
  for (int i = all ? 0 : p->lines_noted; i < p->nodes.count; i++) {
    node *n = p->nodes.items[i];
    if (!n->line) n->line = line;
    if (!may_refuse(n)) continue;
    const char **own_line = n->prim == PRIM_CHECK ? &n->check.line : &n->call.line;
    const char **own_op = n->prim == PRIM_CHECK ? &n->check.op : &n->call.op;
    if (name && !*own_line) *own_line = label_for(name);
    if (op && !*own_op) *own_op = label_for(op);
    if (n->prim == PRIM_ROUTINE && !*own_op) *own_op = n->call.routine->name; // as in an op's own derivative rule
  }
  p->lines_noted = p->nodes.count;
  p->line = 0;
}
