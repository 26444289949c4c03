// Comparing by order rather than by value.
#pragma once

#include "ir/base/arena.h"
#include "ir/view.h"

// The indices of the `k` greatest elements along `axis`, greatest first, as i64 in `arena`. Of
// equal elements the earlier comes first, and NaN comes last.
View top_indices(Arena *arena, const View *view, int axis, int64_t k);
// The entries of `a` that neither equal b's in their place nor first occur in b's row within
// `tolerance` places. Rows run along the last axis, and the last `tolerance` of each are left out.
int64_t count_misplaced(const View *a, const View *b, int64_t tolerance);
