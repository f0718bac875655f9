// Keeps a kernel's own loops within a watchdog's patience, and within the turns that llvmpipe allows a shader.
//
// Loops whose bounds show them to be short just run. Any others run in rounds. In each, a point has some fuel, and
// every turn that it completes spends its work (gl/budget.h). A point that runs out pauses at the start of a turn, and
// adds a record of its variables to a list. The host reads the list's length, and gives the next round those points.
//
// A resumed point goes through its code from the top. Loops that it has finished have false flags, those that it is in
// have true ones, and every other value follows from the variables and from inputs that the kernel does not change. So
// it gets back to its place, provided that on the way it starts no variable afresh and repeats no write.
#pragma once
#include "gl/gpu.h"

enum { RECORD_HEAD_WORDS = 2 };

typedef struct {
  double most_work;   // of a point; infinite if a loop has no bound
  int64_t turns_once; // that the driver counts if every loop goes round once
  int count;          // of the loops
  int record_words;
  dtype dtype; // whose budget it spends
} loop_measure;

// The most turns that the shader's own code for an instruction may take.
int instruction_turns(const instruction *i);
// Of one turn of the loop from code[start] to code[end].
int64_t loop_turn_work(const kernel *k, int start, int end);

loop_measure loops_measure(const launch *l);
// Whether that many points are sure to finish in one round.
bool loops_end_at_once(gpu *g, const loop_measure *m, int64_t points);
// How many points should go through their rounds together.
int64_t loops_most_points(gpu *g, const loop_measure *m);
// For each of that many points in a round. It is at least 1, which is enough for one turn.
int64_t loops_fuel(gpu *g, const loop_measure *m, int64_t points);
// What that much fuel may cost the device, with the time that a point spends waiting for its neighbours.
int64_t loops_work(const loop_measure *m, int64_t fuel);
