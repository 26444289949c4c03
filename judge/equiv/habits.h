// What the trials know of an operator without running it. An operator that is missing from a list
// costs time, or leaves a region unchecked.
#pragma once

#include "runtime/interpreter/frame.h"

// By its name without the namespace, the overload, or the underscore of a write in place.
bool node_is_among(const Node *node, const char *names);

// The operand of which it reads only the shape or the dtype, or NULL.
const Arg *node_type_operand(const Node *node);
// A matrix product or a convolution, which uses every element of its weight.
bool node_is_product(const Node *node);
// On floats, its result is a polynomial in its operands' elements.
bool node_is_polynomial(const Frame *frame, const Node *node);
// It reads only those entries of its first operand that its others choose.
bool node_is_lookup(const Node *node);
bool node_has_softmax(const Frame *frame, const Node *node);
// It steps over an axis, so that what it does at the end depends on the remainder of a size.
bool node_has_strides(const Node *node);
// It may stand between a mask and the softmax that the mask is for.
bool node_passes_on_mask(const Frame *frame, const Node *node);
// It tells NaN or an infinity from a number.
bool node_tests_finiteness(const Node *node);
// It is a loss, for which one label outside the classes is valid.
bool node_ignores_a_label(const Node *node);
