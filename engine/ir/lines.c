#include "ir/lines.h"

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

bool lines_wanted(void) {
  const program *p = trace_current();
  return awaited || (p && p->lines_noted < p->nodes.count);
}

void lines_note(int line, bool all) {
  if (awaited && !awaited->line) awaited->line = line;
  node_release(awaited);
  awaited = NULL;
  program *p = trace_current();
  if (!p) return;
  for (int i = all ? 0 : p->lines_noted; i < p->nodes.count; i++) {
    if (!p->nodes.items[i]->line) p->nodes.items[i]->line = line;
  }
  p->lines_noted = p->nodes.count;
  p->line = 0;
}
