#include "runtime/kernels/backend.h"

MapArgs map_coalesced(const MapArgs *args)
{
    MapArgs merged = *args;
    merged.output = view_coalesced(args->output);
    for (const MapStep *step = args->steps; step < args->steps + args->step_count; step++)
        if (step->function == FN_LOAD)
            merged.inputs[step->operands[0]] = view_coalesced(args->inputs[step->operands[0]]);
    return merged;
}

ScoreArgs score_coalesced(const ScoreArgs *args)
{
    ScoreArgs merged = *args;
    merged.exact = view_coalesced(args->exact);
    merged.variance = view_coalesced(args->variance);
    merged.captured = view_coalesced(args->captured);
    return merged;
}
