// Matmul in double, by cuBLAS or else by our own kernel. Factors are widened a block at a time, so
// no whole copy of a large weight exists.
#include "runtime/cuda/gpu.h"

#include <limits.h>
#include <stdlib.h>

// All or part of a product. The three have the same batch axes, and then two more.
typedef struct Product {
    View left, right, result;
    bool squares;
    bool accumulates;
} Product;

// A factor in a form that can be multiplied.
typedef struct Factor {
    Matrices matrices;
    size_t widened_bytes; // 0 if it is used where it lies
} Factor;

// False if its batch axes are not evenly spaced.
static bool as_matrices(const View *view, Matrices *matrices)
{
    View batch = *view;
    batch.shape.rank -= 2;
    batch = view_coalesced(batch);
    int m = view->shape.rank - 2;
    *matrices = (Matrices){(double *)view->base + view->offset,
                           shape_count(&batch.shape) > 1 ? batch.strides[0] : 0, view->strides[m],
                           view->strides[m + 1]};
    return batch.shape.rank == 1 && matrices->next >= 0;
}

static bool lines_are_apart(int64_t along, int64_t apart, int64_t length)
{
    return along == 1 && apart >= length && apart <= INT_MAX;
}

static bool is_row_major(const Matrices *m, int64_t columns)
{
    return lines_are_apart(m->across, m->down, columns);
}

// A map whose items run along the source's memory, unless the result must be row-major.
static bool widen(Gpu *gpu, View source, bool squares, bool may_transpose, Factor *factor)
{
    int m = source.shape.rank - 2;
    bool transposes = may_transpose && llabs(source.strides[m]) < llabs(source.strides[m + 1]);
    if (transposes)
        source = view_with_axes_swapped(source, m, m + 1);
    int64_t count = shape_count(&source.shape);
    factor->widened_bytes = (size_t)count * sizeof(Cell);
    MapArgs map = {
        view_packed(pool_take(gpu, factor->widened_bytes), DTYPE_F64, &(Shape){1, {count}}),
        {view_coalesced(source)},
        {{.function = FN_LOAD}, {.function = FN_MUL, .slot = 1}},
        squares ? 2 : 1};
    int64_t lines = source.shape.dims[m], length = source.shape.dims[m + 1];
    factor->matrices = (Matrices){(double *)map.output.base, lines * length,
                                  transposes ? 1 : length, transposes ? length : 1};
    return map.output.base && gpu_map(gpu, &map, count);
}

static bool prepare(Gpu *gpu, const View *view, bool squares, bool may_transpose, Factor *factor)
{
    const Matrices *m = &factor->matrices;
    const int64_t *size = view->shape.dims + view->shape.rank - 2;
    bool is_usable = view->dtype == DTYPE_F64 && !squares && as_matrices(view, &factor->matrices) &&
                     (is_row_major(m, size[1]) ||
                      (may_transpose && lines_are_apart(m->down, m->across, size[0])));
    return is_usable || widen(gpu, *view, squares, may_transpose, factor);
}

static void release(Gpu *gpu, const Factor *factor)
{
    if (factor->widened_bytes)
        pool_return(gpu, factor->matrices.elements, factor->widened_bytes);
}

// cuBLAS is column-major, and so sees each row-major matrix as its transpose: Cᵀ = Bᵀ·Aᵀ.
static bool gemm_by_blas(Gpu *gpu, const GemmArgs *g)
{
    const Matrices *a = &g->left, *b = &g->right, *c = &g->product;
    bool a_by_rows = is_row_major(a, g->depth), b_by_rows = is_row_major(b, g->columns);
    const double alpha = 1, beta = g->accumulates;
    return gpu_await_uploads(gpu) &&
           blas_check(gpu->blas.cublasDgemmStridedBatched(
                          gpu->blas_handle, b_by_rows ? CUBLAS_OP_N : CUBLAS_OP_T,
                          a_by_rows ? CUBLAS_OP_N : CUBLAS_OP_T, (int)g->columns, (int)g->rows,
                          (int)g->depth, &alpha, b->elements,
                          (int)(b_by_rows ? b->down : b->across), b->next, a->elements,
                          (int)(a_by_rows ? a->down : a->across), a->next, &beta, c->elements,
                          (int)c->down, c->next, (int)g->count),
                      "cublasDgemmStridedBatched", &gpu->status.failure);
}

static bool gemm_by_kernel(Gpu *gpu, const GemmArgs *g)
{
    return gpu_run(gpu, DEVICE_GEMM, g,
                   g->count * ((g->rows + GEMM_ROWS - 1) / GEMM_ROWS) * g->columns);
}

static bool multiply_block(Gpu *gpu, const Product *p)
{
    int m = p->left.shape.rank - 2;
    Factor left = {0}, right = {0};
    bool done = prepare(gpu, &p->left, p->squares, true, &left) &&
                prepare(gpu, &p->right, p->squares, gpu->blas_handle != NULL, &right);
    GemmArgs g = {left.matrices,
                  right.matrices,
                  .count = shape_span(&p->left.shape, 0, m),
                  .rows = p->left.shape.dims[m],
                  .depth = p->left.shape.dims[m + 1],
                  .columns = p->right.shape.dims[m + 1],
                  .accumulates = p->accumulates};
    as_matrices(&p->result, &g.product);
    done = done && (gpu->blas_handle ? gemm_by_blas : gemm_by_kernel)(gpu, &g);
    release(gpu, &right);
    release(gpu, &left);
    return done;
}

static void halve(View *first, View *second, int axis)
{
    int64_t half = first->shape.dims[axis] / 2;
    first->shape.dims[axis] = half;
    second->shape.dims[axis] -= half;
    second->offset += half * second->strides[axis];
}

// The outermost batch axis goes first, which keeps the result's batch evenly spaced. After that
// it is the longer side of the larger factor.
static void split(Product *first, Product *second)
{
    const Shape left = first->left.shape, right = first->right.shape;
    int m = left.rank - 2, batch_axis = 0;
    while (batch_axis < m && left.dims[batch_axis] == 1)
        batch_axis++;
    int64_t rows = left.dims[m], depth = left.dims[m + 1], columns = right.dims[m + 1];
    if (batch_axis < m) {
        halve(&first->left, &second->left, batch_axis);
        halve(&first->right, &second->right, batch_axis);
        halve(&first->result, &second->result, batch_axis);
    } else if (depth > MAX(rows, columns)) {
        halve(&first->left, &second->left, m + 1);
        halve(&first->right, &second->right, m);
        second->accumulates = true;
    } else if (rows > columns) {
        halve(&first->left, &second->left, m);
        halve(&first->result, &second->result, m);
    } else {
        halve(&first->right, &second->right, m + 1);
        halve(&first->result, &second->result, m + 1);
    }
}

static bool multiply(Gpu *gpu, Product p)
{
    if (MAX(shape_count(&p.left.shape), shape_count(&p.right.shape)) <= gpu->backend.block_elements)
        return multiply_block(gpu, &p);
    Product rest = p;
    split(&p, &rest);
    return multiply(gpu, p) && multiply(gpu, rest);
}

bool gpu_matmul(Gpu *gpu, const MatmulArgs *args, int64_t items)
{
    Shape shape = args->left.shape;
    int last = shape.rank - 1;
    shape.dims[last] = args->right.shape.dims[last];
    if (!dtype_is_float(args->left.dtype) || args->left.shape.dims[last] == 0 ||
        shape.dims[last] > INT_MAX)
        return gpu_run(gpu, DEVICE_MATMUL, args, items);
    return multiply(gpu, (Product){args->left, args->right,
                                   view_packed(args->output, DTYPE_F64, &shape), args->squares});
}
