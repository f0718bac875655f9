// The user's line that each node came from, for explain, profiles and the errors of compiled code. The engine knows a
// line as a number that the host chose, and 0 is no line. A range check fails long after its op has returned, so it
// also keeps the line's name and the op's. So does a routine that refuses some values, which counts as a check here.
//
// The host names the line after a call has made its nodes. A pass hands lines on: what it makes for an old node takes
// that node's line, since a node that joins a trace takes the trace's current one.
#pragma once
#include "ir/node.h"

// Of the innermost trace. It is 0 between the host's calls.
int lines_current(void);
void lines_set_current(int line);
// For a pass that is about to make something of this node.
void lines_follow(const node *n);

// Keeps a deferred node until the next lines_note.
void lines_await(node *n);
// Whether lines_note has any node to give a line to. With `checks_only`, new nodes with no check among them go without.
bool lines_wanted(bool checks_only);
// Gives the line to the innermost trace's nodes that have none: to the new ones, or to `all`. The names may be NULL.
void lines_note(int line, const char *name, const char *op, bool all);
