#include "io/files.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/notice.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { SHOWN_PATH = 240 }; // leaves room in a message for the cause

bool bad_file(const char *path, const char *format, ...) {
  char cause[512];
  va_list args;
  va_start(args, format);
  vsnprintf(cause, sizeof cause, format, args);
  va_end(args);
  return fail(VG_FILE_ERROR, "%.*s: %s", SHOWN_PATH, path, cause);
}

void warn_about(const char *path, const char *format, ...) {
  char cause[640];
  va_list args;
  va_start(args, format);
  vsnprintf(cause, sizeof cause, format, args);
  va_end(args);
  atomic_bool given = false;
  warn_once(&given, "%.*s: %s", SHOWN_PATH, path, cause);
}

bool cannot(const char *action, const char *path) {
  return fail(VG_FILE_ERROR, "cannot %s '%.*s': %s", action, SHOWN_PATH, path, strerror(errno));
}

const char *recognise_format(const char *start, size_t count) {
  static const struct {
    const char *magic, *description;
  } formats[] = {
      {"\x93NUMPY", "a .npy file, which vg.load reads"},
      {"PK\3\4", "a zip archive, such as .npz or .xlsx"},
      {"\xd0\xcf\x11\xe0", "an Office document, such as .xls"},
      {"\x1f\x8b", "compressed with gzip"},
      {"BZh91AY", "compressed with bzip2"},
      {"\3757zXZ", "compressed with xz"},
      {"\x28\xb5\x2f\xfd", "compressed with zstd"},
      {"\x89HDF", "an HDF5 file"},
      {"\x89PNG", "a PNG image"},
      {"\xff\xd8\xff", "a JPEG image"},
      {"II*", "a TIFF image"},
      {"GIF89a", "a GIF image"},
      {"%PDF-", "a PDF document"},
      {"version https://git-lfs", "a Git LFS pointer, not the file that it stands for"},
  };
  for (size_t i = 0; i < sizeof formats / sizeof *formats; i++) {
    size_t length = strlen(formats[i].magic);
    if (count >= length && memcmp(start, formats[i].magic, length) == 0) return formats[i].description;
  }
  return NULL;
}

bool input_open(input *in, const char *path) {
  *in = (input){path, open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC), 0};
  if (in->file < 0) return cannot("open", path);
  struct stat about;
  if (fstat(in->file, &about)) {
    cannot("read", path);
  } else if (!S_ISREG(about.st_mode)) {
    bad_file(path, "it is %s, not a file", S_ISDIR(about.st_mode) ? "a directory" : "a pipe or a device");
  } else {
    in->size = about.st_size;
    return true;
  }
  input_close(in);
  return false;
}

void input_close(input *in) {
  if (in->file >= 0) close(in->file);
  in->file = -1;
}

bool input_read(const input *in, int64_t start, void *into, size_t count) {
  ssize_t got = lseek(in->file, start, SEEK_SET) < 0 ? -1 : read_fully(in->file, into, count);
  if (got < 0) return cannot("read", in->path);
  return (size_t)got == count || bad_file(in->path, "the file is truncated");
}

bool wrong_format(const input *in, const char *wanted, const char *advice) {
  char start[32];
  size_t count = in->size < (int64_t)sizeof start ? (size_t)in->size : sizeof start;
  if (!input_read(in, 0, start, count)) return false;
  const char *format = count ? recognise_format(start, count) : "empty";
  return format ? bad_file(in->path, "not %s: it is %s", wanted, format)
                : bad_file(in->path, "not %s%s", wanted, advice);
}

bool check_expansion(const input *in, double bytes, int64_t most) {
  const double mib = 1 << 20;
  if (bytes > (double)memory_limit()) {
    return bad_file(in->path, "it is too large: it holds %.0f MiB, and the machine has %zu", bytes / mib,
                    memory_limit() >> 20);
  }
  if (most > 0) {
    return bytes <= (double)most ||
           bad_file(in->path, "it is too large: it holds %.0f bytes, and max_bytes is %.0f", bytes, (double)most);
  }
  if (bytes <= FREE_EXPANSION || bytes <= (double)in->size * MOST_EXPANSION) return true;
  return bad_file(in->path,
                  "it is too large: it expands to %.0f MiB, past the limit of %d MiB or %d times its size; if you "
                  "trust it, give max_bytes",
                  bytes / mib, FREE_EXPANSION >> 20, MOST_EXPANSION);
}
