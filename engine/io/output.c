#include "io/output.h"

#include "base/memory.h"
#include "io/files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { ALL_READ_AND_WRITE = 0666 };

enum { GATHERED_BYTES = 256 << 10 };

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

static bool open_device(output *o) {
  o->file = open(o->path, O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC); // a pipe that nobody reads must not hang us
  return o->file >= 0 && !fcntl(o->file, F_SETFL, 0);
}

static bool open_beside(output *o, const struct stat *old) {
  char folder[PATH_MAX];
  // A rename would replace even a read-only file.
  if ((old && access(o->path, W_OK)) || !follow_links(o->target, o->path)) return false;
  snprintf(folder, sizeof folder, "%.*s.", (int)(last_part(o->target) - o->target), o->target);
  o->folder = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
  if (o->folder < 0) return false;
  o->file = create_temporary(o->folder, ".vgpu-saving-", old ? S_IRUSR | S_IWUSR : ALL_READ_AND_WRITE, o->partial);
  if (o->file >= 0 && old) inherit_permissions(o->file, old);
  return o->file >= 0;
}

// /dev/stdout leads to the file that the shell redirected to. Replacing that would lose all else that is printed.
static int standard_stream(const char *path) {
  return strcmp(path, "/dev/stdout") == 0 ? STDOUT_FILENO : strcmp(path, "/dev/stderr") == 0 ? STDERR_FILENO : -1;
}

bool output_open(output *o, const char *path) {
  *o = (output){.path = path, .file = -1, .folder = -1};
  if (failed() || !(o->gathered = block_alloc(GATHERED_BYTES))) return false;
  int stream = standard_stream(path);
  if (stream >= 0) return (o->file = fcntl(stream, F_DUPFD_CLOEXEC, 0)) >= 0 || cannot("write", path);
  struct stat old;
  bool exists = !stat(path, &old);
  return (exists && !S_ISREG(old.st_mode) ? open_device(o) : open_beside(o, exists ? &old : NULL)) ||
         cannot("write", path);
}

static bool send(const output *o, const void *bytes, size_t count) {
  return !failed() && (write_fully(o->file, bytes, count) || cannot("write", o->path));
}

static bool flush(output *o) {
  size_t count = o->count;
  o->count = 0;
  return send(o, o->gathered, count);
}

bool output_write(output *o, const void *bytes, size_t count) {
  if (failed() || (o->count + count > GATHERED_BYTES && !flush(o))) return false;
  o->position += (int64_t)count;
  if (count > GATHERED_BYTES) return send(o, bytes, count);
  if (count) memcpy(o->gathered + o->count, bytes, count);
  o->count += count;
  return true;
}

bool output_seek(output *o, int64_t position) {
  o->position = position;
  return flush(o) && (lseek(o->file, position, SEEK_SET) >= 0 || cannot("write", o->path));
}

static void close_file(output *o) {
  // Some file systems report a full disk only now. Pipes and devices have nothing to flush.
  if (flush(o) && fsync(o->file) && errno != EINVAL && errno != EROFS) cannot("write", o->path);
  if (close(o->file)) cannot("write", o->path);
  if (o->folder < 0) return;
  if (!failed() && renameat(o->folder, o->partial, o->folder, last_part(o->target))) cannot("write", o->path);
  if (failed()) unlinkat(o->folder, o->partial, 0);
}

bool output_close(output *o) {
  if (o->file >= 0) close_file(o);
  if (o->folder >= 0) close(o->folder);
  block_free(o->gathered, GATHERED_BYTES);
  return !failed();
}

bool replace_file(const char *path, const void *bytes, size_t count) {
  output o;
  if (output_open(&o, path)) output_write(&o, bytes, count);
  return output_close(&o);
}
