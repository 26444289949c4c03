// The kinds of layout that a report tells apart.
#pragma once

// How a port keeps a value otherwise than the graph does. A key has a bit for each that holds of
// it.
typedef enum Arrangement {
    ARRANGED_FUSED,       // in one tensor with other values
    ARRANGED_REORDERED,   // with its axes in another order, as heads first
    ARRANGED_INTERLEAVED, // with the two halves of each head as neighbours
    ARRANGED_UNBATCHED,   // without a batch axis
    ARRANGED_PADDED,      // along an axis that is longer than the graph's
    ARRANGED_PACKED,      // among the rows of other requests
    ARRANGED_SOME_TOKENS, // for the last tokens alone, or the first
    ARRANGED_SHARDED,     // a part on each rank
    ARRANGED_SUMMED,      // an addend on each rank
    ARRANGED_ADDENDS,     // as two tensors whose sum it is
    ARRANGED_REPLICATED,  // whole on each of several ranks
    ARRANGEMENT_COUNT
} Arrangement;
