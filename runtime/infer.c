// Shape inference executes each node in MODE_SHAPES, and refines the types of its results by what
// the frame then holds. So no operator has a shape rule apart from its formula. A node that fails
// leaves its results as they were declared, and the walk goes on from those.
#include "runtime/infer.h"

#include "ir/autodeploy/autodeploy.h"
#include "runtime/interpreter/frame.h"

typedef struct Inferrer {
    Frame frame;
    Inference options;
} Inferrer;

static void update_type(Inferrer *in, Value *value)
{
    Held *held = in->frame.held[value->id];
    if (held->kind > HOLDS_COMPLEX || value->type.container)
        return;
    Type before = value->type, inferred = held_type(held);
    if (!types_conflict(&before, &inferred)) {
        type_refine(&value->type, &inferred);
        // The model's own name for a size serves those after it better than no name.
        if (!held->value.view.base)
            held->value.view.shape =
                held_unknown(inferred.dtype, &value->type.shape).value.view.shape;
    } else if (in->options.corrects) {
        value->type = inferred;
    }
    if (in->options.on_change && !types_equal(&before, &value->type))
        in->options.on_change(in->options.context, value, &before);
}

static void infer_graph(Inferrer *in, const Graph *graph)
{
    EACH (node, graph->nodes) {
        Error failure = {0};
        Outcome outcome = frame_execute(&in->frame, *node, &failure);
        if (outcome != OUTCOME_DONE && in->options.on_failure)
            in->options.on_failure(in->options.context, *node, &failure);
        if (outcome == OUTCOME_DONE)
            EACH_RESULT (result, *node)
                update_type(in, result);
        EACH_ARG (arg, *node)
            if (arg->kind == ARG_REGION)
                infer_graph(in, arg->region);
        frame_leave_node(&in->frame, *node);
    }
}

void model_infer_types(Model *model, const Backend *backend, Inference options)
{
    if (model_is_from_autodeploy(model)) // a lost keyword argument may decide a type
        return;
    Inferrer in = {.options = options};
    frame_open(&in.frame, model, backend, (Rules){.mode = MODE_SHAPES});
    infer_graph(&in, model->graph);
    EACH (function, model->functions)
        infer_graph(&in, function->body);
    frame_close(&in.frame);
}
