// The nodes and arguments that several passes add, each spelled as the model's dialect has it.
#pragma once

#include "passes/operands.h"

static inline Arg named(const char *name, Arg arg)
{
    arg.name = name;
    return arg;
}

static inline Arg arg_int(int64_t integer)
{
    return (Arg){.kind = ARG_INT, .integer = integer};
}

static inline Arg arg_bool(bool truth)
{
    return (Arg){.kind = ARG_BOOL, .integer = truth};
}

static inline Arg arg_text(const char *text)
{
    return arg_string(text, strlen(text));
}

// An attribute, which in ONNX is an f32.
Arg arg_float(const Rewriter *rw, double real);
Arg arg_integers(Rewriter *rw, const Shape *integers);
// An operand: a plain number in FX, and a weight of `dtype` in ONNX.
Arg emit_number(Rewriter *rw, double number, DType dtype);
Value *emit_filled(Rewriter *rw, const char *word, double number, DType dtype, const Shape *shape);
Value *emit_integers(Rewriter *rw, const char *word, const Shape *integers);

// A cast of `x` for `origin`, with no result yet.
Node *cast_node(Model *model, const Node *origin, Value *x, DType dtype);
Value *emit_cast(Rewriter *rw, Value *x, DType dtype);
// Over the last `count` of the `rank` axes of `x`, which it keeps.
Value *emit_reduction(Rewriter *rw, const char *op, Value *x, int rank, int count);
Value *emit_permute(Rewriter *rw, Value *x, const Shape *axes);
// Swaps the last two axes. It adds nothing where it can undo a transpose.
Value *emit_transposed(Rewriter *rw, Value *x);
// The constant sizes that ask a reshape of `from` for `to`. Fails if too many are symbolic.
bool reshape_sizes(const Rewriter *rw, const Shape *from, const Shape *to, Shape *sizes);
Value *emit_reshape(Rewriter *rw, Value *x, const Shape *sizes);
// From [batch, tokens, heads * size] to [batch, heads, tokens, size], and back. ONNX only.
Value *emit_split_heads(Rewriter *rw, Value *x, Dim heads, Dim size);
Value *emit_joined_heads(Rewriter *rw, Value *x, Dim width);

// Whether ONNX Runtime's own operators take this dtype on the CPU.
static inline bool microsoft_takes(DType dtype)
{
    return dtype == DTYPE_F32 || dtype == DTYPE_F16;
}

// Imports their domain, and returns `op`.
const char *microsoft_op(Rewriter *rw, const char *op);
