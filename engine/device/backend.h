// What a back end does. Each call fetches its own inputs and gives storage to its own outputs (see base/buffer.h),
// so work that one back end declines can go to another as it stands. No array here is empty.
#pragma once
#include "base/text.h"
#include "ir/map_limits.h"
#include "kernel/kernel.h"

struct step; // these are in device/plan.h
struct slot;

typedef enum {
  RAN,
  DECLINED, // nothing was written and no error is set: the CPU does the work instead
  FAILED,   // the error is set
} outcome;

typedef struct {
  char description[256]; // for people: the instruction set, or the renderer and its version
  bool hardware;         // false for a software renderer
  bool has_64_bits;      // it runs all float64 and int64 work
  int64_t speed_percent; // for tests: if not 0, how fast `auto` takes it to be, beside what was measured
  map_limits maps;       // of a GPU
} device_info;

// One call of a routine (see ir/routine.h). A back end knows by name those that it has code of its own for.
typedef struct {
  const char *name;
  const int64_t *settings;
  bool (*run_on_host)(const array *result, const array *args, const int64_t *settings);
} routine_work;

// `device` counts the back end's own devices from 1.
typedef struct {
  // What users call its first device. The second is "NAME:2".
  const char *name;
  // How many devices are usable, hardware first. Sets no error.
  int (*count)(void);
  // Starts the device if need be, and describes it. False, with an error that says why, when it cannot be used.
  bool (*open)(int device, device_info *info);
  // False when the machine plainly has no such hardware. Loads no driver.
  bool (*hardware_likely)(void);

  // Its limits, and the sizes that follow from them, for people. NULL for the CPU, as `pace` is.
  void (*describe_limits)(int device, text *out);
  // The most multiply-adds that a GPU does in a second, which it may have to measure. 0 if it does not run the dtype.
  double (*pace)(int device, dtype t);

  // Called when some steps of a plan have become hot: the back end may compile the kernels and loops among them that
  // are its own, and note that in their `prepared`. `seconds` is about how long they take as they are. It sets no
  // error. These three are NULL for a back end that has no use for them.
  void (*prepare)(struct step *steps, int count, double seconds);
  // Lets go of what `prepare` made for one step, if that was this back end's.
  void (*release)(struct step *s);
  // Runs the turns of a prepared LOOP from `first` on. `values` holds the step's inputs, and is left with its carries.
  outcome (*run_loop)(const struct step *loop, struct slot *values, int64_t first, int64_t count);

  outcome (*run_kernel)(int device, const launch *l);
  // out[..., m, n] = a[..., m, k] times b[..., k, n]. The leading axes are equal. So are the dtypes (never bool), but
  // that an operand of a float product may be narrow (ir/product.h). `out` is row-major, unless run-time lengths have
  // cut it down, which happens only on the CPU and may leave any array empty.
  outcome (*matmul)(int device, const array *out, const array *a, const array *b);
  // Running totals along one axis. Both have one shape and dtype, and are row-major.
  outcome (*cumulate)(int device, const array *out, const array *in, int axis, reducer how);
  // At each point, in row-major order, combines `values` into the element of target's buffer at target's address plus
  // `offsets` (int32 or int64, in bounds). All three have one shape and any strides. Addresses may repeat.
  outcome (*scatter)(int device, const array *target, const array *offsets, const array *values, reducer how);
  // A sort, a factorisation or the like. Every array is row-major, and `args` may be empty.
  outcome (*run_routine)(int device, const routine_work *work, const array *result, const array *args);
  // Gives the buffer a copy on the device.
  outcome (*upload)(int device, buffer *b);
  // Forgets the loaded kernels, and gives back pooled memory.
  void (*clear)(void);
  // A kernel's source, for people to read. It needs no device.
  void (*kernel_source)(text *out, const launch *l);
} backend;
