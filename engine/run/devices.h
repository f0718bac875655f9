// Where work runs: the table of back ends, device names, automatic placement, and falling back to the CPU.
#pragma once
#include "device/backend.h"
#include "ir/routine.h"
#include "run/placement.h"

// "cpu", "gl" or "gl:N", opening the GPU if need be. NULL names where new tensors live.
bool device_by_name(const char *name, int *device);
typedef struct {
  char chars[16];
} device_text;
device_text device_name(int device);

// The usable devices as a list, from position 0, which is the CPU.
int device_count(void);
int device_at(int position);
// Starts the device if need be, and describes it.
bool device_open(int device, device_info *info);

// Of a device that is open: false if its float64 work would go to the CPU.
bool device_runs_float64(int device);

// Lines for people about the limits of a device that is open. The CPU has none.
void device_describe_limits(int device, text *out);

// Under `auto`, moves an operand to a hardware GPU if the work is quicker there.
node *place_for_work(node *x, workload load);

// See device/backend.h.
void devices_prepare(struct step *steps, int count, double seconds);
void devices_release(struct step *s);
outcome device_run_loop(const struct step *loop, struct slot *values, int64_t first, int64_t count);

// What a GPU can run as one kernel. False, with no error set, if it cannot be used.
bool device_map_limits(int device, map_limits *limits);

// Each runs on the device if it can, and otherwise on the CPU.
bool device_run_kernel(int device, const launch *l);
bool device_routine(int device, const routine_call *call, const array *result, const array *args);
bool device_matmul(int device, const array *out, const array *a, const array *b);
bool device_cumulate(int device, const array *out, const array *in, int axis, reducer how);
bool device_scatter(int device, const array *target, const array *offsets, const array *values, reducer how);
// Writes `from` to `to`, which has its shape and dtype and does not overlap it.
bool device_copy(int device, const array *to, const array *from);
// A new row-major array with the same elements.
bool device_duplicate(int device, array *copy, const array *from);

// A looping kernel's source in the device's language. The device need not exist.
void device_kernel_source(int device, text *out, const launch *l);

// Makes the device the home of a buffer that nothing else refers to. If the device declines, it stays on the host.
bool device_adopt(int device, buffer *b);
void devices_clear(void);
