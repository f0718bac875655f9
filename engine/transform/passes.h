// The program-to-program passes. Each returns a new program, or NULL with the error set, and declares an input for
// every input of the old one, captures included. `chosen` has a flag for each of those.
#pragma once
#include "base/text.h"
#include "ir/program.h"

// Threads values through in place of the chosen Ref inputs (all, for NULL) and of every Ref made inside.
// The final values of the chosen follow the outputs.
program *program_discharge(const program *p, const bool *chosen);

// Drops dead code, branch outputs and carries, and merges repeated work. No rewrite changes a bit of any result.
// `for_running` also removes what only other passes need: custom rules, stop_gradient and lanes, and expands
// MAPs and what the back ends cannot do (see ir/expand.h). It then takes no Refs.
program *program_simplify(const program *p, bool for_running);
// The same, with only the outputs that are flagged.
program *program_keep_outputs(const program *p, const bool *wanted, bool for_running);

// Rewrites run-time lengths (see ir/extent.h) as masks. A program without any is returned as it is, with a reference.
// The result is fit to be differentiated, unless it is `for_running`. Complex values cannot be expanded while they are
// limited, so a program that `limits_complex` needs this before it is simplified for running.
program *program_mask_ranges(const program *p, bool for_running);

// These three are described at vg_jvp, vg_vjp and vg_vmap.
program *program_jvp(const program *p, const bool *chosen, int count, bool for_transposing);
bool program_vjp(program **forward, program **backward, const program *p, const bool *chosen, int count);
program *program_vmap(const program *p, const bool *mapped, int64_t size);

// Checks order, ownership and types. Passes the program through, or releases it and returns NULL.
program *program_verified(program *p);
void program_print(text *out, const program *p);

// A Ref's value as the flat row of `t` that an access in that dtype addresses, and the value that such a row makes.
node *ref_value_as(node *value, dtype t);
node *ref_value_from(node *row, const value_type *type);
