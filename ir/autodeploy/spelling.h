// How a dump spells types and operators, in both directions, and the cutting of its lines.
#pragma once

#include "ir/graph.h"
#include "ir/spelling.h"

// Ends `text` in place at its last colon, and returns what follows, or NULL if it has none.
char *cut_at_last_colon(char *text);
// The length of `text` up to the first of `stops` that is outside brackets, or to its end.
size_t length_outside_brackets(const char *text, const char *stops);
// A Python object's text without " at 0x7f...", which differs from run to run.
const char *without_addresses(Model *model, const char *text, size_t length);

// What is no tensor that the IR can describe, such as a SymInt or a tuple, is kept as a container.
Type autodeploy_type(Model *model, const char *shape, const char *dtype);
void autodeploy_shape_print(Text *out, const Symbols *symbols, const Shape *shape);

// Python's operators get the names that they have in a .pt2.
const char *autodeploy_operator(Model *model, const char *target);
void autodeploy_target_print(Text *out, const char *op);
