// Modules and launches. A launch runs the kernel's own body, with its work-items shuffled.
#include "ir/base/text.h"
#include "runtime/kernels/stages.h"
#include "tests/fake-cuda/fake.h"

enum { MAX_POINTERS = MAX_MAP_INPUTS + 1 };

static const uint32_t FATBIN_MAGIC = 0xBA55ED50;

// Where each kernel's arguments hold pointers, as offsets from 1.
#define AT(Arguments, member) (offsetof(Arguments, member) + 1)
#define MAP_INPUT(i) AT(MapArgs, inputs[i].base)
#define ROW_POINTERS AT(RowArgs, input.base), AT(RowArgs, output)
#define SCATTER_POINTERS                                                                        \
    AT(ScatterArgs, target.base), AT(ScatterArgs, indices.base), AT(ScatterArgs, updates.base), \
        AT(ScatterArgs, axis.fault)
static const size_t POINTERS[DEVICE_KERNEL_COUNT][MAX_POINTERS] = {
    [DEVICE_MAP] = {AT(MapArgs, output.base), MAP_INPUT(0), MAP_INPUT(1), MAP_INPUT(2),
                    MAP_INPUT(3), MAP_INPUT(4), MAP_INPUT(5), MAP_INPUT(6), MAP_INPUT(7),
                    MAP_INPUT(8), MAP_INPUT(9)},
    [DEVICE_REDUCE] = {ROW_POINTERS},
    [DEVICE_SCAN] = {ROW_POINTERS, AT(ScanArgs, carried)},
    [DEVICE_MERGE_RUNS] = {ROW_POINTERS, AT(MergeRunsArgs, runs)},
    [DEVICE_MATMUL] = {AT(MatmulArgs, left.base), AT(MatmulArgs, right.base),
                       AT(MatmulArgs, output)},
    [DEVICE_GEMM] = {AT(GemmArgs, left.elements), AT(GemmArgs, right.elements),
                     AT(GemmArgs, product.elements)},
    [DEVICE_GROUPED_SQUARES] = {AT(GroupedArgs, weights), AT(GroupedArgs, keys),
                                AT(GroupedArgs, order), AT(GroupedArgs, values),
                                AT(GroupedArgs, output)},
    [DEVICE_GATHER] = {AT(GatherArgs, source.base), AT(GatherArgs, indices.base),
                       AT(GatherArgs, axis.fault), AT(GatherArgs, output)},
    [DEVICE_SCATTER] = {SCATTER_POINTERS},
    [DEVICE_SCATTER_SORTED] = {SCATTER_POINTERS, AT(SortedScatterArgs, order)},
    [DEVICE_SCORE] = {AT(ScoreArgs, exact.base), AT(ScoreArgs, variance.base),
                      AT(ScoreArgs, captured.base), AT(ScoreArgs, scores)},
    [DEVICE_MERGE_SCORES] = {AT(MergeScoresArgs, parts), AT(MergeScoresArgs, scores)},
};

struct CUfunc_st {
    const char *name;
    size_t size; // of its first parameter
};

#define X(id, name, Arguments) {"irlens_" #name, sizeof(Arguments)},
static struct CUfunc_st FUNCTIONS[] = {DEVICE_KERNELS(X)};
#undef X

typedef struct Launch {
    DeviceKernel kernel;
    int64_t items;
    bool spoilt;
    union {
#define X(id, name, Arguments) Arguments name;
        DEVICE_KERNELS(X)
#undef X
    } args;
} Launch;

static CUmodule loaded;

CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
    ENTER();
    REQUIRE(!loaded && (uintptr_t)image % 8 == 0 && *(const uint32_t *)image == FATBIN_MAGIC);
    *module = loaded = fake_create(RESOURCE_MODULE, 1);
    return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule hmod)
{
    fake_require_context(__func__);
    REQUIRE(hmod == loaded);
    loaded = NULL;
    return fake_destroy(RESOURCE_MODULE, hmod, __func__);
}

CUresult cuModuleGetFunction(CUfunction *hfunc, CUmodule hmod, const char *name)
{
    ENTER();
    REQUIRE(hmod && hmod == loaded);
    for (*hfunc = FUNCTIONS; *hfunc < FUNCTIONS + DEVICE_KERNEL_COUNT; ++*hfunc)
        if (same((*hfunc)->name, name))
            return CUDA_SUCCESS;
    return CUDA_ERROR_NOT_FOUND;
}

// A step of about 0.618 of the way round that visits every item once.
static int64_t shuffling_step(int64_t items)
{
    for (int64_t step = (int64_t)((double)items * 0.618) + 1;; step++) {
        int64_t divisor = items;
        for (int64_t rest = step, next = 0; rest; divisor = rest, rest = next)
            next = divisor % rest;
        if (divisor == 1)
            return step;
    }
}

static void run(void *payload)
{
    const Launch *launch = payload;
    int64_t step = shuffling_step(launch->items), item = 0;
    // A spoilt launch does half its work. The places that a sort leaves must still be in range.
    if (launch->spoilt && launch->kernel == DEVICE_MERGE_RUNS)
        memset(launch->args.merge_runs.rows.output, 0, (size_t)launch->items * sizeof(Cell));
    for (int64_t left = launch->spoilt ? launch->items / 2 : launch->items; left > 0; left--) {
        item = (item + step) % launch->items;
        switch (launch->kernel) {
#define X(id, name, Arguments) \
    case DEVICE_##id: kernel_##name(&launch->args.name, item); break;
            DEVICE_KERNELS(X)
#undef X
        case DEVICE_KERNEL_COUNT: break;
        }
    }
}

static void resolve_pointers(Launch *launch, CUstream stream)
{
    const size_t *places = POINTERS[launch->kernel];
    for (int i = 0; i < MAX_POINTERS && places[i]; i++) {
        char *member = (char *)&launch->args + places[i] - 1;
        CUdeviceptr address = 0;
        memcpy(&address, member, sizeof address);
        REQUIRE(address % sizeof(Cell) == 0); // a device faults on a misaligned load
        void *real = address ? fake_resolve(stream, address, 0) : NULL;
        memcpy(member, &real, sizeof real);
    }
}

CUresult cuLaunchKernel(CUfunction f, unsigned gridDimX, unsigned gridDimY, unsigned gridDimZ,
                        unsigned blockDimX, unsigned blockDimY, unsigned blockDimZ,
                        unsigned sharedMemBytes, CUstream hStream, void **kernelParams,
                        void **extra)
{
    ENTER();
    REQUIRE(loaded && f >= FUNCTIONS && f < FUNCTIONS + DEVICE_KERNEL_COUNT && kernelParams &&
            !extra);
    // The entry points use only x, and were compiled for at most THREADS_PER_BLOCK.
    REQUIRE(gridDimX >= 1 && gridDimX <= INT32_MAX && gridDimY == 1 && gridDimZ == 1);
    REQUIRE(blockDimX >= 1 && blockDimX <= THREADS_PER_BLOCK);
    REQUIRE(blockDimY == 1 && blockDimZ == 1 && sharedMemBytes == 0);

    Launch launch = {(DeviceKernel)(f - FUNCTIONS), *(const int64_t *)kernelParams[1],
                     fake_spoils(f->name)};
    fake_note(" %s %zu %zu", f->name, f->size, sizeof launch.items);
    REQUIRE(launch.items > 0);
    memcpy(&launch.args, kernelParams[0], f->size);
    resolve_pointers(&launch, hStream);
    fake_enqueue(hStream, run, &launch, sizeof launch);
    return CUDA_SUCCESS;
}
