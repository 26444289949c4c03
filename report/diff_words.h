// A diff's changes in words. No other file has any for them, and nothing reads these back.
//
// They may quote the models, so escape them before showing them. Each lasts as long as `arena`.
#pragma once

#include "passes/demotions.h"

// "7 nodes became 1 onnx.Gelu". It names no value, so like changes read alike.
const char *change_title(Arena *arena, const GraphDiff *diff, const Change *change);
// What is particular to this one, or NULL.
const char *change_detail(Arena *arena, const Change *change);
// Both, on one line.
const char *change_in_full(Arena *arena, const GraphDiff *diff, const Change *change);
// diff_weights.c: the detail, and then a line for the weights' readers and for what each new weight
// is of the old ones. Unlike the others it is printable. May be NULL.
const char *change_note(Arena *arena, const Change *change);
// diff_demotions.c: "17 norms now compute in f16, and were f32".
const char *demotion_words(Arena *arena, const Demotion *demotion);
// "7 nodes became 1 onnx.Gelu ×12; 2 weights changed", or "no change".
const char *diff_summary(Arena *arena, const GraphDiff *diff);
// "[0, 2]", or "0.5" for a scalar.
void put_small_tensor(Text *out, const View *view);
