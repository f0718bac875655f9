#include "io/files.h"

#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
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
      {"%PDF-", "a PDF document"},
      {"version https://git-lfs", "a Git LFS pointer, not the file that it stands for"},
  };
  for (size_t i = 0; i < sizeof formats / sizeof *formats; i++) {
    size_t length = strlen(formats[i].magic);
    if (count >= length && memcmp(start, formats[i].magic, length) == 0) return formats[i].description;
  }
  return NULL;
}

// Closes the file. On failure errno is that of the first step to fail.
static bool write_and_close(int file, const piece *pieces, int count) {
  bool written = true;
  for (int i = 0; i < count && written; i++) written = write_fully(file, pieces[i].bytes, pieces[i].count);
  // Some file systems report a full disk only now. Pipes and devices have nothing to flush.
  written = written && (!fsync(file) || errno == EINVAL || errno == EROFS);
  int cause = errno;
  bool closed = !close(file);
  if (!written) errno = cause;
  return written && closed;
}

static bool write_to_device(const char *path, const piece *pieces, int count) {
  int file = open(path, O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC); // a pipe that nobody reads must not hang us
  if (file < 0) return false;
  fcntl(file, F_SETFL, 0);
  return write_and_close(file, pieces, count);
}

static char *last_part(char *path) {
  char *slash = strrchr(path, '/');
  return slash ? slash + 1 : path;
}

// Unlike realpath, this also follows a link to a file that does not exist yet.
static bool follow_links(char target[PATH_MAX], const char *path) {
  enum { MOST_LINKS = 40 };
  char link[PATH_MAX];
  char *into = target;
  for (int followed = 0; followed < MOST_LINKS; followed++) {
    size_t room = (size_t)(target + PATH_MAX - into);
    if ((size_t)snprintf(into, room, "%s", path) >= room) {
      errno = ENAMETOOLONG;
      return false;
    }
    ssize_t length = readlink(target, link, sizeof link - 1);
    if (length < 0) return true;
    link[length] = 0;
    path = link;
    into = link[0] == '/' ? target : last_part(target);
  }
  errno = ELOOP;
  return false;
}

// Only root may give a file away. If even the group cannot be kept, its rights must not pass to ours.
static void inherit_permissions(int file, const struct stat *old) {
  bool same_group = !fchown(file, old->st_uid, old->st_gid) || !fchown(file, (uid_t)-1, old->st_gid);
  fchmod(file, old->st_mode & (S_IRWXU | (same_group ? S_IRWXG : 0) | S_IRWXO));
}

static bool replace_in(int folder, const char *name, const struct stat *old, const piece *pieces, int count) {
  char partial[TEMPORARY_NAME_SIZE];
  int file = create_temporary(folder, ".vgpu-saving-", old ? S_IRUSR | S_IWUSR : DEFFILEMODE, partial);
  if (file < 0) return false;
  if (old) inherit_permissions(file, old);
  if (write_and_close(file, pieces, count) && !renameat(folder, partial, folder, name)) return true;
  int cause = errno;
  unlinkat(folder, partial, 0);
  errno = cause;
  return false;
}

bool replace_file(const char *path, const piece *pieces, int count) {
  struct stat old;
  bool exists = !stat(path, &old);
  if (exists && !S_ISREG(old.st_mode)) return write_to_device(path, pieces, count) || cannot("write", path);
  char target[PATH_MAX], folder_path[PATH_MAX];
  // A rename would replace even a read-only file.
  if ((exists && access(path, W_OK)) || !follow_links(target, path)) return cannot("write", path);
  const char *name = last_part(target);
  snprintf(folder_path, sizeof folder_path, "%.*s.", (int)(name - target), target);
  int folder = open(folder_path, O_PATH | O_DIRECTORY | O_CLOEXEC);
  if (folder < 0) return cannot("write", path);
  bool replaced = replace_in(folder, name, exists ? &old : NULL, pieces, count) || cannot("write", path);
  close(folder);
  return replaced;
}
