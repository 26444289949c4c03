#include "runtime/cpu/cpu.h"

#include "runtime/cpu/fast_paths.h"

#include <cblas.h>
#include <omp.h>
#include <stdlib.h>

enum { ITEMS_WORTH_A_THREAD = 64, SMALLEST_BLAS_PRODUCT = 512 };
enum { BLOCK_ELEMENTS = 1 << 22 }; // 32 MB as doubles

static void *allocate(const Backend *backend, size_t size)
{
    (void)backend;
    return malloc(size ? size : 1);
}

static void release(const Backend *backend, void *memory, size_t size)
{
    (void)backend;
    (void)size;
    free(memory);
}

static bool launch_plain(const Backend *backend, Kernel kernel, const void *args, int64_t items)
{
#pragma omp parallel for num_threads(backend->threads) if (items >= ITEMS_WORTH_A_THREAD)
    for (int64_t item = 0; item < items; item++)
        switch (kernel) {
#define X(id, name, Arguments) \
    case KERNEL_##id: kernel_##name(args, item); break;
            KERNELS(X)
#undef X
        }
    return true;
}

static bool suits_blas(const MatmulArgs *args, int64_t items)
{
    int64_t depth = args->left.shape.dims[args->left.shape.rank - 1];
    return dtype_is_float(args->left.dtype) &&
           (double)items * (double)depth >= SMALLEST_BLAS_PRODUCT;
}

static bool launch(const Backend *backend, Kernel kernel, const void *args, int64_t items)
{
    const ReduceArgs *reduce = args;
    if (kernel == KERNEL_MAP)
        cpu_map(args, items, backend->threads);
    else if (kernel == KERNEL_REDUCE && (reduce->combine == FN_ADD || reduce->combine == FN_MAX))
        cpu_reduce(args, items, backend->threads);
    else if (kernel == KERNEL_MATMUL && suits_blas(args, items))
        cpu_matmul(args, backend->threads);
    else if (kernel == KERNEL_SCORE)
        cpu_score(args, backend->threads);
    else
        launch_plain(backend, kernel, args, items);
    return true;
}

Backend cpu_backend(int threads)
{
    // Our threads each multiply their own panels, so BLAS must not start more.
    openblas_set_num_threads(1);
    return (Backend){"cpu",          threads > 0 ? threads : omp_get_num_procs(),
                     BLOCK_ELEMENTS, allocate,
                     launch,         release};
}

Backend cpu_plain_backend(int threads)
{
    Backend backend = cpu_backend(threads);
    backend.launch = launch_plain;
    return backend;
}
