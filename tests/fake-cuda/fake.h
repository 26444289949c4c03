// Stand-ins for libcuda and cuBLAS, which run the kernels' bodies on the host. They test the code
// that launches kernels. They say nothing of nvcc's output, of a GPU's libm, or of its speed.
//
// A misuse or a leak ends the process with exit 70, as an error code could be hidden by a
// fall-back. The environment sets the scene:
//
//   FAKE_CUDA_FAIL=N       the Nth call fails. With N+ so do all after it, as after a device fault.
//   FAKE_CUDA_FAIL=NAME    each call of that function fails
//   FAKE_CUDA_SPOIL=NAME:N from its Nth call on, a kernel or a GEMM gives wrong numbers
//   FAKE_CUDA_LOG=FILE     gets a line for each call, with the sizes of a launch or a copy
//   FAKE_CUDA_MEMORY=BYTES how much a device has
//   FAKE_CUDA_DEVICES=90,70  the devices, by compute capability
//   FAKE_CUDA_VERSION=12040  the driver's version
#pragma once

#include "ir/base/arena.h"

#include <cuda.h>
#include <stdint.h>

// calls.c
PRINTF_LIKE(1, 2) __attribute__((noreturn)) void fake_misuse(const char *format, ...);
#define REQUIRE(condition) \
    ((condition) ? (void)0 : fake_misuse("%s requires %s", __func__, #condition))
// Counts and logs a call, and says whether it is to fail.
bool fake_call_fails(const char *name);
// Adds to the log's line for the last call.
PRINTF_LIKE(1, 2) void fake_note(const char *format, ...);
// Whether this call of it is to give wrong numbers.
bool fake_spoils(const char *name);
int64_t fake_setting(const char *name, int64_t otherwise);

typedef enum Resource {
    RESOURCE_CONTEXT,
    RESOURCE_MODULE,
    RESOURCE_MEMORY,
    RESOURCE_PINNED,
    RESOURCE_STREAM,
    RESOURCE_EVENT,
    RESOURCE_BLAS,
    RESOURCE_COUNT
} Resource;

// A new object, zeroed and counted.
void *fake_create(Resource resource, size_t size);
// The object is gone even if the call is to fail, since the caller could do no more about it.
CUresult fake_destroy(Resource resource, void *object, const char *call);

// device.c
void fake_require_context(const char *call);

// The start of a driver function that needs a context.
#define ENTER()                         \
    do {                                \
        fake_require_context(__func__); \
        if (fake_call_fails(__func__))  \
            return CUDA_ERROR_UNKNOWN;  \
    } while (0)

enum { MAX_STREAMS = 8 };

// For each stream, how much of its work is known to have been done.
typedef struct Clock {
    uint64_t ticks[MAX_STREAMS];
} Clock;

// streams.c. Work is put off until a synchronisation needs it. `payload` is copied.
void fake_enqueue(CUstream stream, void (*run)(void *payload), const void *payload, size_t size);
// Notes that the next work on `stream` touches something, and rejects a race with another stream.
void fake_touch(CUstream stream, Clock *touched);
// Rejects freeing something that queued work will touch.
void fake_require_idle(const Clock *touched);

// memory.c. Where the `size` bytes at a device's address really are, for the next work on `stream`.
void *fake_resolve(CUstream stream, CUdeviceptr address, size_t size);
