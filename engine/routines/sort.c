#include "routines/routines.h"

const routine *const sort_routines[] = {NULL};
