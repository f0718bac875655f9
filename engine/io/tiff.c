// Gives libtiff a file, and takes its complaints. Handlers for one file came with version 4.5; the older, global ones
// would silence a host that uses libtiff too.
#include "io/tiff.h"

#include "base/file.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

typedef struct open_options open_options;
typedef int complaint(tiff_handle *, void *, const char *module, const char *format, va_list);
typedef ptrdiff_t transfer(void *, void *, ptrdiff_t);

#define OPENING_FUNCTIONS(X)                                                                                           \
  X(open_options *, TIFFOpenOptionsAlloc, void)                                                                        \
  X(void, TIFFOpenOptionsFree, open_options *)                                                                         \
  X(void, TIFFOpenOptionsSetMaxSingleMemAlloc, open_options *, ptrdiff_t)                                              \
  X(void, TIFFOpenOptionsSetErrorHandlerExtR, open_options *, complaint *, void *)                                     \
  X(void, TIFFOpenOptionsSetWarningHandlerExtR, open_options *, complaint *, void *)                                   \
  X(tiff_handle *, TIFFClientOpenExt, const char *name, const char *mode, void *, transfer *read, transfer *write,     \
    uint64_t (*seek)(void *, uint64_t, int), int (*close)(void *), uint64_t (*size)(void *), void *map, void *unmap,   \
    open_options *)

static struct {
  struct tiff_functions shared;
  OPENING_FUNCTIONS(AS_POINTER)
} lib;
static const char *const NAMES[] = {TIFF_FUNCTIONS(AS_NAME) OPENING_FUNCTIONS(AS_NAME) NULL};
static optional_library library = {"TIFF images", "libtiff6", {"libtiff.so.6"}, .symbols = &lib, .names = NAMES};

static ptrdiff_t on_read(void *file, void *bytes, ptrdiff_t count) {
  tiff_file *f = file;
  bool is_inside = f->position >= 0 && f->position < f->size;
  ssize_t got = !is_inside                                  ? 0
                : lseek(f->file, f->position, SEEK_SET) < 0 ? -1
                                                            : read_fully(f->file, bytes, (size_t)count);
  if (got < 0) f->system_error = errno, got = 0;
  f->was_cut_short |= got < count;
  f->position += got;
  return got;
}

static ptrdiff_t on_write(void *file, void *bytes, ptrdiff_t count) {
  tiff_file *f = file;
  if (lseek(f->file, f->position, SEEK_SET) < 0 || !write_fully(f->file, bytes, (size_t)count)) {
    f->system_error = errno;
    return 0;
  }
  f->position += count;
  if (f->position > f->size) f->size = f->position;
  return count;
}

static uint64_t on_size(void *f) { return (uint64_t)((tiff_file *)f)->size; }
static int on_close(void *f) { return (void)f, 0; }

static uint64_t on_seek(void *file, uint64_t distance, int from) {
  tiff_file *f = file;
  distance += (uint64_t)(from == SEEK_SET ? 0 : from == SEEK_CUR ? f->position : f->size);
  f->position = (int64_t)distance;
  return distance;
}

// The text may quote the file's own bytes.
__attribute__((format(printf, 3, 0))) static int note(char *text, size_t size, const char *format, va_list args) {
  if (*text) return 1;
  vsnprintf(text, size, format, args);
  for (char *c = text; *c; c++) *c = (char)(*c >= ' ' && *c <= '~' ? *c : ' ');
  return 1;
}

__attribute__((format(printf, 4, 0))) static int on_error(tiff_handle *handle, void *file, const char *module,
                                                          const char *format, va_list args) {
  tiff_file *f = file;
  return (void)handle, (void)module, note(f->error, sizeof f->error, format, args);
}

__attribute__((format(printf, 4, 0))) static int on_warning(tiff_handle *handle, void *file, const char *module,
                                                            const char *format, va_list args) {
  tiff_file *f = file;
  return (void)handle, (void)module, note(f->warning, sizeof f->warning, format, args);
}

bool tiff_fail(const tiff_file *f, bool was_writing) {
  if (failed()) return false;
  if (f->system_error) return errno = f->system_error, cannot(was_writing ? "write" : "read", f->path);
  const char *cause = *f->error ? f->error : *f->warning ? f->warning : "libtiff gives no reason";
  if (was_writing) return bad_file(f->path, "cannot write the TIFF: %s", cause);
  return f->was_cut_short ? bad_file(f->path, "the file is truncated")
                          : bad_file(f->path, "the TIFF is damaged: %s", cause);
}

bool tiff_open(tiff_file *f, const char *mode) {
  if (!library_require(&library)) return false;
  open_options *options = lib.TIFFOpenOptionsAlloc();
  if (!options) return fail(VG_NO_MEMORY, "out of memory: cannot start libtiff");
  bool writes = *mode == 'w';
  if (!writes) lib.TIFFOpenOptionsSetMaxSingleMemAlloc(options, FREE_EXPANSION + 2 * f->size);
  lib.TIFFOpenOptionsSetErrorHandlerExtR(options, on_error, f);
  lib.TIFFOpenOptionsSetWarningHandlerExtR(options, on_warning, f);
  f->lib = &lib.shared;
  f->handle =
      lib.TIFFClientOpenExt("the file", mode, f, on_read, on_write, on_seek, on_close, on_size, NULL, NULL, options);
  lib.TIFFOpenOptionsFree(options);
  return f->handle || tiff_fail(f, writes);
}

void tiff_close(tiff_file *f) {
  if (f->handle) f->lib->TIFFCleanup(f->handle);
  f->handle = NULL;
}

int tiff_sample_format(dtype t) {
  switch (t) {
  case VG_UINT8:
  case VG_UINT16:
  case VG_UINT32:
  case VG_UINT64: return 1;
  case VG_INT8:
  case VG_INT16:
  case VG_INT32:
  case VG_INT64: return 2;
  case VG_FLOAT16:
  case VG_FLOAT32:
  case VG_FLOAT64: return 3;
  case VG_COMPLEX64:
  case VG_COMPLEX128: return 6;
  default: return 0;
  }
}

bool is_tiff(const char *path) {
  input in;
  char start[4] = {0};
  if (input_open(&in, path) && in.size >= (int64_t)sizeof start) input_read(&in, 0, start, sizeof start);
  input_close(&in);
  error_clear();
  return !memcmp(start, "II*", 4) || !memcmp(start, "MM\0*", 4) || !memcmp(start, "II+", 4) ||
         !memcmp(start, "MM\0+", 4);
}
