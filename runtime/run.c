// One walk over the main graph in MODE_VALUES: bind the inputs and any weights that come with them,
// execute the nodes that the wanted values need, and copy those out in their own dtypes.
#include "runtime/run.h"

#include "runtime/inputs.h"
#include "runtime/pace.h"

static Data *copy_of(Arena *arena, const Held *held, const View *elements)
{
    Type type = held_type(held);
    Data *copy = data_copy(arena, elements, held->traits.dtype);
    copy->view = view_packed(copy->view.base, type.dtype, &type.shape);
    return copy;
}

static bool is_tensor(const Frame *frame, const Value *value)
{
    return !frame->held[value->id] || frame->held[value->id]->kind <= HOLDS_COMPLEX;
}

static bool keep(const Frame *frame, const Value *value, TensorSet *results, Error *error)
{
    const Held *held = frame->held[value->id];
    if (tensor_set_find(results, value->name))
        return true;
    if (!is_tensor(frame, value))
        return FAIL(
            error, "%s: the output '%s' is a sequence or an empty optional, which is not supported",
            frame->model->path, value->name);
    View view;
    if (held)
        return array_fetch(&held->value, &view, error) &&
               tensor_set_add(results, value->name, copy_of(&results->arena, held, &view));
    if (!value->data->view.base)
        return FAIL(error, "%s: the weight %%%s is absent: %s", frame->model->path, value->label,
                    value->data->absence);
    return tensor_set_add(results, value->name, value->data);
}

// A tensor of another dtype is converted, as a framework would before it ran.
static const View *converted(Arena *arena, const View *view, DType dtype)
{
    if (view->dtype == dtype)
        return view;
    if (!dtype_is_float(dtype) || dtype_is_float(view->dtype))
        return &data_copy(arena, view, dtype)->view;
    void *elements = NULL;
    const Data *data = data_new(arena, dtype, &view->shape, &elements);
    for (int64_t i = 0; i < shape_count(&view->shape); i++)
        element_store(elements, i, dtype,
                      float_cell(cell_as_double(view_get(view, i), view->dtype)));
    return &data->view;
}

static bool bind_to_data(Frame *frame, const Value *value, const Data *data, const char *path,
                         Error *error)
{
    DType dtype = value->type.dtype ? value->type.dtype : data->view.dtype;
    bool is_complex = dtype_is_complex(dtype) && data->view.dtype == dtype && data->view.base;
    if (!is_complex && (!dtype_is_real(dtype) || !data_is_readable(data)))
        error_set(error, "its '%s' is %s, which cannot be taken as %s", value->name,
                  dtype_name(data->view.dtype), dtype_name(dtype));
    if (error->failed || !input_accepts(frame->model, value, data, error))
        return FAIL_AT(error, "%s", path);
    frame_bind(frame, value, converted(&frame->arena, &data->view, dtype), dtype);
    return true;
}

bool frame_bind_given(Frame *frame, const Value *value, const TensorSet *inputs, Error *error)
{
    const Data *data = tensor_set_find(inputs, value->name);
    if (data)
        return bind_to_data(frame, value, data, inputs->path, error);
    return value->data || FAIL(error, "%s: it has no tensor named '%s', which is an input of %s",
                               inputs->path, value->name, frame->model->path);
}

// Adds them to `results`, unless that is NULL.
static bool bind_inputs(Frame *frame, const TensorSet *inputs, TensorSet *results, Error *error)
{
    EACH (input, frame->model->graph->inputs)
        if (!frame_bind_given(frame, *input, inputs, error) ||
            (results && frame->held[(*input)->id] && !keep(frame, *input, results, error)))
            return false;
    return true;
}

static Data *state_of(Frame *frame, const Value *buffer, const TensorSet *inputs)
{
    return tensor_set_find(inputs, arena_format(&frame->arena, STATE_PREFIX "%s", buffer->label));
}

// The inputs may have a buffer as their step found it, or a weight that the model lacks.
static bool bind_weight(Frame *frame, const Value *weight, const TensorSet *inputs, Error *error)
{
    Data *state = state_of(frame, weight, inputs);
    return state ? bind_to_data(frame, weight, state, inputs->path, error)
                 : weight->data->view.base || frame_bind_given(frame, weight, inputs, error);
}

static bool run_graph(Frame *frame, const TensorSet *inputs, bool everything, TensorSet *results,
                      Error *error)
{
    const Model *model = frame->model;
    const Graph *graph = model->graph;
    if (!bind_inputs(frame, inputs, everything ? results : NULL, error))
        return false;
    EACH (weight, graph->weights)
        if (!bind_weight(frame, *weight, inputs, error))
            return false;

    bool *needed = NEW_ARRAY(&frame->arena, bool, model->value_count);
    values_mark(&graph->outputs, needed);
    graph_mark_sources(graph, needed);
    Pace *pace = NEW(&frame->arena, Pace);
    pace_start(pace, frame, everything ? NULL : needed);
    EACH (node, graph->nodes) {
        pace_reach(pace, (size_t)(node - graph->nodes.items));
        bool wanted =
            everything ? node_result(*node) != NULL : node_has_marked_result(*node, needed);
        if (wanted && frame_execute(frame, *node, error) != OUTCOME_DONE)
            return FAIL_AT(error, "%s: %s", model->path, node_text(&frame->arena, *node));
        EACH_RESULT (result, *node)
            if (everything && is_tensor(frame, result) && !keep(frame, result, results, error))
                return false;
        frame_leave_node(frame, *node);
    }
    EACH (output, graph->outputs)
        keep(frame, *output, results, error);
    return !error->failed;
}

bool model_run(Model *model, const Backend *backend, const TensorSet *inputs, bool everything,
               TensorSet *results, Error *error)
{
    Frame frame;
    frame_open(&frame, model, backend, (Rules){.mode = MODE_VALUES});
    bool ran = run_graph(&frame, inputs, everything, results, error);
    frame_close(&frame);
    return ran;
}

// Adds a weight of a .pt2 to `results` if the inputs have it, by its path or by its name.
static bool take_weight(Frame *frame, const Value *weight, const TensorSet *inputs,
                        TensorSet *results, Error *error)
{
    Data *data = state_of(frame, weight, inputs);
    data = data ? data : tensor_set_find(inputs, weight->name);
    if (!data && !tensor_set_find(results, weight->label))
        data = tensor_set_find(inputs, weight->label);
    return !data || (bind_to_data(frame, weight, data, inputs->path, error) &&
                     keep(frame, weight, results, error));
}

bool model_take_inputs(Model *model, const Backend *backend, const TensorSet *inputs,
                       TensorSet *results, Error *error)
{
    Frame frame;
    frame_open(&frame, model, backend, (Rules){.mode = MODE_VALUES});
    bool taken = bind_inputs(&frame, inputs, results, error);
    if (model->dialect == DIALECT_FX)
        EACH (weight, model->graph->weights)
            taken = taken && take_weight(&frame, *weight, inputs, results, error);
    frame_close(&frame);
    return taken;
}
