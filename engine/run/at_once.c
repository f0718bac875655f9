// Planning a graph costs microseconds, which is more than all the work on a small tensor. So a shallow graph of small
// values on the CPU is computed node by node: each is a view, a copy, a library call or a kernel of one instruction.
//
// The bits are a plan's, since every op rounds as if it ran alone. Only the order of a float reduction depends on the
// kernel around it, so one is done here only where a plan too would reduce a stored value and nothing else.
#include "run/at_once.h"

#include "base/error.h"
#include "base/settings.h"
#include "base/stack.h"
#include "base/stats.h"
#include "cpu/cpu.h"
#include "cpu/simd.h"
#include "cpu/small.h"
#include "ir/build.h"
#include "ir/routine.h"
#include "run/devices.h"

enum { DEEPEST = 8 };

static bool is_adjacent(const node *n) { return layout_is_row_major(&n->data.layout, &n->type.shape); }

static bool is_one_element(const node *n) {
  for (int d = 0; d < n->type.shape.ndim; d++) {
    if (n->type.shape.dims[d] > 1 && n->data.layout.strides[d]) return false;
  }
  return true;
}

static char *elements_of(const node *n) {
  return (char *)n->data.buffer->host + n->data.layout.offset * dtype_size(n->type.dtype);
}

// Loads each source, does `work` to them, and stores the result.
static bool launch_one(const array *target, int count, const array *sources, const instruction *work, uint32_t rows) {
  instruction code[5];
  operand operands[4];
  int length = 0;
  for (; length < count; length++) {
    code[length] = (instruction){K_LOAD, .dtype = sources[length].dtype, .slot = (uint16_t)length};
    operands[length] = operand_of(&sources[length]);
  }
  code[length++] = *work;
  code[length] = (instruction){K_STORE, 0, target->dtype, rows != 0, (uint16_t)count, {(uint16_t)(length - 1)}};
  operands[count] = operand_of(target);
  for (int d = 0; d < target->shape.ndim; d++) operands[count].layout.strides[d] *= !(rows >> d & 1);
  kernel k = kernel_describe(code, length + 1);
  launch l = {.kernel = &k, .space = sources[0].shape, .operands = operands};
  launch_normalise(&l, rows);
  launch_lengthen_runs(&l);
  return device_run_kernel(DEVICE_CPU, &l);
}

static bool copy(const array *to, const array *from) {
  if (!array_host_to_write(to)) return false;
  stat_add(cpu_calls, 1);
  if (shape_size(&to->shape) > 0) {
    small_copy(&to->shape, dtype_size(to->dtype), to->buffer->host, &to->layout, from->buffer->host, &from->layout);
  }
  return true;
}

static bool reduce(const array *result, const node *n, const array *x) {
  small_fold fold;
  if (!array_is_row_major(x) || !small_fold_plan(&fold, n->op, x->dtype, &x->shape, n->axes)) {
    return launch_one(result, 1, x, &(instruction){K_REDUCE, n->op, n->type.dtype, .per_row = true}, n->axes);
  }
  void *out = array_host(result);
  if (!out) return false;
  stat_add(cpu_calls, 1);
  small_fold_run(&fold, out, array_host(x));
  return true;
}

static bool apply(const array *result, const node *n, const array *args) {
  const void *inputs[3] = {0};
  unsigned scalars = 0;
  instruction work = {K_APPLY, n->op, n->type.dtype, .args = {0, n->count > 1, n->count > 2 ? 2 : 0}};
  for (int i = 0; i < n->count; i++) {
    if (!is_adjacent(n->args[i]) && !is_one_element(n->args[i])) return launch_one(result, n->count, args, &work, 0);
    scalars |= (unsigned)!is_adjacent(n->args[i]) << i;
    inputs[i] = elements_of(n->args[i]);
  }
  void *out = array_host(result);
  if (!out) return false;
  stat_add(cpu_calls, 1);
  cpu_apply(n->op, n->args[n->count - 1]->type.dtype, (int)node_size(n), out, inputs, scalars);
  return true;
}

static bool cast(const array *result, const array *x) {
  if (!array_is_row_major(x)) return launch_one(result, 1, x, &(instruction){K_CAST, .dtype = result->dtype}, 0);
  void *out = array_host(result);
  if (!out) return false;
  stat_add(cpu_calls, 1);
  simd->elements->cast[x->dtype][result->dtype]((int)shape_size(&x->shape), out, array_host(x), NULL, NULL, 0);
  return true;
}

static bool count_up(const array *result, const node *n) {
  void *out = array_host(result);
  if (!out) return false;
  stat_add(cpu_calls, 1);
  int64_t address = n->window.layout.offset, step = n->window.layout.strides[0], count = node_size(n);
  for (int64_t i = 0; result->dtype == VG_INT32 && i < count; i++) ((int32_t *)out)[i] = (int32_t)(address + i * step);
  for (int64_t i = 0; result->dtype == VG_INT64 && i < count; i++) ((int64_t *)out)[i] = address + i * step;
  return true;
}

static array window_of(const array *whole, const node *n, const shape *s) {
  array part = {whole->buffer, whole->dtype, *s, n->window.layout};
  part.layout.offset += whole->layout.offset;
  return part;
}

static bool update(const array *result, const node *n, const array *args) {
  if (!n->window.in_place && n->args[0]->prim != PRIM_EMPTY && !copy(result, &args[0])) return false;
  array part = window_of(result, n, &args[1].shape);
  return copy(&part, &args[1]);
}

static bool run(const array *result, const node *n, const array *args) {
  if (n->count <= 0) return count_up(result, n); // only an IOTA has no arguments
  switch (n->prim) {
  case PRIM_APPLY: return apply(result, n, args);
  case PRIM_UPDATE: return update(result, n, args);
  case PRIM_MATMUL: return device_matmul(DEVICE_CPU, result, &args[0], &args[1]);
  case PRIM_CUMULATE: return device_cumulate(DEVICE_CPU, result, args, n->axis, n->op);
  case PRIM_ROUTINE: return stack_check() && device_routine(DEVICE_CPU, &n->call, result, args);
  case PRIM_REDUCE: return reduce(result, n, args);
  case PRIM_GATHER: {
    array part = window_of(args, n, &result->shape);
    return copy(result, &part);
  }
  default:
    if (n->args[0]->type.dtype == result->dtype) return copy(result, args);
    return cast(result, args);
  }
}

// The arguments are constants by now, but for an UPDATE's, which may be EMPTY.
static bool can_run(const node *n) {
  switch (n->prim) {
  case PRIM_UPDATE: return n->args[0]->prim == PRIM_EMPTY || is_adjacent(n->args[0]);
  case PRIM_GATHER:
  case PRIM_CUMULATE: return is_adjacent(n->args[0]);
  case PRIM_ROUTINE:
    for (int i = 0; i < n->count; i++) {
      if (!is_adjacent(n->args[i])) return false;
    }
    return true;
  default: return true;
  }
}

static bool become_result(node *n) {
  array result, args[ROUTINE_MOST_OPERANDS];
  for (int i = 0; i < n->count; i++) {
    if (n->args[i]->prim == PRIM_CONST) args[i] = node_array(n->args[i]);
  }
  if (n->prim == PRIM_UPDATE && n->window.in_place) {
    if (n->args[0]->prim != PRIM_CONST || args[0].buffer == args[1].buffer) return false;
    result = args[0];
    buffer_retain(result.buffer);
  } else if (!array_new(&result, n->type.dtype, &n->type.shape)) {
    return false;
  }
  bool ran = run(&result, n, args);
  if (ran) node_become_constant(n, &result);
  if (!ran) array_release(&result);
  return ran;
}

static bool become_view(node *n) {
  array view = {n->args[0]->data.buffer, n->type.dtype, .shape.ndim = 0};
  if (!view_layout(n, &n->args[0]->data.layout, &view.layout)) return false;
  buffer_retain(view.buffer);
  node_become_constant(n, &view);
  return true;
}

static bool is_small(const node *n) { return node_size(n) > 0 && node_size(n) <= CPU_APPLY_LIMIT; }

static bool is_suitable(const node *n, const node *root) {
  if (n->owner || n->extents || !is_plain(n->type.dtype)) return false;
  switch (n->prim) {
  case PRIM_UPDATE:
    if (n->op != REDUCE_LAST || n->count > 2 || n->window.repeats || n->window.overhangs) return false;
    return is_small(n->window.in_place ? n->args[1] : n);
  case PRIM_GATHER: return n->count == 1 && !n->window.overhangs && is_small(n);
  case PRIM_REDUCE:
    if (is_float(n->args[0]->type.dtype) && (n->args[0]->prim != PRIM_CONST || node_size(n) != node_size(root)))
      return false;
    return is_small(n->args[0]);
  case PRIM_IOTA:
    return n->type.shape.ndim == 1 && is_small(n) && (n->type.dtype == VG_INT32 || n->type.dtype == VG_INT64);
  case PRIM_CAST: return is_plain(n->args[0]->type.dtype) && is_small(n);
  case PRIM_RESHAPE:
  case PRIM_PERMUTE:
  case PRIM_BROADCAST:
  case PRIM_SLICE:
  case PRIM_APPLY:
  case PRIM_MATMUL:
  case PRIM_CUMULATE:
  case PRIM_ROUTINE: return is_small(n);
  default: return false;
  }
}

static bool compute(node *n, const node *root, int depth) {
  if (n->type.device != DEVICE_CPU) return false;
  if (n->prim == PRIM_CONST) return n->data.buffer->host;
  if (depth == DEEPEST || !is_suitable(n, root)) return false;
  for (int i = 0; i < n->count; i++) {
    bool is_blank = n->prim == PRIM_UPDATE && i == 0 && n->args[0]->prim == PRIM_EMPTY;
    if (!is_blank && !compute(n->args[i], root, depth + 1)) return false;
  }
  return node_family(n) == FAMILY_VIEW ? become_view(n) : can_run(n) && become_result(n);
}

bool evaluate_at_once(node *n) { return compute(n, n, 0); }
