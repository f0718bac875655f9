#include "routines/routines.h"

const routine *const convolution_routines[] = {NULL};
