// The group of processes that mpirun or a PMIx launcher started together, or this process alone. Ranks start at 0.
// Every rank must make the same calls in the same order. False means that the error is set.
#pragma once
#include "base/dtype.h"

// Opens the library and joins the group, the first time. The rest need it to have succeeded.
bool ranks_join(int *rank, int *size);

// Waits for every rank. It fails on all of them if their claims differ, or if one has reached its end.
bool ranks_agree(const char *claim);

// The ranks must have agreed on the sizes. Sums take 32- and 64-bit integers and floats.
bool ranks_sum(void *out, const void *in, dtype t, int64_t count);
bool ranks_gather(void *out, const void *in, int64_t bytes);
bool ranks_broadcast(void *out, const void *in, int64_t bytes, int root);
