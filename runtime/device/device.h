// Choosing where to compute, and not trusting a GPU further than it has earned.
#pragma once

#include "runtime/cuda/cuda_backend.h"

typedef enum DeviceKind { DEVICE_KIND_AUTO, DEVICE_KIND_CPU, DEVICE_KIND_CUDA } DeviceKind;

enum { ANY_ORDINAL = -1 };

typedef struct DeviceChoice {
    DeviceKind kind;
    int64_t ordinal;
} DeviceChoice;

// Work for a backend. If the backend fails meanwhile, the job must keep nothing that it made, and
// may be given another.
typedef bool (*Job)(void *context, const Backend *backend, Error *error);

// `auto` takes the first GPU that works. If there is none, or it fails on the way, the job is done
// on `host`. For a GPU that was asked for, either is an error.
bool device_compute(DeviceChoice choice, const Backend *host, Job job, void *context,
                    const Warnings *warnings, Error *error);

// As cuda_open, but it has also passed the self-test.
const Backend *device_open(int ordinal, const Backend *host, const Warnings *warnings,
                           Error *error);

// Whether each of the device's kernels gives what its host's does.
bool device_self_test(const Backend *device, Error *error);
