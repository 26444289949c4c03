// Quantising a tensor and dequantising it again. The result does not depend on the thread count.
#pragma once

#include "ir/view.h"
#include "runtime/quant/format.h"

// The axes [from, to), taken as one. A channel is a line along them, and blocks cut up a channel.
typedef struct BlockAxes {
    int from, to;
} BlockAxes;

static inline BlockAxes block_axis(int axis)
{
    return (BlockAxes){axis, axis + 1};
}

static inline BlockAxes last_block_axis(int rank)
{
    return (BlockAxes){MAX(rank - 1, 0), rank};
}

// Counts of elements.
typedef struct QuantTally {
    int64_t clipped;    // would have rounded to more than the format's largest
    int64_t flushed;    // were not zero, and now are
    int64_t non_finite; // stay as they are, and count towards no scale
} QuantTally;

// Narrower floats are quantised already.
static inline bool is_quantisable(DType dtype)
{
    return dtype_is_float(dtype) && dtype_traits(dtype).bits >= 16;
}

// Writes the result to `target`, packed, in the shape and dtype of `source`.
QuantTally quantise(const View *source, const QuantFormat *format, BlockAxes axes, int threads,
                    void *target);
