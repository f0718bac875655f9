// NumPy's .npz format: a zip archive of .npy files, through libzip.
// The sizes in its directory are checked before any entry is read, and each entry's header against its size.
#include "base/memory.h"
#include "base/text.h"
#include "io/archive.h"
#include "io/npy.h"
#include "io/output.h"
#include "io/zip.h"
#include "io/zip_count.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static struct { ZIP_FUNCTIONS(AS_POINTER) } lib;
static const char *const NAMES[] = {ZIP_FUNCTIONS(AS_NAME) NULL};
static optional_library library = {
    ".npz files", "libzip4", {"libzip.so.5", "libzip.so.4"}, .symbols = &lib, .names = NAMES};

static const char SUFFIX[] = ".npy";
enum { MARK_SIZE = sizeof TREE_NOTE - 1 };
enum { SUFFIX_SIZE = sizeof SUFFIX - 1, LONGEST_NAME = UINT16_MAX - SUFFIX_SIZE, LARGEST_STEP = 1 << 30 };

// ---- Loading ----

typedef struct {
  const input *in;
  const archive_request *request;
  zip *zip;
  zip_about about; // the entry in hand
  text name;       // its array's
} reader;

static bool damaged(const char *label, const char *cause) {
  return bad_file(label, "the zip archive is truncated or damaged: %s", cause);
}

// False for an entry that is to be passed over, and on failure.
static bool take_entry(reader *r, int64_t index) {
  if (lib.zip_stat_index(r->zip, (uint64_t)index, 0, &r->about)) return damaged(r->in->path, lib.zip_strerror(r->zip));
  const char *name = r->about.name;
  size_t length = strlen(name);
  if (length && name[length - 1] == '/') return false;
  bool has_suffix = length >= SUFFIX_SIZE && strcmp(name + length - SUFFIX_SIZE, SUFFIX) == 0;
  r->name.length = 0;
  text_add_bytes(&r->name, name, length - (has_suffix ? SUFFIX_SIZE : 0));
  return !failed() && archive_wants(r->request, r->name.chars);
}

static bool check_entry(const reader *r) {
  const zip_about *a = &r->about;
  if (a->encryption || (a->method != ZIP_STORED && a->method != ZIP_DEFLATED)) {
    return bad_file(r->in->path, "its entry '%s' is %s", show_name(a->name).chars,
                    a->encryption ? "encrypted" : "neither stored nor deflated");
  }
  if (a->method == ZIP_STORED ? a->size == a->packed_size : a->size / BEST_DEFLATE_RATIO <= a->packed_size) return true;
  return bad_file(r->in->path,
                  "the zip archive is damaged: its entry '%s' claims to hold %" PRIu64 " bytes in %" PRIu64,
                  show_name(a->name).chars, a->size, a->packed_size);
}

static bool too_many(const input *in) {
  return bad_file(in->path, "it has too many entries: the limit is %d, so save the arrays in several files",
                  MOST_ENTRIES);
}

static bool check_directory(reader *r, int64_t count) {
  if (count > MOST_ENTRIES) return too_many(r->in);
  double size = 0, packed_size = 0;
  for (int64_t i = 0; i < count && !failed(); i++) {
    if (!take_entry(r, i) || !check_entry(r)) continue;
    size += (double)r->about.size;
    packed_size += (double)r->about.packed_size;
  }
  if (packed_size > (double)r->in->size) return damaged(r->in->path, "its entries take more room than the file has");
  return !failed() && check_expansion(r->in, size, r->request->most_bytes);
}

static bool read_from_entry(const npy_source *source, void *into, size_t count) {
  for (size_t done = 0; done < count;) {
    size_t wanted = count - done < LARGEST_STEP ? count - done : LARGEST_STEP;
    int64_t got = lib.zip_fread(source->context, (char *)into + done, wanted);
    if (got <= 0) return damaged(source->label, got ? lib.zip_file_strerror(source->context) : "the entry ends early");
    done += (size_t)got;
  }
  return true;
}

// libzip compares the checksum when it finds the end.
static bool check_end(const npy_source *source) {
  char extra;
  int64_t got = lib.zip_fread(source->context, &extra, 1);
  return !got || damaged(source->label, got < 0 ? lib.zip_file_strerror(source->context) : "the entry is too long");
}

static void read_note(archive *out, const reader *r) {
  const char *comment = lib.zip_file_get_comment(r->zip, r->about.index, NULL, 0);
  if (!comment || strncmp(comment, TREE_NOTE, MARK_SIZE) != 0) return;
  text name = {0};
  text_format(&name, TREE_NOTE "%s", r->name.chars);
  if (!failed()) archive_add(out, name.chars, comment + MARK_SIZE, NULL);
  text_free(&name);
}

static void read_entry(archive *out, const reader *r) {
  char label[256];
  snprintf(label, sizeof label, "%.140s, entry '%s'", r->in->path, show_name(r->about.name).chars);
  zip_file *file = lib.zip_fopen_index(r->zip, r->about.index, 0);
  if (!file) {
    damaged(label, lib.zip_strerror(r->zip));
    return;
  }
  npy_source source = {label, (int64_t)r->about.size, 0, read_from_entry, file};
  array a = {0};
  if (npy_read(&a, &source) && check_end(&source) && archive_add(out, r->name.chars, NULL, &a)) read_note(out, r);
  array_release(&a);
  lib.zip_fclose(file);
}

static zip *open_to_read(const input *in) {
  zip_error error = {0};
  int file = fcntl(in->file, F_DUPFD_CLOEXEC, 0); // libzip closes it, but only if it succeeds
  zip *z = file >= 0 ? lib.zip_fdopen(file, 0, &error.code) : NULL;
  if (z) return z;
  if (file < 0) {
    cannot("read", in->path);
  } else {
    damaged(in->path, lib.zip_error_strerror(&error));
    close(file);
  }
  lib.zip_error_fini(&error);
  return NULL;
}

bool npz_load(archive *out, const input *in, const archive_request *request) {
  reader r = {.in = in, .request = request};
  if (zip_has_more_entries(in, MOST_ENTRIES)) return too_many(in);
  if (failed() || !library_require(&library) || !(r.zip = open_to_read(in))) return false;
  int64_t count = lib.zip_get_num_entries(r.zip, 0);
  check_directory(&r, count);
  for (int64_t i = 0; i < count && !failed(); i++) {
    if (!take_entry(&r, i)) continue;
    read_entry(out, &r);
    if (failed() && count > 1) archive_advise_names();
  }
  lib.zip_discard(r.zip);
  text_free(&r.name);
  return !failed();
}

// ---- Saving ----

// To libzip the output is an empty file. Making it, keeping it and giving it up are left to output_close.
static int64_t serve(void *context, void *data, uint64_t count, int command) {
  output *o = context;
  switch (command) {
  case ZIP_DO_LIST: return (1 << (ZIP_DO_REMOVE + 1)) - 1;
  case ZIP_DO_STAT: return sizeof(zip_about);
  case ZIP_DO_ERROR: memset(data, 0, count); return (int64_t)count;
  case ZIP_DO_WRITE: return output_write(o, data, count) ? (int64_t)count : -1;
  case ZIP_DO_TELL_WRITE: return o->position;
  case ZIP_DO_SEEK_WRITE: {
    const zip_seek *to = data;
    return to->whence == SEEK_SET && output_seek(o, to->offset) ? 0 : -1;
  }
  default: return 0;
  }
}

// It is about the entry that was added last.
static bool add_note(zip *z, const archive_entry *e, const archive_entry *before) {
  if (!before || strncmp(e->name, TREE_NOTE, MARK_SIZE) != 0 || strcmp(e->name + MARK_SIZE, before->name) != 0) {
    return refuse("only .safetensors files have metadata");
  }
  text comment = {0};
  text_format(&comment, TREE_NOTE "%s", e->note);
  uint64_t last = (uint64_t)lib.zip_get_num_entries(z, 0) - 1;
  bool added = !failed() && comment.length <= UINT16_MAX &&
               !lib.zip_file_set_comment(z, last, comment.chars, (uint16_t)comment.length, ZIP_UTF8);
  text_free(&comment);
  return added || refuse("cannot add the note on '%s'", show_name(before->name).chars);
}

static bool add_entry(zip *z, const archive_entry *e, npy_preamble *preamble, bool compress) {
  enum { USUAL_LEVEL = 6, JANUARY_1980 = 33 }; // one date for all, so that equal arrays make equal files
  if (strlen(e->name) > LONGEST_NAME) return refuse("a name in a .npz file may take at most %d bytes", LONGEST_NAME);
  if (!npy_describe(preamble, &e->array)) return false;
  zip_fragment parts[] = {{preamble->bytes, preamble->count}, {array_host(&e->array), array_bytes(&e->array)}};
  text name = {0};
  text_format(&name, "%s%s", e->name, SUFFIX);
  zip_source *source = failed() ? NULL : lib.zip_source_buffer_fragment(z, parts, parts[1].count ? 2 : 1, 0);
  int64_t index = source ? lib.zip_file_add(z, name.chars, source, ZIP_UTF8) : -1;
  text_free(&name);
  if (index < 0) lib.zip_source_free(source);
  if (index >= 0 && !lib.zip_set_file_compression(z, index, compress ? ZIP_DEFLATED : ZIP_STORED, USUAL_LEVEL) &&
      !lib.zip_file_set_dostime(z, index, 0, JANUARY_1980, 0)) {
    return true;
  }
  return refuse("cannot add '%s', whose name must be UTF-8: %s", show_name(e->name).chars, lib.zip_strerror(z));
}

static void write_entries(output *o, const archive *a, npy_preamble *preambles, bool compress) {
  zip_source *file = lib.zip_source_function_create(serve, o, NULL);
  zip *z = file ? lib.zip_open_from_source(file, ZIP_CREATE | ZIP_TRUNCATE, NULL) : NULL;
  if (!z) {
    lib.zip_source_free(file);
    bad_file(o->path, "libzip cannot start an archive");
    return;
  }
  for (int i = 0; i < a->count && !failed(); i++) {
    const archive_entry *e = &a->entries[i];
    e->note ? add_note(z, e, i ? e - 1 : NULL) : add_entry(z, e, &preambles[i], compress);
  }
  if (!failed() && !lib.zip_close(z)) return;
  bad_file(o->path, "cannot write the zip archive: %s", lib.zip_strerror(z));
  lib.zip_discard(z);
}

bool npz_save(const char *path, const archive *a, bool compress) {
  static const char empty[22] = "PK\5\6"; // libzip would write no file at all
  if (a->count == 0) return replace_file(path, empty, sizeof empty);
  if (!library_require(&library)) return false;
  npy_preamble *preambles = mem_new(npy_preamble, a->count);
  output o;
  if (output_open(&o, path) && preambles) write_entries(&o, a, preambles, compress);
  mem_free(preambles);
  return output_close(&o);
}
