// Every routine (see ir/routine.h), by topic. Each list ends with NULL.
#pragma once
#include "ir/routine.h"

extern const routine *const sort_routines[],
    *const linalg_routines[], *const fft_routines[], *const convolution_routines[], *const libm_routines[],
                                                                                        *const attention_routines[],
                                                                                            *const fit_routines[];

// NULL, with the error set, if there is none of that name.
const routine *routine_find(const char *name);
