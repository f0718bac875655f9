// How much work a GPU may be handed at once. Its driver resets it if one job takes too long, which on some is half a
// second, so a budget is about a tenth of that.
//
// Work is counted in the shader instructions of one invocation: a multiply-add of a matmul is 1.
#pragma once
#include "gl/gpu.h"

enum { ACCESS_WORK = 16 }; // of reading or writing an element in a buffer

// The most work in a dtype for one dispatch, and for all the commands between two flushes. It needs the GPU's lock.
int64_t work_budget(gpu *g, dtype t);
// The most for one invocation. Only whole work groups can be dispatched apart, and a group has a small part of the GPU.
int64_t invocation_budget(gpu *g, dtype t);

// A fused kernel's work at one point, with each loop's body counted once, and the dtype whose budget that comes from.
int64_t kernel_point_work(const kernel *k);
dtype kernel_slowest_dtype(const kernel *k);
