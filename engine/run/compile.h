// From a traced program to something that runs.
#pragma once
#include "ir/program.h"

typedef struct executable executable;

// The program, made ready for inputs with these strides. The program keeps the result.
executable *compile(program *p, const array *inputs);
// Takes over the inputs in `values`, and leaves there the outputs and then the final value of each Ref input.
bool executable_run(executable *code, array *values);
