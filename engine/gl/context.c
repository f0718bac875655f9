// Creates contexts and asks for their limits. A display is never terminated, since the host may be using it too.
#include "gl/context.h"

#include "gl/knobs.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

// llvmpipe silently ends a shader's loops after 65535 turns in all. Hardware gets the same budget, which keeps each
// dispatch well short of a watchdog's patience.
enum { LOOP_BUDGET = 60000 };

static void *create(void *display, bool es) {
  if (!egl.BindAPI(es ? EGL_OPENGL_ES_API : EGL_OPENGL_API)) return NULL;
  const int wanted[] = {EGL_SURFACE_TYPE, 0, EGL_RENDERABLE_TYPE, es ? EGL_OPENGL_ES3_BIT : EGL_OPENGL_BIT, EGL_NONE};
  void *config = NULL;
  int count = 0;
  if (!egl.ChooseConfig(display, wanted, &config, 1, &count) || !count) config = NULL;

  int on_reset =
      es ? EGL_CONTEXT_OPENGL_RESET_NOTIFICATION_STRATEGY_EXT : EGL_CONTEXT_OPENGL_RESET_NOTIFICATION_STRATEGY;
  const int attributes[] = {on_reset,   EGL_LOSE_CONTEXT_ON_RESET, EGL_CONTEXT_MAJOR_VERSION,
                            es ? 3 : 4, EGL_CONTEXT_MINOR_VERSION, es ? 1 : 3,
                            EGL_NONE};
  void *handle = egl.CreateContext(display, config, NULL, attributes);
  if (!handle) handle = egl.CreateContext(display, config, NULL, attributes + 2); // it cannot report resets
  if (!handle || egl.MakeCurrent(display, NULL, NULL, handle)) return handle;
  egl.DestroyContext(display, handle);
  return NULL;
}

static int64_t query(unsigned name) {
  int64_t value = 0;
  gl.GetInteger64v(name, &value);
  return value;
}

static int64_t query_first_axis(unsigned name) {
  int64_t value = 0;
  gl.GetInteger64i_v(name, 0, &value);
  return value;
}

static bool has_extension(const char *name) {
  for (int64_t i = query(GL_NUM_EXTENSIONS); i-- > 0;) {
    const char *extension = gl.GetStringi(GL_EXTENSIONS, (unsigned)i);
    if (extension && strcmp(extension, name) == 0) return true;
  }
  return false;
}

static bool mentions(const char *renderer, const char *const *names) {
  while (*names && !strstr(renderer, *names)) names++;
  return *names;
}

static int64_t lowered(int64_t limit, int64_t to) { return to > 0 && to < limit ? to : limit; }

static void query_limits(abilities *can) {
  int64_t invocations = query(GL_MAX_COMPUTE_WORK_GROUP_INVOCATIONS);
  invocations = lowered(invocations, query_first_axis(GL_MAX_COMPUTE_WORK_GROUP_SIZE));
  can->group = lowered(invocations, knobs.invocations) >= 256 ? 256 : 128;
  // The specification allows the largest count, but the reference pages exclude it.
  can->groups = (int)lowered(lowered(1 << 22, query_first_axis(GL_MAX_COMPUTE_WORK_GROUP_COUNT) - 1), knobs.groups);
  int64_t bindings = lowered(query(GL_MAX_COMPUTE_SHADER_STORAGE_BLOCKS), query(GL_MAX_SHADER_STORAGE_BUFFER_BINDINGS));
  can->bindings = (int)lowered(lowered(bindings, MOST_BINDINGS), knobs.bindings);
  can->words = (int)lowered(4096, query(GL_MAX_COMPUTE_UNIFORM_COMPONENTS)) - 16;
  can->loops = (int)lowered(LOOP_BUDGET, knobs.loops);
  can->block = lowered(lowered(1 << 30, query(GL_MAX_SHADER_STORAGE_BLOCK_SIZE)), knobs.block) & ~(int64_t)255;
  can->alignment = query(GL_SHADER_STORAGE_BUFFER_OFFSET_ALIGNMENT);
  if (can->alignment < 32) can->alignment = 32;
  can->binaries = query(GL_NUM_PROGRAM_BINARY_FORMATS) > 0;
}

// Each binding gets a texture unit with a texture of its own, if they can stand in for blocks of any size.
static bool set_up_texels(const abilities *can) {
  if (can->es || can->wide || query(GL_MAX_COMPUTE_TEXTURE_IMAGE_UNITS) < can->bindings) return false;
  if (query(GL_MAX_TEXTURE_BUFFER_SIZE) < can->block / 4) return false;
  if (query(GL_TEXTURE_BUFFER_OFFSET_ALIGNMENT) > can->alignment) return false;
  for (int unit = 0; unit < can->bindings; unit++) {
    unsigned texture = 0;
    gl.GenTextures(1, &texture);
    gl.ActiveTexture(GL_TEXTURE0 + (unsigned)unit);
    gl.BindTexture(GL_TEXTURE_BUFFER, texture);
  }
  return true;
}

static void set_up_staging(context *c) {
  c->staging_bytes = lowered(4 << 20, c->can.block);
  c->staging[0] = c->staging[1] = 0;
  for (int i = 0; i < 2 && c->can.wide; i++) {
    gl.GenBuffers(1, &c->staging[i]);
    gl.BindBuffer(GL_COPY_WRITE_BUFFER, c->staging[i]);
    gl.BufferData(GL_COPY_WRITE_BUFFER, (intptr_t)c->staging_bytes, NULL, GL_STREAM_READ);
  }
}

static bool describe(context *c, bool es) {
  static const char *const software[] = {"llvmpipe", "softpipe", "SwiftShader", "SWR", "Basic Render", NULL};
  const char *renderer = gl.GetString(GL_RENDERER), *version = gl.GetString(GL_VERSION);
  if (!renderer || !version) return false;
  snprintf(c->description, sizeof c->description, "%s, %s%s", renderer, es ? "" : "OpenGL ", version);
  c->hardware = !mentions(renderer, software);
  c->can = (abilities){.es = es, .float64 = !es, .wide = c->hardware || knobs.as_hardware};
  c->can.int64 = !es && has_extension("GL_ARB_gpu_shader_int64");
  query_limits(&c->can);
  c->can.texels = set_up_texels(&c->can);
  set_up_staging(c);
  c->own_memory = has_extension("GL_NVX_gpu_memory_info") ? query(GL_GPU_MEMORY_INFO_DEDICATED_VIDMEM_NVX) * 1024 : 0;
  c->reset_status = NULL;
  if (has_extension(es ? "GL_EXT_robustness" : "GL_ARB_robustness")) {
    c->reset_status = egl.GetProcAddress(es ? "glGetGraphicsResetStatusEXT" : "glGetGraphicsResetStatusARB");
  }
  return c->can.bindings >= 4 && context_health(c) == CONTEXT_SOUND;
}

void context_stop(context *c) {
  if (!c->handle) return;
  egl.MakeCurrent(c->display, NULL, NULL, NULL);
  egl.DestroyContext(c->display, c->handle);
  c->handle = NULL;
}

bool context_start(context *c) {
  context_stop(c);
  while (knobs.hang) pause();
  c->display = egl.GetPlatformDisplayEXT(c->adapter.platform, c->adapter.device, NULL);
  if (!c->display || !egl.Initialize(c->display, NULL, NULL)) return false;
  for (int es = knobs.es || !gl.has_desktop_functions; es < 2; es++) {
    c->handle = create(c->display, es);
    if (c->handle && describe(c, es)) return true;
    context_stop(c);
  }
  return false;
}

static void attach_texture(int unit, unsigned buffer, int64_t start, int64_t bytes) {
  gl.ActiveTexture(GL_TEXTURE0 + (unsigned)unit);
  gl.TexBufferRange(GL_TEXTURE_BUFFER, GL_R32UI, buffer, (intptr_t)start, (intptr_t)bytes);
}

void context_bind(const context *c, int binding, unsigned buffer, int64_t start, int64_t bytes) {
  gl.BindBufferRange(GL_SHADER_STORAGE_BUFFER, (unsigned)binding, buffer, (intptr_t)start, (intptr_t)bytes);
  if (c->can.texels) attach_texture(binding, buffer, start, bytes);
}

// A texture would keep a deleted buffer's memory.
void context_delete_buffer(const context *c, unsigned buffer) {
  for (int unit = 0; c->can.texels && unit < c->can.bindings; unit++) attach_texture(unit, 0, 0, 0);
  gl.DeleteBuffers(1, &buffer);
}

// A driver may hold one error of each kind, and a lost context may report one for ever.
health context_health(const context *c) {
  unsigned error = gl.GetError();
  bool is_short = error == GL_OUT_OF_MEMORY;
  if (is_short) error = gl.GetError();
  if (error || (c->reset_status && c->reset_status())) return CONTEXT_LOST;
  return is_short ? CONTEXT_SHORT_OF_MEMORY : CONTEXT_SOUND;
}

void context_run_out_of_memory(void) {
  unsigned name = 0;
  gl.GenBuffers(1, &name);
  gl.BindBuffer(GL_COPY_WRITE_BUFFER, name);
  gl.BufferData(GL_COPY_WRITE_BUFFER, INTPTR_MAX, NULL, GL_DYNAMIC_COPY);
  gl.DeleteBuffers(1, &name);
}
