// A binding: a short expression that says how one tensor is made of others. It gives a value of the
// graph from a capture's tensors, since an engine fuses projections, orders heads in its own way,
// and spreads a tensor over ranks. It is also a weight's recipe (ir/recipe.h).
//
//     qkv[:, 0:576]                 a slice, as in NumPy
//     reshape(x, -1, 4, 64)         one size may be -1
//     permute(x, 1, 0, 2)
//     concat(a, b, -1)              the number is the axis
//     sum(rank#/out)                in a map, `*` and `#` are wildcards (judge/bind/map.c)
//     `a*b\x0a`                     a key just as it is, but that \xNN is a byte
//     'q.weight'<576, 576>          a key with its shape, as each has in a recipe
#pragma once

#include "ir/data.h"

#include <assert.h>

typedef enum BindingKind {
    BINDING_KEY,
    BINDING_SLICE,
    BINDING_RESHAPE,
    BINDING_PERMUTE,
    BINDING_CONCAT,
    BINDING_SUM
} BindingKind;

// What a slice takes of one axis. A negative place counts from the end.
typedef struct AxisRange {
    int64_t start, end, stride; // `end` is INT64_MAX if it is left open
    bool is_index;              // it takes `start` alone, and drops the axis
} AxisRange;

typedef struct Subscript {
    AxisRange ranges[MAX_RANK];
    int count;
    int before_ellipsis; // so many are of the first axes, and the others of the last
} Subscript;

typedef struct Binding {
    BindingKind kind;
    VEC(const struct Binding *) operands;
    const char *key;     // of BINDING_KEY, with its wildcards
    bool is_literal;     // likewise: it was in backticks, and so has none
    Subscript subscript; // of BINDING_SLICE
    Shape numbers;       // a reshape's sizes, a permute's axes, or a concat's one axis
    const Data *tensor;  // of a key, once it has been looked up
} Binding;

typedef struct ParsedBinding {
    const Binding *root;
    VEC(const Binding *) keys; // in the text's order
} ParsedBinding;

// The results live in `arena`.
bool binding_parse(Arena *arena, const char *text, ParsedBinding *parsed, Error *error);
// Reads all of a text such as "[:, -1]".
bool subscript_parse(const char *text, Subscript *subscript, Error *error);

// binding_print.c: as those two read them.
// As a recipe, in which each key has its shape.
void binding_print(Text *out, const Binding *binding);
// As a map has it. Unless `has_wildcards`, a `*` or a `#` in a key stands for itself.
const char *binding_text(Arena *arena, const Binding *binding, bool has_wildcards);
// Whether a map must have the key in backticks, where no wildcard can stand for a part of it.
bool key_needs_backticks(const char *key);
void subscript_print(Text *out, const Subscript *subscript);

static inline const Binding *binding_first_operand(const Binding *binding)
{
    assert(binding->operands.items); // all but a key have one
    return binding->operands.items[0];
}

// The first that it reads.
static inline const Binding *binding_first_key(const Binding *binding)
{
    while (binding->kind != BINDING_KEY)
        binding = binding_first_operand(binding);
    return binding;
}

// The key that it only moves, if no concat or sum lies between them; or NULL.
static inline const Binding *binding_sole_key(const Binding *binding)
{
    while (binding->kind != BINDING_KEY && binding->kind < BINDING_CONCAT)
        binding = binding_first_operand(binding);
    return binding->kind == BINDING_KEY ? binding : NULL;
}

// The axis that the range at `place` is of, in a tensor of that rank.
static inline int subscript_axis(const Subscript *subscript, int place, int rank)
{
    return place < subscript->before_ellipsis ? place : rank - (subscript->count - place);
}
