#include "routines/routines.h"

const routine *const libm_routines[] = {NULL};
