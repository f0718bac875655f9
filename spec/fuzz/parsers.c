// libFuzzer's entry to the parsers that are written in C. FUZZ_TARGET names one, and an input's last byte picks
// options. A parser must give a result that can be read in full, or else an error; never both, and never neither.
#include "base/file.h"
#include "base/memory.h"
#include "base/settings.h"
#include "device/disk_cache.h"
#include "io/archive.h"
#include "io/io.h"

#include <assert.h>
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define COUNT(list) (sizeof(list) / sizeof *(list))

typedef struct {
  const uint8_t *bytes;
  size_t count;
  unsigned options;
} sample;

static const dtype DTYPES_READ[] = {VG_FLOAT64, VG_FLOAT32, VG_INT8, VG_UINT64};
static const char KEY[] = "key";
static char path[MAX_PATH_LENGTH];
static int file;

static void read_elements(const array *a) {
  const uint8_t *bytes = array_host(a);
  static volatile uint8_t sum;
  for (size_t i = 0; i < array_bytes(a); i++) {
    assert(a->dtype != VG_BOOL || bytes[i] <= 1);
    sum = sum + bytes[i];
  }
}

static void check_result(bool loaded, array *a) {
  assert(loaded != failed());
  if (loaded) read_elements(a);
  array_release(a);
}

static void fuzz_archive(sample s) {
  static const char *const names[] = {"a"};
  archive_request request = {s.options & 1 ? names : NULL, (int)(s.options & 1), 1 << 20};
  archive found = {0};
  file_format format;
  bool loaded = archive_load(&found, &format, path, &request);
  assert(loaded != failed());
  for (int i = 0; loaded && i < found.count; i++) {
    if (!found.entries[i].note) read_elements(&found.entries[i].array);
  }
  archive_free(&found);
}

static void fuzz_table(sample s) {
  static const char *const delimiters[] = {NULL, ",", " ", "::"};
  static const int64_t columns[] = {-1, 2};
  vg_text_options options = {.dtype = DTYPES_READ[s.options % 4], .delimiter = delimiters[s.options / 4 % 4]};
  options.skip_rows = s.options >> 4 & 1;
  options.decimal = "\0.,"[s.options >> 6];
  if (s.options & 32) options.columns = columns, options.column_count = COUNT(columns);
  static const char *const missing[] = {"-", "-9"};
  static const int64_t skipped[] = {3};
  table_options all = {.basic = options};
  if (options.skip_rows) all = (table_options){options, missing, skipped, COUNT(missing), COUNT(skipped), 1};
  array a = {0};
  text names = {0};
  check_result(table_load(&a, &names, path, &all), &a);
  text_free(&names);
}

static void fuzz_numbers(sample s) {
  static const char *const separators[] = {" ", ",", " ; ", "--"};
  int64_t count = s.options & 16 ? (int64_t)(s.options >> 5) : -1;
  array a = {0};
  check_result(raw_load_text(&a, path, DTYPES_READ[s.options % 4], count, separators[s.options / 4 % 4]), &a);
}

static void fuzz_cache(sample s) {
  size_t count;
  void *contents = disk_cache_load(KEY, &count);
  assert(!failed());
  assert(!contents || (count < s.count && memcmp(contents, s.bytes + s.count - count, count) == 0));
  mem_free(contents);
}

// Stores a real entry, which is the seed, and opens it to be overwritten.
static int open_cache_entry(const char *folder) {
  settings_set_cache_dir(folder);
  disk_cache_store(KEY, "contents", 8);
  snprintf(path, sizeof path, "%s/*.vgpu-kernel", folder);
  glob_t found;
  int entry = glob(path, 0, NULL, &found) ? -1 : open(found.gl_pathv[0], O_RDWR);
  globfree(&found);
  return entry;
}

static const struct {
  const char *name;
  void (*run)(sample s);
} TARGETS[] = {{"npy", fuzz_archive}, {"npz", fuzz_archive},     {"safetensors", fuzz_archive},
               {"csv", fuzz_table},   {"numbers", fuzz_numbers}, {"cache", fuzz_cache}};
static void (*run)(sample s);

int LLVMFuzzerInitialize(int *argc, char ***argv) {
  (void)argc, (void)argv;
  const char *name = getenv("FUZZ_TARGET"), *cache = getenv("VGPU_CACHE_DIR");
  for (size_t i = 0; name && i < COUNT(TARGETS); i++) run = strcmp(name, TARGETS[i].name) ? run : TARGETS[i].run;
  file = run == fuzz_cache && cache ? open_cache_entry(cache) : memfd_create("input", 0);
  snprintf(path, sizeof path, "/proc/self/fd/%d", file);
  assert(run && file >= 0 && (cache || run != fuzz_cache));
  return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t count) {
  if (!count) return 0;
  sample s = {bytes, count - 1, bytes[count - 1]};
  bool written = lseek(file, 0, SEEK_SET) == 0 && write_fully(file, bytes, s.count) && !ftruncate(file, (off_t)s.count);
  assert(written);
  error_clear();
  run(s);
  return 0;
}
