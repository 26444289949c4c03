// The inputs that the graphs are run on where the user gives none: those that a .pt2 was exported
// with, or else made-up ones.
#include "ir/fx/samples.h"
#include "ir/signature.h"
#include "judge/equiv/trial.h"
#include "runtime/inputs.h"
#include "runtime/statistics.h"

enum { MOST_NAMES = 4 }; // of open sizes: a batch, new tokens, a cache and their total

void shapes_declare(Task *task, Arena *arena)
{
    EACH_GRAPH (graph, task->a)
        EACH_VALUE (value, graph)
            if (!shape_is_static(&value->type.shape))
                PUSH(arena, task->declared, ((DeclaredShape){value, value->type.shape}));
    EACH (input, task->a->graph->inputs)
        task->has_open_sizes |= !shape_is_static(&(*input)->type.shape);
}

void shapes_restore(const Task *task)
{
    EACH (open, task->declared)
        open->value->type.shape = open->shape;
}

typedef struct OpenSizes {
    Model *model;
    Arena *arena;
    Map by_name;
    Dim offer;
} OpenSizes;

static Dim size_of_symbol(void *context, const char *name)
{
    OpenSizes *sizes = context;
    if (!map_get(&sizes->by_name, name)) {
        Model *model = sizes->model;
        const SizeRange *range = model_size_range(model, dim_named(&model->symbols, name));
        Dim size = range ? MAX(MIN(sizes->offer, range->most), range->least) : sizes->offer;
        map_put(sizes->arena, &sizes->by_name, arena_string(sizes->arena, name),
                arena_copy(sizes->arena, &size, sizeof size));
    }
    return *(Dim *)map_get(&sizes->by_name, name);
}

// Unless there is an increment, sizes go by axis and not by name, as exporters often give two names
// to one size.
static Shape with_sizes_chosen(Shape shape, const SizeChoice *choice, OpenSizes *sizes)
{
    for (int axis = 0; axis < shape.rank; axis++) {
        size_t names = sizes->by_name.count;
        sizes->offer = names + 1 == choice->total
                           ? choice->by_axis[1] + choice->by_axis[2]
                           : choice->by_axis[axis % SIZE_CLASSES] + choice->increment * (Dim)names;
        Dim size = dim_substitute(&sizes->model->symbols, shape.dims[axis], size_of_symbol, sizes);
        shape.dims[axis] = dim_is_known(size) ? size : sizes->offer;
    }
    return shape;
}

// Made-up inputs must suit both graphs, so A first takes the sizes that only B fixes.
static bool adopt_sizes(Pairing *p, Error *error)
{
    Sizes sizes = {0};
    EACH (pair, p->inputs) {
        if (!pair->a || !pair->b || shapes_conflict(&pair->a->type.shape, &pair->b->type.shape))
            continue;
        NamedShape wanted = {pair->a->name, pair->a->type.shape};
        const Shape *fixed = &pair->b->type.shape;
        if (wanted.shape.rank == RANK_UNKNOWN && shape_is_static(fixed))
            wanted.shape = *fixed;
        for (int axis = 0; axis < MIN(wanted.shape.rank, fixed->rank); axis++)
            if (dim_is_known(fixed->dims[axis]))
                wanted.shape.dims[axis] = fixed->dims[axis];
        if (!shapes_equal(&wanted.shape, &pair->a->type.shape))
            PUSH(&p->arena, sizes.shapes, wanted);
    }
    return model_apply_sizes(p->a.model, &sizes, error);
}

static bool choose_open_sizes(Pairing *p, const SizeChoice *choice, const Warnings *warnings,
                              Error *error)
{
    shapes_restore(p->task);
    if (!adopt_sizes(p, error))
        return false;
    Model *model = p->a.model;
    OpenSizes open = {model, &p->arena};
    Sizes sizes = {0};
    EACH (input, model->graph->inputs) {
        const Shape *declared = &(*input)->type.shape;
        if ((*input)->data || shape_is_static(declared) || declared->rank == RANK_UNKNOWN)
            continue;
        NamedShape chosen = {(*input)->name, with_sizes_chosen(*declared, choice, &open)};
        warn_of_chosen_shape(warnings, model, *input, &chosen.shape);
        PUSH(&p->arena, sizes.shapes, chosen);
    }
    return model_apply_sizes(model, &sizes, error);
}

static bool nodes_take_their_shapes(Side *side)
{
    const Nodes *nodes = &side->model->graph->nodes;
    bool take = true;
    for (size_t i = 0; i < nodes->count && take; i++)
        take = !side_needs(side, nodes->items[i]) ||
               frame_execute(&side->shapes, nodes->items[i], &(Error){0}) != OUTCOME_INVALID;
    frame_drop_nodes(&side->shapes, nodes);
    return take;
}

bool feed_fit(Pairing *p, SizeChoice *sizes)
{
    size_t last = p->a.model->graph->inputs.count > 1 ? MOST_NAMES : 0;
    for (sizes->total = p->task->least_total; sizes->total <= last; sizes->total++)
        if (choose_open_sizes(p, sizes, &(Warnings){0}, &(Error){0}) &&
            nodes_take_their_shapes(&p->a))
            return true;
    sizes->total = 0;
    return false;
}

SizeChoice feed_sizes_from(Pairing *p, SizeChoice sizes)
{
    // One new token; room for convolutions; multiples of their strides; a usual image; and sound.
    static const SizeChoice OTHERS[] = {{{3, 1, 5, 11}},
                                        {{2, 37, 35, 43}},
                                        {{2, 96, 64, 32}},
                                        {{1, 224, 224, 224}},
                                        {{1, 1031, 1033, 43}}};
    SizeChoice choice = sizes;
    for (size_t i = 0; p->task->has_open_sizes && !feed_fit(p, &choice); i++) {
        if (i == COUNT_OF(OTHERS))
            return sizes;
        choice = OTHERS[i];
    }
    return choice;
}

bool feed_make_up(Pairing *p, const SizeChoice *sizes, TensorSet *inputs, const Warnings *warnings,
                  Error *error)
{
    inputs->path = p->a.model->path;
    return choose_open_sizes(p, sizes, warnings, error) &&
           inputs_generate(p->a.model, p->a.exact.backend, p->task->stimulus.seed, inputs, warnings,
                           error);
}

// It computes only what follows from the inputs without floats, such as masks and positions.
static bool indices_fit(Pairing *p, const SizeChoice *sizes)
{
    Frame *frame = &p->a.replay;
    const Graph *graph = p->a.model->graph;
    TensorSet inputs = {0};
    bool fit = feed_make_up(p, sizes, &inputs, &(Warnings){0}, &(Error){0});
    EACH (input, graph->inputs) {
        const Data *data = tensor_set_find(&inputs, (*input)->name);
        if (data)
            frame_bind(frame, *input, &data->view, data->view.dtype);
    }
    EACH (node, graph->nodes)
        if (fit && side_needs(&p->a, *node) && node_result(*node) &&
            !dtype_is_float(node_result(*node)->type.dtype))
            fit = frame_execute(frame, *node, &(Error){0}) != OUTCOME_INVALID;
    EACH_VALUE (value, graph)
        frame_drop(frame, value);
    tensor_set_free(&inputs);
    return fit;
}

void feed_find_total(Pairing *p, SizeChoice *sizes)
{
    Task *task = p->task;
    SizeChoice choice = *sizes;
    if (!task->has_open_sizes || p->a.model->graph->inputs.count < 2 || indices_fit(p, sizes))
        return;
    for (task->least_total = choice.total + 1; feed_fit(p, &choice);
         task->least_total = choice.total + 1)
        if (indices_fit(p, &choice)) {
            *sizes = choice;
            return;
        }
    task->least_total = 0;
}

void feed_confine(TensorSet *inputs, const TensorSet *like)
{
    EACH (input, inputs->tensors) {
        const View *view = &input->data->view;
        const Data *model = like ? tensor_set_find(like, input->name) : NULL;
        bool is_float = dtype_is_float(view->dtype);
        if (like ? !is_float || !model || view_interval(&model->view).lowest < 0
                 : view->dtype == DTYPE_BOOL)
            continue;
        void *elements = NULL;
        Data *confined = data_new(&inputs->arena, view->dtype, &view->shape, &elements);
        for (int64_t i = 0, count = shape_count(&view->shape); i < count; i++)
            element_store(elements, i, view->dtype,
                          is_float ? float_cell(1 / (1 + exp(-view_get(view, i).f)))
                                   : int_cell(MAX(view_get(view, i).i, 1)));
        *input->data = *confined;
    }
}

static bool take_samples(Pairing *p, const Side *from, TensorSet *inputs)
{
    TensorSet samples = {0};
    bool suit = model_sample_inputs(from->model, &samples);
    Sizes sizes = {0};
    EACH (input, p->a.model->graph->inputs) {
        if ((*input)->data)
            continue;
        const Value *b = NULL;
        EACH (pair, p->inputs)
            b = pair->a == *input ? pair->b : b;
        const char *name = from == &p->a ? (*input)->name : b ? b->name : NULL;
        const Data *data = suit && name ? tensor_set_find(&samples, name) : NULL;
        suit = data && data_is_readable(data) &&
               input_accepts(p->a.model, *input, data, &(Error){0}) &&
               (!b || input_accepts(p->b.model, b, data, &(Error){0}));
        if (!suit)
            break;
        tensor_set_add(inputs, (*input)->name,
                       data_copy(&inputs->arena, &data->view, data->view.dtype));
        PUSH(&p->arena, sizes.shapes, ((NamedShape){(*input)->name, data->view.shape}));
    }
    tensor_set_free(&samples);
    suit = suit && model_apply_sizes(p->a.model, &sizes, &(Error){0});
    if (!suit) {
        tensor_set_free(inputs);
        shapes_restore(p->task);
    }
    inputs->path = from->model->path;
    return suit;
}

bool feed_samples(Pairing *p, TensorSet *inputs)
{
    return take_samples(p, &p->a, inputs) || take_samples(p, &p->b, inputs);
}

// As torch.zeros, ones and empty make them. Many values then agree by chance.
static bool is_filler(const View *view)
{
    Interval interval = view_interval(view);
    return (shape_count(&view->shape) > 1 && interval.lowest == interval.highest) ||
           statistics_of(view).nans;
}

bool feed_enrich(Pairing *p, const TensorSet *samples, TensorSet *inputs)
{
    bool has_filler = false;
    EACH (sample, samples->tensors)
        has_filler |= is_filler(&sample->data->view);
    inputs->path = samples->path;
    if (!has_filler || !inputs_generate(p->a.model, p->a.exact.backend, p->task->stimulus.seed,
                                        inputs, &(Warnings){0}, &(Error){0}))
        return false;
    EACH (sample, samples->tensors)
        if (!is_filler(&sample->data->view))
            *tensor_set_find(inputs, sample->name) = *sample->data;
    return true;
}
