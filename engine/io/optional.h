// Libraries that only some formats need. They are opened on first use, and their functions are declared where they
// are used, so that vgpu builds without their headers and runs without them.
#pragma once
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

// For a list of X(result type, name, parameters): a struct of the functions, and their names in the same order.
#define AS_POINTER(result, name, ...) result (*(name))(__VA_ARGS__);
#define AS_NAME(result, name, ...) #name,

typedef struct {
  const char *purpose, *package;
  const char *files[2]; // tried in turn
  void *functions;
  const char *const *names; // ends with NULL
  atomic_bool ready;
} optional_library;

// Fills in the functions, or fails with the package to install. A failure is not remembered.
bool optional_open(optional_library *library);
