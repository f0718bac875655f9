// How the engine calls generated C, and how that code checks ranges.
// This text is part of the prelude of generated C, so it includes nothing.
#ifndef VGPU_FRAME_H
#define VGPU_FRAME_H

// What an entry returns.
enum { NATIVE_DONE, NATIVE_BAD_VALUE, NATIVE_INTERRUPTED, NATIVE_CALL_FAILED };

typedef struct native_frame native_frame;
struct native_frame {
  void **memory;          // the address of each operand of a kernel, or of each array of a loop
  const int64_t *numbers; // a kernel's strides, sizes and bounds: see cpu/nest.h
  void *const *totals;    // for a chunk of a fold, where each reduction's two arrays go
  char *scratch;
  const volatile _Bool *stop;
  // Copies a block of elements so that its columns become rows. Strides count elements.
  void (*transpose)(int size, void *to, int64_t to_stride, const void *from, int64_t from_stride, int rows,
                    int columns);
  // The same, where each column comes from an offset of its own.
  void (*transpose_gathered)(int size, void *to, int64_t to_stride, const void *from, const int64_t *starts, int rows,
                             int columns);
  // Runs one of the steps that a loop leaves to the engine. It is true if that went well.
  _Bool (*call)(native_frame *frame, int step, void **addresses);
  const void *loop;
  int64_t bytes_copied;
  int failed_check; // with NATIVE_BAD_VALUE: which, and on what
  double culprit;
};

// A kernel runs over the box of its space from `from` up to `to`. A loop runs the turns from from[0] up to to[0].
typedef int (*native_function)(native_frame *frame, const int64_t *from, const int64_t *to);

// x as an integer of the type, or as some other number if that cannot hold it.
#define AS_WHOLE(type, x, limit) ((type)(!IS_FLOAT(__typeof__(x)) || ((x) >= -(limit)) & ((x) < (limit)) ? (x) : 0))
// Only an unsigned x can come back the same from a negative n. Comparing signs would keep a float's loop from vectors.
#define IS_EXACTLY(n, x) (((__typeof__(x))(n) == (x)) & ((__typeof__(x))-1 < 0 || (n) >= 0))

// Both do what range_check in ir/op.h describes. The first returns from the entry if x fails.
#define CHECK_ONE(result, x, number, wrap, low, high, origin)                                                          \
  {                                                                                                                    \
    int64_t n = AS_WHOLE(int64_t, x, 0x1p63), first = (wrap) && (low) < 0 ? 0 : (low);                                 \
    if (__builtin_expect(!IS_EXACTLY(n, x) || n - first + 0ULL > (high)-first + 0ULL, 0)) {                            \
      if (!IS_EXACTLY(n, x) || (n += n < 0 ? (wrap) : 0) < (low) || n > (high)) {                                      \
        frame->failed_check = (number);                                                                                \
        frame->culprit = (double)(x);                                                                                  \
        return NATIVE_BAD_VALUE;                                                                                       \
      }                                                                                                                \
    }                                                                                                                  \
    (result) = n - (origin);                                                                                           \
  }
// This one has no branch, so that it becomes vectors, and only notes a failure in `bad`.
#define CHECK_LANE(result, x, type, limit, wrap, low, high, origin)                                                    \
  {                                                                                                                    \
    type n = AS_WHOLE(type, x, limit), v = n < 0 ? n + (type)(wrap) : n;                                               \
    type good = IS_EXACTLY(n, x) & (v >= (type)(low)) & (v <= (type)(high));                                           \
    bad |= !good;                                                                                                      \
    (result) = (good ? v : (type)(low)) - (type)(origin);                                                              \
  }

#endif
