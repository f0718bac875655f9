#include "routines/routines.h"

const routine *const fft_routines[] = {NULL};
