// The entry point for stopping loops from a signal.
#include "api/interrupt_binding.h"

#include "base/interrupt.h"

vg_signal_handler vg_interrupt_handler(vg_signal_handler next) { return interrupt_handler(next); }
