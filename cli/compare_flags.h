// The flags that say when two tensors agree.
#pragma once

typedef struct CompareFlags {
    int unused;
} CompareFlags;
