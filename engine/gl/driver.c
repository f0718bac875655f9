// Loads libEGL through libepoxy. libepoxy aborts the process when it cannot resolve a call, so libEGL is probed first,
// and only core EGL goes through its stubs. The rest is looked up once: its GL stubs resolve lazily, and would abort
// if first called on a lost context.
#include "gl/driver.h"

#include "base/library.h"

#include <unistd.h>

egl_functions egl;
gl_functions gl;

static optional_library egl_library = {.files = {"libEGL.so.1"}, .lazy = true};
static optional_library epoxy = {.files = {"libepoxy.so.0"}, .lazy = true};

// Each epoxy_egl symbol is a variable that holds the function.
static void *epoxy_function(const char *name) {
  void **variable = library_symbol(&epoxy, name);
  return variable ? *variable : NULL;
}

static bool bind_egl(void) {
  egl.lists = library_symbol(&epoxy, "epoxy_extension_in_string");
  bool complete = egl.lists;
#define X(result, name, ...) complete &= (egl.name = epoxy_function("epoxy_egl" #name)) != NULL;
  EGL_FUNCTIONS(X)
#undef X
  return complete;
}

static bool bind_gl(void) {
  bool complete = true;
#define X(result, name, ...) egl.name = egl.GetProcAddress("egl" #name);
  EGL_EXTENSION_FUNCTIONS(X)
#undef X
#define X(result, name, ...) complete &= (gl.name = egl.GetProcAddress("gl" #name)) != NULL;
  GL_FUNCTIONS(X)
  bool usable = complete && egl.GetPlatformDisplayEXT;
  DESKTOP_GL_FUNCTIONS(X)
#undef X
  gl.has_desktop_functions = complete;
  return usable;
}

static bool device_has(void *device, const char *extension) {
  const char *extensions = egl.QueryDeviceStringEXT(device, EGL_EXTENSIONS);
  return extensions && egl.lists(extensions, extension);
}

// Mesa complains on stderr when asked to start a device that this user may not open.
static bool is_forbidden(void *device) {
  if (!device_has(device, "EGL_EXT_device_drm_render_node") || device_has(device, "EGL_NV_device_cuda")) return false;
  const char *node = egl.QueryDeviceStringEXT(device, EGL_DRM_RENDER_NODE_FILE);
  return node && access(node, R_OK | W_OK) != 0;
}

static int list_devices(adapter *adapters) {
  enum { MOST_DEVICES = MOST_ADAPTERS - 1 };
  void *devices[MOST_DEVICES];
  int found = 0, count = 0;
  if (!egl.QueryDevicesEXT || !egl.QueryDeviceStringEXT || !egl.QueryDevicesEXT(MOST_DEVICES, devices, &found))
    return 0;
  for (int software = 0; software < 2; software++) {
    for (int i = 0; i < found; i++) {
      if (device_has(devices[i], "EGL_MESA_device_software") != software || is_forbidden(devices[i])) continue;
      adapters[count++] = (adapter){EGL_PLATFORM_DEVICE, devices[i]};
    }
  }
  return count;
}

const char *driver_load(adapter adapters[MOST_ADAPTERS], int *count) {
  *count = 0;
  if (library_open(&egl_library)) return "libEGL could not be loaded (on Debian, install libegl1)";
  if (library_open(&epoxy) || !bind_egl()) return "libepoxy could not be loaded (on Debian, install libepoxy0)";
  const char *extensions = egl.QueryString(NULL, EGL_EXTENSIONS);
  if (extensions && bind_gl()) {
    if (egl.lists(extensions, "EGL_EXT_platform_device")) *count = list_devices(adapters);
    if (egl.lists(extensions, "EGL_MESA_platform_surfaceless")) {
      adapters[(*count)++] = (adapter){EGL_PLATFORM_SURFACELESS, NULL};
    }
  }
  if (*count) return NULL;
  return "libEGL found no driver (on Debian, install libegl-mesa0 and libgl1-mesa-dri, or the GPU vendor's driver)";
}
