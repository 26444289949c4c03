// Layouts: where the elements of one tensor lie in another, which an engine has fused, padded,
// permuted or spread over ranks. Nothing here knows of a graph.
//
// A layout writes the wanted tensor's row-major index in a mixed radix, and gives each digit a
// stride in the stored tensor. That one form covers every order of axes, slices, interleaved pairs
// and padding. The ranks' tensors of one name lie end to end, so a shard is one more digit.
//
// Layouts are proposed from the shapes alone, or grown from one matching element. A sample then
// says how near each is. That only ever proposes a pairing: it never says that a value is right.
#pragma once

#include "ir/binding.h"
#include "judge/layout/arrangement.h"

// Distances, which are about half of a relative error. Unrelated tensors are 0.8 apart.
#define DISTANCE_CLOSE 0.04 // beyond chance, and more than two layers in bf16 drift apart
#define DISTANCE_ALIKE 0.55 // they share half of their content

enum { FEW_SAMPLES = 48, MANY_SAMPLES = 1024 };

// Packed tensors of one shape, which lie end to end or are added.
typedef struct Stack {
    const View *views;
    int count;
    bool is_sum;
    int64_t size; // of each
    // If there are any, its one view has no elements of its own, and is these joined along an axis.
    struct {
        const View *views;
        int count, axis;
    } pieces;
} Stack;

// A range along the last axis but one, where tokens are. With no count it is the whole.
typedef struct Rows {
    int64_t start, count;
} Rows;

typedef struct Layout {
    View digits; // with no base. A stride of the stack's size or more goes to a later rank.
    Rows rows;   // of the wanted tensor, which are all that is stored
} Layout;

typedef VEC(Layout) Layouts;

// A tensor that is sought, with the scale that distances from it are measured on.
typedef struct Wanted {
    View view;
    double centre, spread;
    bool is_blank; // so many other tensors have its elements that a match would say nothing
} Wanted;

// ---- distance.c

Wanted wanted_of(const View *view);
double stack_at(const Stack *stack, int64_t position);
// Between two elements. NaN if the pair says nothing, as two zeros or an infinity do.
double element_distance(const Wanted *wanted, double a, double b);
// The mean over a sample. Unless `most` is infinite, it is infinite once it is plain that it will
// be above that, and if another order of the elements would be nearly as good.
double layout_distance(const Wanted *wanted, const Stack *stack, const Layout *layout, int samples,
                       double most);
// Over a sample. It is near 1 for a tensor that is only scaled or shifted.
double layout_correlation(const Wanted *wanted, const Stack *stack, const Layout *layout);
// The distance that roundings to `dtype` alone can make.
double distance_of_rounding(DType dtype);

// ---- propose.c

// The usual layouts of one shape in another, plainest first.
Layouts layouts_proposed(Arena *arena, const Shape *wanted, const Stack *stack);
// The elements in their stored order, whatever the shapes. The counts must be equal.
Layout layout_as_it_is(const Shape *wanted);

// ---- padded.c

// Neither shape has an axis of 1.
Layouts layouts_padded(Arena *arena, const Shape *wanted, const Shape *stored);

// ---- grow.c

// Where one request's rows begin, along an axis of that size which holds several.
typedef struct Packing {
    int64_t size, start;
} Packing;

// Finds any regular layout in which the stack is close to the whole of `wanted`.
bool layout_grow(const Wanted *wanted, const Stack *stack, Packing packing, Layout *layout);

// ---- cut.c

// A layout as the steps that a person would write: reshape, slice, permute and join.
typedef struct Cut {
    Shape whole, size; // of a stored tensor as it is reshaped, and of the slice
    int64_t start[MAX_RANK];
    Shape order;      // of those axes in the result
    Shape shard;      // what each rank gives of the wanted tensor
    int shards, axis; // and how many are joined along which axis
    int rank_step;    // between them
    bool is_sliced, is_permuted, is_interleaved;
} Cut;

Shape shape_of_rows(const Shape *whole, Rows rows);
View view_of_rows(View whole, Rows rows);
Subscript subscript_of_rows(const Shape *whole, Rows rows);
// False if the layout reads an element twice, or is too irregular to be written so.
bool layout_cut(const Layout *layout, const Shape *wanted, const Stack *stack, Cut *cut);
// A bit for each Arrangement that the cut alone shows.
unsigned cut_arrangements(const Cut *cut, const Stack *stack);
// Whether two cuts of one stored tensor take some of the same elements.
bool cuts_overlap(const Cut *a, const Cut *b);
bool layouts_equal(const Layout *a, const Layout *b);

// ---- spell.c

// `keys` has the name of each tensor of the stack. A size of `tokens` is left open in reshapes, so
// that the binding also serves for another length.
const Binding *cut_as_binding(Arena *arena, const Cut *cut, const Stack *stack,
                              const char *const *keys, int64_t tokens);
