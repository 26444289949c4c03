// Copies between the host and the device. Uploads have a stream of their own and a ring of pinned
// slots, so the host fills one slot while the bus drains another and kernels run.
#include "ir/base/parallel.h"
#include "runtime/cuda/gpu.h"

enum { LARGEST_SLOT = 16 << 20, BYTES_PER_THREAD = 512 << 10 };
enum { PIECE_ALIGNMENT = 256 }; // as the driver aligns what it allocates

bool staging_open(Gpu *gpu)
{
    Staging *staging = &gpu->staging;
    staging->slot_size = MIN((size_t)gpu->backend.block_elements * sizeof(Cell), LARGEST_SLOT);
    void *slots = NULL;
    bool opened = CALL(gpu, cuMemAllocHost, &slots, (UPLOAD_SLOTS + 1) * staging->slot_size);
    staging->slots = opened ? slots : NULL;
    for (int i = 0; opened && i < UPLOAD_SLOTS; i++)
        opened = CALL(gpu, cuEventCreate, &staging->drained[i], CU_EVENT_DISABLE_TIMING);
    return opened;
}

void staging_close(Gpu *gpu)
{
    Staging *staging = &gpu->staging;
    for (int i = 0; i < UPLOAD_SLOTS; i++)
        if (staging->drained[i])
            CALL(gpu, cuEventDestroy, staging->drained[i]);
    if (staging->slots)
        CALL(gpu, cuMemFreeHost, staging->slots);
}

typedef struct Copy {
    char *target;
    const char *source;
} Copy;

static void copy_range(void *context, int64_t begin, int64_t end)
{
    const Copy *copy = context;
    memcpy(copy->target + begin, copy->source + begin, (size_t)(end - begin));
}

// One core cannot fault in a mapped file as fast as the bus can take it.
static void copy_with_threads(char *target, const char *source, size_t size, int threads)
{
    parallel_for(threads, (int64_t)size, BYTES_PER_THREAD, copy_range, &(Copy){target, source});
}

// Small uploads share a slot, so the host waits for the bus only once in a slot's worth of bytes.
static bool upload_piece(Gpu *gpu, CUdeviceptr target, const char *source, size_t size)
{
    Staging *staging = &gpu->staging;
    if (staging->filled + size > staging->slot_size) {
        staging->current = (staging->current + 1) % UPLOAD_SLOTS;
        staging->filled = 0;
        if (!CALL(gpu, cuEventSynchronize, staging->drained[staging->current]))
            return false;
    }
    char *place = staging->slots + (size_t)staging->current * staging->slot_size + staging->filled;
    staging->filled += (size + PIECE_ALIGNMENT - 1) / PIECE_ALIGNMENT * PIECE_ALIGNMENT;
    copy_with_threads(place, source, size, gpu->backend.threads);
    staging->unawaited = staging->drained[staging->current];
    return CALL(gpu, cuMemcpyHtoDAsync, target, place, size, gpu->uploads) &&
           CALL(gpu, cuEventRecord, staging->unawaited, gpu->uploads);
}

void *gpu_upload(const Backend *backend, const void *source, size_t size)
{
    Gpu *gpu = gpu_of(backend);
    void *memory = pool_take_idle(gpu, size);
    size_t most = gpu->staging.slot_size;
    for (size_t done = 0; memory && done < size; done += most)
        if (!upload_piece(gpu, (uintptr_t)memory + done, (const char *)source + done,
                          MIN(size - done, most))) {
            pool_return(gpu, memory, size);
            return NULL;
        }
    return memory;
}

bool gpu_await_uploads(Gpu *gpu)
{
    CUevent last = gpu->staging.unawaited;
    gpu->staging.unawaited = NULL;
    return !backend_failed(&gpu->backend) &&
           (!last || CALL(gpu, cuStreamWaitEvent, gpu->compute, last, CU_EVENT_WAIT_DEFAULT));
}

bool gpu_download(const Backend *backend, void *target, const void *source, size_t size)
{
    Gpu *gpu = gpu_of(backend);
    size_t most = gpu->staging.slot_size;
    char *slot = gpu->staging.slots + UPLOAD_SLOTS * most;
    for (size_t done = 0; done < size && !backend_failed(backend); done += most) {
        size_t piece = MIN(size - done, most);
        if (CALL(gpu, cuMemcpyDtoHAsync, slot, (uintptr_t)source + done, piece, gpu->compute) &&
            gpu_wait(gpu))
            copy_with_threads((char *)target + done, slot, piece, backend->threads);
    }
    return !backend_failed(backend);
}
