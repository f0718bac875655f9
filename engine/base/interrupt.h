// Lets a signal stop a long loop. The engine installs no handler by itself.
#pragma once
#include <stdbool.h>

typedef void (*signal_handler)(int);

// Forgets any earlier signal, and returns a handler that notes the next one and then calls `next`.
signal_handler interrupt_handler(signal_handler next);
// For loops that cannot call: it is true from a signal until the next interrupt_check.
const bool *interrupt_flag(void);
// Fails in any case, for work that saw the flag and stopped. Several threads may have.
bool interrupt_report(void);
// Fails, once, after a signal.
bool interrupt_check(void);
// While this is on, a failure on the calling thread leaves the flag up, so that the threads beside it stop too.
void interrupt_share(bool shared);
