// Sizes are given by binding symbols, and then substituting them in the shape of every value.
//
// A made-up element is a hash of the seed, the input's name and the element's place. So it is the
// same on any machine, and in any model that has an input of that name.
#include "runtime/inputs.h"

#include "runtime/infer.h"
#include "runtime/interpreter/frame.h"
#include "runtime/ops/operators.h"

#include <xxhash.h>

typedef struct Binder {
    Model *model;
    Arena arena;
    Map sizes; // by the symbol's text
    Map seen;
} Binder;

static void bind(Binder *b, Dim symbol, Dim size)
{
    map_put(&b->arena, &b->sizes, dim_formula(&b->model->symbols, symbol),
            arena_copy(&b->arena, &size, sizeof size));
}

static Dim size_of_symbol(void *context, const char *name)
{
    Binder *b = context;
    const Dim *size = map_get(&b->sizes, name);
    Dim itself = DIM_UNKNOWN;
    map_put(&b->arena, &b->seen, name, name);
    return size ? *size : dim_parse(&b->model->symbols, name, &itself) ? itself : DIM_UNKNOWN;
}

static void substitute(Binder *b)
{
    EACH_GRAPH (graph, b->model)
        EACH_VALUE (value, graph)
            for (int axis = 0; axis < value->type.shape.rank; axis++) {
                Dim *dim = &value->type.shape.dims[axis];
                if (dim_is_known(*dim))
                    continue;
                Dim size = dim_substitute(&b->model->symbols, *dim, size_of_symbol, b);
                *dim = dim_is_known(size) && size < 0 ? DIM_UNKNOWN : size;
            }
}

static void apply_shape(Binder *b, const NamedShape *given, Error *error)
{
    EACH (input, b->model->graph->inputs) {
        Shape *shape = &(*input)->type.shape;
        if (!same((*input)->name, given->name))
            continue;
        if (shapes_conflict(shape, &given->shape) ||
            ((*input)->data && shapes_conflict(&(*input)->data->view.shape, &given->shape)))
            error_set(error, "the input '%s' is %s, and cannot be %s", given->name,
                      shape_text(&b->arena, &b->model->symbols, shape),
                      shape_text(&b->arena, NULL, &given->shape));
        for (int axis = 0; axis < shape->rank && !error->failed; axis++)
            if (!dim_is_known(shape->dims[axis]))
                bind(b, shape->dims[axis], given->shape.dims[axis]);
        *shape = given->shape;
        return;
    }
    error_set(error, "it has no input named '%s'", given->name);
}

bool model_apply_sizes(Model *model, const Sizes *sizes, Error *error)
{
    if (!sizes->dims.count && !sizes->shapes.count)
        return true;
    Binder b = {.model = model};
    EACH (given, sizes->dims)
        bind(&b, dim_named(&model->symbols, given->name), given->size);
    substitute(&b);
    EACH (given, sizes->dims)
        if (!map_get(&b.seen,
                     dim_formula(&model->symbols, dim_named(&model->symbols, given->name))))
            error_set(error, "it has no size named '%s'", given->name);
    EACH (given, sizes->shapes)
        apply_shape(&b, given, error);
    substitute(&b);
    arena_free(&b.arena);
    return !error->failed || FAIL_AT(error, "%s", model->path);
}

bool interface_is_supported(const Model *model, Error *error)
{
    EACH (input, model->graph->inputs) {
        const Type *type = &(*input)->type;
        if (type->container || (type->dtype && !dtype_is_real(dtype_part(type->dtype))))
            return FAIL(error, "%s: the input '%s' is of the type %s, which is not supported",
                        model->path, (*input)->name,
                        type->container ? type->container : dtype_name(type->dtype));
    }
    EACH (output, model->graph->outputs)
        if ((*output)->type.container)
            return FAIL(error, "%s: the output '%s' is of the type %s, which is not supported",
                        model->path, (*output)->name, (*output)->type.container);
    return true;
}

bool input_accepts(const Model *model, const Value *input, const Data *data, Error *error)
{
    const View *view = &data->view;
    bool loses_fractions =
        dtype_is_float(view->dtype) && input->type.dtype && !dtype_is_float(input->type.dtype);
    if (!loses_fractions && !shapes_conflict(&input->type.shape, &view->shape))
        return true;
    Arena scratch = {0};
    Type given = data_type(data);
    error_set(error, "its '%s' is %s, but that input of %s is %s", input->name,
              type_text(&scratch, NULL, &given), model->path,
              type_text(&scratch, &model->symbols, &input->type));
    arena_free(&scratch);
    return false;
}

Dim index_bound(Model *model, const Backend *backend, const Value *input)
{
    Frame frame;
    frame_open(&frame, model, backend, (Rules){.mode = MODE_SHAPES});
    bool *reached = NEW_ARRAY(&frame.arena, bool, model->value_count);
    reached[input->id] = true;
    Dim bound = 0;
    EACH (node, model->graph->nodes) {
        const Operator *op = operators_find(&frame.operators, (*node)->op);
        if (!op || !node_has_marked_use(*node, reached))
            continue;
        frame.seen = (Observations){0};
        frame_execute(&frame, *node, &(Error){0});
        // A lookup's first operand is its table, and the input may be that and not its index.
        const Arg *first = (*node)->args.items;
        bool is_table = first->kind == ARG_VALUE && reached[first->value->id] &&
                        !starts_with((*node)->op, "aten.one_hot");
        Dim entries = is_table ? 0 : frame.seen.smallest_lookup;
        bound = entries && (!bound || entries < bound) ? entries : bound;
        if (node_has_trait(*node, TRAIT_MOVES) && !entries)
            values_mark(&(*node)->outputs, reached);
    }
    frame_close(&frame);
    return bound;
}

// In [0, 1). Each input has a stream of its own, so that adding one leaves the others as they were.
static double uniform(uint64_t stream, uint64_t draw)
{
    return (double)(XXH3_64bits_withSeed(&draw, sizeof draw, stream) >> 11) * 0x1p-53;
}

// As padding leaves one: ones and then zeros, with at least one of each where there is room.
static bool mask_element(uint64_t stream, int64_t index, int64_t row_length)
{
    double draw = uniform(stream, (uint64_t)(index / row_length));
    return row_length == 1 ? draw < 0.5
                           : index % row_length <= (int64_t)(draw * (double)(row_length - 1));
}

Data *data_random(Arena *arena, DType dtype, const Shape *shape, uint64_t stream, Dim bound)
{
    enum { IMAGE_RANK = 3 };
    void *elements = NULL;
    Data *data = data_new(arena, dtype, shape, &elements);
    if (!bound && (dtype == DTYPE_U8 || dtype == DTYPE_I8) && shape->rank >= IMAGE_RANK)
        bound = UINT8_MAX + 1;
    double choices = fmin((double)bound, dtype_traits(dtype).largest + 1);
    for (int64_t i = 0, count = shape_count(shape); i < count; i++) {
        double first = uniform(stream, 2 * (uint64_t)i),
               second = uniform(stream, 2 * (uint64_t)i + 1);
        element_store(elements, i, dtype,
                      dtype_is_float(dtype)
                          ? float_cell(sqrt(-2 * log(1 - first)) * cos(2 * M_PI * second))
                      : bound ? int_cell((int64_t)(first * choices))
                              : int_cell(mask_element(
                                    stream, i, shape->rank ? shape->dims[shape->rank - 1] : 1)));
    }
    return data;
}

static Dim default_size(void *context, const char *name)
{
    (void)context;
    (void)name;
    return DEFAULT_OPEN_SIZE;
}

static bool choose_shape(Model *model, const Value *input, Shape *shape, Error *error)
{
    *shape = input->type.shape;
    if (!dtype_is_real(input->type.dtype) || shape->rank == RANK_UNKNOWN)
        return FAIL(error, "its dtype or rank is not known; give it with --inputs");
    for (int axis = 0; axis < shape->rank; axis++) {
        Dim dim = dim_substitute(&model->symbols, shape->dims[axis], default_size, NULL);
        shape->dims[axis] = dim_is_known(dim) ? dim : DEFAULT_OPEN_SIZE;
    }
    return shape_validate(shape, error) &&
           (shape_count(shape) <= MAX_GENERATED_ELEMENTS || FAIL(error, "it is too large"));
}

void warn_of_chosen_shape(const Warnings *warnings, const Model *model, const Value *input,
                          const Shape *chosen)
{
    Arena scratch = {0};
    warn(warnings, "the input '%s' is %s, and is taken as %s; --shape or --dim chooses",
         input->name, shape_text(&scratch, &model->symbols, &input->type.shape),
         shape_text(&scratch, NULL, chosen));
    arena_free(&scratch);
}

bool inputs_generate(Model *model, const Backend *backend, uint64_t seed, TensorSet *set,
                     const Warnings *warnings, Error *error)
{
    model_infer_types(model, backend, (Inference){0});
    EACH (each, model->graph->inputs) {
        const Value *input = *each;
        Shape shape;
        if (input->data)
            continue;
        if (!choose_shape(model, input, &shape, error))
            return FAIL_AT(error, "%s: cannot make up the input '%s'", model->path, input->name);
        if (!shape_is_static(&input->type.shape))
            warn_of_chosen_shape(warnings, model, input, &shape);
        DType dtype = input->type.dtype;
        uint64_t stream = XXH3_64bits_withSeed(input->name, strlen(input->name), seed);
        Dim bound = dtype_is_integer(dtype) ? index_bound(model, backend, input) : 0;
        tensor_set_add(set, input->name, data_random(&set->arena, dtype, &shape, stream, bound));
    }
    return true;
}
