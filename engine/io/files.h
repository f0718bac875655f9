// What every format needs from the file system: errors that name the file, and reads that are checked.
#pragma once
#include "base/error.h"

// Fails with "PATH: ...". Both always return false.
bool bad_file(const char *path, const char *format, ...) PRINTF_LIKE(2);
// Fails with "cannot ACTION PATH: " and errno's meaning.
bool cannot(const char *action, const char *path);

// Warns with "PATH: ...", each time.
void warn_about(const char *path, const char *format, ...) PRINTF_LIKE(2);

// Says what a file that starts with these bytes is ("a zip archive ..."), or NULL if it is no format that we know.
const char *recognise_format(const char *start, size_t count);

// A regular file that is open for reading.
typedef struct {
  const char *path;
  int file;
  int64_t size;
} input;

bool input_open(input *in, const char *path);
void input_close(input *in);
// Reads exactly `count` bytes.
bool input_read(const input *in, int64_t start, void *into, size_t count);
// Fails with "not WANTED", and then what the file is or, if that is not known, the advice.
bool wrong_format(const input *in, const char *wanted, const char *advice);

// A compressed file may grow to FREE_EXPANSION, or to MOST_EXPANSION times its size if that is more.
enum { FREE_EXPANSION = 256 << 20, MOST_EXPANSION = 100 };
enum { BEST_DEFLATE_RATIO = 1032 };
// Checks the bytes that a file says it holds against that rule, or against `most` if that is not 0.
bool check_expansion(const input *in, double bytes, int64_t most);
