#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

ssize_t read_fully(int file, void *into, size_t count) {
  size_t done = 0;
  while (done < count) {
    ssize_t step = read(file, (char *)into + done, count - done);
    if (step == 0) break;
    if (step < 0 && errno != EINTR) return -1;
    if (step > 0) done += (size_t)step;
  }
  return (ssize_t)done;
}

static bool passes_size_limit(int file, size_t count) {
  struct rlimit limit;
  struct stat about;
  if (getrlimit(RLIMIT_FSIZE, &limit) || limit.rlim_cur == RLIM_INFINITY) return false;
  return !fstat(file, &about) && S_ISREG(about.st_mode) && (rlim_t)about.st_size + count > limit.rlim_cur;
}

bool write_fully(int file, const void *bytes, size_t count) {
  if (passes_size_limit(file, count)) {
    errno = EFBIG;
    return false;
  }
  for (size_t done = 0; done < count;) {
    ssize_t step = write(file, (const char *)bytes + done, count - done);
    if (step < 0 && errno != EINTR) return false;
    if (step > 0) done += (size_t)step;
  }
  return true;
}

int create_temporary(int folder, const char *prefix, mode_t mode, char name[TEMPORARY_NAME_SIZE]) {
  enum { ATTEMPTS = 16 };
  static atomic_uint made;
  for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
    struct timespec now; // processes in different containers may share an id
    clock_gettime(CLOCK_REALTIME, &now);
    snprintf(name, TEMPORARY_NAME_SIZE, "%s%x-%x-%lx", prefix, (unsigned)getpid(), made++, (unsigned long)now.tv_nsec);
    int file = openat(folder, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (file >= 0 || errno != EEXIST) return file;
  }
  return -1;
}
