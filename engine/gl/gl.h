// The OpenGL back end, which is all that the rest of the engine sees of this folder. Nothing is loaded until it is
// used.
#pragma once
#include "device/backend.h"

extern const backend gl_backend;
