// The options that say how to read tensors, and the reading that follows them.
#include "api/options/flags.h"
#include "judge/bind/match.h"

static bool add_dtype(Invocation *call, void *field, const char *value)
{
    const char *spelling = after_last(value, '=');
    const char *name = arena_substring(&call->arena, value,
                                       spelling == value ? 0 : (size_t)(spelling - value) - 1);
    DType dtype = dtype_named(spelling);
    if (!dtype_traits(dtype).bits)
        return FAIL(&call->error,
                    "'%s' is not a dtype, such as f32, bf16, f8e4m3fn, i64, u8 or bool", spelling);
    map_put(&call->arena, &call->tensor.dtype_by_name, name,
            arena_copy(&call->arena, &dtype, sizeof dtype));
    return add_string(call, field, value);
}

static bool add_runner(Invocation *call, void *field, const char *value)
{
    return call->tensor.runners.count < MAX_OPERANDS
               ? add_string(call, field, value)
               : FAIL(&call->error, "it is given more than once for each file");
}

static bool set_step(Invocation *call, void *field, const char *value)
{
    call->tensor.has_step = true;
    return set_count(call, field, value);
}

const Flag TENSOR_FLAGS[] = {
    {"--dtype", "[NAME=]DTYPE", "the dtype of raw elements, or of NumPy's void ones", add_dtype,
     FIELD(tensor.dtypes)},
    {"--runner", "NAME|N", "which of Polygraphy's runners to read; a second is for the second file",
     add_runner, FIELD(tensor.runners)},
    {"--step", "N", "read only the step or iteration of this number", set_step, FIELD(tensor.step)},
    {"--values", "GLOB", "only these tensors, with their values and a histogram", add_string,
     FIELD(tensor.values)},
    {0},
};

static TensorHints hints_for(Invocation *call, const char *path, const Model *model)
{
    const TensorFlags *flags = &call->tensor;
    TensorHints hints = {flags->dtype_by_name, .graph = model ? model->graph : NULL,
                         .are_inputs = model && path == call->inputs, .has_step = flags->has_step,
                         .step = flags->step};
    EACH (given, call->sizes.shapes)
        map_put(&call->arena, &hints.shapes, given->name, &given->shape);
    if (flags->runners.count)
        hints.runner =
            flags->runners.items[path == call->operands[0] ? 0 : flags->runners.count - 1];
    return hints;
}

static void release_steps(void *steps)
{
    tensor_steps_free(steps);
}

TensorSteps *own_steps(Invocation *call)
{
    return invocation_own(call, sizeof(TensorSteps), release_steps);
}

static TensorSteps *load_for(Invocation *call, const char *path, TensorHints hints)
{
    TensorSteps *steps = own_steps(call);
    bool is_loaded =
        tensor_steps_load(steps, path, &hints, &call->error) &&
        tensor_steps_settle(steps, hints.graph, &call->warnings, &call->error) &&
        (!call->output || !tensor_steps_read(steps, call->output) || refuse_to_overwrite(call));
    return is_loaded ? steps : NULL;
}

TensorSteps *load_steps(Invocation *call, const char *path)
{
    return load_for(call, path, hints_for(call, path, call->model));
}

TensorSteps *load_steps_in_blocks(Invocation *call, const char *path)
{
    TensorHints hints = hints_for(call, path, call->model);
    hints.keeps_blocks = true;
    return load_for(call, path, hints);
}

TensorSteps *load_inputs(Invocation *call, const Model *model)
{
    TensorSteps *steps = load_for(call, call->inputs, hints_for(call, call->inputs, model));
    for (size_t i = 0; steps && i < steps->sets.count; i++)
        match_given_inputs(model, steps->sets.items[i]);
    return steps;
}
