// What the sort routines ask of a device.
#pragma once
#include <stdbool.h>
#include <stdint.h>

// Each row is sorted stably, with -0 equal to 0. The result has as many of its elements as fit, from `first` on.
typedef struct {
  int64_t first;
  bool descending, nan_first;
  bool positions; // where the elements came from, as int64 from 1, in place of the elements
  // If it is not 0, whole rows of positions need only be partitioned about this one, from 1.
  int64_t kth;
} sort_request;

// The settings of sort and argsort, which give SORT_COUNT elements of each sorted row, and that of searchsorted.
enum { SORT_FIRST, SORT_COUNT, SORT_DESCENDING, SORT_NAN_FIRST, SORT_KTH };
enum { SEARCH_AFTER_EQUALS };

static inline sort_request sort_request_of(const int64_t *given, bool positions) {
  return (sort_request){given[SORT_FIRST], given[SORT_DESCENDING], given[SORT_NAN_FIRST], positions,
                        positions ? given[SORT_KTH] : 0};
}
