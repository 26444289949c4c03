// The flags that ask for pictures, or for a comparison of logits.
#pragma once

typedef struct PictureFlags {
    int unused;
} PictureFlags;
