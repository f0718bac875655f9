#include "routines/routines.h"

const routine *const linalg_routines[] = {NULL};
