// Fits a map to the device. Each thread keeps the ops' results in memory of its own, which stays
// in cache only if it is small, and each axis of a view costs it a division.
#include "runtime/cuda/gpu.h"

static bool reads_slots(const MapOp *op)
{
    return op->function != FN_LOAD && op->function != FN_CONSTANT && op->function != FN_IOTA;
}

// Gives each op the lowest slot that nothing later reads.
static void reuse_slots(MapArgs *args)
{
    int last_reader[MAX_MAP_OPS] = {0}, taken_until[MAX_MAP_OPS] = {0};
    for (int i = 0; i < args->op_count; i++)
        for (int k = 0; reads_slots(&args->ops[i]) && k < MAX_ARITY; k++)
            last_reader[args->ops[i].operands[k]] = i;
    for (int i = 0; i < args->op_count; i++) {
        MapOp *op = &args->ops[i];
        for (int k = 0; reads_slots(op) && k < MAX_ARITY; k++)
            op->operands[k] = args->ops[op->operands[k]].slot;
        op->slot = 0;
        while (taken_until[op->slot] > i)
            op->slot++;
        taken_until[op->slot] = last_reader[i];
    }
}

bool gpu_map(Gpu *gpu, const MapArgs *args, int64_t items)
{
    MapArgs fitted = *args;
    reuse_slots(&fitted);
    return gpu_run(gpu, DEVICE_MAP, &fitted, items);
}
