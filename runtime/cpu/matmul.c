// Matmul by BLAS, on panels that are widened as they are needed. No whole copy of a weight exists.
#include "ir/base/arena.h"
#include "runtime/cpu/fast_paths.h"

#include <cblas.h>
#include <stdlib.h>

enum { BLOCK = 256, PANEL = BLOCK * BLOCK, LINES_AHEAD = 4, CACHE_LINE = 64 };

// A block of a matrix, kept in the order in which its source is cheaper to read.
typedef struct Panel {
    Cell cells[PANEL];
    float squares[PANEL];
    CBLAS_TRANSPOSE order;
    int leading;
    int count;
} Panel;

typedef struct Workspace {
    Panel left, right;
    float product[PANEL];
} Workspace;

typedef struct Block {
    int64_t batch, row, column;
    int rows, columns;
} Block;

typedef struct Range {
    float least; // of those that are not zero
    float greatest;
} Range;

// Each line of a panel is on another page, where the processor does not look ahead by itself.
static void prefetch(const View *view, int64_t position, int64_t count)
{
    const char *start = (const char *)view->base + dtype_size(view->dtype, position);
    for (int64_t byte = 0, size = dtype_size(view->dtype, count); byte < size; byte += CACHE_LINE)
        __builtin_prefetch(start + byte);
}

static void pack(Panel *panel, const View *view, Block block)
{
    int batch_axes = view->shape.rank - 2;
    int64_t down = view->strides[batch_axes], across = view->strides[batch_axes + 1];
    int64_t start =
        view_locate(view, batch_axes, block.batch) + block.row * down + block.column * across;
    bool by_columns = block.columns == 1 || (block.rows > 1 && llabs(down) < llabs(across));
    panel->order = by_columns ? CblasTrans : CblasNoTrans;
    panel->leading = by_columns ? block.rows : block.columns;
    panel->count = block.rows * block.columns;
    int64_t lines = by_columns ? block.columns : block.rows;
    int64_t apart = by_columns ? across : down, along = by_columns ? down : across;
    for (int64_t line = 0; line < lines; line++) {
        if (along == 1 && line + LINES_AHEAD < lines)
            prefetch(view, start + (line + LINES_AHEAD) * apart, panel->leading);
        row_load(view, start + line * apart, along, panel->leading,
                 panel->cells + line * panel->leading);
    }
}

VECTORISED static Range square_to_floats(Panel *panel)
{
    float least = INFINITY, greatest = 0;
    const Cell *cells = panel->cells;
    float *squares = panel->squares;
    int count = panel->count;
#pragma omp simd reduction(min : least) reduction(max : greatest)
    for (int i = 0; i < count; i++) {
        double wide = cells[i].f * cells[i].f;
        float square = (float)wide, nonzero = (float)(wide == 0 ? (double)INFINITY : wide);
        squares[i] = square;
        least = nonzero < least ? nonzero : least;
        greatest = square > greatest ? square : greatest;
    }
    return (Range){least, greatest};
}

static void square_in_place(Panel *panel)
{
    for (int i = 0; i < panel->count; i++)
        panel->cells[i].f *= panel->cells[i].f;
}

VECTORISED static void add_floats(Cell *out, int64_t leading, const float *product, Block block)
{
    for (int64_t i = 0; i < block.rows; i++)
        for (int64_t j = 0; j < block.columns; j++)
            out[i * leading + j].f += product[i * block.columns + j];
}

// In float32, at twice the speed, unless a term would leave its range.
static bool add_squares_in_floats(Workspace *w, Block block, int depth, Cell *out, int64_t leading)
{
    Range a = square_to_floats(&w->left), b = square_to_floats(&w->right);
    if (!(MIN(a.least, b.least) > 1e-37 && (double)a.least * b.least > 1e-37 &&
          (double)a.greatest * b.greatest < 1e35))
        return false;
    cblas_sgemm(CblasRowMajor, w->left.order, w->right.order, block.rows, block.columns, depth, 1,
                w->left.squares, w->left.leading, w->right.squares, w->right.leading, 0, w->product,
                block.columns);
    add_floats(out, leading, w->product, block);
    return true;
}

static void multiply_block(Workspace *w, const MatmulArgs *args, Block block)
{
    int m = args->left.shape.rank - 2;
    int64_t rows = args->left.shape.dims[m], depth = args->left.shape.dims[m + 1],
            columns = args->right.shape.dims[m + 1];
    Cell *out = args->output + (block.batch * rows + block.row) * columns + block.column;
    for (int64_t i = 0; i < block.rows; i++)
        memset(out + i * columns, 0, (size_t)block.columns * sizeof(Cell));

    for (int64_t k = 0; k < depth; k += BLOCK) {
        int step = (int)MIN(BLOCK, depth - k);
        pack(&w->left, &args->left, (Block){block.batch, block.row, k, block.rows, step});
        pack(&w->right, &args->right, (Block){block.batch, k, block.column, step, block.columns});
        if (args->squares && add_squares_in_floats(w, block, step, out, columns))
            continue;
        if (args->squares) {
            square_in_place(&w->left);
            square_in_place(&w->right);
        }
        // BLAS counts in 32 bits, and a single row does not use its leading dimension.
        cblas_dgemm(CblasRowMajor, w->left.order, w->right.order, block.rows, block.columns, step,
                    1, &w->left.cells->f, w->left.leading, &w->right.cells->f, w->right.leading, 1,
                    &out->f, (int)MIN(columns, INT32_MAX));
    }
}

// Equal blocks of at most BLOCK, and an even number where there are several, so threads end
// together.
static int64_t block_size(int64_t extent)
{
    int64_t count = (extent + BLOCK - 1) / BLOCK;
    count += count > 1 && count % 2;
    return MIN(BLOCK, ((extent + count - 1) / count + 15) / 16 * 16);
}

void cpu_matmul(const MatmulArgs *args, int threads)
{
    int m = args->left.shape.rank - 2;
    int64_t rows = args->left.shape.dims[m], columns = args->right.shape.dims[m + 1];
    int64_t height = columns > INT32_MAX ? 1 : block_size(rows), width = block_size(columns);
    int64_t down = (rows + height - 1) / height, across = (columns + width - 1) / width;
    int64_t blocks = shape_span(&args->left.shape, 0, m) * down * across;
#pragma omp parallel num_threads(threads) if (blocks > 1)
    {
        Workspace *workspace = memory_resize(NULL, sizeof *workspace);
#pragma omp for schedule(dynamic)
        for (int64_t i = 0; i < blocks; i++) {
            int64_t row = i / across % down * height, column = i % across * width;
            multiply_block(workspace, args,
                           (Block){i / across / down, row, column, (int)MIN(height, rows - row),
                                   (int)MIN(width, columns - column)});
        }
        free(workspace);
    }
}
