// Complex numbers, as far as rotary embeddings and Fourier transforms need them. The tensor library
// knows only real ones, so these are taken apart on the way in, and put together on the way out.
#pragma once

#include "runtime/ops/call.h"
#include "runtime/ops/math/fourier.h"

bool arg_is_complex(const Call *c, const Arg *arg);
// A real operand has no imaginary part.
Complex complex_operand(Call *c, const char *name);
// Sets the node's result, and returns NULL for its operator to return.
Tensor *complex_result(Call *c, Complex z);
// A real tensor with a last axis of two.
Tensor *complex_pairs(Eval *e, Complex z);

// Lowers a node that has a complex operand, though its operator is written for real ones. False
// for any other node.
bool complex_lower(Call *c);
// An operand of a node that is running for one part.
Tensor *complex_part(Call *c, const Arg *arg);
