#include "run/printouts.h"

#include "base/memory.h"
#include "ir/build.h"
#include "run/devices.h"

typedef struct printout {
  struct printout *next;
  int64_t tag;
  int expected;
  node_list values;
} printout;

static _Thread_local printout *oldest, *newest;

bool printout_begin(int64_t tag, int count) {
  printout *p = mem_new(printout, 1);
  if (!p) return false;
  p->tag = tag;
  p->expected = count;
  *(oldest ? &newest->next : &oldest) = p;
  newest = p;
  return true;
}

// Sharing a part of a large buffer would make the program's next update copy all of it.
bool printout_add(const array *value, int device) {
  array copy;
  if (!device_duplicate(device, &copy, value)) return false;
  int scope = scope_begin();
  bool ok = node_list_add(&newest->values, ir_constant(&copy, device));
  scope_end(scope);
  array_release(&copy);
  return ok;
}

node_list printout_take(void) {
  printout *p = oldest;
  if (!p) return (node_list){0};
  node_list values = p->values;
  oldest = p->next;
  mem_free(p);
  return values;
}

int printout_peek(int64_t *tag) {
  while (oldest && oldest->values.count < oldest->expected) { // memory ran out part of the way through it
    node_list values = printout_take();
    node_list_free(&values);
  }
  if (!oldest) return -1;
  *tag = oldest->tag;
  return oldest->expected;
}
