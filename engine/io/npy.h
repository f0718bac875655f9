// The .npy format, apart from where its bytes are kept: in a file of their own, or in an archive.
#pragma once
#include "base/buffer.h"
#include "io/files.h"

typedef struct npy_source npy_source;
struct npy_source {
  const char *label; // for messages
  int64_t size, position;
  bool (*read)(const npy_source *source, void *into, size_t count); // exactly so many, from `position`
  void *context;
};

bool npy_read(array *out, npy_source *source);
bool npy_read_file(array *out, const input *in);

// What comes before the elements.
typedef struct {
  char bytes[512];
  size_t count;
} npy_preamble;
bool npy_describe(npy_preamble *out, const array *x);
