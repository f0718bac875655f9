// One back-end call. Its dispatches are recorded first, and sent only once every program and buffer that they need is
// at hand, so a call that declines has written nothing. One that must see how its work went before it can record more
// uses batch_read; if it then stops with the only copy of a buffer half updated, that is an error.
//
// Recording fails by returning false or NULL: with an error set if the host ran out of memory, and otherwise to
// decline.
#pragma once
#include "gl/budget.h"
#include "gl/copy.h"
#include "gl/program.h"

typedef enum { USE_READ, USE_UPDATE, USE_OVERWRITE } use_kind;

typedef struct {
  buffer *buffer;
  dtype dtype;
  use_kind kind;
  bool fresh; // the batch's own note that it gave the buffer an empty copy
} use;

typedef struct {
  gpu *gpu;
  const abilities *can;
  command *commands, **end;
  buffer **temporaries;
  int temporary_count, temporary_capacity;
  verdict verdict; // what the results depend on
  bool cold;       // it has a program's first dispatch
  bool has_sent;   // some commands have gone ahead
  int first_check; // the slot of the call's first range check
} batch;

// Gives each buffer a copy on the device, has `record` plan the work, and sends it. Reads come first in `uses`.
outcome batch_run(int device, use *uses, int count, bool (*record)(batch *b, const void *work), const void *work);

// A buffer on the device that lasts until the batch is sent.
buffer *batch_temporary(batch *b, int64_t bytes);

// Sends what has been recorded, waits for it, and reads the start of a temporary.
bool batch_read(batch *b, const buffer *temporary, int64_t bytes, void *host);

// A part of a buffer object that a shader sees as one storage block.
typedef struct {
  unsigned name;
  int64_t start, bytes;
} window;

// The window on elements `first` to `last` of a buffer. Element i is then at i - *origin in the block.
window batch_window(const batch *b, const buffer *data, int size, int64_t first, int64_t last, int64_t *origin);
// The window on all of a buffer that fits a block.
window batch_whole(const batch *b, const buffer *data);
// How many elements a window can always hold, when it has `bytes` of a block.
static inline int64_t window_room(const batch *b, int64_t bytes, int size) {
  return (bytes - 2 * b->can->alignment) / size;
}

// Window i goes to binding i. The shader reads `words` as WORD(0), WORD(1), ...
//
// Groups that together pass the budget (gl/budget.h) are dispatched apart, so the caller need only keep each invocation
// within invocation_budget.
typedef struct {
  program *program;
  int64_t groups;
  const window *windows;
  int window_count;
  const int32_t *words;
  int word_count;
  dtype dtype;  // that of its arithmetic
  int64_t work; // of all its groups, which share it about evenly
} dispatch;

bool batch_dispatch(batch *b, const dispatch *d);
// Copies from.bytes bytes.
bool batch_copy(batch *b, window to, window from);
