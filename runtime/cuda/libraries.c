// Loading the driver and cuBLAS with dlopen, and putting their failures into words. Neither is
// linked, so one program runs with a GPU and without.
#include "runtime/cuda/libraries.h"

#include <dlfcn.h>
#include <string.h>

#define TEXT_OF(words) #words
#define EXPANDED_TEXT_OF(words) TEXT_OF(words)

static void look_up(void *library, const char *symbol, void *pointer, Error *error)
{
    void *address = dlsym(library, symbol);
    memcpy(pointer, &address, sizeof address); // ISO C has no cast to a function pointer
    if (!address)
        error_set(error, "%s", dlerror());
}

bool driver_load(Driver *driver, bool *found, Error *error)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    *found = library != NULL;
    if (!library)
        return FAIL(error, "there is no NVIDIA driver (%s)", dlerror());
#define X(function) look_up(library, EXPANDED_TEXT_OF(function), &driver->function, error);
    DRIVER_FUNCTIONS(X)
#undef X
    return !error->failed || FAIL_AT(error, "the NVIDIA driver is too old");
}

bool blas_load(Blas *blas, Error *error)
{
    // What we call is the same in all of them.
    static const char *const NAMES[] = {("libcublas.so." EXPANDED_TEXT_OF(CUBLAS_VER_MAJOR)),
                                        "libcublas.so.13", "libcublas.so.12", "libcublas.so"};
    void *library = NULL;
    for (size_t i = 0; i < COUNT_OF(NAMES) && !library; i++)
        library = dlopen(NAMES[i], RTLD_NOW);
    if (!library)
        return FAIL(error, "%s is not on the library path", NAMES[0]);
#define X(function) look_up(library, EXPANDED_TEXT_OF(function), &blas->function, error);
    BLAS_FUNCTIONS(X)
#undef X
    return !error->failed;
}

bool driver_check(const Driver *driver, CUresult result, const char *call, Error *error)
{
    const char *name = NULL, *meaning = NULL;
    if (result == CUDA_SUCCESS)
        return true;
    if (result == CUDA_ERROR_STUB_LIBRARY) // which cannot say so itself
        return FAIL(error,
                    "the libcuda.so.1 on the library path is the toolkit's stub, and no driver");
    if (driver->cuGetErrorName(result, &name) != CUDA_SUCCESS ||
        driver->cuGetErrorString(result, &meaning) != CUDA_SUCCESS)
        return FAIL(error, "%s failed with error %d", call, (int)result);
    return FAIL(error, "%s failed: %s (%s)", call, meaning, name);
}

bool blas_check(cublasStatus_t status, const char *call, Error *error)
{
    return status == CUBLAS_STATUS_SUCCESS ||
           FAIL(error, "%s failed with status %d", call, (int)status);
}
