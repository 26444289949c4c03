// Runs a map's steps over a tile at a time, each step as one tight loop.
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
    Cell rooms[MAX_MAP_STEPS][TILE];
    const Cell *tiles[MAX_MAP_STEPS] = {0};
    const View *output = &args->output;
    Cell *packed = view_is_packed(output) ? (Cell *)output->base + output->offset : NULL;
    for (int64_t first = begin; first < end; first += TILE) {
        int64_t count = MIN(TILE, end - first);
        const Cell *result = NULL;
        for (int s = 0; s < args->step_count; s++) {
            const MapStep *step = &args->steps[s];
            const uint8_t *from = step->operands;
            result = rooms[s];
            if (step->function == FN_LOAD) {
                result = tile_load(&args->inputs[from[0]], first, count, rooms[s]);
            } else if (step->function == FN_CONSTANT) {
                for (int64_t i = 0; first == begin && i < count; i++)
                    rooms[s][i] = step->constant;
            } else if (step->function == FN_IOTA) {
                for (int64_t i = 0; i < count; i++)
                    rooms[s][i].i = first + i;
            } else {
                Cell *out = packed && s + 1 == args->step_count ? packed + first : rooms[s];
                apply_to_tile(step->function,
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
    MapArgs merged = map_coalesced(args);
    parallel_for(threads, items, WORTH_A_THREAD, map_range, &merged);
}
