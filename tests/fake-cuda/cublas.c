// cuBLAS: column-major, with the real one's argument checks, and queued on its stream.
#include "tests/fake-cuda/fake.h"

#include <cblas.h>
#include <cublas_v2.h>

struct cublasContext {
    CUstream stream;
};

typedef struct Operand {
    double *elements;
    int leading;
    long long stride;
} Operand;

typedef struct Gemm {
    CBLAS_TRANSPOSE order_a, order_b;
    int m, n, k, count;
    double alpha, beta;
    Operand a, b, c;
} Gemm;

cublasStatus_t cublasCreate(cublasHandle_t *handle)
{
    fake_require_context(__func__);
    if (fake_call_fails(__func__))
        return CUBLAS_STATUS_NOT_INITIALIZED;
    *handle = fake_create(RESOURCE_BLAS, sizeof **handle);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle)
{
    fake_require_context(__func__);
    return fake_destroy(RESOURCE_BLAS, handle, __func__) == CUDA_SUCCESS
               ? CUBLAS_STATUS_SUCCESS
               : CUBLAS_STATUS_INTERNAL_ERROR;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t streamId)
{
    if (fake_call_fails(__func__))
        return CUBLAS_STATUS_INTERNAL_ERROR;
    handle->stream = streamId;
    return CUBLAS_STATUS_SUCCESS;
}

static void multiply(void *payload)
{
    const Gemm *g = payload;
    for (int i = 0; i < g->count; i++)
        cblas_dgemm(CblasColMajor, g->order_a, g->order_b, g->m, g->n, g->k, g->alpha,
                    g->a.elements + i * g->a.stride, g->a.leading, g->b.elements + i * g->b.stride,
                    g->b.leading, g->beta, g->c.elements + i * g->c.stride, g->c.leading);
}

// `rows` and `columns` are as it is used, after `operation`.
static Operand resolve(CUstream stream, Operand operand, cublasOperation_t operation, int rows,
                       int columns, int count)
{
    REQUIRE(operation == CUBLAS_OP_N || operation == CUBLAS_OP_T);
    long long height = operation == CUBLAS_OP_N ? rows : columns,
              width = (long long)rows + columns - height;
    REQUIRE(operand.leading >= height && operand.stride >= 0);
    REQUIRE((uintptr_t)operand.elements % sizeof(double) == 0);
    long long extent = (count - 1) * operand.stride + (width - 1) * operand.leading + height;
    operand.elements =
        fake_resolve(stream, (uintptr_t)operand.elements, (size_t)extent * sizeof(double));
    return operand;
}

cublasStatus_t cublasDgemmStridedBatched(cublasHandle_t handle, cublasOperation_t transa,
                                         cublasOperation_t transb, int m, int n, int k,
                                         const double *alpha, const double *A, int lda,
                                         long long strideA, const double *B, int ldb,
                                         long long strideB, const double *beta, double *C, int ldc,
                                         long long strideC, int batchCount)
{
    fake_require_context(__func__);
    if (fake_call_fails(__func__))
        return CUBLAS_STATUS_EXECUTION_FAILED;
    REQUIRE(handle && m > 0 && n > 0 && k > 0 && batchCount > 0);
    REQUIRE(batchCount == 1 || strideC >= (long long)(n - 1) * ldc + m); // or results would overlap
    CUstream stream = handle->stream;
    Gemm g = {transa == CUBLAS_OP_N ? CblasNoTrans : CblasTrans,
              transb == CUBLAS_OP_N ? CblasNoTrans : CblasTrans,
              m,
              n,
              k,
              batchCount,
              *alpha * (fake_spoils(__func__) ? 1.01 : 1),
              *beta,
              resolve(stream, (Operand){(double *)A, lda, strideA}, transa, m, k, batchCount),
              resolve(stream, (Operand){(double *)B, ldb, strideB}, transb, k, n, batchCount),
              resolve(stream, (Operand){C, ldc, strideC}, CUBLAS_OP_N, m, n, batchCount)};
    fake_enqueue(stream, multiply, &g, sizeof g);
    return CUBLAS_STATUS_SUCCESS;
}
