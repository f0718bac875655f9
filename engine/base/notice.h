// Lines for the user. The engine never prints: it queues them, and the host collects them with vg_next_notice.
#pragma once
#include "base/error.h"

#include <stdatomic.h>

// Queues a warning unless `*given` is already set, and sets it.
void warn_once(atomic_bool *given, const char *format, ...) PRINTF_LIKE(2);
// Queues a line when VGPU_LOG is on: compiles, transfers and fallbacks.
void log_event(const char *format, ...) PRINTF_LIKE(1);
// Queues a line that some other setting asks for.
void log_if(bool wanted, const char *format, ...) PRINTF_LIKE(2);

// The oldest line, valid until this thread's next call; NULL when there is none.
const char *notice_next(void);
