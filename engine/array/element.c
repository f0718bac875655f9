#include "array/element.h"

#include "array/stream.h"
#include "base/settings.h"
#include "base/stats.h"
#include "ir/program.h"

#include <math.h>
#include <string.h>

const void *element_at_hand(const node *x, int count, const double *index) {
  bool is_cell = x->prim == PRIM_CELL && !x->frozen && !x->data.spoiled && !is_stream(x);
  if (!(is_cell || x->prim == PRIM_CONST) || count != x->type.shape.ndim || !is_plain(x->type.dtype)) return NULL;
  if (x->type.device != DEVICE_CPU || x->type.weak || !x->data.buffer->host) return NULL;
  int64_t offset = x->data.layout.offset;
  for (int d = 0; d < count; d++) {
    double size = (double)x->type.shape.dims[d], position = index[d] + (index[d] < 0 ? size + 1 : 0);
    if (!(position >= 1 && position <= size)) return NULL;
    if (index[d] != (double)(int64_t)index[d]) return NULL;
    offset += ((int64_t)position - 1) * x->data.layout.strides[d];
  }
  return trace_current() ? NULL : (const char *)x->data.buffer->host + offset * dtype_size(x->type.dtype);
}

bool element_store(node *ref, int count, const double *index, double number) {
  void *element = ref->prim == PRIM_CELL ? (void *)element_at_hand(ref, count, index) : NULL;
  if (!element || buffer_is_shared(ref->data.buffer) || ref->data.buffer->remote) return false;
  dtype t = ref->type.dtype;
  if (!is_float(t) &&
      !(number == floor(number) && number >= (double)dtype_lowest(t) && number < (double)dtype_highest(t)))
    return false;
  scalar value = scalar_from_double(t, number);
  memcpy(element, &value, (size_t)dtype_size(t));
  stat_add(cpu_calls, 1);
  return true;
}
