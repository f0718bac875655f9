// Where generated functions are kept, for cpu/compiler.c. Nothing here runs the compiler.
#pragma once
#include "cpu/compiler.h"

#include <stdatomic.h>

// A name made from some bytes, which is also a C identifier.
typedef struct {
  char chars[40];
} digest;

// A loaded library, which holds the functions of one run of the compiler.
typedef struct native_library native_library;

struct native_code {
  atomic_int references;
  atomic_bool pending;
  void *_Atomic entry; // set before `pending` is cleared
  native_library *library;
  uint64_t hash, last_used;
  char source[];
};

// What ENTRY is called in a library.
digest native_symbol(const char *source);

// The source's code from memory or from disk, or NULL. `*was_missed` is set if cache_note_missed was told of it.
native_code *cache_find(const char *source, bool *was_missed);
// The code in memory, pending or not; or else a new pending one, which sets `*is_new` and which the caller must settle.
native_code *cache_claim(const char *source, bool *is_new);
// Ends the wait: the code is in that library, or has failed if that is NULL.
void cache_settle(native_code *code, native_library *library);
void cache_clear(void);

// NULL if it cannot be loaded.
native_library *native_library_load(const void *bytes, size_t count);
void native_library_release(native_library *library);
// Keeps on disk a library, given the bytes that it was loaded from, and the codes that are in it.
void cache_store(const native_library *library, const void *bytes, size_t count, native_code *const *codes,
                 int code_count);
// Records on disk that a process ended before it had this code.
void cache_note_missed(const native_code *code);
