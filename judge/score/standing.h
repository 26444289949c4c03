// How scoring takes each value of the graph. This table is the score stage's input: it is made from
// what bind found, and all that a verdict can change in later scores is written here too.
#pragma once

#include "judge/bind/match.h"
#include "judge/explain/cause.h"
#include "runtime/interpreter/frame.h"

typedef struct Standing {
    const Data *captured; // NULL if it is not, or if what was captured cannot be gone on from
    const Key *key;       // the first that stands for it
    Tensor traits;        // those that the captured elements are to be given
    unsigned lowerings;   // a bit for each Lowering that its node used
    bool lost_constant;   // by its node, as Observations has it
    bool only_masks;      // it goes into softmax, and nowhere else
    bool has_fixed_dtype; // not even a wider or a narrower one will do
    bool has_fixed_rank;  // nor will a batch axis more or less

    // The findings that reach it, each named by its value. These are NULL until the value's node
    // has been blamed, which is why scoring ahead takes the value as healthy.
    const Value *upstream;        // one that has reached its nearest captured sources
    const Value *non_finite_from; // one whose NaNs or infinities reach it
} Standing;

// By value id. `precision` is what the user or the capture states.
Standing *standings_of(Arena *arena, const Model *model, const TensorSet *capture,
                       const Matching *matching, Precision precision);
// The captured elements, if they are real numbers that can be read; or else NULL.
static inline const View *captured_view(const Standing *standing)
{
    return standing->captured && data_is_readable(standing->captured) ? &standing->captured->view
                                                                      : NULL;
}

// Has `frame` go on from the captured elements of `value`.
void bind_captured(const Standing *standings, Frame *frame, const Value *value);
// A complex value is judged by its two parts.
const Data *captured_as_pairs(Arena *arena, const Data *data);
// The node's one operand that is not a constant, if it is captured and has that shape.
const View *sole_input(const Standing *standings, const Value *value, const Shape *shape);
// The operand of a softmax or an attention in which minus infinity masks; or NULL.
const Value *masking_operand(const Node *node);
