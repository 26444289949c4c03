// The whole of this folder, in a build without nvcc.
#include "runtime/cuda/cuda_backend.h"

CudaCensus cuda_census(void)
{
    CudaCensus census = {0};
    error_set(&census.why_none, "this irlens was built without CUDA; build it where nvcc is");
    return census;
}

const Backend *cuda_open(int ordinal, const Backend *host, const Warnings *warnings, Error *error)
{
    (void)ordinal;
    (void)host;
    (void)warnings;
    *error = cuda_census().why_none;
    return NULL;
}

void cuda_close(const Backend *backend)
{
    (void)backend;
}
