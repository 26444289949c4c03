// A binding: a short expression over a capture's tensors that gives one value of the graph. An
// engine seldom keeps a value as the graph has it. It fuses projections, orders heads in its own
// way, and spreads a tensor over ranks.
//
//     qkv[:, 0:576]                 a slice, as in NumPy
//     reshape(x, -1, 4, 64)         one size may be -1
//     permute(x, 1, 0, 2)
//     concat(a, b, -1)              the number is the axis
//     sum(rank#.out)                a `#` stands for 0, 1, 2 and so on, in a sum or a concat
//
// A binding only moves elements, or adds them. So its result has the dtype of what it reads, and
// only a sum has an error of its own, which is returned with it. Slices, permutations and most
// reshapes are views of the capture's files, and copy nothing.
#pragma once

#include "ir/tensorio/name_map.h"
#include "ir/tensorio/tensor_set.h"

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
    Shape numbers;       // the sizes of a reshape, the axes of a permute, or a concat's one axis
} Binding;

typedef struct ParsedBinding {
    const Binding *root;
    VEC(const Binding *) keys; // in the text's order
} ParsedBinding;

// `read` gives the tensor of a key, whose `#` is `rank`. It gives NULL after the last rank, or with
// an error. `note_share` is told how much of each tensor goes into the result.
typedef struct KeyReader {
    const Data *(*read)(void *context, const char *key, int64_t rank, Error *error);
    void (*note_share)(void *context, const Data *tensor, double share);
    void *context;
    int64_t most_elements; // of any result
} KeyReader;

typedef struct BoundTensor {
    const Data *data;
    const Data *variance; // of each element, from the roundings of a sum's terms; or NULL
} BoundTensor;

// binding_syntax.c. The results live in `arena`.
bool binding_parse(Arena *arena, const char *text, ParsedBinding *parsed, Error *error);
// Reads all of a text such as "[:, -1]".
bool subscript_parse(const char *text, Subscript *subscript, Error *error);

// binding.c. The result lives in `arena`, and may point into the tensors that it reads.
bool binding_evaluate(Arena *arena, const Binding *binding, KeyReader reader, BoundTensor *result,
                      Error *error);
// The axis that the range at `place` is of, in a tensor of that rank.
static inline int subscript_axis(const Subscript *subscript, int place, int rank)
{
    return place < subscript->before_ellipsis ? place : rank - (subscript->count - place);
}
