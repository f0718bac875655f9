// Where a compiled loop keeps its values.
//
// The executor decides at run time, by counting references, whether a step may write over its input. This counts the
// same references while the C is being written, so the code needs none. A small array is a local, which the compiler
// can keep in registers. A large one is a pointer, and goes from the end of one turn to the start of the next by an
// exchange of pointers.
#pragma once
#include "cpu/loop.h"
#include "cpu/spell.h"

enum { MOST_BYTES_OF_A_LOCAL = 512 };

// The C variable mN.
typedef struct {
  size_t bytes;
  int holders;
  bool is_local;
  bool is_borrowed; // it belongs to the caller or to the plan, and is never written
  bool is_fixed;    // other threads are writing to other parts of it
} storage;

// A slot's contents: a storage, from `start` bytes in, plus the C variable wN if `shift` is not 0.
typedef struct {
  int storage, shift;
  int64_t start;
} held;

enum { NOTHING_HELD = -1 };

typedef struct {
  compiled_loop *loop;
  int input_count;
  text declarations;
  storage *storages;
  int count, capacity, shifts;
  int64_t stack_left;
  bool moved_fixed; // a fixed storage was let go or exchanged, so the turns must run on one thread after all
} loop_memory;

// These give storage 0 once there is an error.
held memory_allocate(loop_memory *m, dtype t, size_t bytes, bool may_be_local);
// For entry `position` of the frame's memory, with `bytes` in order from there; 0 if they are not in order.
held memory_adopt(loop_memory *m, int position, dtype t, size_t bytes, bool is_borrowed, bool may_be_local);
held memory_adopt_constant(loop_memory *m, slot constant, dtype t, size_t bytes);

held memory_retain(loop_memory *m, held h);
void memory_release(loop_memory *m, held *h);
// Whether nothing else can see a write to it; and whether it is also all of its storage, which has that size.
bool memory_is_unique(const loop_memory *m, held h);
bool memory_is_whole(const loop_memory *m, held h, size_t bytes);
// A C expression of type `char *`.
phrase memory_address(held h);
