// Counts a zip archive's entries without libzip, which would hold them all in memory before it said how many.
#pragma once
#include "io/files.h"

// False too if the directory cannot be found, which is for libzip to explain; and on failure.
bool zip_has_more_entries(const input *in, int64_t most);
