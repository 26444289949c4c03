// One node as its adapter sees it: arguments by name, whether given as operands or as attributes.
//
// Where the operators that an adapter serves spell a parameter differently, its `name` is all the
// spellings, with spaces between. An argument that is left out has the schema's default, so an
// adapter states a default only where the schema cannot.
#pragma once

#include "runtime/interpreter/frame.h"
#include "runtime/ops/operators.h"

// An operator that only moves complex elements runs once for each of their parts.
typedef enum Part { PART_NONE, PART_REAL, PART_IMAGINARY } Part;

struct Call {
    Eval *e;
    Frame *frame;
    const Node *node;
    const Operator *op;
    int64_t opset;    // ONNX's
    Tensor **results; // one for each of the node's outputs
    Held **helds;     // likewise, for a result that is held already; it outranks the other
    Part part;
};

typedef struct Tensors {
    int count;
    Tensor **items; // NULL for a none
} Tensors;

// Finds the node's operator, checks its arguments against the schema, and fills `results`.
void call_lower(Call *c);

static inline bool call_is_aten(const Call *c)
{
    return starts_with(c->node->op, "aten.");
}

// NULL for an argument that is left out or is none.
const Arg *call_arg(const Call *c, const char *name);
// A literal number is a weak tensor.
Tensor *call_tensor(Call *c, const char *name);
Tensor *call_optional(Call *c, const char *name);
// An argument of any kind, borrowed. NULL holds nothing.
Held call_held(Call *c, const Arg *arg);
// A list; or, with NULL, every positional argument.
Tensors call_tensors(Call *c, const char *name);
// Empty if it is left out and has no default. A single number is a list of one.
Ints call_ints(Call *c, const char *name);
// Whether it is a literal that is true. This needs only the call's node.
bool call_flag(const Call *c, const char *name);
// Whether an option is on. One that has no default, or that this operator lacks, is off.
bool call_is_on(Call *c, const char *name);
// One that is left out has the schema's default. Without any, the call fails.
Dim call_int(Call *c, const char *name);
double call_float(Call *c, const char *name);
DType call_dtype(Call *c, const char *name);
// The same, for where the schema has no default: it depends on the operands, say, or only some of
// an adapter's operators have the parameter.
Dim call_int_or(Call *c, const char *name, Dim otherwise);
double call_float_or(Call *c, const char *name, double otherwise);
DType call_dtype_or(Call *c, const char *name, DType otherwise);
// Item `index` of a list or of a tensor.
double call_float_at(Call *c, const char *name, int index);
// How many items that has; 0 if it is left out.
int call_length(Call *c, const char *name);
// The place of a string among `choices`, which have spaces between them.
// If it is left out and the schema has no default, it is the first.
int call_choice(Call *c, const char *name, const char *choices);

// An integer that stands for one of `count` choices, from 0.
int call_code(Call *c, const char *name, int count);
// The node is unsupported if it has this argument, unless that is a literal 0.
void call_refuse(Call *c, const char *name);

// Whether the node has output `index`.
bool call_wants(const Call *c, size_t index);
// Whether the operator does not say what output `index` holds. Its adapter need not set that one.
bool call_leaves_unspecified(const Call *c, size_t index);
void call_set_result(Call *c, size_t index, Tensor *result);
void call_set_held(Call *c, size_t index, const Held *result);
// Sets as many results as the node has, which must be all of them. Returns the first.
Tensor *call_set_results(Call *c, Tensors results);
