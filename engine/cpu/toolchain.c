// The compiler runs in a process group of its own, with a private folder for all its files and output. The group's
// leader is a shell that runs the fixed script SUPERVISOR, which does two things that the engine cannot: it learns the
// compiler's exit status even where the host ignores SIGCHLD or reaps every child, and it cleans up if the host is
// killed. The compiler's path and options are the script's arguments, and never part of its text.
#include "cpu/toolchain.h"

#include "base/clock.h"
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
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { DEFAULT_SECONDS = 60, MOST_WORDS = 48, FLAGS_SIZE = 512, REASON_SIZE = 256 };

// The engine's own flags for exact results: see the Makefile. A loop over lanes must not be unrolled before it has
// become vectors, and must be after, so that its totals stay in registers.
static const char COMMON_FLAGS[] =
    "-std=c11 -O2 -ftree-vectorize -fvect-cost-model -fpeel-loops --param=max-completely-peel-times=8 -w -pipe -shared "
    "-fPIC -nostartfiles -ffp-contract=off -fwrapv -fno-math-errno -fno-trapping-math -fno-strict-aliasing";
// These come after. NaN and infinities keep their meaning, and the prelude's rounding tricks need sums left in order.
static const char FASTMATH_FLAGS[] = "-ffp-contract=fast -freciprocal-math";

// Its input is the lifeline. A first line says that the folder is ready, and a second that the engine has taken the
// result and removed the folder. If the input ends before those, the run was cancelled or the host has died.
static const char SUPERVISOR[] = "folder=$1; shift\n"
                                 "if read line; then\n"
                                 "  { \"$@\" >\"$folder/log\" 2>&1; echo $?; } &\n"
                                 "  exec >&-\n"
                                 "  read line && wait && exit\n"
                                 "fi\n"
                                 "trap '' TERM; kill -s TERM -- -$$; wait\n"
                                 "command -p rm -rf -- \"$folder\"; kill -s KILL -- -$$\n";

// For a host that has no PATH, such as a server's worker. The compiler needs one too, to find its assembler and linker.
#define USUAL_PATH "/usr/local/bin:/usr/bin:/bin"

static const char DEFINITIONS[] = "typedef __INT8_TYPE__ int8_t; typedef __UINT8_TYPE__ uint8_t;\n"
                                  "typedef __INT16_TYPE__ int16_t; typedef __UINT16_TYPE__ uint16_t;\n"
                                  "typedef __INT32_TYPE__ int32_t; typedef __UINT32_TYPE__ uint32_t;\n"
                                  "typedef __INT64_TYPE__ int64_t; typedef __UINT64_TYPE__ uint64_t;\n"
                                  "const maths_table *maths_library;\n";

static const char *const PRELUDE[] = {maths_prelude_txt, half_h,  element_h,   DEFINITIONS,
                                      combine_h,         frame_h, estimates_h, NULL};

static struct {
  char name[REASON_SIZE], path[MAX_PATH_LENGTH], flags[FLAGS_SIZE], identity[MAX_PATH_LENGTH + 2 * FLAGS_SIZE];
  char temporary[MAX_PATH_LENGTH]; // the host's TMPDIR
  char **environment;              // the rest of its variables, of which a run sets the first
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
  for (const char *at = folders && *folders ? folders : USUAL_PATH; *at;) {
    int length = (int)strcspn(at, ":");
    if (length && try_path(at, length, name, about)) return true;
    at += length + (at[length] == ':');
  }
  return false;
}

static bool is_variable(const char *entry, const char *start) { return strncmp(entry, start, strlen(start)) == 0; }

// Runs start on threads of their own, which may not read an environment that the host might be changing.
static bool copy_environment(void) {
  const char *path = getenv("PATH"), *temporary = getenv("TMPDIR");
  if (temporary && *temporary == '/') snprintf(compiler.temporary, sizeof compiler.temporary, "%s", temporary);
  size_t count = 0, bytes = 0, kept = 1;
  for (; environ && environ[count]; count++) bytes += strlen(environ[count]) + 1;
  char **variables = compiler.environment = mem_zeroed(1, (count + 3) * sizeof *variables + bytes);
  if (!variables) return false;
  char *room = (char *)(variables + count + 3);
  bool has_path = path && *path;
  if (!has_path) variables[kept++] = "PATH=" USUAL_PATH;
  for (size_t i = 0; i < count; i++) {
    if (is_variable(environ[i], "TMPDIR=") || (!has_path && is_variable(environ[i], "PATH="))) continue;
    variables[kept++] = room;
    room = stpcpy(room, environ[i]) + 1;
  }
  return true;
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
  bool had_failed = failed();
  compiler.found = copy_environment();
  if (!had_failed) error_clear();
  double seconds = timeout ? strtod(timeout, NULL) : 0;
  compiler.seconds = seconds > 0 ? seconds : DEFAULT_SECONDS;
  snprintf(compiler.flags, sizeof compiler.flags, "%s %s", COMMON_FLAGS, simd->flags);
  uint64_t prelude = 0;
  for (const char *const *part = PRELUDE; *part; part++) prelude = hash_bytes(prelude, *part, strlen(*part));
  snprintf(compiler.identity, sizeof compiler.identity, "%s %lld %lld.%ld %s, %s %016" PRIx64, compiler.path,
           (long long)about.st_size, (long long)about.st_mtim.tv_sec, about.st_mtim.tv_nsec, compiler.flags,
           FASTMATH_FLAGS, prelude);
}

bool toolchain_usable(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, find_compiler);
  return compiler.found && !given_up;
}

const char *toolchain_identity(void) { return compiler.identity; }

// ---- Running it ----

typedef struct {
  char chars[MAX_PATH_LENGTH + 16];
} file_path;

static file_path path_in(const compiler_run *run, const char *name) {
  file_path path;
  snprintf(path.chars, sizeof path.chars, "%s/%s", run->folder, name);
  return path;
}

// The folder is named before it is made, so that it never exists without a supervisor that would remove it.
static bool name_folder(compiler_run *run) {
  struct {
    double time;
    uint64_t process, random;
  } seed = {clock_seconds(), (uint64_t)getpid(), 0};
  if (getrandom(&seed.random, sizeof seed.random, GRND_NONBLOCK) < 0) seed.random = (uintptr_t)run;
  const char *parents[] = {compiler.temporary, "/tmp"};
  for (int i = 0; i < 2; i++) {
    struct stat about;
    if (stat(parents[i], &about) != 0 || !S_ISDIR(about.st_mode) ||
        faccessat(AT_FDCWD, parents[i], W_OK | X_OK, AT_EACCESS) != 0)
      continue;
    int length =
        snprintf(run->folder, sizeof run->folder, "%s/vgpu-%016" PRIx64, parents[i], hash_bytes(0, &seed, sizeof seed));
    if (length < (int)sizeof run->folder) return true;
  }
  return false;
}

static bool remove_folder(const compiler_run *run) {
  DIR *folder = opendir(run->folder);
  for (struct dirent *entry; folder && (entry = readdir(folder));) unlinkat(dirfd(folder), entry->d_name, 0);
  if (folder) closedir(folder);
  return rmdir(run->folder) == 0;
}

static bool write_source(const compiler_run *run, const char *unit) {
  int file = open(path_in(run, "kernels.c").chars, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  if (file < 0) return false;
  bool written = true;
  for (const char *const *part = PRELUDE; written && *part; part++) written = write_fully(file, *part, strlen(*part));
  written = written && write_fully(file, unit, strlen(unit));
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

static int arrange_files(posix_spawn_file_actions_t *files, int lifeline, int verdict) {
  int error = posix_spawn_file_actions_adddup2(files, lifeline, STDIN_FILENO);
  if (!error) error = posix_spawn_file_actions_adddup2(files, verdict, STDOUT_FILENO);
  if (!error) error = posix_spawn_file_actions_addopen(files, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
#if defined(__GLIBC__) && __GLIBC__ * 100 + __GLIBC_MINOR__ >= 234
  // The host goes on meanwhile, and a socket or pipe that it closes should not be kept open by the compiler.
  if (!error) error = posix_spawn_file_actions_addclosefrom_np(files, STDERR_FILENO + 1);
#endif
  return error;
}

// Returns 0 or an error number.
static int spawn(pid_t *child, char *const *words, char *const *variables, int lifeline, int verdict) {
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
    error = arrange_files(&files, lifeline, verdict);
    if (!error) error = posix_spawn(child, "/bin/sh", &files, &attributes, words, variables);
    posix_spawnattr_destroy(&attributes);
  }
  posix_spawn_file_actions_destroy(&files);
  return error;
}

static bool spawn_supervisor(compiler_run *run, bool fastmath, int lifeline, int verdict) {
  char flags[2 * FLAGS_SIZE], temporary[sizeof run->folder + sizeof "TMPDIR="], *rest;
  char *words[MOST_WORDS] = {"sh", "-c", (char *)SUPERVISOR, "sh", run->folder, compiler.path};
  snprintf(flags, sizeof flags, "%s %s", compiler.flags, fastmath ? FASTMATH_FLAGS : "");
  int count = 0;
  while (words[count]) count++;
  for (char *word = strtok_r(flags, " ", &rest); word; word = strtok_r(NULL, " ", &rest)) words[count++] = word;
  file_path library = path_in(run, "kernels.so"), source = path_in(run, "kernels.c");
  char *const ending[] = {"-o", library.chars, source.chars, "-lm"};
  memcpy(words + count, ending, sizeof ending);
  snprintf(temporary, sizeof temporary, "TMPDIR=%s", run->folder); // for the compiler's own temporary files
  compiler.environment[0] = temporary;
  bool started = spawn(&run->supervisor, words, compiler.environment, lifeline, verdict) == 0;
  compiler.environment[0] = NULL;
  return started;
}

static void close_if_open(int *file) {
  if (*file >= 0) close(*file);
  *file = -1;
}

void toolchain_close(compiler_run *run) {
  close_if_open(&run->lifeline);
  close_if_open(&run->verdict);
}

// The lifeline is a socket, which unlike a pipe can be written to without SIGPIPE and ended without being closed.
static bool start_supervisor(compiler_run *run, bool fastmath) {
  int lifeline[2] = {-1, -1}, verdict[2] = {-1, -1};
  bool started = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, lifeline) == 0 && pipe2(verdict, O_CLOEXEC) == 0 &&
                 spawn_supervisor(run, fastmath, lifeline[1], verdict[1]);
  run->lifeline = lifeline[0];
  run->verdict = verdict[0];
  close_if_open(&lifeline[1]);
  close_if_open(&verdict[1]);
  return started;
}

static void send_line(const compiler_run *run) { send(run->lifeline, "\n", 1, MSG_NOSIGNAL); }

// It ends with an error if the host has reaped the supervisor, or ignores SIGCHLD.
static void await_supervisor(const compiler_run *run) {
  while (waitpid(run->supervisor, NULL, 0) < 0 && errno == EINTR) continue;
}

// Why the compiler is not running, or NULL.
static const char *start(compiler_run *run, const char *unit, bool fastmath) {
  static const char NO_FOLDER[] = "has no temporary folder to work in";
  if (!name_folder(run)) return NO_FOLDER;
  if (!start_supervisor(run, fastmath)) return "could not be started";
  bool has_folder = mkdir(run->folder, S_IRWXU) == 0;
  if (has_folder && write_source(run, unit)) {
    send_line(run);
    return NULL;
  }
  if (has_folder) remove_folder(run);
  kill(run->supervisor, SIGKILL); // a folder that is not ours is not its to remove
  await_supervisor(run);
  return has_folder ? "cannot be given its source: the temporary folder is full" : NO_FOLDER;
}

bool toolchain_start(compiler_run *run, const char *unit, bool fastmath) {
  run->lifeline = run->verdict = -1;
  run->cancelled = false;
  const char *problem = start(run, unit, fastmath);
  if (!problem) return true;
  toolchain_close(run);
  toolchain_give_up(problem);
  return false;
}

void toolchain_cancel(compiler_run *run) {
  run->cancelled = true;
  shutdown(run->lifeline, SHUT_WR);
}

// Whether the compiler ended in time.
static bool await_verdict(const compiler_run *run) {
  enum { LONGEST_POLL_SECONDS = 1000 };
  double deadline = clock_seconds() + compiler.seconds;
  for (;;) {
    double left = deadline - clock_seconds();
    if (left <= 0) return false;
    int milliseconds = 1 + (int)(1000 * (left < LONGEST_POLL_SECONDS ? left : LONGEST_POLL_SECONDS));
    if (poll(&(struct pollfd){.fd = run->verdict, .events = POLLIN}, 1, milliseconds) > 0) return true;
  }
}

static void give_up_with_log(const compiler_run *run) {
  size_t bytes;
  char *log = read_file(path_in(run, "log").chars, &bytes), reason[REASON_SIZE];
  const char *line = log ? strstr(log, "error") : NULL;
  if (!line) line = log ? log : "";
  snprintf(reason, sizeof reason, "failed%s%.*s", *line ? " with: " : "", (int)strcspn(line, "\n"), line);
  toolchain_give_up(reason);
  mem_free(log);
}

void *toolchain_finish(compiler_run *run, size_t *bytes) {
  char status = 0;
  bool ended = await_verdict(run), succeeded = ended && read_fully(run->verdict, &status, 1) == 1 && status == '0';
  void *library = succeeded ? read_file(path_in(run, "kernels.so").chars, bytes) : NULL;
  if (!ended) toolchain_give_up("took too long");
  if (ended && !library && !run->cancelled && !failed()) give_up_with_log(run);
  if (succeeded && remove_folder(run)) send_line(run);
  shutdown(run->lifeline, SHUT_WR);
  await_supervisor(run);
  remove_folder(run); // in case the supervisor was killed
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
