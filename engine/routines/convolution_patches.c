// Convolution as matrix products, on any device: the patches under a box of outputs become the columns of a matrix.
#include "base/error.h"
#include "base/memory.h"
#include "base/pool.h"
#include "cpu/blas.h"
#include "routines/convolution.h"
#include "run/devices.h"

#include <string.h>

// The axes of the patches. A box cuts BATCH and the last three.
enum { BATCH, CHANNEL, TAP_ROW, TAP_COLUMN, IMAGE, ROW, COLUMN, PATCH_AXES };
// The elements in the patches and results of one box: a CPU wants them in its cache, and a GPU few dispatches.
enum { CPU_BOX = 1 << 18, GPU_BOX = 1 << 23, LARGEST_OWN_BOX = 1 << 22 };

typedef struct {
  int device;
  const convolution *c;
  array patches, outputs, filters; // views; the outputs have filters in place of channels, and one tap
  int64_t terms, box[PATCH_AXES];
  bool in_place; // the patches are a matrix as they lie
  struct {
    array matrix, sums;
  } scratch[BLAS_MAX_THREADS]; // for each worker
  atomic_bool has_failed;
} job;

static const int cut_axes[] = {COLUMN, ROW, IMAGE, BATCH};
enum { CUT_AXES = sizeof cut_axes / sizeof *cut_axes };

static array viewed(const array *a, shape s) {
  array view = {a->buffer, a->dtype, s, layout_row_major(&s)};
  view.layout.offset = a->layout.offset;
  return view;
}

static void narrow(array *a, int axis, int64_t start, int64_t length) {
  a->layout.offset += start * a->layout.strides[axis];
  a->shape.dims[axis] = length;
}

static bool fill_with_zeros(int device, const array *a) {
  array zero;
  if (!array_new(&zero, a->dtype, &(shape){0})) return false;
  void *element = array_host_to_write(&zero);
  if (element) memset(element, 0, dtype_size(a->dtype));
  bool filled = element && device_copy(device, a, &(array){zero.buffer, a->dtype, .shape = a->shape});
  array_release(&zero);
  return filled;
}

// The part of the zero-extended x that the filters pass over, with a reference to its buffer.
static bool extend(int device, const convolution *c, array *covered, const array *x) {
  array from = viewed(x, (shape){5, {c->batch, c->images, c->channels, c->axes[0].inputs, c->axes[1].inputs}});
  shape whole = from.shape;
  int64_t margins[2];
  for (int d = 0; d < 2; d++) {
    const convolution_axis *a = &c->axes[d];
    whole.dims[3 + d] = (a->outputs - 1) * a->stride + (a->taps - 1) * a->dilation + 1;
    int64_t first = clamped(-a->padding, 0, a->inputs), end = clamped(whole.dims[3 + d] - a->padding, first, a->inputs);
    narrow(&from, 3 + d, first, end - first);
    margins[d] = first + a->padding;
  }
  if (shape_equal(&from.shape, &whole)) {
    *covered = from;
    return buffer_retain(from.buffer);
  }
  if (!shape_valid(&whole) || !array_new(covered, x->dtype, &whole)) return false;
  array to = *covered;
  for (int d = 0; d < 2; d++) narrow(&to, 3 + d, margins[d], from.shape.dims[3 + d]);
  return fill_with_zeros(device, covered) && device_copy(device, &to, &from);
}

static array patches_of(const convolution *c, const array *covered) {
  const convolution_axis *down = &c->axes[0], *across = &c->axes[1];
  const int64_t *strides = covered->layout.strides;
  array patches = *covered;
  patches.shape =
      (shape){PATCH_AXES, {c->batch, c->channels, down->taps, across->taps, c->images, down->outputs, across->outputs}};
  patches.layout = (layout){covered->layout.offset,
                            {strides[0], strides[2], strides[3] * down->dilation, across->dilation, strides[1],
                             strides[3] * down->stride, across->stride}};
  return patches;
}

// With two columns for each filter, reading the filters again for each box costs less than making its patches.
// Returns how many boxes there are.
static int64_t choose_box(job *j) {
  int64_t columns = (j->device == DEVICE_CPU ? CPU_BOX : GPU_BOX) / (j->terms + j->c->filters), boxes = 1;
  if (columns < 2 * j->c->filters) columns = 2 * j->c->filters;
  if (j->in_place) columns = MAX_ELEMENTS;
  for (int i = 0; i < CUT_AXES; i++) {
    int64_t length = j->patches.shape.dims[cut_axes[i]], pieces = ceiling_quotient(length, columns ? columns : 1);
    j->box[cut_axes[i]] = ceiling_quotient(length, pieces);
    boxes *= ceiling_quotient(length, j->box[cut_axes[i]]);
    columns /= length;
  }
  return boxes;
}

// Copies the patches, in whichever order gives the longer runs.
static bool gather(const job *j, array *matrix, const array *patches) {
  const int64_t *dims = patches->shape.dims, columns = matrix->shape.dims[2];
  array to = viewed(matrix, patches->shape);
  if (dims[TAP_COLUMN] > dims[COLUMN]) {
    for (int d = CHANNEL; d <= TAP_COLUMN; d++) to.layout.strides[d] /= columns;
    for (int d = IMAGE; d <= COLUMN; d++) to.layout.strides[d] *= j->terms;
    matrix->layout.strides[1] = 1;
    matrix->layout.strides[2] = j->terms;
  }
  return device_copy(j->device, &to, patches);
}

static bool run_box(const job *j, array outputs, int64_t index, int worker) {
  array patches = j->patches, filters = j->filters;
  for (int i = 0; i < CUT_AXES; i++) {
    int axis = cut_axes[i];
    int64_t pieces = ceiling_quotient(patches.shape.dims[axis], j->box[axis]), start = index % pieces * j->box[axis];
    int64_t length = clamped(patches.shape.dims[axis] - start, 0, j->box[axis]);
    narrow(&patches, axis, start, length);
    narrow(&outputs, axis, start, length);
    if (axis == BATCH) narrow(&filters, axis, start, length);
    index /= pieces;
  }
  const int64_t *dims = patches.shape.dims, columns = dims[IMAGE] * dims[ROW] * dims[COLUMN];
  array matrix =
      viewed(j->in_place ? &patches : &j->scratch[worker].matrix, (shape){3, {dims[BATCH], j->terms, columns}});
  if (j->in_place) {
    layout_reshape(&matrix.layout, &matrix.shape, &patches.layout, &patches.shape);
  } else if (!gather(j, &matrix, &patches)) {
    return false;
  }
  array sums = viewed(&j->scratch[worker].sums, (shape){3, {dims[BATCH], j->c->filters, columns}});
  array results = viewed(&sums, outputs.shape);
  return device_matmul(j->device, &sums, &filters, &matrix) && device_copy(j->device, &outputs, &results);
}

// The pool is busy, so a box's copies and product stay on its own thread. They can only run out of memory.
static void box_task(void *context, int64_t index, int worker) {
  job *j = context;
  array outputs = j->outputs; // a writer changes its buffer's record, so each has its own
  outputs.buffer = &(buffer){1, .bytes = j->outputs.buffer->bytes, .host = j->outputs.buffer->host};
  if (j->has_failed || run_box(j, outputs, index, worker)) return;
  j->has_failed = true;
  error_clear();
}

// Small boxes go to a thread each. Large ones, and a GPU's, take turns.
static bool run_boxes(job *j, int64_t boxes) {
  int64_t points = j->box[BATCH] * j->box[IMAGE] * j->box[ROW] * j->box[COLUMN];
  shape matrix = {1, {j->in_place ? 0 : points * j->terms}}, sums = {1, {points * j->c->filters}};
  int workers = (int)clamped(settings.threads, 1, BLAS_MAX_THREADS);
  if (j->device != DEVICE_CPU || boxes < workers || matrix.dims[0] > LARGEST_OWN_BOX) workers = 1;
  for (int i = 0; i < workers; i++) {
    if (!array_new(&j->scratch[i].matrix, j->outputs.dtype, &matrix)) return false;
    if (!array_new(&j->scratch[i].sums, j->outputs.dtype, &sums)) return false;
  }
  if (workers > 1) {
    if (!array_host(&j->patches) || !array_host(&j->filters) || !array_host_to_write(&j->outputs)) return false;
    pool_run_on(workers, boxes, box_task, j);
    return !j->has_failed || out_of_memory(array_bytes(&j->scratch->matrix));
  }
  for (int64_t i = 0; i < boxes; i++) {
    if (!run_box(j, j->outputs, i, 0)) return false;
  }
  return true;
}

static bool run(job *j, const array *y, const array *w) {
  const convolution *c = j->c;
  int64_t rows = c->axes[0].outputs, columns = c->axes[1].outputs;
  j->terms = c->channels * c->axes[0].taps * c->axes[1].taps;
  j->filters = viewed(w, (shape){3, {c->batch, c->filters, j->terms}});
  j->outputs = viewed(y, (shape){PATCH_AXES, {c->batch, c->filters, 1, 1, c->images, rows, columns}});
  j->outputs.layout.strides[CHANNEL] = rows * columns;
  j->outputs.layout.strides[IMAGE] = c->filters * rows * columns;
  shape matrix = {3, {c->batch, j->terms, c->images * rows * columns}};
  j->in_place = c->filters == 1 && layout_reshape(&(layout){0}, &matrix, &j->patches.layout, &j->patches.shape);
  return run_boxes(j, choose_box(j));
}

bool convolve_by_patches(int device, const convolution *c, const array *y, const array *x, const array *w) {
  if (shape_size(&w->shape) == 0) return fill_with_zeros(device, y);
  job j = {device, .c = c};
  array covered = {0};
  bool ran = extend(device, c, &covered, x);
  if (ran) j.patches = patches_of(c, &covered);
  ran = ran && run(&j, y, w);
  array_release(&covered);
  for (int i = 0; i < BLAS_MAX_THREADS; i++) {
    array_release(&j.scratch[i].matrix);
    array_release(&j.scratch[i].sums);
  }
  return ran;
}
