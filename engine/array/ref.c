#include "array/ref.h"

#include "array/cell.h"
#include "array/promote.h"
#include "base/error.h"
#include "base/settings.h"
#include "ir/extent.h"
#include "ir/program.h"
#include "run/evaluate.h"

bool ref_open(ref_access *access, node *ref) {
  if (!ref) return false;
  if (!ref->type.is_ref) return refuse("needs a Ref, but got a tensor or a number: make one with vg.ref");
  bool is_view = ref->prim == PRIM_REF_VIEW;
  access->root = is_view ? ref->args[0] : ref;
  access->dtype = ref->type.dtype;
  access->part = is_view ? selection_of(ref) : selection_whole(&ref->type.shape);
  if (access->root->frozen) return refuse("this Ref is frozen: after vg.freeze, it and its views cannot be used");
  bool is_stale = node_is_stale(access->root) || (access->part.offsets && node_is_stale(access->part.offsets));
  access->part.lengths = node_extents(ref);
  for (int d = 0; ref->extents && d < ref->type.shape.ndim; d++) {
    is_stale |= node_extent(ref, d) && node_is_stale(node_extent(ref, d));
  }
  return !is_stale || refuse("a traced Ref was used after its trace ended");
}

static int64_t root_bytes(const ref_access *access) {
  return node_size(access->root) * dtype_size(access->root->type.dtype);
}

// Counted in bytes, so that every view of a root, in any dtype, has offsets of one dtype.
static dtype offset_type(const ref_access *access) { return offset_dtype(root_bytes(access)); }

// Outside a trace, a bad position is found before anything is written, on a GPU too.
static bool check_offsets(const ref_access *access) {
  node *offsets = access->part.offsets;
  return !failed() && (!offsets || trace_current() || (evaluate(offsets) && wait_for(offsets)));
}

static value_type part_type(const ref_access *access) {
  return (value_type){.dtype = access->dtype, .device = access->root->type.device, .shape = access->part.shape};
}

static node *make_view(const ref_access *access) {
  value_type type = part_type(access);
  type.is_ref = true;
  return check_offsets(access) ? node_with_window(PRIM_REF_VIEW, &type, access->root, NULL, &access->part) : NULL;
}

node *ref_new(node *value, bool pin) {
  if (!value) return NULL;
  if (value->type.is_ref) return refuse("cannot make a Ref of a Ref: for a copy, use vg.ref(r:get())");
  value = as_tensor(value);
  if (!trace_current()) return cell_new(value, pin);
  if (pin || !value) return refuse("a Ref made inside a traced function cannot be pinned");
  value_type type = value->type;
  type.is_ref = true;
  return node_new(PRIM_NEW, &type, 1, &value);
}

node *ref_freeze(node *ref) {
  ref_access access;
  if (!ref_open(&access, ref)) return NULL;
  if (access.root != ref) return refuse("cannot freeze a view: freeze the Ref that it is a view of");
  if (ref->prim == PRIM_INPUT || ref->owner != trace_current()) {
    return refuse("can only freeze a Ref in the scope that made it, and this one came from outside");
  }
  value_type type = part_type(&access);
  node *value = ref->owner ? node_new(PRIM_FREEZE, &type, 1, &ref) : cell_freeze(ref);
  ref->frozen = value;
  return value;
}

node *ref_at(node *ref, const index_list *index) {
  ref_access access;
  return ref_open(&access, ref) && select_index(&access.part, index, offset_type(&access)) ? make_view(&access) : NULL;
}

static bool has_offset_for_each(const selection *part) { return part->offsets && part->offsets->type.shape.ndim > 0; }

// Where no strides give the new shape, the addresses move into the offsets, which can take any.
static void reshape_part(ref_access *access, const shape *to) {
  selection *part = &access->part;
  if (!layout_reshape(&part->layout, to, &part->layout, &part->shape)) {
    node *addresses = ir_iota(offset_type(access), &part->shape, &part->layout, access->root->type.device);
    part->offsets = part->offsets ? ir_binary(OP_add, part->offsets, addresses) : addresses;
    part->layout = (layout){0};
  }
  if (has_offset_for_each(part)) part->offsets = ir_reshape(part->offsets, to);
  part->shape = *to;
}

node *ref_reshape(node *ref, const shape *to) {
  ref_access access;
  if (!ref_open(&access, need_fixed(ref, "reshaped"))) return NULL;
  reshape_part(&access, to);
  return make_view(&access);
}

node *ref_permute(node *ref, const int *order) {
  ref_access access;
  if (!ref_open(&access, ref)) return NULL;
  const selection old = access.part;
  node *lengths[MAX_DIMS];
  if (old.lengths) access.part.lengths = lengths;
  for (int d = 0; d < old.shape.ndim; d++) {
    lengths[d] = node_extent(ref, order[d]);
    access.part.shape.dims[d] = old.shape.dims[order[d]];
    access.part.layout.strides[d] = old.layout.strides[order[d]];
  }
  if (has_offset_for_each(&old)) access.part.offsets = ir_permute(old.offsets, order);
  return make_view(&access);
}

// Each element becomes `pieces` adjacent ones, along a new last axis.
static bool split_elements(selection *part, int pieces) {
  if (part->shape.ndim == MAX_DIMS)
    return refuse("a Ref of %d dimensions cannot be seen as a narrower dtype", MAX_DIMS);
  shape column = part->shape;
  column.dims[column.ndim++] = 1;
  part->layout.offset *= pieces;
  for (int d = 0; d < part->shape.ndim; d++) part->layout.strides[d] *= pieces;
  part->layout.strides[part->shape.ndim] = 1;
  part->shape.dims[part->shape.ndim++] = pieces;
  if (has_offset_for_each(part)) part->offsets = ir_broadcast(ir_reshape(part->offsets, &column), &part->shape);
  if (part->offsets) part->offsets = ir_with_number(OP_multiply, part->offsets, pieces);
  return true;
}

static bool join_elements(selection *part, int pieces, bool root_divides) {
  int last = part->shape.ndim - 1;
  bool is_aligned =
      root_divides && !part->offsets && part->layout.strides[last] == 1 && part->layout.offset % pieces == 0;
  for (int d = 0; d < last; d++) {
    is_aligned &= part->shape.dims[d] == 1 || part->layout.strides[d] % pieces == 0;
    part->layout.strides[d] /= pieces;
  }
  part->layout.offset /= pieces;
  part->shape.dims[last] /= pieces;
  return is_aligned ||
         refuse("to be seen as a wider dtype, a Ref's elements must be adjacent, aligned and at fixed positions");
}

node *ref_bitcast(node *ref, dtype t, const shape *to) {
  ref_access access;
  if (!ref_open(&access, ref)) return NULL;
  if (t != access.dtype && (t == VG_BOOL || access.dtype == VG_BOOL)) {
    return refuse("a Ref cannot be bitcast to or from bool, which may hold only 0 or 1");
  }
  int old_size = dtype_size(access.dtype), new_size = dtype_size(t);
  if (ref->extents && old_size != new_size) return refuse_limited("seen as a dtype of another size");
  if (old_size > new_size && !split_elements(&access.part, old_size / new_size)) return NULL;
  if (old_size < new_size && !join_elements(&access.part, new_size / old_size, root_bytes(&access) % new_size == 0))
    return NULL;
  if (!ref->extents) reshape_part(&access, to);
  access.dtype = t;
  return make_view(&access);
}

node *access_read(const ref_access *access) {
  if (!check_offsets(access)) return NULL;
  if (!trace_current())
    return ir_move(cell_read(access->root, access->dtype, &access->part), access->root->type.device);
  value_type type = part_type(access);
  return node_with_window(PRIM_GET, &type, access->root, NULL, &access->part);
}

static node *record_write(primitive prim, const ref_access *access, node *values) {
  value_type type = prim == PRIM_SWAP ? part_type(access) : (value_type){0};
  values = ir_broadcast(values, &access->part.shape);
  return values ? node_with_window(prim, &type, access->root, values, &access->part) : NULL;
}

bool access_write(const ref_access *access, node *values, reducer how) {
  if (!values || failed()) return false;
  if (!cell_scatters_to_a_copy(access->root, &access->part) && !check_offsets(access)) return false;
  if (!trace_current()) return cell_write(access->root, &access->part, values, how);
  return record_write(how == REDUCE_SUM ? PRIM_ADDUPDATE : PRIM_SET, access, values);
}

node *ref_get(node *ref, const index_list *index) {
  ref_access access;
  if (!ref_open(&access, ref) || !select_index(&access.part, index, offset_type(&access))) return NULL;
  return ir_widened(access_read(&access));
}

static bool open_for_writing(ref_access *access, node *ref, const index_list *index, node **values, node **mask) {
  if (!ref_open(access, ref)) return false;
  *values = convert_for_storing(*values, access->dtype);
  return select_for_write(&access->part, values, mask, index, offset_type(access));
}

bool ref_write(node *ref, const index_list *index, node *values, reducer how) {
  ref_access access;
  node *mask;
  if (!open_for_writing(&access, ref, index, &values, &mask)) return false;
  if (mask) values = blend_masked(mask, values, how == REDUCE_SUM ? NULL : access_read(&access), &how);
  return access_write(&access, values, how);
}

bool ref_store(node *ref, node *value, int effects) {
  static const index_list everything;
  ref_access access;
  if (!open_for_writing(&access, ref, &everything, &value, NULL)) return false;
  if (!trace_current()) return access_write(&access, value, REDUCE_LAST);
  node *set = record_write(PRIM_SET, &access, value);
  if (set) set->window.accumulated = !(effects & VG_WRITES);
  return set;
}

node *ref_swap(node *ref, const index_list *index, node *values) {
  ref_access access;
  if (!open_for_writing(&access, ref, index, &values, NULL)) return NULL;
  if (trace_current()) return ir_widened(record_write(PRIM_SWAP, &access, values));
  node *old = access_read(&access);
  return old && access_write(&access, values, REDUCE_LAST) ? old : NULL;
}
