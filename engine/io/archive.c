#include "io/archive.h"

#include "base/memory.h"
#include "io/npy.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

static char *duplicate(const char *string) {
  char *copy = mem_alloc(strlen(string) + 1);
  return copy ? memcpy(copy, string, strlen(string) + 1) : NULL;
}

bool archive_add(archive *into, const char *name, const char *note, const array *a) {
  if (into->count == MOST_ENTRIES)
    return refuse("an archive may have at most %d entries: use several files", MOST_ENTRIES);
  if (!list_reserve(into->entries, into->capacity, into->count + 1)) return false;
  archive_entry *e = &into->entries[into->count++];
  *e = (archive_entry){.name = duplicate(name), .note = note ? duplicate(note) : NULL};
  if (a) {
    e->array = *a;
    buffer_retain(a->buffer);
  }
  return !failed();
}

void archive_free(archive *a) {
  for (int i = 0; i < a->count; i++) {
    mem_free(a->entries[i].name);
    mem_free(a->entries[i].note);
    array_release(&a->entries[i].array);
  }
  mem_free(a->entries);
  *a = (archive){0};
}

bool archive_wants(const archive_request *request, const char *name) {
  for (int i = 0; i < request->name_count; i++) {
    if (strcmp(request->names[i], name) == 0) return true;
  }
  return !request->names;
}

void archive_advise_names(void) {
  if (error_status() != VG_FILE_ERROR) return;
  char cause[640];
  snprintf(cause, sizeof cause, "%s", error_message());
  error_clear();
  fail(VG_FILE_ERROR, "%s; to read the other arrays, list them in names = {...}", cause);
}

name_text show_name(const char *name) {
  enum { LONGEST = 80 };
  name_text shown;
  snprintf(shown.chars, sizeof shown.chars, "%.*s%s", LONGEST, name, strlen(name) > LONGEST ? "..." : "");
  for (char *at = shown.chars; *at; at++) {
    if ((uint8_t)*at < ' ' || *at == '\x7f') *at = '?';
  }
  return shown;
}

// By the first bytes or, if they fit none, by the extension, so that a damaged file is explained in its own terms.
static bool find_format(file_format *format, const input *in) {
  char start[9] = {0};
  if (!input_read(in, 0, start, in->size < (int64_t)sizeof start ? (size_t)in->size : sizeof start)) return false;
  const char *extension = strrchr(in->path, '.');
  if (!memcmp(start, "\x93NUMPY", 6)) {
    *format = FORMAT_NPY;
  } else if (!memcmp(start, "PK\3\4", 4) || !memcmp(start, "PK\5\6", 4)) {
    *format = FORMAT_NPZ;
  } else if (!memcmp(start + 4, "\0\0\0\0{", 5) || (extension && !strcasecmp(extension, ".safetensors"))) {
    *format = FORMAT_SAFETENSORS;
  } else {
    return wrong_format(in, "a .npy file, nor .npz or .safetensors", " (for a table in a text file, use vg.loadtxt)");
  }
  return true;
}

static bool load_one(archive *out, const input *in, const archive_request *request) {
  array a = {0};
  bool fits = !request->most_bytes || check_expansion(in, (double)in->size, request->most_bytes);
  bool loaded = fits && npy_read_file(&a, in) && archive_add(out, "", NULL, &a);
  array_release(&a);
  return loaded;
}

bool archive_load(archive *out, file_format *format, const char *path, const archive_request *request) {
  static bool (*const loaders[])(archive *, const input *, const archive_request *) = {
      [FORMAT_NPY] = load_one, [FORMAT_NPZ] = npz_load, [FORMAT_SAFETENSORS] = safetensors_load};
  input in;
  bool loaded = input_open(&in, path) && find_format(format, &in) && loaders[*format](out, &in, request);
  input_close(&in);
  return loaded;
}
