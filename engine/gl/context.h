// A headless GL context, and what it can do. These calls belong to the one thread on which it is current.
#pragma once
#include "gl/driver.h"

// Everything about a driver that shapes a shader's text or a dispatch.
typedef struct {
  bool es, float64, int64; // without int64, shaders hold 64-bit integers as pairs of words
  bool wide;               // plan for thousands of lanes, not for a few CPU cores
  bool texels;             // read inputs as buffer textures, which llvmpipe does many times faster than storage blocks
  bool binaries;           // whether programs can be saved
  int group;               // invocations in a work group
  int groups;              // work groups in a dispatch
  int bindings;            // storage blocks in a shader
  int words;               // uniform words in a shader
  int loops;               // turns that all the loops of an invocation may take together
  int64_t block;           // bytes in a storage block
  int64_t alignment;       // of a block's start; a multiple of four 64-bit elements
} abilities;

enum { MOST_BINDINGS = 32 };

typedef struct {
  adapter adapter;
  void *display, *handle;
  unsigned (*reset_status)(void);
  abilities can;
  bool hardware;
  int64_t own_memory;  // bytes that it does not share with the host, or 0 if the driver does not say
  unsigned staging[2]; // buffers that results pass through on their way to the host; 0 on a software renderer
  int64_t staging_bytes;
  char description[256];
} context;

// Makes a context on c->adapter current, in place of any that `c` had: GL 4.3 core if possible, or else GLES 3.1.
bool context_start(context *c);
void context_stop(context *c);
// Shows a part of a buffer object to shaders.
void context_bind(const context *c, int binding, unsigned buffer, int64_t start, int64_t bytes);
void context_delete_buffer(const context *c, unsigned buffer);

// What has happened since the last time of asking. A context is lost if it was reset, or a command failed otherwise.
typedef enum { CONTEXT_SOUND, CONTEXT_SHORT_OF_MEMORY, CONTEXT_LOST } health;
health context_health(const context *c);
// For the settings that inject faults: leaves the driver with that error to report.
void context_run_out_of_memory(void);
