// Fits a map to the device. Each thread keeps the steps' results in memory of its own, which stays
// in cache only if it is small, and each axis of a view costs it a division.
#include "runtime/cuda/gpu.h"

static bool reads_slots(const MapStep *step)
{
    return step->function != FN_LOAD && step->function != FN_CONSTANT && step->function != FN_IOTA;
}

// Gives each step the lowest slot that nothing later reads.
static void reuse_slots(MapArgs *args)
{
    int last_reader[MAX_MAP_STEPS] = {0}, taken_until[MAX_MAP_STEPS] = {0};
    for (int i = 0; i < args->step_count; i++)
        for (int k = 0; reads_slots(&args->steps[i]) && k < MAX_ARITY; k++)
            last_reader[args->steps[i].operands[k]] = i;
    for (int i = 0; i < args->step_count; i++) {
        MapStep *step = &args->steps[i];
        for (int k = 0; reads_slots(step) && k < MAX_ARITY; k++)
            step->operands[k] = args->steps[step->operands[k]].slot;
        step->slot = 0;
        while (taken_until[step->slot] > i)
            step->slot++;
        taken_until[step->slot] = last_reader[i];
    }
}

bool gpu_map(Gpu *gpu, const MapArgs *args, int64_t items)
{
    MapArgs fitted = map_coalesced(args);
    reuse_slots(&fitted);
    return gpu_run(gpu, DEVICE_MAP, &fitted, items);
}
