// Makes one mistake that a real driver might forgive, to show that the stand-in does not:
// misuse NAME. With `nothing` it makes none.
#include "ir/base/text.h"
#include "runtime/kernels/stages.h"

#include <cublas_v2.h>
#include <cuda.h>

enum { COUNT = 4, SIZE = COUNT * sizeof(double) };

static const char *mistake;

static bool makes(const char *name)
{
    return same(mistake, name);
}

static double *as_pointer(CUdeviceptr address)
{
    return (double *)(uintptr_t)address; // NOLINT(performance-no-int-to-ptr)
}

static void copy_by_kernel(CUstream stream, const void *from, const void *to)
{
    static const uint64_t IMAGE = 0xBA55ED50;
    CUmodule module = NULL;
    CUfunction map = NULL;
    cuModuleLoadData(&module, &IMAGE);
    cuModuleGetFunction(&map, module, "irlens_map");
    MapArgs args = {{to, DTYPE_F64, {1, {COUNT}}, makes("overrun"), {1}},
                    {{from, DTYPE_F64, {1, {COUNT}}, 0, {1}}},
                    {{.function = FN_LOAD}},
                    1};
    int64_t items = COUNT;
    cuLaunchKernel(map, 1, 1, 1, makes("large-block") ? 2048 : 32, 1, 1, 0, stream,
                   (void *[]){&args, &items}, NULL);
    cuModuleUnload(module);
}

// Squares a 2 by 2 matrix.
static void square_by_blas(CUstream stream, const double *from, double *to)
{
    const double one = 1, zero = 0;
    cublasHandle_t blas = NULL;
    cublasCreate(&blas);
    cublasSetStream(blas, stream);
    cublasDgemmStridedBatched(blas, CUBLAS_OP_N, CUBLAS_OP_N, 2, 2, 2, &one, from,
                              makes("leading-dimension") ? 1 : 2, 0, from, 2, 0, &zero, to, 2, 0,
                              1);
    cublasDestroy(blas);
}

int main(int count, char **arguments)
{
    mistake = arguments[count - 1];
    CUcontext context = NULL;
    CUstream stream = NULL, other = NULL;
    CUdeviceptr a = 0, b = 0;
    double *pinned = NULL;
    cuInit(0);
    cuDevicePrimaryCtxRetain(&context, 0);
    if (!makes("no-context"))
        cuCtxSetCurrent(context);
    cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING);
    cuStreamCreate(&other, CU_STREAM_NON_BLOCKING);
    cuMemAlloc(&a, SIZE);
    cuMemAlloc(&b, SIZE);
    cuMemAllocHost((void **)&pinned, 2 * (size_t)SIZE);

    memcpy(pinned, (double[]){1, 2, 3, 4}, SIZE);
    if (!makes("fresh-memory"))
        cuMemcpyHtoDAsync(a, pinned, SIZE, makes("race") ? other : stream);
    if (makes("early-reuse"))
        pinned[0] = 0;
    if (makes("dereference"))
        *as_pointer(a) = 0;
    copy_by_kernel(stream, makes("host-pointer") ? pinned : as_pointer(a), as_pointer(b));
    square_by_blas(stream, as_pointer(b), as_pointer(a));
    cuMemcpyDtoHAsync(pinned + COUNT, a, SIZE, stream);
    double early = pinned[COUNT + 1];
    cuStreamSynchronize(stream);
    bool is_right = (makes("early-read") ? early : pinned[COUNT + 1]) == 2 * 1 + 4 * 2;

    cuMemFreeHost(pinned);
    cuMemFree(a);
    if (!makes("leak"))
        cuMemFree(b);
    cuStreamDestroy(other);
    cuStreamDestroy(stream);
    cuDevicePrimaryCtxRelease(0);
    return !is_right;
}
