// How much work a GPU may be handed at once. Its driver resets it if one job takes too long, which on some is half a
// second, so a budget is a small part of that.
//
// Work is counted in the shader instructions of one invocation: a multiply-add of a matmul is 1.
#pragma once
#include "gl/gpu.h"

enum { ACCESS_WORK = 16 }; // of reading or writing an element in a buffer

// The most work in a dtype for one dispatch, and for all the commands between two flushes. It follows a measurement, so
// no result may depend on it: it must not decide the order of a sum. These three need the GPU's lock.
int64_t work_budget(gpu *g, dtype t);
// The most for one invocation, since only whole work groups can be dispatched apart. It is the same on every run.
int64_t invocation_budget(gpu *g, dtype t);
// Announces a dispatch. Once there has been enough work to repay it, this measures the GPU.
void budget_expect(gpu *g, dtype t, int64_t work);

// A fused kernel's work at one point, with each loop's body counted once, and the dtype whose budget that comes from.
int64_t kernel_point_work(const kernel *k);
dtype kernel_slowest_dtype(const kernel *k);
