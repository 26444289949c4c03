// Each primitive as a CUDA entry point. Nothing launches these yet: the tests compile them, which
// keeps the bodies within what a device can run.
#include "runtime/kernels/kernels.h"

#define X(id, name, Arguments)                                                                 \
    static_assert(sizeof(Arguments) + sizeof(int64_t) <= 4096, "too large for a launch");      \
    extern "C" __global__ void irlens_##name(const __grid_constant__ Arguments args,           \
                                             int64_t items)                                    \
    {                                                                                          \
        int64_t step = (int64_t)gridDim.x * blockDim.x;                                        \
        for (int64_t i = (int64_t)blockIdx.x * blockDim.x + threadIdx.x; i < items; i += step) \
            kernel_##name(&args, i);                                                           \
    }
KERNELS(X)
