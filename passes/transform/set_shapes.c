// Fixes the shapes of inputs and the symbolic sizes, and carries them through the model.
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

typedef struct Typed {
    const Value *value;
    Type type;
} Typed;

typedef struct Snapshot {
    Arena *arena;
    VEC(Typed) values;
} Snapshot;

static void note_types(Snapshot *snapshot, const Values *values)
{
    EACH (value, *values)
        if (*value)
            PUSH(snapshot->arena, snapshot->values, ((Typed){*value, (*value)->type}));
}

static void note_graph(void *snapshot, Graph *graph)
{
    note_types(snapshot, &graph->inputs);
    EACH (node, graph->nodes)
        note_types(snapshot, &(*node)->outputs);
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
    Snapshot before = {&run->scratch};
    model_each_graph(run->model, note_graph, &before);
    if (!model_apply_sizes(run->model, &sizes, run->error))
        return;
    model_infer_types(run->model, run->backend, (Inference){.corrects = true});
    EACH (typed, before.values)
        if (!types_equal(&typed->type, &typed->value->type))
            pass_changed(run, typed->value->label);
}

const Pass SET_SHAPES_PASS = {"set-shapes",
                              "fixes the shapes of inputs and the values of symbolic sizes",
                              "sized", set_shapes, .free_options = "INPUT=1x3x224x224,SYMBOL=4"};
