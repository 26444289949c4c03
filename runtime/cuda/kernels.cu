// Each kernel body as a CUDA entry point. This is all the device code that the host cannot run.
#include "runtime/kernels/stages.h"

#define X(id, name, Arguments)                                                                 \
    static_assert(sizeof(Arguments) + sizeof(int64_t) <= 4096, "too large for a launch");      \
    extern "C" __global__ void __launch_bounds__(THREADS_PER_BLOCK, 1)                         \
        irlens_##name(const __grid_constant__ Arguments args, int64_t items)                   \
    {                                                                                          \
        int64_t step = (int64_t)gridDim.x * blockDim.x;                                        \
        for (int64_t i = (int64_t)blockIdx.x * blockDim.x + threadIdx.x; i < items; i += step) \
            kernel_##name(&args, i);                                                           \
    }
DEVICE_KERNELS(X)
