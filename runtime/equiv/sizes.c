// Trials of the sizes that A leaves open.
//
// A window is a number in a region that the first inputs are too small to reach, such as the end of
// a slice or the width of a band: the region gives the same result when it is doubled. The length
// of a table that only one graph has is one too.
#include "ir/signature.h"
#include "runtime/equiv/trial.h"

#include <inttypes.h>

#define SMALLEST_WINDOW 3       // those below are passed by the even sizes
#define NO_WINDOW (0x1p31 - 1)  // exporters write this or more for "to the end"
#define UNENFORCED_LEAST_SIZE 2 // PyTorch lets smaller sizes pass
enum { MOST_WINDOWS = 16 };     // of different sizes, as each costs runs of both graphs

static Data *doubled(Arena *arena, const View *view, const Number *number)
{
    DType dtype = number->is_integer ? DTYPE_I64 : DTYPE_F64;
    Data *copy = data_copy(arena, view, dtype);
    element_store((void *)copy->view.base, number->position, dtype,
                  number->is_integer ? int_cell(2 * (int64_t)number->value)
                                     : float_cell(2 * number->value));
    return data_copy(arena, &copy->view, view->dtype);
}

static bool is_unreached(const Number *number, const Course *course, const Held *result)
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
    Held *changed = replay_result(side, course, REPLAY_EXACT, &(Trial){0});
    *arg = saved;
    if (arg->kind == ARG_VALUE)
        frame_drop(&side->replay, arg->value);
    bool is_same = holds_tensor(changed) && holds_tensor(result) &&
                   shapes_equal(&changed->value.view.shape, &result->value.view.shape) &&
                   held_error(side, changed, result) == 0;
    held_assign(&changed, NULL);
    arena_free(&scratch);
    return is_same;
}

static void add_window(Pairer *p, Pair pair, const Side *side, const Value *at, Dim size)
{
    bool is_in_a = side == &p->a;
    EACH (window, p->windows)
        if (window->pair.b == pair.b && window->size == size) {
            window->in_a |= is_in_a;
            window->in_b |= !is_in_a;
            return;
        }
    PUSH(&p->arena, p->windows, ((Window){pair, at, size, is_in_a, !is_in_a}));
}

static void find_in(Pairer *p, const Cut *cut, const Survey *survey, Side *side,
                    const Course *course)
{
    Held *result = NULL;
    bool is_of_sizes = entry_of(side, course->ends.items[0])->depends == DEPENDS_ON_SIZES;
    EACH (number, survey->numbers) {
        double size = fabs(number->value);
        if (number->side != side || size < SMALLEST_WINDOW || size >= NO_WINDOW ||
            !(number->is_integer || (is_of_sizes && number->value > 0)))
            continue;
        result = result ? result : replay_result(side, course, REPLAY_EXACT, &(Trial){0});
        if (is_unreached(number, course, result))
            add_window(p, cut->pair, side, node_result(number->node), (Dim)size);
    }
    held_assign(&result, NULL);
}

static double largest_magnitude(const Pairer *p, const Cut *cut, const Survey *survey)
{
    double largest = SMALLEST_WINDOW;
    EACH (number, survey->numbers)
        largest = fabs(number->value) < NO_WINDOW ? fmax(largest, fabs(number->value)) : largest;
    EACH (member, cut->members)
        for (int i = 0; i < SKETCH_SIZE; i++)
            largest = fmax(largest, fabs(entry_of(&p->a, member->value)->sketch->samples[i]));
    return fmin(largest, NO_WINDOW);
}

// Both graphs may have the same window, and put its edge otherwise, as < and <= do. That shows if
// the positions that they compare are given other values.
static void find_edges(Pairer *p, Pair pair)
{
    Cut cut;
    cut_at_positions(p, pair, &cut);
    Survey survey = survey_of(p, &cut);
    survey.is_polynomial = false;
    Draws draws = {p, &cut, &survey};
    bool differs = false;
    while (!differs && !cut_is_lopsided(&cut) && draws_next(&draws))
        differs = trial_run(p, &cut.route, &draws.trial).outcome == TRIAL_DIFFERS;
    if (differs)
        PUSH(&p->arena, p->windows,
             ((Window){pair, pair.b, (Dim)largest_magnitude(p, &cut, &survey), .in_b = true}));
    arena_free(&draws.arena);
    arena_free(&cut.arena);
}

void windows_find(Pairer *p, const Cut *cut, const Survey *survey)
{
    if (!p->has_open_sizes)
        return;
    find_in(p, cut, survey, &p->a, &cut->route.a);
    find_in(p, cut, survey, &p->b, &cut->route.b);
    if (entry_of(&p->b, cut->pair.b)->depends == DEPENDS_ON_SIZES &&
        cut->pair.b->type.dtype == DTYPE_BOOL)
        find_edges(p, cut->pair);
    EACH (table, survey->tables)
        for (int axis = 0; table->is_read_by_size && axis < table->shape.rank; axis++)
            if (table->shape.dims[axis] >= SMALLEST_WINDOW)
                PUSH(&p->arena, p->windows,
                     ((Window){cut->pair, table->value, table->shape.dims[axis], .in_b = true}));
}

typedef struct Resizer {
    Pairer *p;
    Shape *shapes;  // of A's results in the last trial
    Pairs suspects; // those with the window that is being tried
    bool differs;
} Resizer;

static const char *shapes_text(Pairer *p, const TensorSet *inputs)
{
    enum { MOST_NAMED = 3 };
    Text text = {0};
    int named = 0;
    EACH (open, *p->declared) {
        const Data *data =
            open->value->producer ? NULL : tensor_set_find(inputs, open->value->name);
        if (data && named < MOST_NAMED) {
            text_format(&text, "%s%%%s is ", named++ ? ", " : "", open->value->label);
            shape_print(&text, NULL, &data->view.shape);
        }
    }
    return text_finish(&text, &p->result->arena);
}

static TrialOutcome try_sizes(Resizer *r, const SizeChoice *sizes)
{
    Pairer *p = r->p;
    TensorSet inputs = {0};
    TrialOutcome outcome = TRIAL_UNKNOWN;
    if (feed_make_up(p, sizes, &inputs, &(Warnings){0}, &(Error){0}))
        outcome = inputs_try(p, &inputs, r->suspects, r->shapes, shapes_text(p, &inputs));
    tensor_set_free(&inputs);
    r->differs |= outcome == TRIAL_DIFFERS;
    return outcome;
}

// Whether the region's tensors grew, and yet stayed within the window, as after a stride.
static bool falls_short(const Resizer *r, const Window *window, const Shape *before)
{
    Arena scratch = {0};
    Ancestry region = side_trace(&r->p->a, &scratch, window->pair.a);
    Dim grown = 0;
    EACH (value, region.values) {
        const Shape *was = &before[(*value)->id], *now = &r->shapes[(*value)->id];
        for (int axis = 0; axis < MIN(was->rank, now->rank); axis++)
            grown = now->dims[axis] > was->dims[axis] ? MAX(grown, now->dims[axis]) : grown;
    }
    arena_free(&scratch);
    return grown && grown < window->size;
}

// Tries a size just past the window, and one far past it. Returns the largest that A takes; 0 if it
// takes none, and -1 if one that it may take costs too much.
static Dim try_past(Resizer *r, int axis, Dim window)
{
    // A may need a multiple of its stride, or end with the window.
    const Dim near[] = {window + 2, window + 1, (window / 32 + 1) * 32, window};
    SizeChoice sizes = {{2, 2, 2, 2}};
    TrialOutcome outcome = TRIAL_REFUSED;
    for (size_t i = 0; i < COUNT_OF(near) && outcome == TRIAL_REFUSED; i++) {
        sizes.by_axis[axis] = near[i];
        outcome = try_sizes(r, &sizes);
    }
    if (outcome != TRIAL_AGREES)
        return outcome == TRIAL_REFUSED ? 0 : -1;
    Dim reached = sizes.by_axis[axis];
    sizes.by_axis[axis] *= 4;
    return try_sizes(r, &sizes) == TRIAL_AGREES ? sizes.by_axis[axis] : reached;
}

static void try_windows(Resizer *r, int axis, const Shape *before)
{
    Pairer *p = r->p;
    bool *is_tried = NEW_ARRAY(&p->arena, bool, p->windows.count);
    int tries = 0;
    for (size_t first = 0; first < p->windows.count && !r->differs; first++) {
        if (is_tried[first])
            continue;
        Dim size = p->windows.items[first].size;
        r->suspects.count = 0;
        EACH (window, p->windows)
            if (window->size == size)
                PUSH(&p->arena, r->suspects, window->pair);
        Dim reached = tries++ < MOST_WINDOWS ? try_past(r, axis, size) : -1;
        for (size_t i = first; i < p->windows.count; i++) {
            Window *window = &p->windows.items[i];
            if (window->size != size)
                continue;
            is_tried[i] = true;
            window->is_unpassed |= reached < 0 || (reached && falls_short(r, window, before));
        }
    }
}

static unsigned open_classes(const Pairer *p)
{
    unsigned classes = 0;
    EACH (open, *p->declared)
        for (int axis = 0; !open->value->producer && axis < open->shape.rank; axis++)
            classes |= (unsigned)!dim_is_known(open->shape.dims[axis]) << axis % SIZE_CLASSES;
    return classes;
}

static bool has_two_names_for_an_axis(const Pairer *p)
{
    Dim first[SIZE_CLASSES] = {0};
    EACH (open, *p->declared)
        for (int axis = 0; !open->value->producer && axis < open->shape.rank; axis++) {
            Dim size = open->shape.dims[axis], *seen = &first[axis % SIZE_CLASSES];
            if (!dim_is_known(size) && *seen && *seen != size)
                return true;
            *seen = dim_is_known(size) ? *seen : size;
        }
    return false;
}

static void report_unpassed(Pairer *p, bool can_resize)
{
    EACH (window, p->windows)
        if ((window->is_unpassed || !can_resize) && window->in_a != window->in_b)
            regions_set(p, window->pair,
                        judgement_without_score(
                            window->pair.b, VERDICT_UNCHECKED,
                            arena_format(&p->result->arena,
                                         "no size that could be tried is past the %" PRId64
                                         " of %%%s; give such inputs with --inputs",
                                         window->size, window->at->label)),
                        NULL);
}

void sizes_try(Pairer *p)
{
    // Made-up sizes are odd at first. An axis of 1 is squeezed away, or broadcasts.
    static const SizeChoice EVEN = {{4, 8, 6, 10}}, ONES = {{1, 1, 1, 1}},
                            EACH_ITS_OWN = {{2, 2, 2, 2}, 1};
    size_t count = p->a.model->value_count;
    Resizer r = {p, p->windows.count ? NEW_ARRAY(&p->arena, Shape, count) : NULL};
    bool can_resize = try_sizes(&r, &EVEN) == TRIAL_AGREES;
    const Shape *before = r.shapes ? arena_copy(&p->arena, r.shapes, count * sizeof(Shape)) : NULL;
    if (!r.differs)
        try_sizes(&r, &ONES);
    if (!r.differs && has_two_names_for_an_axis(p))
        try_sizes(&r, &EACH_ITS_OWN);
    unsigned classes = can_resize && before ? open_classes(p) : 0;
    for (int axis = 0; axis < SIZE_CLASSES; axis++)
        if (classes >> axis & 1)
            try_windows(&r, axis, before);
    if (!r.differs)
        report_unpassed(p, can_resize);
}

static const char *range_text(Arena *arena, const SizeRange *range)
{
    Text text = {0};
    range_print(&text, range);
    return text_finish(&text, arena);
}

// NULL unless B refuses a value that A takes.
static const char *narrowing_of(Arena *arena, const char *subject, const SizeRange *a,
                                const SizeRange *b, int64_t unenforced_least)
{
    if (!a || !b || (b->most >= a->most && b->least <= MAX(a->least, unenforced_least)))
        return NULL;
    return arena_format(arena, "%s must be in %s, and could be in %s", subject,
                        range_text(arena, b), range_text(arena, a));
}

static const char *lost_generality(Pairer *p, Pair input)
{
    Arena *arena = &p->result->arena;
    const Model *a = p->a.model, *b = p->b.model;
    const Shape *was = &input.a->type.shape, *now = &input.b->type.shape;
    bool is_fixed = was->rank == RANK_UNKNOWN && now->rank != RANK_UNKNOWN;
    const char *reason = narrowing_of(arena, "it", model_input_range(a, input.a),
                                      model_input_range(b, input.b), UNENFORCED_LEAST_SIZE);
    for (int axis = 0; was->rank == now->rank && axis < was->rank && !reason; axis++) {
        is_fixed |= !dim_is_known(was->dims[axis]) && dim_is_known(now->dims[axis]);
        reason = narrowing_of(arena, arena_format(arena, "its axis %d", axis),
                              model_size_range(a, was->dims[axis]),
                              model_size_range(b, now->dims[axis]), UNENFORCED_LEAST_SIZE);
    }
    return is_fixed ? arena_format(arena,
                                   "it must be %s, and could be %s; --shape compares the two at "
                                   "one size",
                                   shape_text(arena, &b->symbols, now),
                                   shape_text(arena, &a->symbols, was))
                    : reason;
}

void sizes_compare_ranges(Pairer *p)
{
    EACH (input, p->inputs) {
        const char *reason = input->a && input->b ? lost_generality(p, *input) : NULL;
        if (reason)
            regions_set(p, *input, judgement_without_score(input->b, VERDICT_WRONG, reason), NULL);
    }
}
