#include "base/library.h"

#include "base/error.h"

#include <dlfcn.h>

// Threads that get here together find the same addresses, and only the first stores each.
static bool find_symbols(void *handle, const optional_library *library) {
  void **slots = library->symbols;
  if (!library->names) return true;
  for (int i = 0; library->names[i]; i++) {
    if (!dlsym(handle, library->names[i])) return false;
  }
  for (int i = 0; library->names[i]; i++) {
    void *none = NULL, *found = dlsym(handle, library->names[i]);
    __atomic_compare_exchange_n(&slots[i], &none, found, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE);
  }
  return true;
}

const char *library_open(optional_library *library) {
  if (library->handle) return NULL;
  int mode = (library->lazy ? RTLD_LAZY : RTLD_NOW) | (library->global ? RTLD_GLOBAL : RTLD_LOCAL);
  for (size_t i = 0; i < sizeof library->files / sizeof *library->files && library->files[i]; i++) {
    void *handle = dlopen(library->files[i], mode);
    if (!handle || !find_symbols(handle, library)) continue;
    library->handle = handle;
    return NULL;
  }
  const char *problem = dlerror();
  return problem ? problem : "it lacks a function";
}

bool library_require(optional_library *library) {
  const char *problem = library_open(library);
  return !problem ||
         fail(VG_FILE_ERROR, "%s need a library that could not be loaded (%s); on Debian or Ubuntu, install %s",
              library->purpose, problem, library->package);
}

void *library_symbol(const optional_library *library, const char *name) { return dlsym(library->handle, name); }
