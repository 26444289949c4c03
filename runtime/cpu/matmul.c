// Matmul on panels that are widened as they are needed. No whole copy of a weight exists.
#include "ir/base/arena.h"
#include "ir/base/parallel.h"
#include "runtime/cpu/fast_paths.h"
#include "runtime/cpu/panels.h"

#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>

enum { CACHE_LINE = 64, BAND = 8, LINES_AHEAD = 8 };
enum { SLAB_BYTES = 32 << 20, TERMS_WORTH_A_THREAD = 1 << 18 };

typedef struct Workspace {
    alignas(CACHE_LINE) Cell left[PANEL_ROWS * LEFT_STRIDE], right[PANEL_DEPTH * RIGHT_STRIDE];
    alignas(CACHE_LINE) float left_squares[PANEL_ROWS * LEFT_STRIDE];
    alignas(CACHE_LINE) float right_squares[PANEL_DEPTH * RIGHT_STRIDE];
    alignas(CACHE_LINE) double sums[PANEL_ROWS * RIGHT_STRIDE];
} Workspace;

typedef struct Block {
    int64_t batch, row, column;
    int rows, columns;
} Block;

// A block of a factor, with zeros up to the end of its last patch.
typedef struct Panel {
    Cell *cells;
    float *squares;
    int64_t stride, rows, columns;
} Panel;

typedef struct Range {
    float least; // of those that are not zero
    float greatest;
} Range;

static int64_t round_up(int64_t count, int64_t unit)
{
    return (count + unit - 1) / unit * unit;
}

// Each line of a block is on another page, where the processor does not look ahead by itself.
static void load_line(const View *view, int64_t position, int64_t along, int64_t apart,
                      int64_t count, Cell *cells)
{
    uintptr_t ahead = (uintptr_t)view->base +
                      (uintptr_t)((position + LINES_AHEAD * apart) * dtype_size(view->dtype, 1));
    for (int64_t byte = 0, size = along == 1 ? dtype_size(view->dtype, count) : 0; byte < size;
         byte += CACHE_LINE)
        __builtin_prefetch((const char *)ahead + byte); // NOLINT: it may lie past the end
    row_load(view, position, along, count, cells);
}

WIDELY_VECTORISED static void transpose_band(Cell *restrict target, int64_t stride,
                                             const Cell *restrict band, int64_t rows)
{
    for (int64_t i = 0; i < rows; i++)
        for (int64_t j = 0; j < BAND; j++)
            target[i * stride + j].u = band[j * PANEL_ROWS + i].u;
}

static bool lies_by_columns(const View *matrices)
{
    int last = matrices->shape.rank - 1;
    return llabs(matrices->strides[last - 1]) < llabs(matrices->strides[last]);
}

static void pack(Panel panel, const View *view, Block block)
{
    int batch_axes = view->shape.rank - 2;
    int64_t down = view->strides[batch_axes], across = view->strides[batch_axes + 1];
    int64_t start =
        view_locate(view, batch_axes, block.batch) + block.row * down + block.column * across;
    int64_t in_bands = lies_by_columns(view) ? block.columns / BAND * BAND : 0;
    for (int64_t column = 0; column < in_bands; column += BAND) {
        Cell band[BAND * PANEL_ROWS];
        for (int64_t j = 0; j < BAND; j++)
            load_line(view, start + (column + j) * across, down, across, block.rows,
                      band + j * PANEL_ROWS);
        transpose_band(panel.cells + column, panel.stride, band, block.rows);
    }
    for (int64_t row = 0; row < panel.rows; row++) {
        Cell *line = panel.cells + row * panel.stride;
        int64_t filled = row < block.rows ? block.columns : 0;
        if (filled > in_bands)
            load_line(view, start + row * down + in_bands * across, across, down, filled - in_bands,
                      line + in_bands);
        if (filled < panel.columns)
            memset(line + filled, 0, (size_t)(panel.columns - filled) * sizeof(Cell));
    }
}

// The bits of floats that are not negative are in their order, and compare faster.
WIDELY_VECTORISED static Range square_to_floats(Panel panel)
{
    uint32_t least = UINT32_MAX, greatest = 0;
    for (int64_t row = 0; row < panel.rows; row++) {
        const Cell *cells = panel.cells + row * panel.stride;
        float *squares = panel.squares + row * panel.stride;
#pragma omp simd reduction(min : least) reduction(max : greatest)
        for (int64_t i = 0; i < panel.columns; i++) {
            squares[i] = (float)(cells[i].f * cells[i].f);
            uint32_t bits;
            memcpy(&bits, &squares[i], sizeof bits);
            uint32_t nonzero = cells[i].f == 0 ? UINT32_MAX : bits;
            least = MIN(least, nonzero);
            greatest = MAX(greatest, bits);
        }
    }
    return (Range){least == UINT32_MAX ? 1 : float_from_bits(least), float_from_bits(greatest)};
}

static void square_in_place(Panel panel)
{
    for (int64_t row = 0; row < panel.rows; row++)
        for (Cell *cell = panel.cells + row * panel.stride, *end = cell + panel.columns; cell < end;
             cell++)
            cell->f *= cell->f;
}

// In float32, at twice the speed, unless a term would leave its range.
static void add_squares(const PanelLoops *loops, Panel left, Panel right, double *sums,
                        PanelSize extent)
{
    Range a = square_to_floats(left), b = square_to_floats(right);
    if (MIN(a.least, b.least) > 1e-37 && (double)a.least * b.least > 1e-37 &&
        (double)a.greatest * b.greatest < 1e35) {
        loops->of_floats(left.squares, right.squares, sums, extent);
        return;
    }
    square_in_place(left);
    square_in_place(right);
    loops->of_doubles(&left.cells->f, &right.cells->f, sums, extent);
}

// One part of the depth of a product, in blocks of its result.
typedef struct Slab {
    const Backend *backend;
    MatmulArgs args;
    const PanelLoops *loops;
    int64_t rows, depth, columns;
    int64_t height, width, down, across; // of a block, and how many there are
    int64_t first, end;                  // along the depth
    atomic_bool lacks_memory;
} Slab;

static void note_read(const Slab *slab, int64_t batch, int64_t column, int64_t columns)
{
    const View *right = &slab->args.right;
    int m = right->shape.rank - 2;
    view_note_read(&(View){right->base,
                           right->dtype,
                           {2, {slab->end - slab->first, columns}},
                           view_locate(right, m, batch) + slab->first * right->strides[m] +
                               column * right->strides[m + 1],
                           {right->strides[m], right->strides[m + 1]}});
}

static void multiply_block(Workspace *w, const Slab *slab, Block block)
{
    const MatmulArgs *args = &slab->args;
    Cell *out =
        args->output + (block.batch * slab->rows + block.row) * slab->columns + block.column;
    int64_t height = round_up(block.rows, PATCH_ROWS),
            width = round_up(block.columns, PATCH_COLUMNS);
    size_t row_size = (size_t)block.columns * sizeof(Cell);
    for (int64_t i = 0; i < height; i++)
        memset(w->sums + i * RIGHT_STRIDE, 0, (size_t)width * sizeof(double));
    for (int64_t i = 0; slab->first > 0 && i < block.rows; i++)
        memcpy(w->sums + i * RIGHT_STRIDE, out + i * slab->columns, row_size);

    for (int64_t k = slab->first; k < slab->end; k += PANEL_DEPTH) {
        int step = (int)MIN(PANEL_DEPTH, slab->end - k);
        Panel left = {w->left, w->left_squares, LEFT_STRIDE, height, step},
              right = {w->right, w->right_squares, RIGHT_STRIDE, step, width};
        pack(left, &args->left, (Block){block.batch, block.row, k, block.rows, step});
        pack(right, &args->right, (Block){block.batch, k, block.column, step, block.columns});
        PanelSize extent = {block.rows, step, block.columns};
        if (args->squares)
            add_squares(slab->loops, left, right, w->sums, extent);
        else
            slab->loops->of_doubles(&left.cells->f, &right.cells->f, w->sums, extent);
    }
    for (int64_t i = 0; i < block.rows; i++)
        memcpy(out + i * slab->columns, w->sums + i * RIGHT_STRIDE, row_size);
}

static void multiply_blocks(void *context, int64_t begin, int64_t end)
{
    Slab *slab = context;
    size_t size = sizeof(Workspace) + CACHE_LINE;
    char *room = slab->backend->allocate(slab->backend, size);
    if (!room) {
        slab->lacks_memory = true;
        return;
    }
    Workspace *workspace = (Workspace *)(room + -(uintptr_t)room % CACHE_LINE);
    for (int64_t i = begin; i < end; i++) {
        int64_t row = i % slab->down * slab->height,
                column = i / slab->down % slab->across * slab->width;
        Block block = {i / slab->down / slab->across, row, column,
                       (int)MIN(slab->height, slab->rows - row),
                       (int)MIN(slab->width, slab->columns - column)};
        multiply_block(workspace, slab, block);
        if (lies_by_columns(&slab->args.right) || column + block.columns == slab->columns)
            note_read(slab, block.batch, column, block.columns);
    }
    slab->backend->release(slab->backend, room, size);
}

// Equal blocks of at most `most`, and an even number where there are several, so threads end
// together.
static int64_t block_size(int64_t extent, int64_t most, int64_t unit)
{
    int64_t count = (extent + most - 1) / most;
    count += count > 1 && count % 2;
    return round_up((extent + count - 1) / count, unit);
}

// A single column would leave most of each vector empty. As a row, it lies in the same order.
static MatmulArgs widest_form(const MatmulArgs *args)
{
    int m = args->left.shape.rank - 2;
    if (args->right.shape.dims[m + 1] > 1)
        return *args;
    return (MatmulArgs){view_with_axes_swapped(args->right, m, m + 1),
                        view_with_axes_swapped(args->left, m, m + 1), args->squares, args->output};
}

// Each block reads from every row of a weight that lies by rows. So that little of it need be
// resident, all blocks finish with some of those rows before any goes on to the next. Each slab
// reads and writes the whole result, so it is not made small beside that.
static int64_t slab_depth(const Slab *slab)
{
    const View *right = &slab->args.right;
    int64_t result_bytes = slab->rows * slab->columns * (int64_t)sizeof(Cell);
    int m = right->shape.rank - 2;
    int64_t panel_bytes = dtype_size(right->dtype, PANEL_DEPTH * llabs(right->strides[m]));
    return PANEL_DEPTH * MAX(1, MAX(SLAB_BYTES, 2 * result_bytes) / MAX(1, panel_bytes));
}

bool cpu_matmul(const Backend *backend, const MatmulArgs *args)
{
    Slab slab = {backend, widest_form(args), PANEL_LOOPS};
    while (!slab.loops->is_supported())
        slab.loops++;
    const View *left = &slab.args.left, *right = &slab.args.right;
    int m = left->shape.rank - 2;
    slab.rows = left->shape.dims[m];
    slab.depth = left->shape.dims[m + 1];
    slab.columns = right->shape.dims[m + 1];
    slab.height = block_size(slab.rows, PANEL_ROWS, PATCH_ROWS);
    slab.width = block_size(slab.columns, PANEL_COLUMNS, PATCH_COLUMNS);
    slab.down = (slab.rows + slab.height - 1) / slab.height;
    slab.across = (slab.columns + slab.width - 1) / slab.width;
    int64_t blocks = shape_span(&left->shape, 0, m) * slab.down * slab.across,
            grain = 1 + TERMS_WORTH_A_THREAD / (slab.height * slab.depth * slab.width);
    for (; slab.first < slab.depth && !slab.lacks_memory; slab.first = slab.end) {
        slab.end = MIN(slab.depth, slab.first + slab_depth(&slab));
        parallel_for(backend->threads, blocks, grain, multiply_blocks, &slab);
    }
    return !slab.lacks_memory;
}
