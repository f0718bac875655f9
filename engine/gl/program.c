// The table of loaded programs, and how one is built. A binary on disk is its format, as a word, and then its bytes.
#include "gl/program.h"

#include "base/file.h"
#include "base/hash.h"
#include "base/memory.h"
#include "base/notice.h"
#include "base/settings.h"
#include "base/stats.h"
#include "device/disk_cache.h"
#include "device/profile.h"
#include "gl/knobs.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

typedef struct {
  const char *source;
  unsigned *binary;
  size_t binary_bytes;
  unsigned name;
  char complaint[400];
} build;

static void keep_if_linked(build *b) {
  int linked = 0;
  gl.GetProgramiv(b->name, GL_LINK_STATUS, &linked);
  bool clean = !gl.GetError();
  if (linked && clean) return;
  if (!*b->complaint) gl.GetProgramInfoLog(b->name, sizeof b->complaint, NULL, b->complaint);
  gl.DeleteProgram(b->name);
  gl.GetError();
  b->name = 0;
}

static void run_load(queue *q, void *argument) {
  build *b = argument;
  if (!queue_check(q)) return;
  b->name = gl.CreateProgram();
  gl.ProgramBinary(b->name, b->binary[0], b->binary + 1, (int)(b->binary_bytes - sizeof *b->binary));
  keep_if_linked(b);
}

static void fetch_binary(build *b) {
  int length = 0;
  gl.GetProgramiv(b->name, GL_PROGRAM_BINARY_LENGTH, &length);
  b->binary = length > 0 ? malloc(sizeof *b->binary + (size_t)length) : NULL;
  if (!b->binary) return;
  gl.GetProgramBinary(b->name, length, &length, b->binary, b->binary + 1);
  b->binary_bytes = gl.GetError() || length <= 0 ? 0 : sizeof *b->binary + (size_t)length;
}

static void run_compile(queue *q, void *argument) {
  build *b = argument;
  if (!queue_check(q)) return;
  unsigned shader = gl.CreateShader(GL_COMPUTE_SHADER);
  int compiled = 0;
  gl.ShaderSource(shader, 1, &b->source, NULL);
  gl.CompileShader(shader);
  gl.GetShaderiv(shader, GL_COMPILE_STATUS, &compiled);
  if (!compiled) gl.GetShaderInfoLog(shader, sizeof b->complaint, NULL, b->complaint);
  b->name = gl.CreateProgram();
  gl.ProgramParameteri(b->name, GL_PROGRAM_BINARY_RETRIEVABLE_HINT, 1);
  gl.AttachShader(b->name, shader);
  gl.LinkProgram(b->name);
  gl.DetachShader(b->name, shader);
  gl.DeleteShader(shader);
  keep_if_linked(b);
  if (b->name && q->context.can.binaries) fetch_binary(b);
}

static unsigned load_from_disk(gpu *g, const char *key, const char *title) {
  build b = {0};
  if (abilities_of(g)->binaries) b.binary = disk_cache_load(key, &b.binary_bytes);
  if (b.binary && b.binary_bytes > sizeof *b.binary) queue_call(&g->queue, run_load, &b);
  mem_free(b.binary);
  if (!b.name) return 0;
  stat_add(disk_hits, 1);
  log_event("load: a %s shader for gl:%d from the disk cache", title, g->number);
  return b.name;
}

static unsigned compile(gpu *g, const char *key, const char *source, const char *title) {
  static atomic_bool warned;
  build b = {.source = source};
  queue_call(&g->queue, run_compile, &b);
  if (b.binary_bytes) disk_cache_store(key, b.binary, b.binary_bytes);
  free(b.binary);
  if (b.name) {
    stat_add(compiles, 1);
    log_event("compile: a %s shader for gl:%d", title, g->number);
  } else if (!g->queue.lost) {
    warn_once(&warned, "gl:%d could not compile a %s shader, so that work runs on the CPU: %.*s", g->number, title,
              (int)strcspn(b.complaint, "\n"), b.complaint);
  }
  return b.name;
}

static void dump(const char *source, const char *title) {
  const char *folder = getenv("VGPU_GL_DUMP");
  if (!folder || !*folder) return;
  char path[MAX_PATH_LENGTH];
  size_t length = strlen(source);
  uint64_t hash = hash_bytes(0, source, length);
  if (snprintf(path, sizeof path, "%s/%s-%016" PRIx64 ".comp", folder, title, hash) >= (int)sizeof path) return;
  int file = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
  if (file < 0) return;
  write_fully(file, source, length);
  close(file);
}

// The disk cache's key is the driver's description and then the source.
static unsigned make(gpu *g, const recipe *r) {
  static atomic_int made;
  timer timed = timer_begin();
  text key = {0};
  text_format(&key, "%s\n", g->info.description);
  int source_at = key.length;
  unsigned name = 0;
  if (r->write(&key, abilities_of(g), r) && text_string(&key)) {
    dump(key.chars + source_at, r->title);
    if (knobs.fail_compile && ++made >= knobs.fail_compile) text_add(&key, "\n#error injected by VGPU_GL\n");
    name = load_from_disk(g, key.chars, r->title);
    if (!name) name = compile(g, key.chars, key.chars + source_at, r->title);
  }
  text_free(&key);
  timer_end_compile(timed, DEVICE_GL + g->number - 1, "building shaders");
  return name;
}

static bool same_subject(const recipe *a, const recipe *b) {
  return a->write == b->write && a->subject_bytes == b->subject_bytes &&
         memcmp(a->subject, b->subject, a->subject_bytes) == 0;
}

static bool assumes_no_more(const variant *loaded, const variant *wanted) {
  for (size_t i = 0; i < sizeof loaded->flat / sizeof *loaded->flat; i++) {
    if (loaded->flat[i] & ~wanted->flat[i] || loaded->turned[i] != wanted->turned[i]) return false;
  }
  if (loaded->walk != wanted->walk || loaded->held_quads != wanted->held_quads) return false;
  return loaded->kept_rank >= wanted->kept_rank && loaded->row_rank >= wanted->row_rank;
}

static program *find(program *list, const recipe *r) {
  program *stand_in = NULL;
  for (program *p = list; p; p = p->next) {
    if (!same_subject(&p->recipe, r) || !assumes_no_more(&p->recipe.variant, &r->variant)) continue;
    if (assumes_no_more(&r->variant, &p->recipe.variant)) return p;
    if (r->make_do && p->name) stand_in = p;
  }
  return stand_in;
}

program *program_get(gpu *g, const recipe *r) {
  program **bucket = &g->programs.buckets[hash_bytes(0, r->subject, r->subject_bytes) % PROGRAM_BUCKETS];
  program *found = find(*bucket, r);
  if (found && found->name) stat_add(cache_hits, 1);
  if (found) return found->name ? found : NULL;

  program *p = mem_alloc(sizeof *p + r->subject_bytes);
  if (!p) return NULL;
  *p = (program){.next = *bucket, .name = make(g, r), .recipe = *r};
  if (!p->name && failed()) {
    mem_free(p);
    return NULL;
  }
  p->recipe.subject = memcpy(p->subject, r->subject, r->subject_bytes);
  *bucket = p;
  g->programs.count++;
  if (!p->name) return NULL;
  stat_add(kernels, 1);
  return p;
}

static void run_deletions(queue *q, void *argument) {
  program **buckets = argument;
  if (q->lost) return;
  gl.UseProgram(0);
  for (int i = 0; i < PROGRAM_BUCKETS; i++) {
    for (program *p = buckets[i]; p; p = p->next) gl.DeleteProgram(p->name);
  }
}

void programs_forget(gpu *g) {
  queue_call(&g->queue, run_deletions, g->programs.buckets);
  for (int i = 0; i < PROGRAM_BUCKETS; i++) {
    for (program *p; (p = g->programs.buckets[i]); mem_free(p)) {
      g->programs.buckets[i] = p->next;
      if (p->name) stat_add(kernels, -1);
    }
  }
  g->programs.count = 0;
}
