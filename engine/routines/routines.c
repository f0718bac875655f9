#include "routines/routines.h"

#include "base/error.h"

#include <string.h>

const routine *routine_find(const char *name) {
  static const routine *const *const topics[] = {sort_routines, linalg_routines,    fft_routines, convolution_routines,
                                                 libm_routines, attention_routines, fit_routines};
  for (size_t i = 0; i < sizeof topics / sizeof *topics; i++) {
    for (const routine *const *r = topics[i]; *r; r++) {
      if (strcmp((*r)->name, name) == 0) return *r;
    }
  }
  return refuse("there is no routine '%.40s'", name);
}
