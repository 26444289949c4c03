// What a pass can know of a node's arguments before the model runs, in either dialect.
#pragma once

#include "passes/rewrite.h"

// The argument that has one of these names in the operator's schema, be it positional or named.
// NULL if it is left out.
const Arg *operand(const Node *node, const char *names);
// The same by its place in the schema.
const Arg *operand_at(const Node *node, int position);
// NULL if it is left out, or is no value.
Value *operand_value(const Node *node, const char *names);
// If it is left out, the schema's default or else `fallback`. NaN if it is not a constant number.
double operand_number(const Rewriter *rw, const Node *node, const char *names, double fallback);
// Reads a list or a constant vector of at most MAX_RANK integers.
bool operand_integers(const Rewriter *rw, const Node *node, const char *names, Shape *integers);

// The elements of a weight or an ONNX Constant. NULL for anything else: an input's default may be
// overridden, and a weight may be absent.
const Data *stated_data(const Value *value, bool is_weight);
// The same during a sweep. `value` may be NULL.
const View *constant_of(const Rewriter *rw, const Value *value);
// A number, or a constant of one element. NaN for anything else.
double number_of(const Rewriter *rw, const Arg *arg);

static inline double view_number(const View *view, int64_t index)
{
    return cell_as_double(view_get(view, index), view->dtype);
}

static inline int rank_of(const Value *value)
{
    return value->type.shape.rank;
}

// `axis` may count from the end.
static inline Dim dim_of(const Value *value, int axis)
{
    return value->type.shape.dims[axis < 0 ? axis + rank_of(value) : axis];
}

// Whether they are certainly equal, which two unknown sizes are not.
static inline bool same_dim(Dim a, Dim b)
{
    return a == b && a != DIM_UNKNOWN;
}

bool same_shape(const Shape *a, const Shape *b);

static inline bool same_dtype(const Value *a, const Value *b)
{
    return a->type.dtype && a->type.dtype == b->type.dtype;
}

static inline bool is_half(DType dtype)
{
    return dtype == DTYPE_F16 || dtype == DTYPE_BF16;
}

// The axes of its operand that a transposing node's result has, in order.
bool permutation_of(const Rewriter *rw, const Node *node, Shape *axes);
// The permutation that swaps two of `rank` axes, or the last two.
Shape swap_of(int rank, int a, int b);
Shape swap_of_last_axes(int rank);
// What `value` is the matrix transpose of, or NULL.
Value *untransposed(const Rewriter *rw, const Value *value);
