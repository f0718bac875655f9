// The calling thread's error. The first failure sticks until it is cleared, so that a chain of calls that pass NULL
// along reports its cause.
#pragma once
#include "vgpu.h"

#define PRINTF_LIKE(format_at) __attribute__((format(printf, format_at, (format_at) + 1)))

int error_set(vg_status status, const char *format, ...) PRINTF_LIKE(2);
static inline void *no_result(int unused) { return (void)unused, NULL; }

// Both are NULL, which also serves as `false`. They are macros so that the compiler and the analyser can see that.
#define fail(...) no_result(error_set(__VA_ARGS__))
#define refuse(...) fail(VG_BAD_ARGUMENT, __VA_ARGS__)
// Puts "context: " before the message.
void error_prefix(const char *context);
// Adds to the end of the message.
void error_append(const char *format, ...) PRINTF_LIKE(1);

vg_status error_status(void);
const char *error_message(void);
void error_clear(void);
static inline bool failed(void) { return error_status() != VG_OK; }
