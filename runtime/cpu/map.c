// Runs a map's ops over a tile at a time, each op as one tight loop.
#include "ir/base/arena.h"
#include "ir/base/parallel.h"
#include "runtime/cpu/fast_paths.h"

WIDELY_VECTORISED static void apply_to_tile(Function function, const Cell *const *operands,
                                            int64_t count, Cell *restrict out)
{
    const Cell *a = operands[0], *b = operands[1], *c = operands[2], *d = operands[3];
#define LOOP(constant, member)                                                       \
    case constant:                                                                   \
        for (int64_t i = 0; i < count; i++)                                          \
            out[i].member = function_apply(constant, a[i], b[i], c[i], d[i]).member; \
        break;
#define CELL_LOOP(name, member, formula) LOOP(FN_##name, member)
#define SMOOTH_LOOPS(name, ...) LOOP(FN_##name, f) LOOP(FN_##name##_SLOPE, f)
    switch (function) {
        CELL_FUNCTIONS(CELL_LOOP)
        SMOOTH_FUNCTIONS(SMOOTH_LOOPS)
    default: break;
    }
}

static void map_range(void *context, int64_t begin, int64_t end)
{
    const MapArgs *args = context;
    Cell rooms[MAX_MAP_OPS][TILE];
    const Cell *tiles[MAX_MAP_OPS] = {0};
    const View *output = &args->output;
    Cell *packed = view_is_packed(output) ? (Cell *)output->base + output->offset : NULL;
    for (int64_t first = begin; first < end; first += TILE) {
        int64_t count = MIN(TILE, end - first);
        const Cell *result = NULL;
        for (int s = 0; s < args->op_count; s++) {
            const MapOp *op = &args->ops[s];
            const uint8_t *from = op->operands;
            result = rooms[s];
            if (op->function == FN_LOAD) {
                result = tile_load(&args->inputs[from[0]], first, count, rooms[s]);
            } else if (op->function == FN_CONSTANT) {
                for (int64_t i = 0; first == begin && i < count; i++)
                    rooms[s][i] = op->constant;
            } else if (op->function == FN_IOTA) {
                for (int64_t i = 0; i < count; i++)
                    rooms[s][i].i = first + i;
            } else {
                Cell *out = packed && s + 1 == args->op_count ? packed + first : rooms[s];
                apply_to_tile(op->function,
                              (const Cell *[]){tiles[from[0]], tiles[from[1]], tiles[from[2]],
                                               tiles[from[3]]},
                              count, out);
                result = out;
            }
            tiles[s] = result;
        }
        if (!packed || result != packed + first)
            tile_store(output, first, count, result);
    }
}

void cpu_map(const MapArgs *args, int64_t items, int threads)
{
    parallel_for(threads, items, WORTH_A_THREAD, map_range, (void *)args);
}
