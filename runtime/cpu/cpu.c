// The host as a backend. A launch takes one of the fast paths if that suits its arguments, and
// otherwise runs the kernel's portable body for each item, on a pool of threads.
#include "runtime/cpu/cpu.h"

#include "ir/base/arena.h"
#include "ir/base/parallel.h"
#include "runtime/cpu/fast_paths.h"

#include <stdlib.h>

enum { ITEMS_WORTH_A_THREAD = 64, RUNS_PER_THREAD = 8, TERMS_WORTH_PANELS = 512 };
enum { BLOCK_ELEMENTS = 1 << 22 }; // 32 MB as doubles

static void *allocate(const Backend *backend, size_t size)
{
    (void)backend;
    void *memory = malloc(size ? size : 1);
    memory_prefer_huge_pages(memory, size);
    return memory;
}

static void release(const Backend *backend, void *memory, size_t size)
{
    (void)backend;
    (void)size;
    free(memory);
}

typedef struct Launch {
    Kernel kernel;
    const void *args;
} Launch;

static void run_items(void *context, int64_t begin, int64_t end)
{
    const Launch *launched = context;
    for (int64_t item = begin; item < end; item++)
        switch (launched->kernel) {
#define X(id, name, Arguments) \
    case KERNEL_##id: kernel_##name(launched->args, item); break;
            KERNELS(X)
#undef X
        }
}

static bool launch_plain(const Backend *backend, Kernel kernel, const void *args, int64_t items)
{
    int64_t grain = MAX(ITEMS_WORTH_A_THREAD, items / backend->threads / RUNS_PER_THREAD);
    parallel_for(backend->threads, items, grain, run_items, &(Launch){kernel, args});
    return true;
}

static bool suits_panels(const MatmulArgs *args, int64_t items)
{
    int64_t depth = args->left.shape.dims[args->left.shape.rank - 1];
    return dtype_is_float(args->left.dtype) && (double)items * (double)depth >= TERMS_WORTH_PANELS;
}

static bool launch(const Backend *backend, Kernel kernel, const void *args, int64_t items)
{
    const ReduceArgs *reduce = args;
    if (kernel == KERNEL_MAP)
        cpu_map(args, items, backend->threads);
    else if (kernel == KERNEL_REDUCE && (reduce->combine == FN_ADD || reduce->combine == FN_MAX))
        cpu_reduce(args, items, backend->threads);
    else if (kernel == KERNEL_MATMUL && suits_panels(args, items))
        return cpu_matmul(backend, args);
    else if (kernel == KERNEL_SCORE)
        cpu_score(args, backend->threads);
    else
        launch_plain(backend, kernel, args, items);
    return true;
}

Backend cpu_backend(int threads)
{
    return (Backend){"cpu",          threads > 0 ? threads : parallel_core_count(),
                     BLOCK_ELEMENTS, allocate,
                     launch,         release};
}

Backend cpu_plain_backend(int threads)
{
    Backend backend = cpu_backend(threads);
    backend.launch = launch_plain;
    return backend;
}
