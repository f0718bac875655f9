// Whole reads and writes on file descriptors. These report through errno, and never set the thread's error.
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

// How many bytes were read, which is short of `count` only at the end of the file; -1 on failure.
ssize_t read_fully(int file, void *into, size_t count);
// Fails with EFBIG where the write would pass the process's file size limit, which would otherwise kill it.
bool write_fully(int file, const void *bytes, size_t count);

// Creates a file named `prefix` and a unique suffix, in `folder`, and opens it for writing; -1 on failure.
enum { TEMPORARY_NAME_SIZE = 96 };
int create_temporary(int folder, const char *prefix, mode_t mode, char name[TEMPORARY_NAME_SIZE]);
