// Preloaded, it kills the process halfway through its first write to a cache entry.
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

ssize_t write(int fd, const void *buf, size_t n) {
  char link[64], path[4096] = "";
  snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
  int is_entry = readlink(link, path, sizeof path - 1) > 0 && strstr(path, "/.vgpu-partial-");
  ssize_t written = writev(fd, &(struct iovec){(void *)buf, is_entry ? n / 2 : n}, 1);
  if (is_entry) raise(SIGKILL);
  return written;
}
