// The state of a global random stream: a pinned cell of two uint64, the seed and the number of draws so far.
// It differs from other cells in two ways. While it has the seed that the system gave it, a forked child gets another.
// And a compiled call that fails leaves it as it was, where any other cell would be spoiled.
#pragma once
#include "ir/node.h"

static inline bool is_stream(const node *n) { return n->prim == PRIM_CELL && n->data.random.is_stream; }

node *stream_new(void);
// To be called before each use of the contents.
void stream_notice_fork(node *stream);
void stream_save(node *stream);
void stream_restore(node *stream);
