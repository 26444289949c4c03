// A probe goes back from its value, depth first, and executes each node in a lazy frame, so only
// the rows that are read get computed. The frame is left empty for the next.
#include "passes/idioms/probe.h"

#include "ir/schema/schema.h"
#include "runtime/cpu/cpu.h"
#include "runtime/record/boxes.h"

#include <stdlib.h>

// A mask of Hugging Face's takes under 200 nodes, with dynamic shapes and no optimiser.
enum { MOST_NODES = 512 };
// Its longest chain is far shorter, and each step takes stack.
enum { MOST_DEPTH = 96 };
// A lazy frame may yet compute a tensor whole. This is a mask of 8,192 tokens.
enum { MOST_ELEMENTS = 1 << 26 };

typedef struct Probing {
    Prober *prober;
    const Probe *probe;
    Arena arena;
    VEC(const Value *) held;
    int nodes;
    Probed result;
} Probing;

void prober_open(Prober *prober, Model *model)
{
    *prober = (Prober){.backend = cpu_backend(1)};
    frame_open(&prober->frame, model, &prober->backend, (Rules){.mode = MODE_BUDGET});
    prober->frame.drops_noise = prober->frame.is_lazy = true;
}

void prober_close(Prober *prober)
{
    frame_close(&prober->frame);
    arena_free(&prober->arena);
}

static bool is_mask_input(const Value *input)
{
    return input->type.dtype == DTYPE_BOOL || strstr(input->name, "mask");
}

// A batch is a name that leads the axes of an input, and is the last of none.
static Dim size_of(void *context, const char *name)
{
    const Probing *p = context;
    Model *model = p->prober->frame.model;
    Dim dim = dim_named(&model->symbols, name);
    bool leads = false, ends = false, ends_only_masks = true;
    EACH (input, model->graph->inputs) {
        const Shape *shape = &(*input)->type.shape;
        leads |= shape->rank > 1 && shape->dims[0] == dim;
        bool is_last = shape->rank > 1 && shape->dims[shape->rank - 1] == dim;
        ends |= is_last;
        ends_only_masks &= !is_last || is_mask_input(*input);
    }
    if (ends && ends_only_masks && p->probe->has_cache)
        return 2 * p->probe->size;
    return leads && !ends ? 1 : p->probe->size;
}

// False if a size stays unknown, or there are no elements, or too many.
static bool sample_shape(Probing *p, const Value *value, Shape *shape)
{
    *shape = value->type.shape;
    p->result.is_dynamic |= !shape_is_static(shape);
    for (int axis = 0; axis < shape->rank; axis++)
        shape->dims[axis] =
            dim_substitute(&p->prober->frame.model->symbols, shape->dims[axis], size_of, p);
    return shape_is_static(shape) && shape_validate(shape, &(Error){0}) && shape_count(shape) > 0;
}

// With a stride of 1 on every axis, a short list serves a tensor of any size.
static bool plant(Probing *p, Planted planted)
{
    DType dtype = planted.value->type.dtype;
    View view = {.dtype = DTYPE_F64};
    if (!dtype_is_real(dtype) || !sample_shape(p, planted.value, &view.shape))
        return false;
    int64_t count = 1;
    for (int axis = 0; planted.step && axis < view.shape.rank; axis++) {
        view.strides[axis] = 1;
        count += view.shape.dims[axis] - 1;
    }
    if (count > MOST_ELEMENTS)
        return false;
    view.dtype = dtype_is_float(dtype) ? DTYPE_F64 : DTYPE_I64;
    Cell *cells = NEW_ARRAY(&p->arena, Cell, (size_t)count);
    for (int64_t i = 0; i < count; i++) {
        double number = planted.first + planted.step * (double)i;
        cells[i] = dtype_is_float(dtype) ? (Cell){.f = number} : (Cell){.i = (int64_t)number};
    }
    view.base = cells;
    frame_bind(&p->prober->frame, planted.value, &view, dtype);
    PUSH(&p->arena, p->held, planted.value);
    return true;
}

static bool plant_input(Probing *p, const Value *input)
{
    bool is_mask = is_mask_input(input);
    p->result.reads_input = true;
    // A mask with more axes than a batch and its tokens has a pattern of the caller's own.
    if (dtype_is_float(input->type.dtype) || (is_mask && input->type.shape.rank > 2))
        return false;
    return plant(p, is_mask ? (Planted){input, 1}
                            : (Planted){input, (double)p->probe->first_position, 1});
}

// A number past this is the end of a slice that has none.
static void note_integer(Probing *p, int64_t number)
{
    if (number > -INT32_MAX && number < INT32_MAX)
        p->result.telling_size = MAX(p->result.telling_size, llabs(number) + 2);
}

static bool note_data(Probing *p, const Data *data)
{
    const View *view = &data->view;
    if (!view->base || shape_count(&view->shape) == 0)
        return view->base;
    if (shape_count(&view->shape) == 1) {
        if (dtype_is_integer(view->dtype))
            note_integer(p, view_get(view, 0).i);
        return true;
    }
    p->result.telling_size = MAX(p->result.telling_size, view->shape.dims[view->shape.rank - 1]);
    DType dtype = dtype_part(view->dtype);
    if (dtype_is_float(dtype) &&
        dtype_traits(dtype).mantissa_bits < dtype_traits(p->result.coarsest).mantissa_bits)
        p->result.coarsest = dtype;
    return true;
}

// An outer product makes a table. Any other is a layer's.
static bool is_costly(Probing *p, const Node *node)
{
    const Value *left = node_operand(node, 0);
    if (node_has_trait(node, TRAIT_PRODUCT) && left &&
        (left->type.shape.rank < 1 || left->type.shape.dims[left->type.shape.rank - 1] != 1))
        return true;
    Shape shape;
    return !p->probe->planted[0].value && sample_shape(p, node_result(node), &shape) &&
           shape_count(&shape) > MOST_ELEMENTS;
}

// An export keeps no_grad and autocast as regions, which run once, and tables are made under both.
static bool may_execute(Probing *p, const Node *node)
{
    bool is_wrapper = starts_with(node->op, "higher_order.wrap_with_");
    if (++p->nodes > MOST_NODES || (!is_wrapper && !node_is_repeatable(node)) || is_costly(p, node))
        return false;
    EACH_ARG (arg, node) {
        if (arg->kind == ARG_INT)
            note_integer(p, arg->integer);
        if (arg->kind == ARG_DATA && !note_data(p, arg->data))
            return false;
        if (arg->kind == ARG_REGION)
            EACH (inner, arg->region->nodes)
                if (node_result(*inner) && !may_execute(p, *inner))
                    return false;
    }
    return true;
}

static bool compute(Probing *p, const Value *value, int depth)
{
    Frame *frame = &p->prober->frame;
    const Node *node = value->producer;
    if (frame->held[value->id])
        return true;
    if (!node && value->data && !value->data->view.base && p->probe->makes_up_vectors &&
        value->type.shape.rank == 1 && dtype_is_float(value->type.dtype))
        return p->result.is_made_up = plant(p, (Planted){value, 1, 1.0 / 1024});
    if (!node)
        return value->data ? note_data(p, value->data) : plant_input(p, value);
    if (depth > MOST_DEPTH || !may_execute(p, node))
        return false;
    const Arg *typed = node_type_operand(node);
    EACH_ARG (arg, node)
        if (arg->kind == ARG_VALUE && arg != typed && !compute(p, arg->value, depth + 1))
            return false;
    bool stands_in = typed && typed->kind == ARG_VALUE && !frame->held[typed->value->id] &&
                     plant(p, (Planted){typed->value});
    if (typed && typed->kind == ARG_VALUE && !compute(p, typed->value, depth + 1))
        return false;
    EACH_RESULT (result, node)
        PUSH(&p->arena, p->held, result);
    bool is_done = frame_execute(frame, node, &(Error){0}) == OUTCOME_DONE;
    if (stands_in)
        frame_drop(frame, typed->value);
    return is_done;
}

static Box rows_to_read(Probing *p, Shape shape)
{
    Probed *r = &p->result;
    int last = shape.rank - 1, along = last - 1;
    while (along >= 0 && shape.dims[along] == 1)
        along--;
    r->columns = shape.dims[last];
    r->all_rows = along < 0 ? 1 : shape.dims[along];
    r->rows = MIN(r->all_rows, MAX(1, p->probe->most_elements / r->columns));
    r->first_row = p->probe->reads_last_rows ? r->all_rows - r->rows : 0;
    Box box = {shape};
    for (int axis = 0; axis <= along; axis++) {
        box.start[axis] = axis == along ? r->first_row : 0;
        box.size.dims[axis] = axis == along ? r->rows : 1;
    }
    return box;
}

static void read_rows(Probing *p, const Value *value)
{
    Frame *frame = &p->prober->frame;
    Eval e = frame_eval(frame);
    Tensor *x = frame_tensor(frame, &e, value);
    if (!eval_failed(&e) && dtype_is_complex(value->type.dtype) && t_rank(x) > 0) {
        Shape shape = *t_shape(x);
        shape.rank--;
        x = t_reshape(&e, t_slice(&e, x, shape.rank, p->probe->reads_imaginary, 1, 1), &shape);
    }
    if (!eval_failed(&e) && t_rank(x) > 0 && shape_count(t_shape(x)) > 0) {
        Box box = rows_to_read(p, *t_shape(x));
        Expr *rows = x->value;
        expr_narrow(&e.record, &rows, 1, &box);
        if (!eval_failed(&e) && record_compute(&e.record, &rows, 1)) {
            const View *view = &rows->array.view;
            double *elements = NEW_ARRAY(&p->prober->arena, double, shape_count(&view->shape));
            for (int64_t i = 0; i < shape_count(&view->shape); i++)
                elements[i] = cell_as_double(view_get(view, i), view->dtype);
            p->result.elements = elements;
        }
    }
    record_free(&e.record);
}

Probed probe_value(Prober *prober, const Value *value, const Probe *probe)
{
    Probing p = {prober, probe, .result = {.coarsest = DTYPE_F32}};
    bool is_ready = true;
    for (int i = 0; i < MAX_PLANTED && probe->planted[i].value; i++)
        is_ready &= plant(&p, probe->planted[i]);
    if (is_ready && compute(&p, value, 0))
        read_rows(&p, value);
    EACH (held, p.held)
        frame_drop(&prober->frame, *held);
    arena_free(&p.arena);
    return p.result;
}
