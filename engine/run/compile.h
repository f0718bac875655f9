// From a traced program to something that runs.
#pragma once
#include "ir/program.h"

typedef struct executable executable;

// The program, made ready for inputs with these strides. The program keeps the result.
executable *compile(program *p, const array *inputs);
struct plan *executable_plan(const executable *code);
// What the optimiser made of a program that has been compiled.
const program *compiled_program(const program *p);
// Whether the input's value matters. If not, it needs no buffer.
bool executable_reads(const executable *code, int input);
// Takes over the inputs in `values`, and leaves there the outputs and then the final value of each Ref input.
bool executable_run(executable *code, array *values);
