// Files beyond .npy and text tables. A `max_bytes` of 0 is the usual limit on what a compressed file may expand to.
#pragma once
#include "vgpu.h"

// Replaces a file with these bytes, all at once or not at all.
VG_API vg_status vg_write_file(const char *path, const void *bytes, size_t count);

// A PNG or JPEG, as uint8 or uint16 {height, width} or {height, width, channels}.
VG_API vg_status vg_load_image(vg_value *out, const char *path, vg_dtype dtype, int64_t max_bytes);
// The bytes, as uint8, of a JPEG of that quality, from 1 to 100, or of a PNG if it is 0.
VG_API vg_status vg_encode_image(vg_value *out, const vg_value *x, int quality);
