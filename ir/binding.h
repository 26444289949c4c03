// A binding: a short expression that says how one tensor is made of others. It gives a value of the
// graph from a capture's tensors, since an engine fuses projections, orders heads in its own way,
// and spreads a tensor over ranks. It is also a weight's recipe (ir/recipe.h).
//
//     qkv[:, 0:576]                 a slice, as in NumPy
//     reshape(x, -1, 4, 64)         one size may be -1
//     permute(x, 1, 0, 2)
//     concat(a, b, -1)              the number is the axis
//     sum(rank#.out)                a `#` stands for 0, 1, 2 and so on, in a sum or a concat
//     'q.weight'<576, 576>          a key with its shape, as each has in a recipe
#pragma once

#include "ir/data.h"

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
    size_t at;           // likewise: where it starts in the text
    Subscript subscript; // of BINDING_SLICE
    Shape numbers; // a reshape's sizes, a permute's axes, a concat's one axis, or a key's shape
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
void binding_print(Text *out, const Binding *binding);
void subscript_print(Text *out, const Subscript *subscript);

// The axis that the range at `place` is of, in a tensor of that rank.
static inline int subscript_axis(const Subscript *subscript, int place, int rank)
{
    return place < subscript->before_ellipsis ? place : rank - (subscript->count - place);
}
