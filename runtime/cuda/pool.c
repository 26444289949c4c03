// Device memory. The driver's allocator is slow and waits for the device, so blocks are reused.
#include "runtime/cuda/gpu.h"

enum { SMALLEST_BLOCK = 512, SIZES_PER_DOUBLING = 4, BUSY_SHARE = 16 };

static size_t block_size(size_t size)
{
#ifdef __SANITIZE_ADDRESS__
    return MAX(size, 1); // so that the sanitizer sees each overrun in the stand-in driver
#else
    size_t step = SMALLEST_BLOCK;
    while (step * 2 * SIZES_PER_DOUBLING <= size)
        step *= 2;
    return (MAX(size, 1) + step - 1) / step * step;
#endif
}

static void *as_pointer(CUdeviceptr address)
{
    return (void *)(uintptr_t)address; // NOLINT(performance-no-int-to-ptr): only kernels follow it
}

static void *take_spare(Pool *pool, size_t size, bool must_be_idle)
{
    for (size_t i = pool->spares.count; i-- > 0;) {
        SpareBlock *spare = &pool->spares.items[i], block = *spare;
        bool is_busy = block.waits == pool->waits;
        if (block.size != size || (must_be_idle && is_busy))
            continue;
        memmove(spare, spare + 1, (--pool->spares.count - i) * sizeof *spare);
        pool->busy_bytes -= is_busy ? size : 0;
        return as_pointer(block.address);
    }
    return NULL;
}

static void *take_fresh(Gpu *gpu, size_t size)
{
    CUdeviceptr address = 0;
    CUresult result = gpu->driver.cuMemAlloc(&address, size);
    if (result == CUDA_ERROR_OUT_OF_MEMORY && gpu->pool.spares.count) {
        pool_drain(gpu);
        return backend_failed(&gpu->backend) ? NULL : take_fresh(gpu, size);
    }
    return result != CUDA_ERROR_OUT_OF_MEMORY &&
                   driver_check(&gpu->driver, result, "cuMemAlloc", &gpu->status.failure)
               ? as_pointer(address)
               : NULL;
}

static void *take(Gpu *gpu, size_t size, bool must_be_idle)
{
    if (backend_failed(&gpu->backend))
        return NULL;
    void *spare = take_spare(&gpu->pool, block_size(size), must_be_idle);
    return spare ? spare : take_fresh(gpu, block_size(size));
}

void *pool_take(Gpu *gpu, size_t size)
{
    return take(gpu, size, false);
}

void *pool_take_idle(Gpu *gpu, size_t size)
{
    // Otherwise a run that reads nothing back would take new memory for every weight.
    if (gpu->pool.busy_bytes > gpu->capacity / BUSY_SHARE)
        gpu_wait(gpu);
    return take(gpu, size, true);
}

void pool_return(Gpu *gpu, void *memory, size_t size)
{
    Pool *pool = &gpu->pool;
    if (!memory)
        return;
    PUSH(&gpu->arena, pool->spares,
         ((SpareBlock){(uintptr_t)memory, block_size(size), pool->waits}));
    pool->busy_bytes += block_size(size);
}

bool gpu_wait(Gpu *gpu)
{
    gpu->pool.waits++;
    gpu->pool.busy_bytes = 0;
    return CALL(gpu, cuStreamSynchronize, gpu->compute);
}

void pool_drain(Gpu *gpu)
{
    CALL(gpu, cuStreamSynchronize, gpu->uploads);
    gpu_wait(gpu);
    EACH (spare, gpu->pool.spares)
        CALL(gpu, cuMemFree, spare->address);
    gpu->pool.spares.count = 0;
}
