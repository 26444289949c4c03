// A backend holds memory and runs the primitives. It knows nothing of operators or of noise.
#pragma once

#include "runtime/kernels/kernels.h"

#include <stddef.h>

typedef struct Backend {
    const char *name;
    int threads;
    // NULL if there is not enough memory.
    void *(*allocate)(const struct Backend *backend, size_t size);
    void (*release)(const struct Backend *backend, void *memory);
    // Runs work-items 0 to `items` - 1, of which there is at least one, to completion.
    void (*launch)(const struct Backend *backend, Kernel kernel, const void *args, int64_t items);
} Backend;
