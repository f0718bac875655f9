#include "ir/lines.h"

#include "base/labels.h"
#include "ir/program.h"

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

bool lines_wanted(bool checks_only) {
  program *p = trace_current();
  while (p && checks_only && p->lines_noted < p->nodes.count && p->nodes.items[p->lines_noted]->prim != PRIM_CHECK)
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
    if (n->prim != PRIM_CHECK) continue;
    if (name && !n->check.line) n->check.line = label_for(name);
    if (op && !n->check.op) n->check.op = label_for(op);
  }
  p->lines_noted = p->nodes.count;
  p->line = 0;
}
