// The reference evaluator: no discharge, no simplifying and no fusing, so that everything else can be held to it.
#pragma once
#include "ir/program.h"

// `args` are constants and cells of the inputs' types. The result lasts until the host's call returns.
node **interpret(program *p, node **args);
