// Parses VGPU_GL: a list of `name` and `name=number`, separated by commas.
#include "gl/knobs.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

gl_knobs knobs;

static const struct {
  const char *name;
  int64_t *value, least;
} known[] = {
    {"es", &knobs.es, 0},
    {"twins", &knobs.twins, 0},
    {"as_hardware", &knobs.as_hardware, 0},
    {"trace", &knobs.trace, 0},
    {"groups", &knobs.groups, 1},
    {"invocations", &knobs.invocations, 128},
    {"block", &knobs.block, 1 << 16},
    {"bindings", &knobs.bindings, 4},
    {"loops", &knobs.loops, 2048},
    {"budget", &knobs.budget, 1 << 20},
    {"memory", &knobs.memory, 1},
    {"fail_compile", &knobs.fail_compile, 1},
    {"lose_context", &knobs.lose_context, 1},
    {"late_memory", &knobs.late_memory, 1},
    {"fail_staging", &knobs.fail_staging, 0},
    {"skip_dispatch", &knobs.skip_dispatch, 1},
    {"hang", &knobs.hang, 1},
    {"soft_float64", &knobs.soft_float64, 0},
    {"speed", &knobs.speed, 1},
};

static const char *read_one(const char *item, size_t length) {
  static char problem[160];
  size_t name_length = strcspn(item, "=,");
  for (size_t i = 0; i < sizeof known / sizeof *known; i++) {
    if (strlen(known[i].name) != name_length || strncmp(known[i].name, item, name_length) != 0) continue;
    char *end = NULL;
    *known[i].value = name_length == length ? 1 : strtoll(item + name_length + 1, &end, 10);
    if ((!end || end == item + length) && *known[i].value >= known[i].least) return NULL;
    snprintf(problem, sizeof problem, "VGPU_GL: %s must be a whole number, at least %" PRId64, known[i].name,
             known[i].least);
    return problem;
  }
  snprintf(problem, sizeof problem, "VGPU_GL has no setting '%.*s'", (int)name_length, item);
  return problem;
}

const char *knobs_read(void) {
  for (const char *item = getenv("VGPU_GL"); item && *item;) {
    size_t length = strcspn(item, ",");
    const char *problem = length ? read_one(item, length) : NULL;
    if (problem) return problem;
    item += length + (item[length] == ',');
  }
  return NULL;
}
