// The functions that we call in NVIDIA's libraries. The headers turn a name into its versioned
// symbol, such as cuMemAlloc_v2, and so give each pointer its type and its name alike.
#pragma once

#include "ir/base/error.h"

#include <cublas_v2.h>
#include <cuda.h>

#define DRIVER_FUNCTIONS(X)      \
    X(cuGetErrorName)            \
    X(cuGetErrorString)          \
    X(cuDriverGetVersion)        \
    X(cuInit)                    \
    X(cuDeviceGetCount)          \
    X(cuDeviceGet)               \
    X(cuDeviceGetName)           \
    X(cuDeviceGetAttribute)      \
    X(cuDevicePrimaryCtxRetain)  \
    X(cuDevicePrimaryCtxRelease) \
    X(cuCtxSetCurrent)           \
    X(cuModuleLoadData)          \
    X(cuModuleGetFunction)       \
    X(cuModuleUnload)            \
    X(cuLaunchKernel)            \
    X(cuMemGetInfo)              \
    X(cuMemAlloc)                \
    X(cuMemFree)                 \
    X(cuMemAllocHost)            \
    X(cuMemFreeHost)             \
    X(cuMemcpyHtoDAsync)         \
    X(cuMemcpyDtoHAsync)         \
    X(cuStreamCreate)            \
    X(cuStreamWaitEvent)         \
    X(cuStreamSynchronize)       \
    X(cuStreamDestroy)           \
    X(cuEventCreate)             \
    X(cuEventRecord)             \
    X(cuEventSynchronize)        \
    X(cuEventDestroy)

#define BLAS_FUNCTIONS(X)        \
    X(cublasCreate)              \
    X(cublasSetStream)           \
    X(cublasDgemmStridedBatched) \
    X(cublasDestroy)

#define X(function) __typeof__(function) *function;
typedef struct Driver {
    DRIVER_FUNCTIONS(X)
} Driver;

typedef struct Blas {
    BLAS_FUNCTIONS(X)
} Blas;
#undef X

// A library is never unloaded, as it has threads of its own.
// `*found` says whether there is a driver at all.
bool driver_load(Driver *driver, bool *found, Error *error);
bool blas_load(Blas *blas, Error *error);

// Whether `result` is success. If not, the error names the call and the driver's reason.
bool driver_check(const Driver *driver, CUresult result, const char *call, Error *error);
bool blas_check(cublasStatus_t status, const char *call, Error *error);
