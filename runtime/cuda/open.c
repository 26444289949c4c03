// Finding, opening and closing a GPU.
#include "runtime/cuda/gpu.h"

#include <stdlib.h>

enum { OLDEST_CAPABILITY = 75, MOST_BLOCK_ELEMENTS = 1 << 25 };
enum { BLOCKS_IN_MEMORY = 32 }; // attention with its budget holds about a dozen at once

static bool driver_start(Driver *driver, bool *may_have_gpu, Error *error)
{
    int version = 0;
    if (!driver_load(driver, may_have_gpu, error))
        return false;
    CUresult started = driver->cuInit(0);
    *may_have_gpu = started != CUDA_ERROR_NO_DEVICE && started != CUDA_ERROR_STUB_LIBRARY;
    if (!driver_check(driver, started, "cuInit", error) ||
        !driver_check(driver, driver->cuDriverGetVersion(&version), "cuDriverGetVersion", error))
        return false;
    return version / 1000 >= CUDA_VERSION / 1000 ||
           FAIL(error,
                "the NVIDIA driver is for CUDA %d.%d, and this irlens was built with CUDA %d; "
                "update the driver, or build with an older toolkit",
                version / 1000, version % 1000 / 10, CUDA_VERSION / 1000);
}

CudaCensus cuda_census(void)
{
    CudaCensus census = {0};
    Driver driver;
    Error *why = &census.why_none;
    if (!driver_start(&driver, &census.broken, why) ||
        !driver_check(&driver, driver.cuDeviceGetCount(&census.devices), "cuDeviceGetCount", why))
        return census;
    census.broken = false;
    if (census.devices == 0)
        error_set(why, "the NVIDIA driver finds no GPU");
    return census;
}

static bool identify(Gpu *gpu, int ordinal)
{
    char name[256] = "";
    int major = 0, minor = 0;
    if (!CALL(gpu, cuDeviceGet, &gpu->device, ordinal) ||
        !CALL(gpu, cuDeviceGetName, name, sizeof name - 1, gpu->device) ||
        !CALL(gpu, cuDeviceGetAttribute, &major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
              gpu->device) ||
        !CALL(gpu, cuDeviceGetAttribute, &minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
              gpu->device))
        return false;
    gpu->backend.product = arena_format(&gpu->arena, "%s, sm_%d%d", name, major, minor);
    return major * 10 + minor >= OLDEST_CAPABILITY ||
           FAIL(&gpu->status.failure, "%s is older than sm_%d, the oldest that irlens runs on",
                gpu->backend.product, OLDEST_CAPABILITY);
}

static bool load_kernels(Gpu *gpu)
{
#define X(id, name, Arguments) "irlens_" #name,
    static const char *const NAMES[] = {DEVICE_KERNELS(X)};
#undef X
    bool loaded = CALL(gpu, cuModuleLoadData, &gpu->module, KERNEL_IMAGE);
    for (int i = 0; loaded && i < DEVICE_KERNEL_COUNT; i++)
        loaded = CALL(gpu, cuModuleGetFunction, &gpu->kernels[i], gpu->module, NAMES[i]);
    return loaded;
}

// The primary context, because cuBLAS uses that one.
static bool enter_context(Gpu *gpu)
{
    return CALL(gpu, cuDevicePrimaryCtxRetain, &gpu->context, gpu->device) &&
           CALL(gpu, cuCtxSetCurrent, gpu->context) && load_kernels(gpu) &&
           CALL(gpu, cuStreamCreate, &gpu->compute, CU_STREAM_NON_BLOCKING) &&
           CALL(gpu, cuStreamCreate, &gpu->uploads, CU_STREAM_NON_BLOCKING);
}

static bool open_blas(Gpu *gpu)
{
    Error problem = {0};
    cublasHandle_t handle = NULL;
    if (!blas_load(&gpu->blas, &problem) ||
        !blas_check(gpu->blas.cublasCreate(&handle), "cublasCreate", &problem)) {
        warn(gpu->warnings, "%s multiplies matrices without cuBLAS, which is slower: %s",
             gpu->backend.name, problem.text);
        return true;
    }
    gpu->blas_handle = handle;
    return blas_check(gpu->blas.cublasSetStream(handle, gpu->compute), "cublasSetStream",
                      &gpu->status.failure);
}

static bool measure_memory(Gpu *gpu)
{
    size_t total = 0;
    if (!CALL(gpu, cuMemGetInfo, &gpu->capacity, &total))
        return false;
    size_t share = gpu->capacity / sizeof(Cell) / BLOCKS_IN_MEMORY;
    gpu->backend.block_elements = (int64_t)MIN(MAX(share, THREADS_PER_BLOCK), MOST_BLOCK_ELEMENTS);
    return true;
}

static void *allocate(const Backend *backend, size_t size)
{
    return pool_take(gpu_of(backend), size);
}

static void release(const Backend *backend, void *memory, size_t size)
{
    pool_return(gpu_of(backend), memory, size);
}

const Backend *cuda_open(int ordinal, const Backend *host, const Warnings *warnings, Error *error)
{
    Gpu *gpu = memory_resize(NULL, sizeof *gpu);
    *gpu = (Gpu){.backend = {.threads = host->threads,
                             .allocate = allocate,
                             .launch = gpu_launch,
                             .release = release,
                             .host = host,
                             .status = &gpu->status,
                             .upload = gpu_upload,
                             .download = gpu_download},
                 .warnings = warnings};
    gpu->backend.name = arena_format(&gpu->arena, "cuda:%d", ordinal);
    if (driver_start(&gpu->driver, &(bool){false}, &gpu->status.failure) &&
        identify(gpu, ordinal) && enter_context(gpu) && open_blas(gpu) && measure_memory(gpu) &&
        staging_open(gpu))
        return &gpu->backend;
    *error = gpu->status.failure;
    cuda_close(&gpu->backend);
    return NULL;
}

// It goes on after a failure, to give back all that it can.
static void leave_context(Gpu *gpu)
{
    const CUstream streams[] = {gpu->compute, gpu->uploads};
    if (gpu->uploads) {
        pool_drain(gpu);
        staging_close(gpu);
    }
    if (gpu->blas_handle)
        blas_check(gpu->blas.cublasDestroy(gpu->blas_handle), "cublasDestroy",
                   &gpu->status.failure);
    for (size_t i = 0; i < COUNT_OF(streams); i++)
        if (streams[i])
            CALL(gpu, cuStreamDestroy, streams[i]);
    if (gpu->module)
        CALL(gpu, cuModuleUnload, gpu->module);
    CALL(gpu, cuDevicePrimaryCtxRelease, gpu->device);
}

void cuda_close(const Backend *backend)
{
    Gpu *gpu = gpu_of(backend);
    bool had_failed = backend_failed(backend);
    if (gpu->context)
        leave_context(gpu);
    // Each result was waited for when it was read, and so stands.
    if (backend_failed(backend) && !had_failed)
        warn(gpu->warnings, "%s did not close cleanly: %s", backend->name,
             gpu->status.failure.text);
    arena_free(&gpu->arena);
    free(gpu);
}
