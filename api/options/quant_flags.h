// The flags that choose number formats.
#pragma once

#include "runtime/quant/format.h"

typedef struct AxisChoice {
    bool is_given;
    bool runs_to_last; // it takes in every later axis too
    int64_t axis;      // may count from the end
} AxisChoice;

typedef struct QuantFlags {
    QuantFormats formats;
    AxisChoice axis;
    const char *save;
} QuantFlags;
