// How a kernel's single operations and reducers read in C. The value of instruction n is the variable `vn`.
//
// A bool is of the type `truth`, 0 or -1 and as wide as the kernel's numbers: just what vector comparisons give and
// blends take. In memory it is a byte, 0 or 1.
#pragma once
#include "base/text.h"
#include "kernel/kernel.h"

// A short piece of C.
typedef struct {
  char chars[96];
} phrase;
phrase phrase_of(const char *format, ...) PRINTF_LIKE(1);

static inline const char *spell_type(dtype t) { return t == VG_BOOL ? "truth" : dtypes[t].c_type; }
// What goes before a value on its way from memory, or to it.
static inline const char *spell_sign(dtype t) { return t == VG_BOOL ? "-" : ""; }
// The value as the number that it is in memory.
phrase spell_number(const kernel *k, int n);
phrase spell_literal(dtype t, scalar value);
// Declares the value of a K_APPLY, K_CAST or K_BITCAST.
void spell_operation(text *out, const kernel *k, int n);

// A reduction's running total is two variables or elements. `extra` is unused where it has no type.
typedef struct {
  phrase value, extra;
} total_names;

const char *spell_total_type(const kernel *k, const instruction *reduce);
const char *spell_extra_type(const kernel *k, const instruction *reduce);
// Of the dtype that is reduced.
phrase spell_identity(const kernel *k, const instruction *reduce);
void spell_start(text *out, const kernel *k, const instruction *reduce, const total_names *t);
void spell_take(text *out, const kernel *k, const instruction *reduce, const total_names *t, const char *x,
                const char *position);
void spell_merge(text *out, const kernel *k, const instruction *reduce, const total_names *t, const total_names *other);
// Declares the value of the K_REDUCE.
void spell_finish(text *out, const kernel *k, int n, const total_names *t);
// A statement that combines x into an element.
void spell_combine(text *out, reducer how, const char *element, const char *x);
