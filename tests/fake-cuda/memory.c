// Device memory. Its addresses are in no process's map, so the host faults if it follows one. The
// bytes start as poison, and lie between guards.
#include "tests/fake-cuda/fake.h"

#include <sanitizer/asan_interface.h>
#include <stdlib.h>
#include <string.h>

enum { OFFSET_BITS = 35, MAX_BLOCKS = 1 << 19, GUARD = 256, GUARD_BYTE = 0xA5 };
enum { POISON = 0xFF }; // NaN as a double, and -1 as an index

static const CUdeviceptr FIRST_ADDRESS = 1ULL << 54;

typedef struct Block {
    size_t size;
    Clock touched;
    _Alignas(max_align_t) unsigned char guarded[];
} Block;

typedef struct Copy {
    void *target;
    const void *source;
    size_t size;
} Copy;

static Block *blocks[MAX_BLOCKS]; // an address is never used twice
static size_t block_count, bytes_used;
static Block *pinned;

static size_t capacity(void)
{
    return (size_t)fake_setting("FAKE_CUDA_MEMORY", 1LL << OFFSET_BITS);
}

static Block **block_at(CUdeviceptr address, size_t *offset)
{
    CUdeviceptr place = (address - FIRST_ADDRESS) >> OFFSET_BITS;
    if (place >= block_count || !blocks[place])
        fake_misuse("%#llx is not in device memory, or has been freed", address);
    *offset = address & ((1ULL << OFFSET_BITS) - 1);
    return &blocks[place];
}

void *fake_resolve(CUstream stream, CUdeviceptr address, size_t size)
{
    size_t offset = 0;
    Block *block = *block_at(address, &offset);
    REQUIRE(offset + size <= block->size);
    fake_touch(stream, &block->touched);
    return block->guarded + GUARD + offset;
}

CUresult cuMemGetInfo(size_t *free, size_t *total)
{
    ENTER();
    *total = capacity();
    *free = capacity() - bytes_used;
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *dptr, size_t bytesize)
{
    ENTER();
    REQUIRE(bytesize > 0 && block_count < MAX_BLOCKS);
    if (bytesize > capacity() - bytes_used)
        return CUDA_ERROR_OUT_OF_MEMORY;
    Block *block = fake_create(RESOURCE_MEMORY, sizeof *block + GUARD + bytesize + GUARD);
    block->size = bytesize;
    memset(block->guarded + GUARD, POISON, bytesize);
    for (size_t start = 0; start <= GUARD + bytesize; start += GUARD + bytesize) {
        memset(block->guarded + start, GUARD_BYTE, GUARD);
        ASAN_POISON_MEMORY_REGION(block->guarded + start, GUARD); // so that reads show too
    }
    bytes_used += bytesize;
    *dptr = FIRST_ADDRESS + (block_count << OFFSET_BITS);
    blocks[block_count++] = block;
    return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr dptr)
{
    fake_require_context(__func__);
    size_t offset = 0;
    Block **entry = block_at(dptr, &offset), *block = *entry;
    REQUIRE(offset == 0);
    fake_require_idle(&block->touched);
    ASAN_UNPOISON_MEMORY_REGION(block->guarded, GUARD + block->size + GUARD);
    for (size_t i = 0; i < GUARD; i++)
        if (block->guarded[i] != GUARD_BYTE ||
            block->guarded[GUARD + block->size + i] != GUARD_BYTE)
            fake_misuse("something wrote outside a block of %zu bytes", block->size);
    bytes_used -= block->size;
    *entry = NULL;
    return fake_destroy(RESOURCE_MEMORY, block, __func__);
}

CUresult cuMemAllocHost(void **pp, size_t bytesize)
{
    ENTER();
    REQUIRE(!pinned && bytesize > 0);
    pinned = fake_create(RESOURCE_PINNED, sizeof *pinned + bytesize);
    pinned->size = bytesize;
    *pp = pinned->guarded;
    return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void *p)
{
    fake_require_context(__func__);
    Block *block = pinned;
    REQUIRE(block && p == block->guarded);
    pinned = NULL;
    return fake_destroy(RESOURCE_PINNED, block, __func__);
}

// With any other host memory, a real copy would not be asynchronous.
static bool is_pinned(const void *start, size_t size)
{
    return pinned && (uintptr_t)start >= (uintptr_t)pinned->guarded &&
           (uintptr_t)start + size <= (uintptr_t)pinned->guarded + pinned->size;
}

static void copy(void *payload)
{
    const Copy *c = payload;
    memcpy(c->target, c->source, c->size);
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr dstDevice, const void *srcHost, size_t ByteCount,
                           CUstream hStream)
{
    ENTER();
    fake_note(" %zu", ByteCount);
    REQUIRE(is_pinned(srcHost, ByteCount));
    Copy upload = {fake_resolve(hStream, dstDevice, ByteCount), srcHost, ByteCount};
    fake_enqueue(hStream, copy, &upload, sizeof upload);
    return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoHAsync(void *dstHost, CUdeviceptr srcDevice, size_t ByteCount, CUstream hStream)
{
    ENTER();
    fake_note(" %zu", ByteCount);
    REQUIRE(is_pinned(dstHost, ByteCount));
    Copy download = {dstHost, fake_resolve(hStream, srcDevice, ByteCount), ByteCount};
    memset(dstHost, POISON, ByteCount);
    fake_enqueue(hStream, copy, &download, sizeof download);
    return CUDA_SUCCESS;
}
