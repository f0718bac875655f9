// Complex values as pairs of real ones: see ir/expand.h.
#pragma once
#include "ir/build.h"

typedef struct {
  node *re, *im;
} pair;

static inline pair parts_of(node *z) { return (pair){ir_part(z, PART_REAL), ir_part(z, PART_IMAGINARY)}; }

node *expand_complex(const node *model, node *const *args);

// Whether complex operands mean anything to an op of the table.
bool complex_can_apply(op_code op);
// The result of `absolute` is complex, like the rest. A test gives its bool in `re` alone, and `where` takes its
// condition likewise.
pair complex_apply(op_code op, pair a, pair b, pair c);
