// An open GPU, and what the parts of the backend share.
#pragma once

#include "runtime/cuda/cuda_backend.h"
#include "runtime/cuda/libraries.h"
#include "runtime/kernels/stages.h"

typedef struct SpareBlock {
    CUdeviceptr address;
    size_t size;
    uint64_t waits; // how many there had been when it was released
} SpareBlock;

// Memory that was released, and is kept for the next tensor of about its size.
typedef struct Pool {
    VEC(SpareBlock) spares; // the latest last
    size_t busy_bytes;      // released since the last wait, and so maybe still in use
    uint64_t waits;         // for the compute stream
} Pool;

enum { UPLOAD_SLOTS = 4 };

// Pinned memory that every copy goes through: the slots for uploads, then one for downloads.
typedef struct Staging {
    char *slots;
    size_t slot_size;
    CUevent drained[UPLOAD_SLOTS];
    int current;       // the slot that uploads are filling,
    size_t filled;     // and how far
    CUevent unawaited; // the last upload, until the compute stream has been told to wait for it
} Staging;

typedef struct Gpu {
    Backend backend; // first, so that each is found from the other
    DeviceStatus status;
    Arena arena;
    const Warnings *warnings;
    size_t capacity; // the bytes that were free when it was opened

    Driver driver;
    CUdevice device;
    CUcontext context;
    CUmodule module;
    CUfunction kernels[DEVICE_KERNEL_COUNT];
    CUstream compute, uploads;
    Blas blas;
    cublasHandle_t blas_handle; // NULL without cuBLAS
    Pool pool;
    Staging staging;
} Gpu;

static inline Gpu *gpu_of(const Backend *backend)
{
    return (Gpu *)backend;
}

// Calls the driver, and says whether that succeeded. A failure is the device's, and for good.
#define CALL(gpu, function, ...)                                                 \
    driver_check(&(gpu)->driver, (gpu)->driver.function(__VA_ARGS__), #function, \
                 &(gpu)->status.failure)

// image.c: the fatbin.
extern const unsigned char KERNEL_IMAGE[];

// pool.c. NULL if there is no room, or the device has failed.
void *pool_take(Gpu *gpu, size_t size);
// Memory that no kernel is still using, so that the upload stream may write to it.
void *pool_take_idle(Gpu *gpu, size_t size);
// It may be taken again at once, as kernels run in order. NULL is ignored.
void pool_return(Gpu *gpu, void *memory, size_t size);
// Waits for all that was given to the compute stream.
bool gpu_wait(Gpu *gpu);
// Frees the spare blocks.
void pool_drain(Gpu *gpu);

// copy.c
bool staging_open(Gpu *gpu);
void staging_close(Gpu *gpu);
void *gpu_upload(const Backend *backend, const void *source, size_t size);
bool gpu_download(const Backend *backend, void *target, const void *source, size_t size);
// Has the compute stream's next work wait for the uploads so far.
bool gpu_await_uploads(Gpu *gpu);

// launch.c
bool gpu_run(Gpu *gpu, DeviceKernel kernel, const void *args, int64_t items);
bool gpu_launch(const Backend *backend, Kernel kernel, const void *args, int64_t items);

// map.c
bool gpu_map(Gpu *gpu, const MapArgs *args, int64_t items);

// matmul.c
bool gpu_matmul(Gpu *gpu, const MatmulArgs *args, int64_t items);
