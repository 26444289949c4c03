// Fixes the shapes of inputs and the symbolic sizes, and carries them through the model.
#include "ir/walk.h"
#include "passes/pass.h"
#include "runtime/infer.h"
#include "runtime/inputs.h"

static bool is_input(const Model *model, const char *name)
{
    EACH (input, model->graph->inputs)
        if (same((*input)->name, name))
            return true;
    return false;
}

static bool read_option(PassRun *run, const PassOption *option, Sizes *sizes)
{
    Shape shape = {0};
    if (!shape_parse(option->text, &shape, &(Error){0}))
        return FAIL(run->error, "'%s' must be a size, or a shape such as 1x3x224x224, and is '%s'",
                    option->key, option->text);
    if (shape.rank == 1 && !is_input(run->model, option->key))
        PUSH(&run->scratch, sizes->dims, ((NamedSize){option->key, shape.dims[0]}));
    else
        PUSH(&run->scratch, sizes->shapes, ((NamedShape){option->key, shape}));
    return true;
}

static void set_shapes(PassRun *run)
{
    Sizes sizes = {0};
    for (size_t i = 0; i < run->option_count; i++)
        if (!read_option(run, &run->options[i], &sizes))
            return;
    if (!run->option_count) {
        error_set(run->error, "it needs sizes, as in set-shapes{x=1x3x224x224,batch=4}");
        return;
    }
    Type *before = NEW_ARRAY(&run->scratch, Type, run->model->value_count);
    EACH_GRAPH (graph, run->model)
        EACH_VALUE (value, graph)
            before[value->id] = value->type;
    if (!model_apply_sizes(run->model, &sizes, run->error))
        return;
    model_infer_types(run->model, run->backend, (Inference){.corrects = true});
    EACH_GRAPH (graph, run->model)
        EACH_VALUE (value, graph)
            if (!types_equal(&before[value->id], &value->type))
                pass_changed(run, value->label);
}

const Pass SET_SHAPES_PASS = {"set-shapes",
                              "fixes the shapes of inputs and the values of symbolic sizes",
                              "sized", set_shapes, .free_options = "INPUT=1x3x224x224,SYMBOL=4"};
