// Routines: work that no fused kernel can do, such as a sort or a factorisation. Each is one ROUTINE node.
//
// A routine works on its operands' trailing axes, and treats the leading ones, which all operands and the result share,
// as a batch. That is all that vmap needs of it, so settings must never count axes from the front.
// It has one result: several are packed into one, or are separate routines.
#pragma once
#include "ir/node.h"

enum { ROUTINE_MOST_OPERANDS = 5 };

struct routine {
  const char *name;
  int arity;
  // Checks the operands' types and the settings, and gives the result's dtype and shape. False with the error set.
  bool (*describe)(value_type *result, node *const *args, const int64_t *settings);
  // On the CPU. Every array is row-major. The result is not empty, though operands may be. False with the error set.
  bool (*run)(const array *result, const array *args, const int64_t *settings);
  // In place of `run`, for a routine that is made of copies and matmuls (run/devices.h), and so runs on any device.
  bool (*run_in_parts)(int device, const array *result, const array *args, const int64_t *settings);
  // The tangent of y, a node of this routine. Zero tangents are NULL, and so may the result be.
  // Without this rule, differentiating a float result is an error.
  node *(*tangent)(node *y, node *const *args, node *const *tangents);
  // For a routine that tangent rules apply to tangents: the cotangent of operand `which`, in which `n` is linear.
  // `args` holds the other operands.
  node *(*cotangent)(const node *n, node *const *args, int which, node *ct);
  // For a routine that refuses some values: what vmap's idle lanes are to pass as operand `which` instead.
  node *(*harmless)(const node *n, int which);
  // A way to batch `n` that repeats no shared operand for each lane. NULL with no error set if there is none.
  node *(*batch_sharing)(const node *n, node *const *args, const bool *batched);
  bool takes_strides; // `run` takes its operands as they lie
};

// `given` has ROUTINE_SETTINGS numbers, or is NULL for zeros.
node *ir_routine(const routine *r, node *const *args, const int64_t *given);
// The routine of `model` on other operands. Its errors name the same op.
node *ir_routine_like(const node *model, node *const *args, const int64_t *given);
