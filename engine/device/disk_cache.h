// Compiled kernels kept between processes. The cache is disposable: nothing here sets an error, and a missing,
// damaged or unsafe entry is only a miss.
#pragma once
#include "vgpu.h"

// A key is all the text that decides an entry's contents: the source, and the compiler or driver that built it.
// The engine's version is added here.

// The entry's contents, to be freed with mem_free, or NULL.
void *disk_cache_load(const char *key, size_t *bytes);
// For an entry of a known size. False, with `contents` as it was, if there is none of that size.
bool disk_cache_read(const char *key, void *contents, size_t bytes);
void disk_cache_store(const char *key, const void *contents, size_t bytes);

void disk_cache_usage(int64_t *entries, int64_t *bytes);
void disk_cache_clear(void);
