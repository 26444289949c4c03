// Devices, and their primary context. Only one may be held at a time.
#include "tests/fake-cuda/fake.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_DEVICES = 8 };

struct CUctx_st {
    CUdevice device;
};

static int capabilities[MAX_DEVICES], device_count;
static CUcontext primary;
// LeakSanitizer sometimes crashes on the usual model, in a library that was loaded at run time.
static _Thread_local CUcontext current __attribute__((tls_model("initial-exec")));

CUresult cuInit(unsigned Flags)
{
    REQUIRE(Flags == 0);
    if (fake_call_fails(__func__))
        return CUDA_ERROR_UNKNOWN;
    const char *list = getenv("FAKE_CUDA_DEVICES");
    char *rest = (char *)(list ? list : "90");
    for (device_count = 0; *rest && device_count < MAX_DEVICES; rest += *rest == ',')
        capabilities[device_count++] = (int)strtol(rest, &rest, 10);
    return device_count ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

static CUresult answer(const char *call, CUdevice device, int *result, int value)
{
    if (device < 0 || device >= device_count)
        fake_misuse("%s comes before cuInit, or names no device", call);
    if (fake_call_fails(call))
        return CUDA_ERROR_UNKNOWN;
    *result = value;
    return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *driverVersion)
{
    return answer(__func__, 0, driverVersion, (int)fake_setting("FAKE_CUDA_VERSION", CUDA_VERSION));
}

CUresult cuDeviceGetCount(int *count)
{
    return answer(__func__, 0, count, device_count);
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    return answer(__func__, ordinal, device, ordinal);
}

CUresult cuDeviceGetName(char *name, int len, CUdevice dev)
{
    snprintf(name, (size_t)len, "stand-in, not a GPU");
    return answer(__func__, dev, &(int){0}, 0);
}

CUresult cuDeviceGetAttribute(int *pi, CUdevice_attribute attrib, CUdevice dev)
{
    bool is_major = attrib == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR;
    REQUIRE(is_major || attrib == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
    REQUIRE(dev >= 0 && dev < device_count);
    return answer(__func__, dev, pi, is_major ? capabilities[dev] / 10 : capabilities[dev] % 10);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *pctx, CUdevice dev)
{
    REQUIRE(!primary);
    if (answer(__func__, dev, &(int){0}, 0) != CUDA_SUCCESS)
        return CUDA_ERROR_UNKNOWN;
    *pctx = primary = fake_create(RESOURCE_CONTEXT, sizeof *primary);
    primary->device = dev;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice dev)
{
    REQUIRE(primary && primary->device == dev);
    CUcontext released = primary;
    primary = current = NULL;
    return fake_destroy(RESOURCE_CONTEXT, released, __func__);
}

CUresult cuCtxSetCurrent(CUcontext ctx)
{
    REQUIRE(ctx == primary);
    if (fake_call_fails(__func__))
        return CUDA_ERROR_UNKNOWN;
    current = ctx;
    return CUDA_SUCCESS;
}

void fake_require_context(const char *call)
{
    if (!current)
        fake_misuse("%s has no current context on this thread", call);
}
