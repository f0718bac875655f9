// The loader of optional libraries. Each is opened on first use and never closed. Its functions are declared where
// they are used, so that vgpu builds without its headers and runs without it.
#pragma once
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

// For a list of X(result type, name, parameters): a struct of the functions, and their names in the same order.
#define AS_POINTER(result, name, ...) result (*(name))(__VA_ARGS__);
#define AS_NAME(result, name, ...) #name,

typedef struct {
  const char *purpose, *package; // for the message of library_require
  const char *files[2];          // tried in turn
  void *symbols;                 // a struct of pointers, one for each name
  const char *const *names;      // all must be there; ends with NULL, and may itself be NULL
  bool lazy;                     // binds the library's own calls as they are made, which opens a large one sooner
  bool global;                   // offers its symbols to the libraries that it loads in turn
  void *_Atomic handle;
} optional_library;

// Fills in the symbols. Returns NULL once the library is open, and otherwise why it is not; that text lasts until this
// thread next uses the loader. A failure is not remembered, and sets no error.
const char *library_open(optional_library *library);
// The same, but a failure is an error that names the package to install.
bool library_require(optional_library *library);
// A symbol that an open library may lack, or NULL.
void *library_symbol(const optional_library *library, const char *name);
