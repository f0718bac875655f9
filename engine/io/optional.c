#include "io/optional.h"

#include "base/error.h"

#include <dlfcn.h>

// Threads that get here together find the same addresses, and only the first stores each.
static bool find_functions(void *handle, const optional_library *library) {
  void **slots = library->functions;
  for (int i = 0; library->names[i]; i++) {
    if (!dlsym(handle, library->names[i])) return false;
  }
  for (int i = 0; library->names[i]; i++) {
    void *none = NULL, *found = dlsym(handle, library->names[i]);
    __atomic_compare_exchange_n(&slots[i], &none, found, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE);
  }
  return true;
}

bool optional_open(optional_library *library) {
  if (library->ready) return true;
  for (size_t i = 0; i < sizeof library->files / sizeof *library->files && library->files[i]; i++) {
    void *handle = dlopen(library->files[i], RTLD_NOW | RTLD_LOCAL);
    if (!handle || !find_functions(handle, library)) continue;
    library->ready = true;
    return true;
  }
  return fail(VG_FILE_ERROR, "%s need a library that could not be loaded (%s); on Debian or Ubuntu, install %s",
              library->purpose, dlerror(), library->package);
}
