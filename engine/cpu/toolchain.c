// The compiler runs without a shell, in a process group of its own, with a private folder for all its files and output.
#include "cpu/toolchain.h"

#include "base/file.h"
#include "base/hash.h"
#include "base/memory.h"
#include "base/notice.h"
#include "base/settings.h"
#include "cpu/simd.h"
#include "cpu_prelude.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { DEFAULT_SECONDS = 60, MOST_WORDS = 48, FLAGS_SIZE = 512, REASON_SIZE = 256 };

// The engine's own flags for exact results: see the Makefile.
static const char COMMON_FLAGS[] =
    "-std=c11 -O3 -funroll-loops -w -pipe -shared -fPIC -nostartfiles -ffp-contract=off -fwrapv "
    "-fno-math-errno -fno-trapping-math -fno-strict-aliasing";

static const char DEFINITIONS[] = "typedef __INT8_TYPE__ int8_t; typedef __UINT8_TYPE__ uint8_t;\n"
                                  "typedef __INT16_TYPE__ int16_t; typedef __UINT16_TYPE__ uint16_t;\n"
                                  "typedef __INT32_TYPE__ int32_t; typedef __UINT32_TYPE__ uint32_t;\n"
                                  "typedef __INT64_TYPE__ int64_t; typedef __UINT64_TYPE__ uint64_t;\n"
                                  "const maths_table *maths_library;\n";

static struct {
  char name[REASON_SIZE], path[MAX_PATH_LENGTH], flags[FLAGS_SIZE], identity[MAX_PATH_LENGTH + 2 * FLAGS_SIZE];
  bool found;
  double seconds;
} compiler;
static atomic_bool given_up, warned;

void toolchain_give_up(const char *reason) {
  given_up = true;
  warn_once(&warned, "the C compiler \"%s\" %s; using the precompiled kernels (VGPU_CC names another, or \"none\")",
            compiler.name, reason);
}

void toolchain_forgive(void) { given_up = false; }

// ---- Finding the compiler ----

static bool try_path(const char *folder, int folder_length, const char *name, struct stat *about) {
  int length =
      snprintf(compiler.path, MAX_PATH_LENGTH, "%.*s%s%s", folder_length, folder, folder_length ? "/" : "", name);
  return length < MAX_PATH_LENGTH && stat(compiler.path, about) == 0 && S_ISREG(about->st_mode) &&
         access(compiler.path, X_OK) == 0;
}

static bool locate(const char *name, struct stat *about) {
  if (strchr(name, '/')) return try_path("", 0, name, about);
  const char *folders = getenv("PATH");
  for (const char *at = folders ? folders : "/usr/bin:/bin"; *at;) {
    int length = (int)strcspn(at, ":");
    if (length && try_path(at, length, name, about)) return true;
    at += length + (at[length] == ':');
  }
  return false;
}

// The file's size and date stand for its version, since asking it would cost more than a warm start takes.
static void find_compiler(void) {
  const char *name = getenv("VGPU_CC"), *timeout = getenv("VGPU_CC_TIMEOUT");
  if (!name || !*name) name = "cc";
  if (strcmp(name, "none") == 0) return;
  snprintf(compiler.name, sizeof compiler.name, "%s", name);
  struct stat about;
  compiler.found = locate(name, &about);
  if (!compiler.found) {
    toolchain_give_up("was not found");
    return;
  }
  double seconds = timeout ? strtod(timeout, NULL) : 0;
  compiler.seconds = seconds > 0 ? seconds : DEFAULT_SECONDS;
  snprintf(compiler.flags, sizeof compiler.flags, "%s %s", COMMON_FLAGS, simd->flags);
  uint64_t prelude = hash_bytes(0, maths_prelude_txt, sizeof maths_prelude_txt);
  prelude = hash_bytes(prelude, half_h, sizeof half_h);
  prelude = hash_bytes(hash_bytes(prelude, element_h, sizeof element_h), DEFINITIONS, sizeof DEFINITIONS);
  snprintf(compiler.identity, sizeof compiler.identity, "%s %lld %lld.%ld %s %016" PRIx64, compiler.path,
           (long long)about.st_size, (long long)about.st_mtim.tv_sec, about.st_mtim.tv_nsec, compiler.flags, prelude);
}

bool toolchain_usable(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, find_compiler);
  return compiler.found && !given_up;
}

const char *toolchain_identity(void) { return compiler.identity; }

// ---- Running it ----

typedef struct {
  char folder[MAX_PATH_LENGTH];
  char source[MAX_PATH_LENGTH + 16], library[MAX_PATH_LENGTH + 16], log[MAX_PATH_LENGTH + 16];
  char variable[MAX_PATH_LENGTH + 16]; // sends the compiler's own temporary files to the folder
} workshop;

static bool workshop_open(workshop *w) {
  const char *parents[] = {getenv("TMPDIR"), "/tmp"};
  for (int i = 0; i < 2; i++) {
    if (!parents[i] || *parents[i] != '/') continue;
    if (snprintf(w->folder, MAX_PATH_LENGTH, "%s/vgpu-XXXXXX", parents[i]) >= MAX_PATH_LENGTH) continue;
    if (!mkdtemp(w->folder)) continue;
    snprintf(w->source, sizeof w->source, "%s/kernels.c", w->folder);
    snprintf(w->library, sizeof w->library, "%s/kernels.so", w->folder);
    snprintf(w->log, sizeof w->log, "%s/log", w->folder);
    snprintf(w->variable, sizeof w->variable, "TMPDIR=%s", w->folder);
    return true;
  }
  return false;
}

static void workshop_close(const workshop *w) {
  DIR *folder = opendir(w->folder);
  for (struct dirent *entry; folder && (entry = readdir(folder));) unlinkat(dirfd(folder), entry->d_name, 0);
  if (folder) closedir(folder);
  rmdir(w->folder);
}

static bool write_source(const workshop *w, const char *unit) {
  int file = open(w->source, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  if (file < 0) return false;
  const char *parts[] = {maths_prelude_txt, half_h, element_h, DEFINITIONS, unit};
  bool written = true;
  for (size_t i = 0; written && i < sizeof parts / sizeof *parts; i++) {
    written = write_fully(file, parts[i], strlen(parts[i]));
  }
  return close(file) == 0 && written;
}

// The contents, with a zero after them.
static char *read_file(const char *path, size_t *bytes) {
  int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0) return NULL;
  struct stat about;
  char *contents = fstat(file, &about) == 0 ? mem_alloc((size_t)about.st_size + 1) : NULL;
  ssize_t count = contents ? read_fully(file, contents, (size_t)about.st_size) : 0;
  close(file);
  *bytes = count < 0 ? 0 : (size_t)count;
  if (contents) contents[*bytes] = 0;
  return contents;
}

static char **environment_of(workshop *w) {
  size_t count = 0, kept = 0;
  while (environ && environ[count]) count++;
  char **variables = mem_new(char *, count + 2);
  if (!variables) return NULL;
  variables[kept++] = w->variable;
  for (size_t i = 0; i < count; i++) {
    if (strncmp(environ[i], "TMPDIR=", strlen("TMPDIR=")) != 0) variables[kept++] = environ[i];
  }
  return variables;
}

// Returns 0 or an error number.
static int spawn(pid_t *child, const workshop *w, char *const *words, char *const *variables) {
  posix_spawn_file_actions_t files;
  posix_spawnattr_t attributes;
  sigset_t none, all;
  sigemptyset(&none);
  sigfillset(&all);
  if (posix_spawn_file_actions_init(&files)) return ENOMEM;
  int error = posix_spawnattr_init(&attributes);
  if (!error) {
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    error = posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    if (!error) error = posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, w->log, O_WRONLY | O_CREAT, 0600);
    if (!error) error = posix_spawn_file_actions_adddup2(&files, STDOUT_FILENO, STDERR_FILENO);
    if (!error) error = posix_spawn(child, compiler.path, &files, &attributes, words, variables);
    posix_spawnattr_destroy(&attributes);
  }
  posix_spawn_file_actions_destroy(&files);
  return error;
}

static bool start_compiler(pid_t *child, workshop *w) {
  char flags[FLAGS_SIZE], *words[MOST_WORDS] = {compiler.path}, *rest;
  memcpy(flags, compiler.flags, sizeof flags);
  int count = 1;
  for (char *word = strtok_r(flags, " ", &rest); word; word = strtok_r(NULL, " ", &rest)) words[count++] = word;
  char *const ending[] = {"-o", w->library, w->source, "-lm"};
  memcpy(words + count, ending, sizeof ending);
  char **variables = environment_of(w);
  bool started = variables && spawn(child, w, words, variables) == 0;
  mem_free(variables);
  return started;
}

static double seconds_now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

// Whether it ended in time. A host that reaps children itself leaves `status` as it was.
static bool await(pid_t child, int *status) {
  const struct timespec pause = {.tv_nsec = 1000000};
  for (double deadline = seconds_now() + compiler.seconds; seconds_now() < deadline; nanosleep(&pause, NULL)) {
    if (waitpid(child, status, WNOHANG) != 0) return true;
  }
  kill(-child, SIGKILL);
  while (waitpid(child, status, 0) < 0 && errno == EINTR) continue;
  return false;
}

static void give_up_with_log(const workshop *w) {
  size_t bytes;
  char *log = read_file(w->log, &bytes), reason[REASON_SIZE];
  const char *line = log ? strstr(log, "error") : NULL;
  if (!line) line = log ? log : "";
  snprintf(reason, sizeof reason, "failed%s%.*s", *line ? " with: " : "", (int)strcspn(line, "\n"), line);
  toolchain_give_up(reason);
  mem_free(log);
}

static void *compile_in(workshop *w, const char *unit, size_t *bytes) {
  pid_t child;
  int status = 0;
  void *library = NULL;
  if (!write_source(w, unit)) {
    toolchain_give_up("cannot be given its source: the temporary folder is full");
  } else if (!start_compiler(&child, w)) {
    toolchain_give_up("could not be started");
  } else if (!await(child, &status)) {
    toolchain_give_up("took too long");
  } else {
    if (status == 0) library = read_file(w->library, bytes);
    if (!library) give_up_with_log(w);
  }
  return library;
}

void *toolchain_compile(const char *unit, size_t *bytes) {
  workshop w;
  if (!workshop_open(&w)) {
    toolchain_give_up("has no temporary folder to work in");
    return NULL;
  }
  void *library = compile_in(&w, unit, bytes);
  workshop_close(&w);
  return library;
}

// ---- Loading ----

// The library is loaded from memory, which works where /tmp forbids execution. dlopen takes a path that it has seen
// for the same library, and descriptors are reused, so each path also spells a serial number in steps that go nowhere.
void *toolchain_load(const void *library, size_t bytes) {
  static _Atomic uint64_t loads;
  int file = memfd_create("vgpu-kernels", MFD_CLOEXEC);
  if (file < 0) return NULL;
  text path = {0};
  text_add(&path, "/proc/self/fd/");
  for (uint64_t serial = ++loads; serial; serial /= 2) text_add(&path, serial % 2 ? "./" : "/");
  text_format(&path, "%d", file);
  void *handle = text_string(&path) && write_fully(file, library, bytes) ? dlopen(path.chars, RTLD_NOW) : NULL;
  close(file);
  text_free(&path);
  const maths_table **table = handle ? dlsym(handle, "maths_library") : NULL;
  if (table) *table = maths_library;
  if (handle && !table) dlclose(handle);
  return table ? handle : NULL;
}
