// What the trials know of an operator without running it. An operator whose schema lacks a
// trait costs time, or leaves a region unchecked.
#pragma once

#include "ir/schema/schema.h"

// By its name without the namespace, the overload, or the underscore of a write in place.
bool node_is_among(const Node *node, const char *names);

// On floats, its result is a polynomial in its operands' elements.
bool node_is_polynomial(const Node *node);
bool node_has_softmax(const Node *node);
// It steps over an axis, so that what it does at the end depends on the remainder of a size.
bool node_has_strides(const Node *node);
// It may stand between a mask and the softmax that the mask is for.
bool node_passes_on_mask(const Node *node);
// It tells NaN or an infinity from a number.
bool node_tests_finiteness(const Node *node);
