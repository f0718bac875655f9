// Open MPI, opened at run time. Its handles are the addresses of exported objects, so no header is needed to build.
//
// No rank is left waiting for one that has gone. One that fails exits at once, and mpirun then ends the job. One that
// ends well answers every later agreement with "ended", which is an error for the others, until all have ended.
#include "io/ranks.h"

#include "base/error.h"
#include "base/hash.h"
#include "base/library.h"
#include "base/memory.h"
#include "base/notice.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

enum {
  MPI_THREAD_SERIALIZED = 2,
  MPI_MAX_ERROR_STRING = 256,
  LARGEST_MESSAGE = 1 << 30, // MPI counts in ints
  TESTS_BEFORE_SLEEP = 4096,
  SLEEP_NANOSECONDS = 100000,
};

#ifndef __GLIBC__
// Without the exit status, a failure ends the job only when the others next meet.
#define on_exit(handler, argument) atexit(handler##_well)
#endif
#define EXIT_HANDLER(name)                                                                                             \
  static void name(int status, void *unused);                                                                          \
  __attribute__((unused)) static void name##_well(void) { name(0, NULL); }                                             \
  static void name(int status, __attribute__((unused)) void *unused)

// X(name, parameters)
#define MPI_FUNCTIONS(X)                                                                                               \
  X(Initialized, int *flag)                                                                                            \
  X(Finalized, int *flag)                                                                                              \
  X(Init_thread, int *argc, char ***argv, int wanted, int *given)                                                      \
  X(Finalize, void)                                                                                                    \
  X(Comm_dup, void *group, void **copy)                                                                                \
  X(Comm_set_errhandler, void *group, void *handler)                                                                   \
  X(Comm_rank, void *group, int *rank)                                                                                 \
  X(Comm_size, void *group, int *size)                                                                                 \
  X(Error_string, int code, char *text, int *length)                                                                   \
  X(Test, void **request, int *done, void *status)                                                                     \
  X(Iallgather, const void *in, int count, void *type, void *out, int each, void *out_type, void *group,               \
    void **request)                                                                                                    \
  X(Allgather, const void *in, int count, void *type, void *out, int each, void *out_type, void *group)                \
  X(Allreduce, const void *in, void *out, int count, void *type, void *op, void *group)                                \
  X(Bcast, void *data, int count, void *type, int root, void *group)
#define MPI_OBJECTS(X) X(comm_world) X(errors_return) X(op_sum) X(byte) X(uint32_t) X(uint64_t) X(float) X(double)

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names
static struct {
#define X(name, ...) int (*name)(__VA_ARGS__);
  MPI_FUNCTIONS(X)
#undef X
#define X(name) void *the_##name;
  MPI_OBJECTS(X)
#undef X
} mpi;
// NOLINTEND(bugprone-macro-parentheses)

#define FUNCTION_NAME(name, ...) "MPI_" #name,
#define OBJECT_NAME(name) "ompi_mpi_" #name,
static const char *const MPI_NAMES[] = {MPI_FUNCTIONS(FUNCTION_NAME) MPI_OBJECTS(OBJECT_NAME) NULL};

typedef struct {
  uint64_t hash, ended;
  char start[176];
} statement;

static struct {
  int rank, size; // 0 before joining
  void *handle;   // NULL for a process that is alone
  bool started_mpi;
  pid_t process;
  statement *statements;
} group;
static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;

static bool succeeded(int code) {
  if (code == 0) return true;
  char text[MPI_MAX_ERROR_STRING + 1] = "";
  mpi.Error_string(code, text, &(int){0});
  return fail(VG_DEVICE_ERROR, "MPI failed: %s", text);
}

// MPI may be called by one thread at a time.
static bool take_turn(void) {
  if (getpid() != group.process) return refuse("a forked process is no part of its parent's group");
  return pthread_mutex_lock(&turn) == 0;
}

static bool end_turn(int code) {
  bool went_well = succeeded(code);
  pthread_mutex_unlock(&turn);
  return went_well;
}

// Ranks wait for each other here, and MPI's own wait would keep a core busy for as long.
static int exchange(const statement *own) {
  void *request = NULL;
  int size = sizeof *own, done = 0;
  int code = mpi.Iallgather(own, size, mpi.the_byte, group.statements, size, mpi.the_byte, group.handle, &request);
  for (int64_t tests = 0; code == 0 && !done; tests++) {
    if (tests > TESTS_BEFORE_SLEEP) nanosleep(&(struct timespec){0, SLEEP_NANOSECONDS}, NULL);
    code = mpi.Test(&request, &done, NULL);
  }
  return code;
}

EXIT_HANDLER(leave) {
  int finalized = 0;
  if (status != 0 || getpid() != group.process || pthread_mutex_trylock(&turn) != 0) return;
  fflush(NULL); // if another rank fails, this one is killed as it waits
  mpi.Finalized(&finalized);
  for (int ended = 0; !finalized && ended < group.size;) {
    if (exchange(&(statement){.ended = true}) != 0) return;
    ended = 0;
    for (int r = 0; r < group.size; r++) ended += group.statements[r].ended != 0;
  }
  if (!finalized && group.started_mpi) mpi.Finalize();
}

static bool open_library(void) {
  const char *asked = getenv("VGPU_MPI");
  // Global, since its plug-ins need its symbols.
  optional_library library = {.files = {asked && *asked ? asked : "libmpi.so.40"}, &mpi, MPI_NAMES, .global = true};
  const char *problem = library_open(&library);
  if (!problem) return true;
  return fail(VG_DEVICE_ERROR,
              "this process is part of an MPI job, but Open MPI's library cannot be used (%.200s): "
              "install it (Debian: openmpi-bin), or name it in VGPU_MPI",
              problem);
}

static long number_in(const char *variable) {
  const char *value = getenv(variable);
  return value ? strtol(value, NULL, 10) : 0;
}

// The variable by which a launcher other than mpirun shows that this process is one of several, or NULL.
// A batch script has SLURM_NTASKS too, though it runs only once.
static const char *sign_of_others(void) {
  static const struct {
    const char *variable;
    long alone;
  } signs[] = {{"SLURM_STEP_NUM_TASKS", 1}, {"PMI_SIZE", 1}, {"SLURM_PROCID", 0}, {"PMIX_RANK", 0}, {"PMI_RANK", 0}};
  for (size_t i = 0; i < sizeof signs / sizeof *signs; i++) {
    if (number_in(signs[i].variable) > signs[i].alone) return signs[i].variable;
  }
  return NULL;
}

static bool cannot_join(const char *sign) {
  return refuse("this process is one of several (%s=%.20s), but was not started by Open MPI's mpirun, nor by a PMIx "
                "launcher that it can reach: use mpirun or srun --mpi=pmix, or set VGPU_MPI=none to run each alone",
                sign, getenv(sign));
}

// A program that a rank starts is no rank, though it inherits the launcher's variables.
static void disown_children(void) {
  const char *job = getenv("PMIX_NAMESPACE");
  unsetenv("OMPI_COMM_WORLD_SIZE");
  if (job) setenv("VGPU_JOINED", job, true);
}

static bool is_child_of_rank(void) {
  const char *job = getenv("PMIX_NAMESPACE"), *joined = getenv("VGPU_JOINED");
  return job && joined && strcmp(job, joined) == 0;
}

// Open MPI makes a group of one when it cannot reach its launcher, which is an error if there is a `sign` of others.
static bool join_mpi(const char *sign) {
  int running = 0, rank = 0, size = 0;
  if (!open_library() || !succeeded(mpi.Initialized(&running))) return false;
  if (!running && !succeeded(mpi.Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &(int){0}))) return false;
  group.started_mpi |= !running;
  if (!succeeded(mpi.Comm_dup(mpi.the_comm_world, &group.handle)) ||
      !succeeded(mpi.Comm_set_errhandler(group.handle, mpi.the_errors_return)) ||
      !succeeded(mpi.Comm_rank(group.handle, &rank)) || !succeeded(mpi.Comm_size(group.handle, &size))) {
    return false;
  }
  if (size == 1 && sign) return cannot_join(sign);
  if (!(group.statements = mem_new(statement, size))) return false;
  group.rank = rank;
  group.size = size;
  group.process = getpid();
  disown_children();
  return on_exit(leave, NULL) == 0 || out_of_memory(sizeof(void *));
}

static bool is_wanted(void) {
  const char *asked = getenv("VGPU_MPI");
  return !asked || strcmp(asked, "none") != 0;
}

// Whether the rank ends with this process. mpirun makes each a process group's leader; the vgpu command may run under
// a leader that only waits for it, and then asks to share its fate.
static bool is_whole_rank(void) {
  int fatal_signal = 0;
  prctl(PR_GET_PDEATHSIG, &fatal_signal);
  return getpgrp() == getpid() || (getpgrp() == getppid() && fatal_signal);
}

// mpirun overlooks a rank that ends before any has joined, and the rest would wait for it for ever.
EXIT_HANDLER(join_before_leaving) {
  int running = 0;
  if (status != 0 || group.size > 0 || !is_whole_rank()) return;
  fflush(NULL);
  if (open_library() && mpi.Initialized(&running) == 0 && !running) join_mpi(NULL);
}

__attribute__((constructor)) static void watch_for_exit(void) {
  if (getenv("OMPI_COMM_WORLD_SIZE") && is_wanted()) on_exit(join_before_leaving, NULL);
}

// The variable has the protocol's version at its end.
static bool has_pmix_server(void) {
  for (char **entry = environ; *entry; entry++) {
    if (strncmp(*entry, "PMIX_SERVER_URI", strlen("PMIX_SERVER_URI")) == 0) return true;
  }
  return false;
}

static bool join(void) {
  static atomic_bool warned;
  if (is_wanted() && getenv("OMPI_COMM_WORLD_SIZE")) return join_mpi(NULL);
  if (is_wanted() && !is_child_of_rank()) {
    const char *sign = sign_of_others();
    bool is_lone_task = !sign && number_in("SLURM_STEP_NUM_TASKS") == 1;
    if (getenv("PMIX_RANK") && !is_lone_task) {
      return has_pmix_server() ? join_mpi(sign) : cannot_join(sign ? sign : "PMIX_RANK");
    }
    if (sign) return cannot_join(sign);
    if (!is_lone_task && number_in("SLURM_NTASKS") > 1) {
      warn_once(&warned,
                "Slurm gave this job %ld tasks, but vg.dist has only this process: start it with mpirun or "
                "srun --mpi=pmix, or set VGPU_MPI=none",
                number_in("SLURM_NTASKS"));
    }
  }
  group.size = 1;
  return true;
}

bool ranks_join(int *rank, int *size) {
  pthread_mutex_lock(&turn);
  bool joined = group.size > 0 || join();
  pthread_mutex_unlock(&turn);
  *rank = group.rank;
  *size = group.size;
  return joined;
}

static void compare_statements(void) {
  const statement *all = group.statements;
  for (int r = 0; r < group.size; r++) {
    if (all[r].ended) refuse("rank %d has ended, so the ranks cannot meet", r + 1);
  }
  for (int r = 1; r < group.size; r++) {
    if (all[r].hash == all->hash) continue;
    refuse("the ranks disagree: rank 1 has %s, but rank %d has %s", all->start, r + 1, all[r].start);
  }
}

bool ranks_agree(const char *claim) {
  if (!group.handle) return true;
  statement own = {.hash = hash_bytes(0, claim, strlen(claim))};
  snprintf(own.start, sizeof own.start, "%s", claim);
  if (!take_turn()) return false;
  int code = exchange(&own);
  if (code == 0) compare_statements();
  return end_turn(code) && !failed();
}

static int next_length(int64_t left) { return left < LARGEST_MESSAGE ? (int)left : LARGEST_MESSAGE; }

bool ranks_sum(void *out, const void *in, dtype t, int64_t count) {
  int size = dtype_size(t), code = 0;
  if (size < 4 || !(is_float(t) || is_integer(t))) return refuse("cannot sum %s over the ranks", dtype_name(t));
  if (!group.handle) return memcpy(out, in, count * size);
  void *type = size == 4 ? mpi.the_uint32_t : mpi.the_uint64_t; // integers wrap, signed or not
  if (is_float(t)) type = size == 4 ? mpi.the_float : mpi.the_double;
  if (!take_turn()) return false;
  for (int64_t at = 0, bytes = count * size; code == 0 && at < bytes; at += LARGEST_MESSAGE) {
    code = mpi.Allreduce((const char *)in + at, (char *)out + at, next_length(bytes - at) / size, type, mpi.the_op_sum,
                         group.handle);
  }
  return end_turn(code);
}

bool ranks_broadcast(void *out, const void *in, int64_t bytes, int root) {
  if (root == group.rank) memcpy(out, in, bytes);
  if (!group.handle) return true;
  if (!take_turn()) return false;
  int code = 0;
  for (int64_t at = 0; code == 0 && at < bytes; at += LARGEST_MESSAGE) {
    code = mpi.Bcast((char *)out + at, next_length(bytes - at), mpi.the_byte, root, group.handle);
  }
  return end_turn(code);
}

bool ranks_gather(void *out, const void *in, int64_t bytes) {
  if (group.handle && bytes <= LARGEST_MESSAGE / group.size) {
    return take_turn() &&
           end_turn(mpi.Allgather(in, (int)bytes, mpi.the_byte, out, (int)bytes, mpi.the_byte, group.handle));
  }
  for (int r = 0; r < group.size; r++) {
    if (!ranks_broadcast((char *)out + r * bytes, in, bytes, r)) return false;
  }
  return true;
}
