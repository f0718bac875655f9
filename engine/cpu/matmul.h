// The CPU's matrix product, as device/backend.h describes it. Results do not depend on the number of threads.
#pragma once
#include "device/backend.h"

outcome cpu_matmul(int device, const array *out, const array *a, const array *b);
