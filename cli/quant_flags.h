// The flags that choose number formats.
#pragma once

typedef struct QuantFlags {
    int unused;
} QuantFlags;
