// Files of many named arrays: .npz and .safetensors.
#pragma once
#include "base/buffer.h"
#include "io/files.h"

enum { MOST_ENTRIES = 1 << 20 };

// A note named TREE_NOTE and then an array's name tells Lua how that array stood in a tree. It is metadata in a
// .safetensors file. In a .npz file it must follow its array, and is that entry's comment, which NumPy passes over.
#define TREE_NOTE "vgpu.tree:"

// An array, such a note or, in a .safetensors file, any string of metadata.
typedef struct {
  char *name, *note;
  array array;
} archive_entry;

// Start from {0}, and free it even after a failure.
typedef struct vg_archive {
  archive_entry *entries;
  int count, capacity;
} archive;

// Copies the strings, and takes another reference to the array. One of `note` and `a` is NULL.
bool archive_add(archive *into, const char *name, const char *note, const array *a);
void archive_free(archive *a);

typedef struct {
  const char *const *names; // the arrays to read, or NULL for all
  int name_count;
  int64_t most_bytes; // see check_expansion
} archive_request;
bool archive_wants(const archive_request *request, const char *name);
// Adds to the error about one of several entries that the others can be read without it.
void archive_advise_names(void);

// A name from a file, cut short and with no control characters: show_name(name).chars
typedef struct {
  char chars[84];
} name_text;
name_text show_name(const char *name);

typedef enum { FORMAT_NPY, FORMAT_NPZ, FORMAT_SAFETENSORS } file_format;
// Reads a file of any of the formats. A .npy file gives one entry, whose name is empty.
bool archive_load(archive *out, file_format *format, const char *path, const archive_request *request);

bool npz_load(archive *out, const input *in, const archive_request *request);
bool npz_save(const char *path, const archive *a, bool compress);
bool safetensors_load(archive *out, const input *in, const archive_request *request);
// Reorders the entries.
bool safetensors_save(const char *path, archive *a);
