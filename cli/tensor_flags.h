// The flags that say how to read tensors.
#pragma once

typedef struct TensorFlags {
    int unused;
} TensorFlags;
