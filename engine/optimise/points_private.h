// What points.c, which follows loops and their carries, shares with elements.c, which follows tracks through nodes.
//
// A function that returns a term returns NULL to decline, and passes a NULL argument on.
#pragma once
#include "optimise/points.h"

// The most elements that a point takes one by one: in a reduction, a window, or a choice by a run-time position.
enum { MOST_ELEMENTS = 64 };

typedef struct {
  split_loop split;
  const map_limits *limits;
  term_list *here; // where new terms go
  term *newest, *point;
  variable *pending; // those whose next value is still to be found
  bool *is_read;     // by carry: a turn reads it, so it cannot be a table
  bool try_again;    // that has just been found of one
  int effort;
} splitter;

term *term_new(splitter *s, term model);
term *term_integer(splitter *s, dtype t, int64_t value);
term *term_apply(splitter *s, op_code op, term *a, term *b);
term *term_where(splitter *s, term *condition, term *yes, term *no);
term *term_cast(splitter *s, term *x, dtype t);
// The int32 p * step, plus `offset` if there is one.
term *term_offset(splitter *s, int64_t step, term *offset);
term *term_read(splitter *s, table *from, track at, term *offset);
table *table_new(splitter *s, table model, const value_type *type);

term *element_of(splitter *s, scope *in, node *n, track at);
// How many elements of a node have been asked for.
int64_t elements_found(const splitter *s, const node_notes *notes);
// The variable for a track of a loop's carry.
variable *variable_of(splitter *s, scope *loop, int carry, track at);
// A GATHER's or an UPDATE's offset for a track of its window.
term *offset_of(splitter *s, scope *in, const node *window, track at);
// Turns a track of a value of that shape into one of its addresses. False if those are not evenly spaced.
bool follow_track(const splitter *s, track *at, const shape *of, const layout *addresses);
// What is sure of some offsets: that they are multiples of a number, and their bounds.
int64_t offsets_divisor(const node *offsets);
interval offsets_bounds(const node *offsets);

// The tracks of one step that cover a value, in order.
static inline int64_t track_count(const splitter *s, int64_t size, int64_t step) {
  return step ? size / s->split.points : size;
}
static inline track track_number(const splitter *s, int64_t number, int64_t step) {
  return (track){step ? number / step * step * s->split.points + number % step : number, step};
}
