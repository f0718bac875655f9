// One file to an entry, named by its key's hash: a header, the whole key, then the contents.
//
// Nothing is locked. An entry appears whole, by rename, and its time of change is its time of last use. Listing the
// folder at every store would be slow, so a tally file grows by a byte for each page stored, and the folder is listed
// only when the tally passes the bound. A race can make the tally too high, which just brings that listing forward.
#include "device/disk_cache.h"

#include "base/file.h"
#include "base/hash.h"
#include "base/memory.h"
#include "base/notice.h"
#include "base/settings.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { PAGE = 4096, DEFAULT_BOUND = 256 << 20, LARGEST_ENTRY = 64 << 20, STALE_SECONDS = 3600, HASH_DIGITS = 16 };
enum { NO_SURPRISES = O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC }; // whatever lies under the name
static const char SUFFIX[] = ".vgpu-kernel", PARTIAL[] = ".vgpu-partial-", TALLY[] = ".vgpu-tally";

typedef struct {
  char version[32];
  uint64_t key_bytes, content_bytes, checksum;
} header;

typedef struct {
  char chars[HASH_DIGITS + sizeof SUFFIX];
} entry_name;

static entry_name name_of(const char *key) {
  uint64_t hash = hash_bytes(hash_bytes(0, VG_VERSION, sizeof VG_VERSION), key, strlen(key));
  entry_name name;
  snprintf(name.chars, sizeof name.chars, "%016" PRIx64 "%s", hash, SUFFIX);
  return name;
}

static bool is_entry(const char *name) {
  return strspn(name, "0123456789abcdef") == HASH_DIGITS && strcmp(name + HASH_DIGITS, SUFFIX) == 0;
}

static bool is_partial(const char *name) { return strncmp(name, PARTIAL, sizeof PARTIAL - 1) == 0; }
static bool is_stale(const struct stat *about) { return time(NULL) - about->st_mtime > STALE_SECONDS; }
static bool is_private(const struct stat *about) {
  return about->st_uid == geteuid() && !(about->st_mode & (S_IWGRP | S_IWOTH));
}
static int64_t pages_in(int64_t bytes) { return (bytes + PAGE - 1) / PAGE; }

static int64_t read_bound(void) {
  static atomic_bool warned;
  static const char units[] = "KMG";
  const char *given = getenv("VGPU_CACHE_SIZE");
  if (!given || !*given) return DEFAULT_BOUND / PAGE;
  char *rest;
  int64_t bytes = strtoll(given, &rest, 10);
  const char *unit = *rest ? strchr(units, toupper((unsigned char)*rest)) : NULL;
  int shift = unit ? 10 * (int)(unit - units + 1) : 0;
  if (rest != given && !rest[unit ? 1 : 0] && bytes >= 0 && bytes <= INT64_MAX >> shift) return (bytes << shift) / PAGE;
  warn_once(&warned, "VGPU_CACHE_SIZE is '%s', not a size such as 500K, 64M or 2G; using %dM", given,
            DEFAULT_BOUND >> 20);
  return DEFAULT_BOUND / PAGE;
}

static int64_t bound_pages;
static void remember_bound(void) { bound_pages = read_bound(); }

// The first load reads it, since a store may come from a thread that cannot safely look at the environment.
static int64_t bound_in_pages(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, remember_bound);
  return bound_pages;
}

// ---- The folder ----

static void make_folders(char *path) {
  for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
    *slash = 0;
    mkdir(path, S_IRWXU);
    *slash = '/';
  }
  mkdir(path, S_IRWXU);
}

// Files are reached through the descriptor that was checked, so the folder cannot be swapped for another meanwhile.
static int open_folder(bool create) {
  static atomic_bool warned;
  char path[MAX_PATH_LENGTH];
  settings_cache_dir(path);
  int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (folder < 0 && errno == ENOENT && create && *path) {
    make_folders(path);
    folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  }
  struct stat about;
  if (folder < 0 || (!fstat(folder, &about) && is_private(&about))) return folder;
  warn_once(&warned, "not using the cache folder %s: another user owns it or can write to it", path);
  close(folder);
  return -1;
}

typedef void visitor(int folder, const char *name, const struct stat *about, void *context);

// Visits the entries and partial files, and nothing else that the user keeps there.
static void visit_files(int folder, visitor *visit, void *context) {
  int own = openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (own < 0) return;
  DIR *listing = fdopendir(own);
  if (!listing) {
    close(own);
    return;
  }
  for (const struct dirent *item; (item = readdir(listing));) {
    struct stat about;
    if (!is_entry(item->d_name) && !is_partial(item->d_name)) continue;
    if (!fstatat(folder, item->d_name, &about, AT_SYMLINK_NOFOLLOW)) visit(folder, item->d_name, &about, context);
  }
  closedir(listing);
}

// ---- Keeping within the bound ----

typedef struct {
  entry_name name;
  int64_t pages, used_at;
} listed_entry;

typedef struct {
  listed_entry *entries;
  int count, capacity;
  int64_t pages;
} inventory;

static void list_or_sweep(int folder, const char *name, const struct stat *about, void *context) {
  inventory *all = context;
  if (is_partial(name)) {
    if (is_stale(about)) unlinkat(folder, name, 0);
    return;
  }
  all->pages += pages_in(about->st_size);
  if (!list_reserve(all->entries, all->capacity, all->count + 1)) return;
  listed_entry *entry = &all->entries[all->count++];
  memcpy(entry->name.chars, name, sizeof entry->name.chars);
  entry->pages = pages_in(about->st_size);
  entry->used_at = (int64_t)about->st_mtim.tv_sec * 1000000000 + about->st_mtim.tv_nsec;
}

static int by_last_use(const void *left, const void *right) {
  const listed_entry *a = left, *b = right;
  return (a->used_at > b->used_at) - (a->used_at < b->used_at);
}

// Leaves a quarter of the bound free, so that many stores share the cost of one listing. Returns the pages kept.
static int64_t evict(int folder, int64_t bound) {
  inventory all = {0};
  visit_files(folder, list_or_sweep, &all);
  if (all.count) qsort(all.entries, (size_t)all.count, sizeof *all.entries, by_last_use);
  for (int i = 0; i < all.count && all.pages > bound - bound / 4; i++) {
    unlinkat(folder, all.entries[i].name.chars, 0);
    all.pages -= all.entries[i].pages;
  }
  mem_free(all.entries);
  return all.pages;
}

static bool add_to_tally(int tally, int64_t pages) {
  static const char marks[PAGE];
  for (; pages > 0; pages -= PAGE) {
    if (!write_fully(tally, marks, pages < PAGE ? (size_t)pages : PAGE)) return false;
  }
  return true;
}

// An empty tally may have been deleted, and one left alone for long may have outlived a killed writer's partial file.
static void keep_within(int folder, int64_t bound, int64_t pages_added) {
  int tally = openat(folder, TALLY, O_WRONLY | O_APPEND | O_CREAT | NO_SURPRISES, S_IRUSR | S_IWUSR);
  struct stat about;
  if (tally < 0) {
    evict(folder, bound);
    return;
  }
  bool current = !fstat(tally, &about) && about.st_size > 0 && !is_stale(&about);
  if (!current || about.st_size + pages_added > bound || !add_to_tally(tally, pages_added)) {
    bool restarted = !ftruncate(tally, 0);
    int64_t kept = evict(folder, bound);
    if (restarted) add_to_tally(tally, kept);
  }
  close(tally);
}

// ---- Entries ----

static bool may_load(int file, const char *name, size_t *file_bytes) {
  static atomic_bool warned;
  struct stat about;
  if (fstat(file, &about) || !S_ISREG(about.st_mode) || about.st_size > LARGEST_ENTRY) return false;
  *file_bytes = (size_t)about.st_size;
  if (is_private(&about)) return true;
  warn_once(&warned, "not loading the cached kernel %s: another user owns it or can write to it", name);
  return false;
}

static void *read_entry(int file, size_t file_bytes, const char *key, size_t *bytes) {
  size_t key_bytes = strlen(key);
  header expected = {VG_VERSION, key_bytes, 0, 0}, found;
  if (file_bytes < sizeof found + key_bytes || read_fully(file, &found, sizeof found) != sizeof found) return NULL;
  size_t rest = file_bytes - sizeof found;
  expected.content_bytes = rest - key_bytes;
  char *body = memcmp(&found, &expected, offsetof(header, checksum)) == 0 ? mem_alloc(rest) : NULL;
  if (body && read_fully(file, body, rest) == (ssize_t)rest && memcmp(body, key, key_bytes) == 0 &&
      hash_bytes(0, body + key_bytes, found.content_bytes) == found.checksum) {
    *bytes = found.content_bytes;
    return memmove(body, body + key_bytes, found.content_bytes);
  }
  mem_free(body);
  return NULL;
}

// There is no fsync: the checksum catches what a power cut leaves.
static bool write_entry(int folder, const char *key, const void *contents, size_t bytes) {
  char partial[TEMPORARY_NAME_SIZE];
  int file = create_temporary(folder, PARTIAL, S_IRUSR | S_IWUSR, partial);
  if (file < 0) return false;
  header start = {VG_VERSION, strlen(key), bytes, hash_bytes(0, contents, bytes)};
  bool written = write_fully(file, &start, sizeof start) && write_fully(file, key, start.key_bytes) &&
                 write_fully(file, contents, bytes);
  if (!close(file) && written && !renameat(folder, partial, folder, name_of(key).chars)) return true;
  unlinkat(folder, partial, 0);
  return false;
}

void *disk_cache_load(const char *key, size_t *bytes) {
  bound_in_pages();
  int folder = open_folder(false);
  if (folder < 0) return NULL;
  entry_name name = name_of(key);
  int file = openat(folder, name.chars, O_RDONLY | NO_SURPRISES);
  close(folder);
  if (file < 0) return NULL;
  bool had_failed = failed();
  size_t file_bytes;
  void *contents = may_load(file, name.chars, &file_bytes) ? read_entry(file, file_bytes, key, bytes) : NULL;
  if (contents) futimens(file, NULL);
  close(file);
  if (!had_failed) error_clear();
  return contents;
}

bool disk_cache_read(const char *key, void *contents, size_t bytes) {
  size_t found = 0;
  void *entry = disk_cache_load(key, &found);
  bool fits = entry && found == bytes;
  if (fits) memcpy(contents, entry, bytes);
  mem_free(entry);
  return fits;
}

void disk_cache_store(const char *key, const void *contents, size_t bytes) {
  int64_t bound = bound_in_pages(), pages = pages_in((int64_t)(sizeof(header) + strlen(key) + bytes));
  if (pages > bound / 2 || pages > LARGEST_ENTRY / PAGE) return;
  int folder = open_folder(true);
  if (folder < 0) return;
  bool had_failed = failed();
  if (write_entry(folder, key, contents, bytes)) keep_within(folder, bound, pages);
  close(folder);
  if (!had_failed) error_clear();
}

typedef struct {
  int64_t entries, bytes;
} usage;

static void count_file(int folder, const char *name, const struct stat *about, void *context) {
  (void)folder;
  usage *total = context;
  total->entries += is_entry(name);
  total->bytes += about->st_size;
}

void disk_cache_usage(int64_t *entries, int64_t *bytes) {
  usage total = {0};
  int folder = open_folder(false);
  if (folder >= 0) {
    visit_files(folder, count_file, &total);
    close(folder);
  }
  *entries = total.entries;
  *bytes = total.bytes;
}

static void remove_file(int folder, const char *name, const struct stat *about, void *context) {
  (void)about, (void)context;
  unlinkat(folder, name, 0);
}

void disk_cache_clear(void) {
  int folder = open_folder(false);
  if (folder < 0) return;
  unlinkat(folder, TALLY, 0);
  visit_files(folder, remove_file, NULL);
  close(folder);
}
