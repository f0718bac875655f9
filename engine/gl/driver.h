// The part of EGL and OpenGL that the back end uses. It is declared here and loaded at run time, so that the library
// builds and loads on a machine that has neither.
#pragma once
#include "vgpu.h"

enum {
  EGL_SURFACE_TYPE = 0x3033,
  EGL_NONE = 0x3038,
  EGL_RENDERABLE_TYPE = 0x3040,
  EGL_EXTENSIONS = 0x3055,
  EGL_CONTEXT_MAJOR_VERSION = 0x3098,
  EGL_OPENGL_ES_API = 0x30a0,
  EGL_OPENGL_API = 0x30a2,
  EGL_CONTEXT_MINOR_VERSION = 0x30fb,
  EGL_CONTEXT_OPENGL_RESET_NOTIFICATION_STRATEGY_EXT = 0x3138,
  EGL_PLATFORM_DEVICE = 0x313f,
  EGL_CONTEXT_OPENGL_RESET_NOTIFICATION_STRATEGY = 0x31bd,
  EGL_LOSE_CONTEXT_ON_RESET = 0x31bf,
  EGL_PLATFORM_SURFACELESS = 0x31dd,
  EGL_DRM_RENDER_NODE_FILE = 0x3377,
  EGL_OPENGL_BIT = 0x08,
  EGL_OPENGL_ES3_BIT = 0x40,
};

enum {
  GL_OUT_OF_MEMORY = 0x0505,
  GL_RENDERER = 0x1f01,
  GL_VERSION = 0x1f02,
  GL_EXTENSIONS = 0x1f03,
  GL_NUM_EXTENSIONS = 0x821d,
  GL_R32UI = 0x8236,
  GL_PROGRAM_BINARY_RETRIEVABLE_HINT = 0x8257,
  GL_MAX_COMPUTE_UNIFORM_COMPONENTS = 0x8263,
  GL_TEXTURE0 = 0x84c0,
  GL_PROGRAM_BINARY_LENGTH = 0x8741,
  GL_NUM_PROGRAM_BINARY_FORMATS = 0x87fe,
  GL_STREAM_READ = 0x88e1,
  GL_DYNAMIC_COPY = 0x88ea,
  GL_COMPILE_STATUS = 0x8b81,
  GL_LINK_STATUS = 0x8b82,
  GL_TEXTURE_BUFFER = 0x8c2a,
  GL_MAX_TEXTURE_BUFFER_SIZE = 0x8c2b,
  GL_COPY_READ_BUFFER = 0x8f36,
  GL_COPY_WRITE_BUFFER = 0x8f37,
  GL_GPU_MEMORY_INFO_DEDICATED_VIDMEM_NVX = 0x9047,
  GL_SHADER_STORAGE_BUFFER = 0x90d2,
  GL_MAX_COMPUTE_SHADER_STORAGE_BLOCKS = 0x90db,
  GL_MAX_SHADER_STORAGE_BUFFER_BINDINGS = 0x90dd,
  GL_MAX_SHADER_STORAGE_BLOCK_SIZE = 0x90de,
  GL_SHADER_STORAGE_BUFFER_OFFSET_ALIGNMENT = 0x90df,
  GL_MAX_COMPUTE_WORK_GROUP_INVOCATIONS = 0x90eb,
  GL_TEXTURE_BUFFER_OFFSET_ALIGNMENT = 0x919f,
  GL_COMPUTE_SHADER = 0x91b9,
  GL_MAX_COMPUTE_TEXTURE_IMAGE_UNITS = 0x91bc,
  GL_MAX_COMPUTE_WORK_GROUP_COUNT = 0x91be,
  GL_MAX_COMPUTE_WORK_GROUP_SIZE = 0x91bf,
  GL_MAP_READ_BIT = 0x0001,
  GL_TEXTURE_FETCH_BARRIER_BIT = 0x0008,
  GL_BUFFER_UPDATE_BARRIER_BIT = 0x0200,
  GL_SHADER_STORAGE_BARRIER_BIT = 0x2000,
};

// X(result, name, parameters)
#define EGL_FUNCTIONS(X)                                                                                               \
  X(void *, GetProcAddress, const char *)                                                                              \
  X(const char *, QueryString, void *, int)                                                                            \
  X(unsigned, Initialize, void *, int *, int *)                                                                        \
  X(unsigned, BindAPI, unsigned)                                                                                       \
  X(unsigned, ChooseConfig, void *, const int *, void **, int, int *)                                                  \
  X(void *, CreateContext, void *, void *, void *, const int *)                                                        \
  X(unsigned, DestroyContext, void *, void *)                                                                          \
  X(unsigned, MakeCurrent, void *, void *, void *, void *)

#define EGL_EXTENSION_FUNCTIONS(X)                                                                                     \
  X(unsigned, QueryDevicesEXT, int, void **, int *)                                                                    \
  X(const char *, QueryDeviceStringEXT, void *, int)                                                                   \
  X(void *, GetPlatformDisplayEXT, unsigned, void *, const int *)

#define GL_FUNCTIONS(X)                                                                                                \
  X(unsigned, GetError, void)                                                                                          \
  X(const char *, GetString, unsigned)                                                                                 \
  X(const char *, GetStringi, unsigned, unsigned)                                                                      \
  X(void, GetInteger64v, unsigned, int64_t *)                                                                          \
  X(void, GetInteger64i_v, unsigned, unsigned, int64_t *)                                                              \
  X(void, GenBuffers, int, unsigned *)                                                                                 \
  X(void, DeleteBuffers, int, const unsigned *)                                                                        \
  X(void, BindBuffer, unsigned, unsigned)                                                                              \
  X(void, BindBufferRange, unsigned, unsigned, unsigned, intptr_t, intptr_t)                                           \
  X(void, BufferData, unsigned, intptr_t, const void *, unsigned)                                                      \
  X(void, BufferSubData, unsigned, intptr_t, intptr_t, const void *)                                                   \
  X(void, CopyBufferSubData, unsigned, unsigned, intptr_t, intptr_t, intptr_t)                                         \
  X(void *, MapBufferRange, unsigned, intptr_t, intptr_t, unsigned)                                                    \
  X(unsigned char, UnmapBuffer, unsigned)                                                                              \
  X(unsigned, CreateShader, unsigned)                                                                                  \
  X(void, ShaderSource, unsigned, int, const char *const *, const int *)                                               \
  X(void, CompileShader, unsigned)                                                                                     \
  X(void, GetShaderiv, unsigned, unsigned, int *)                                                                      \
  X(void, GetShaderInfoLog, unsigned, int, int *, char *)                                                              \
  X(void, DeleteShader, unsigned)                                                                                      \
  X(unsigned, CreateProgram, void)                                                                                     \
  X(void, AttachShader, unsigned, unsigned)                                                                            \
  X(void, DetachShader, unsigned, unsigned)                                                                            \
  X(void, ProgramParameteri, unsigned, unsigned, int)                                                                  \
  X(void, LinkProgram, unsigned)                                                                                       \
  X(void, GetProgramiv, unsigned, unsigned, int *)                                                                     \
  X(void, GetProgramInfoLog, unsigned, int, int *, char *)                                                             \
  X(void, GetProgramBinary, unsigned, int, int *, unsigned *, void *)                                                  \
  X(void, ProgramBinary, unsigned, unsigned, const void *, int)                                                        \
  X(void, DeleteProgram, unsigned)                                                                                     \
  X(void, UseProgram, unsigned)                                                                                        \
  X(void, Uniform1i, int, int)                                                                                         \
  X(void, Uniform4iv, int, int, const int32_t *)                                                                       \
  X(void, DispatchCompute, unsigned, unsigned, unsigned)                                                               \
  X(void, MemoryBarrier, unsigned)                                                                                     \
  X(void, Flush, void)                                                                                                 \
  X(void, Finish, void)

#define DESKTOP_GL_FUNCTIONS(X)                                                                                        \
  X(void, GenTextures, int, unsigned *)                                                                                \
  X(void, ActiveTexture, unsigned)                                                                                     \
  X(void, BindTexture, unsigned, unsigned)                                                                             \
  X(void, TexBufferRange, unsigned, unsigned, unsigned, intptr_t, intptr_t)

#define DECLARE_FUNCTION(result, name, ...) result (*name)(__VA_ARGS__);
typedef struct {
  EGL_FUNCTIONS(DECLARE_FUNCTION)
  EGL_EXTENSION_FUNCTIONS(DECLARE_FUNCTION)
  bool (*lists)(const char *extensions, const char *name);
} egl_functions;

typedef struct {
  GL_FUNCTIONS(DECLARE_FUNCTION)
  DESKTOP_GL_FUNCTIONS(DECLARE_FUNCTION)
  bool has_desktop_functions;
} gl_functions;
#undef DECLARE_FUNCTION

extern egl_functions egl;
extern gl_functions gl;

// Something that may turn out to be a GPU: an EGL device, or the surfaceless platform.
typedef struct {
  unsigned platform;
  void *device;
} adapter;

// Loads the libraries and lists what they offer: hardware devices, software ones, then the surfaceless platform.
// Returns NULL, or why there is nothing. Call it once, from a thread that has no GL context.
enum { MOST_ADAPTERS = 64 };
const char *driver_load(adapter adapters[MOST_ADAPTERS], int *count);
