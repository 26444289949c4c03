// Finding the windows of a region.
//
// A window is a number in a region that the first inputs are too small to reach, such as the end of
// a slice or the width of a band: the region gives the same result when it is doubled. The length
// of a table that only one graph has is one too.
#include "judge/equiv/trial.h"
#include "runtime/tensor/noise.h"

#define NO_WINDOW (0x1p31 - 1) // exporters write this or more for "to the end"
#define ONE_BLOCK 0x1p30       // and flex_attention this for the block size where it has no mask

static Data *doubled(Arena *arena, const View *view, const Literal *number)
{
    DType dtype = number->is_integer ? DTYPE_I64 : DTYPE_F64;
    Data *copy = data_copy(arena, view, dtype);
    element_store((void *)copy->view.base, number->position, dtype,
                  number->is_integer ? int_cell(2 * (int64_t)number->value)
                                     : float_cell(2 * number->value));
    return data_copy(arena, &copy->view, view->dtype);
}

static bool is_unreached(const Literal *number, Cone cone, const Held *result)
{
    Arena scratch = {0};
    Side *side = number->side;
    Arg *arg = number->arg, saved = *arg;
    if (arg->kind == ARG_INT) {
        arg->integer *= 2;
    } else if (arg->kind == ARG_FLOAT) {
        arg->real *= 2;
    } else if (arg->kind == ARG_DATA) {
        arg->data = doubled(&scratch, &arg->data->view, number);
    } else {
        const View *view = constant_view(side, arg->value);
        frame_bind(&side->replay, arg->value, &doubled(&scratch, view, number)->view,
                   arg->value->type.dtype ? arg->value->type.dtype : view->dtype);
    }
    const Held *changed = replay_run(side, &scratch, cone, REPLAY_EXACT, &(TrialSetup){0}).ends[0];
    *arg = saved;
    if (arg->kind == ARG_VALUE)
        frame_drop(&side->replay, arg->value);
    bool is_same = holds_tensor(changed) && holds_tensor(result) &&
                   shapes_equal(shape_of(changed), shape_of(result)) &&
                   held_error(side, changed, result) == 0;

    arena_free(&scratch);
    return is_same;
}

static void add_window(Pairing *p, Pair pair, const Side *side, const Value *at, Dim size)
{
    bool is_in_a = side == &p->a;
    EACH (window, p->windows)
        if (window->pair.b == pair.b && window->size == size) {
            window->in_a |= is_in_a;
            window->in_b |= !is_in_a;
            return;
        }
    PUSH(&p->arena, p->windows, ((SizeWindow){pair, at, size, is_in_a, !is_in_a}));
}

static void find_in(Pairing *p, const GraphCut *cut, Side *side, Cone cone)
{
    Arena scratch = {0};
    const Held *result = NULL;
    bool is_of_sizes = state_of(side, cone.ends.items[0])->depends == DEPENDS_ON_SIZES;
    EACH (number, cut->features.numbers) {
        double size = fabs(number->value);
        bool is_axis = op_has_kind(number->node->op, "shape");
        if (number->side != side || is_axis || size < SMALLEST_WINDOW || size >= NO_WINDOW ||
            size == ONE_BLOCK || !(number->is_integer || (is_of_sizes && number->value > 0)))
            continue;
        result = result ? result
                        : replay_run(side, &scratch, cone, REPLAY_EXACT, &(TrialSetup){0}).ends[0];
        if (is_unreached(number, cone, result))
            add_window(p, cut->pair, side, node_result(number->node), (Dim)size);
    }
    arena_free(&scratch);
}

static double largest_magnitude(const Pairing *p, const GraphCut *cut)
{
    double largest = SMALLEST_WINDOW;
    EACH (number, cut->features.numbers)
        largest = fabs(number->value) < NO_WINDOW ? fmax(largest, fabs(number->value)) : largest;
    EACH (member, cut->members)
        for (int i = 0; i < SKETCH_SIZE; i++)
            largest = fmax(largest, fabs(state_of(&p->a, member->value)->sketch->samples[i]));
    return fmin(largest, NO_WINDOW);
}

// Both graphs may have the same window, and put its edge otherwise, as < and <= do. That shows if
// the positions that they compare are given other values.
static void find_edges(Pairing *p, Pair pair)
{
    GraphCut cut;
    cut_near(p, pair, true, &cut);
    features_find(p, &cut);
    cut.features.is_polynomial = false;
    Draws draws = {p, &cut};
    bool differs = false;
    while (!differs && !cut_is_lopsided(&cut) && draws_next(&draws))
        differs = trial_run(p, cut.cones, &draws.trial).outcome == TRIAL_DIFFERS;
    if (differs)
        PUSH(&p->arena, p->windows,
             ((SizeWindow){pair, pair.b, (Dim)largest_magnitude(p, &cut), .in_b = true}));
    arena_free(&draws.arena);
    arena_free(&cut.arena);
}

static bool makes_dtype(const Cone *cone, DType dtype)
{
    EACH (node, cone->nodes)
        if (node_result(*node)->type.dtype == dtype)
            return true;
    return false;
}

// Positions that only B keeps in few bits are right up to the last integer that those hold.
static void find_narrow_positions(Pairing *p, const GraphCut *cut, const Node *node)
{
    const Value *to = node_result(node), *from = operand_at(node, 0);
    DType dtype = to->type.dtype;
    if (!node_has_trait(node, TRAIT_MOVES) || !from || from->type.dtype == dtype ||
        from->type.dtype == DTYPE_BOOL || state_of(&p->b, to)->depends != DEPENDS_ON_SIZES ||
        dtype_traits(dtype).bits > 16 || makes_dtype(&cut->cones.a, dtype))
        return;
    bool rounds = dtype_is_float(dtype);
    double last = rounds ? 1 / format_unit(format_of(dtype)) : dtype_traits(dtype).largest;
    if (last >= SMALLEST_WINDOW)
        PUSH(&p->arena, p->windows, ((SizeWindow){cut->pair, to, (Dim)last, true, true, rounds}));
}

void windows_find(Pairing *p, const GraphCut *cut)
{
    if (!p->task->has_open_sizes)
        return;
    p->has_strides |= cut->features.has_strides;
    find_in(p, cut, &p->a, cut->cones.a);
    find_in(p, cut, &p->b, cut->cones.b);
    EACH (node, cut->cones.b.nodes) {
        // Both graphs may test a size alike, and differ in what they do past it.
        EACH_OPERAND (operand, *node) {
            const Value *a = value_in_a(&p->b, operand);
            Dim gate = a ? state_of(&p->a, a)->gate : 0;
            if (gate >= SMALLEST_WINDOW && (double)gate < NO_WINDOW)
                add_window(p, cut->pair, &p->b, operand, gate);
        }
        find_narrow_positions(p, cut, *node);
    }
    if (state_of(&p->b, cut->pair.b)->depends == DEPENDS_ON_SIZES &&
        cut->pair.b->type.dtype == DTYPE_BOOL)
        find_edges(p, cut->pair);
    EACH (table, cut->features.tables)
        for (int axis = 0; table->is_read_by_size && axis < table->shape.rank; axis++)
            if (table->shape.dims[axis] >= SMALLEST_WINDOW)
                PUSH(
                    &p->arena, p->windows,
                    ((SizeWindow){cut->pair, table->value, table->shape.dims[axis], .in_b = true}));
}
