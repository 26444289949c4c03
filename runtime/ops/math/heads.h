// What happens to the heads of attention on their way in and out. They are laid out as
// [batch, heads, tokens, features].
#pragma once

#include "runtime/tensor/tensor.h"

// From [batch, tokens, heads·features]. A tensor of rank 4 is in heads already.
Tensor *math_split_heads(Eval *e, Tensor *x, Dim heads);
Tensor *math_join_heads(Eval *e, Tensor *x);
// Each head of `x` serves several consecutive heads of the query.
Tensor *math_repeat_heads(Eval *e, Tensor *x, const Tensor *query);
// `past` may be NULL.
Tensor *math_append_tokens(Eval *e, Tensor *past, Tensor *x);
// A vector with an integer for each sequence, as i64 that broadcasts to the heads.
Tensor *math_per_sequence(Eval *e, Tensor *vector, const Tensor *like);

// Turns pairs of features by an angle for each token and pair. Features past them stay as they are.
typedef struct Rotation {
    Tensor *cos, *sin; // [positions, pairs]; or [batch, tokens, pairs] if no positions are given
    Tensor *positions; // broadcasts to [batch, tokens]
    bool interleaved;  // a pair is two neighbours, and not one from each half
    // If it is set, the features are turned in this order, and then put back.
    Tensor *(*reorder)(Eval *e, Tensor *x, bool is_back);
} Rotation;

Tensor *math_rotate(Eval *e, Tensor *x, Rotation rotation);
// Positions for the tokens of `x`, from one start or from one for each sequence.
Tensor *math_consecutive_positions(Eval *e, Tensor *starts, const Tensor *x);
