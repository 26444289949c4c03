// The CUDA backend. The driver and cuBLAS are loaded when they are first needed, so the program
// starts without them. docs/internals/gpu.md says what it has been run on.
#pragma once

#include "runtime/kernels/backend.h"

typedef struct CudaCensus {
    int devices;
    bool broken;    // there may be a GPU, but its driver does not work
    Error why_none; // set if there are no devices
} CudaCensus;

CudaCensus cuda_census(void);
// NULL with the reason. Use it on the thread that opened it. `host` and `warnings` must outlast it.
const Backend *cuda_open(int ordinal, const Backend *host, const Warnings *warnings, Error *error);
// Its memory must all have been released.
void cuda_close(const Backend *backend);
