// A guard on the calling thread's C stack, for whatever recurses or has large frames.
#pragma once
#include <stdbool.h>

// The most that the engine uses between two checks.
enum { STACK_RESERVE = 200 << 10 };

// False, with the error set, if less than the reserve is left.
bool stack_check(void);
