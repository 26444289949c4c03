// The pass infer-shapes. It fills in what the types leave open, and corrects with a warning each
// declared type that its node contradicts.
#include "passes/pass.h"
#include "runtime/infer.h"

static void note_change(void *context, const Value *value, const Type *before)
{
    PassRun *run = context;
    const Symbols *symbols = &run->model->symbols;
    pass_changed(run, value->label);
    if (types_conflict(before, &value->type))
        warn(run->warnings, "%%%s was declared %s, but its node gives %s", value->label,
             type_text(&run->scratch, symbols, before),
             type_text(&run->scratch, symbols, &value->type));
}

static void infer_shapes(PassRun *run)
{
    model_infer_types(run->model, run->backend, (Inference){true, note_change, run});
}

const Pass INFER_SHAPES_PASS = {"infer-shapes",
                                "gives each value the dtype and shape that its node produces",
                                "typed", infer_shapes};
