// The part of libzip's interface that .npz files need. It has not changed since version 1.6.
#pragma once
#include "base/library.h"

#include <stdint.h>
#include <time.h>

typedef struct zip zip;
typedef struct zip_file zip_file;
typedef struct zip_source zip_source;

typedef struct {
  int code, system_code;
  char *text;
} zip_error;

typedef struct {
  uint64_t valid;
  const char *name;
  uint64_t index, size, packed_size;
  time_t modified;
  uint32_t crc;
  uint16_t method, encryption;
  uint32_t flags;
} zip_about;

typedef struct {
  const void *bytes;
  uint64_t count;
} zip_fragment;

typedef struct {
  int64_t offset;
  int whence;
} zip_seek;

enum { ZIP_STORED = 0, ZIP_DEFLATED = 8, ZIP_CREATE = 1, ZIP_TRUNCATE = 8, ZIP_UTF8 = 2048 };

// What libzip asks of the callback that stands for the archive's file. Those up to ZIP_DO_REMOVE must be offered.
enum {
  ZIP_DO_STAT = 3,
  ZIP_DO_ERROR = 4,
  ZIP_DO_WRITE = 11,
  ZIP_DO_SEEK_WRITE = 12,
  ZIP_DO_TELL_WRITE = 13,
  ZIP_DO_LIST = 14,
  ZIP_DO_REMOVE = 15,
};
typedef int64_t zip_callback(void *context, void *data, uint64_t count, int command);

#define ZIP_FUNCTIONS(X)                                                                                               \
  X(zip *, zip_fdopen, int file, int flags, int *code)                                                                 \
  X(zip *, zip_open_from_source, zip_source *, int flags, zip_error *)                                                 \
  X(int, zip_close, zip *)                                                                                             \
  X(void, zip_discard, zip *)                                                                                          \
  X(const char *, zip_strerror, zip *)                                                                                 \
  X(const char *, zip_error_strerror, zip_error *)                                                                     \
  X(void, zip_error_fini, zip_error *)                                                                                 \
  X(int64_t, zip_get_num_entries, zip *, uint32_t flags)                                                               \
  X(int, zip_stat_index, zip *, uint64_t index, uint32_t flags, zip_about *)                                           \
  X(zip_file *, zip_fopen_index, zip *, uint64_t index, uint32_t flags)                                                \
  X(int64_t, zip_fread, zip_file *, void *into, uint64_t count)                                                        \
  X(const char *, zip_file_strerror, zip_file *)                                                                       \
  X(int, zip_fclose, zip_file *)                                                                                       \
  X(zip_source *, zip_source_function_create, zip_callback *, void *context, zip_error *)                              \
  X(zip_source *, zip_source_buffer_fragment, zip *, const zip_fragment *, uint64_t count, int owned)                  \
  X(void, zip_source_free, zip_source *)                                                                               \
  X(int64_t, zip_file_add, zip *, const char *name, zip_source *, uint32_t flags)                                      \
  X(const char *, zip_file_get_comment, zip *, uint64_t index, uint32_t *length, uint32_t flags)                       \
  X(int, zip_file_set_comment, zip *, uint64_t index, const char *comment, uint16_t length, uint32_t flags)            \
  X(int, zip_set_file_compression, zip *, uint64_t index, int32_t method, uint32_t level)                              \
  X(int, zip_file_set_dostime, zip *, uint64_t index, uint16_t time, uint16_t date, uint32_t flags)
