// Process-wide settings. They start from the environment; vg_set_option changes them.
#pragma once
#include "base/dtype.h"

#include <stdatomic.h>

enum { MAX_THREADS = 256, MAX_PATH_LENGTH = 4096 };
enum { DEVICE_AUTO = -1, DEVICE_CPU = 0, DEVICE_GL = 1 }; // further GPUs are 2, 3, ...

// Whether a call waits for the C compiler: see cpu/compiler.h.
typedef enum { COMPILE_AUTO, COMPILE_WAIT, COMPILE_BACKGROUND } compile_mode;

typedef struct {
  atomic_int device;             // where new tensors live
  _Atomic dtype default_float;   // what Lua numbers become
  atomic_int threads;            // 1..MAX_THREADS, the caller included
  _Atomic int64_t gpu_threshold; // the work above which `auto` looks for a GPU
  atomic_bool software_gpu;      // lets `auto` treat a software renderer as hardware
  _Atomic compile_mode compile;
  atomic_bool log;
} engine_settings;

extern engine_settings settings;

// How many cores this process may run on, at most MAX_THREADS.
int usable_cores(void);

// Copies the cache folder's path, which is empty when there is nowhere to keep one.
void settings_cache_dir(char path[MAX_PATH_LENGTH]);
bool settings_set_cache_dir(const char *path);
