// The OpenGL back end's entry points.
#include "gl/gl.h"

#include "base/error.h"

static void clear(void) {}

const backend gl_backend = {.clear = clear};

int gl_device_count(void) { return 0; }
const gpu_info *gl_open(int device) { return fail(VG_DEVICE_ERROR, "there is no GPU %d", device); }
bool gl_hardware_likely(void) { return false; }
