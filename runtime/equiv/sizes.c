// Trials of the sizes that A leaves open.
//
// A window is a number in a region that the first inputs are too small to reach, such as the end of
// a slice or the width of a band: the region gives the same result when it is doubled. The length
// of a table that only one graph has is one too.
#include "ir/signature.h"
#include "runtime/equiv/trial.h"
#include "runtime/tensor/noise.h"

#include <inttypes.h>

#define SMALLEST_WINDOW 3       // those below are passed by the even sizes
#define NO_WINDOW (0x1p31 - 1)  // exporters write this or more for "to the end"
#define UNENFORCED_LEAST_SIZE 2 // PyTorch lets smaller sizes pass
enum { MOST_WINDOWS = 16 };     // of different sizes, as each costs runs of both graphs
enum { USUAL_STRIDE = 16 };     // of a patch, or of a few convolutions together

static Data *doubled(Arena *arena, const View *view, const Literal *number)
{
    DType dtype = number->is_integer ? DTYPE_I64 : DTYPE_F64;
    Data *copy = data_copy(arena, view, dtype);
    element_store((void *)copy->view.base, number->position, dtype,
                  number->is_integer ? int_cell(2 * (int64_t)number->value)
                                     : float_cell(2 * number->value));
    return data_copy(arena, &copy->view, view->dtype);
}

static bool is_unreached(const Literal *number, const Course *course, const Held *result)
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
    Held *changed = replay_result(side, course, REPLAY_EXACT, &(TrialSetup){0});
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
    PUSH(&p->arena, p->windows, ((SizeWindow){pair, at, size, is_in_a, !is_in_a}));
}

static void find_in(Pairer *p, const Cut *cut, const Survey *survey, Side *side,
                    const Course *course)
{
    Held *result = NULL;
    bool is_of_sizes = entry_of(side, course->ends.items[0])->depends == DEPENDS_ON_SIZES;
    EACH (number, survey->numbers) {
        double size = fabs(number->value);
        bool is_axis = node_is_among(number->node, "Shape");
        if (number->side != side || is_axis || size < SMALLEST_WINDOW || size >= NO_WINDOW ||
            !(number->is_integer || (is_of_sizes && number->value > 0)))
            continue;
        result = result ? result : replay_result(side, course, REPLAY_EXACT, &(TrialSetup){0});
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
             ((SizeWindow){pair, pair.b, (Dim)largest_magnitude(p, &cut, &survey), .in_b = true}));
    arena_free(&draws.arena);
    arena_free(&cut.arena);
}

typedef struct Finder {
    Pairer *p;
    Pair pair;
} Finder;

// Both graphs may test a size alike, and differ in what they do past it.
static void find_gate(void *context, Value **use)
{
    Finder *f = context;
    const Value *a = entry_of(&f->p->b, *use)->partner;
    Dim gate = a ? entry_of(&f->p->a, a)->gate : 0;
    if (gate >= SMALLEST_WINDOW && (double)gate < NO_WINDOW)
        add_window(f->p, f->pair, &f->p->b, *use, gate);
}

static bool makes_dtype(const Course *course, DType dtype)
{
    EACH (node, course->nodes)
        if (node_result(*node)->type.dtype == dtype)
            return true;
    return false;
}

// Positions that only B keeps in few bits are right up to the last integer that those hold.
static void find_narrow_positions(Pairer *p, const Cut *cut, const Node *node)
{
    const Value *to = node_result(node);
    const Arg *from = node->args.items;
    DType dtype = to->type.dtype;
    if (!node_is_among(node, "Cast to _to_copy") || !from || from->kind != ARG_VALUE ||
        from->value->type.dtype == DTYPE_BOOL || entry_of(&p->b, to)->depends != DEPENDS_ON_SIZES ||
        dtype_traits(dtype).bits > 16 || makes_dtype(&cut->route.a, dtype))
        return;
    bool rounds = dtype_is_float(dtype);
    double last = rounds ? 1 / format_unit(format_of(dtype)) : dtype_traits(dtype).largest;
    if (last >= SMALLEST_WINDOW)
        PUSH(&p->arena, p->windows, ((SizeWindow){cut->pair, to, (Dim)last, true, true, rounds}));
}

void windows_find(Pairer *p, const Cut *cut, const Survey *survey)
{
    if (!p->has_open_sizes)
        return;
    p->has_strides |= survey->has_strides;
    find_in(p, cut, survey, &p->a, &cut->route.a);
    find_in(p, cut, survey, &p->b, &cut->route.b);
    Finder finder = {p, cut->pair};
    EACH (node, cut->route.b.nodes) {
        node_each_use(*node, find_gate, &finder);
        find_narrow_positions(p, cut, *node);
    }
    if (entry_of(&p->b, cut->pair.b)->depends == DEPENDS_ON_SIZES &&
        cut->pair.b->type.dtype == DTYPE_BOOL)
        find_edges(p, cut->pair);
    EACH (table, survey->tables)
        for (int axis = 0; table->is_read_by_size && axis < table->shape.rank; axis++)
            if (table->shape.dims[axis] >= SMALLEST_WINDOW)
                PUSH(
                    &p->arena, p->windows,
                    ((SizeWindow){cut->pair, table->value, table->shape.dims[axis], .in_b = true}));
}

typedef struct Resizer {
    Pairer *p;
    Shape *shapes;    // of A's results in the last trial
    Pairs suspects;   // those with the window that is being tried
    SizeChoice least; // that A takes, for the axes that are not being tried
    bool rounds;      // the window that is being tried needs that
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

static TrialOutcome try_sizes(Resizer *r, SizeChoice sizes)
{
    Pairer *p = r->p;
    TensorSet inputs = {0};
    TrialOutcome outcome = TRIAL_UNKNOWN;
    feed_fit(p, &sizes);
    if (feed_make_up(p, &sizes, &inputs, &(Warnings){0}, &(Error){0})) {
        feed_confine(&inputs, p->feed.inputs);
        const char *text = shapes_text(p, &inputs);
        outcome = inputs_try(p, &inputs, r->suspects, r->shapes, text);
        if (outcome == TRIAL_AGREES && r->rounds && equivalence_narrowed(p->result))
            inputs_try_narrowing(p, &inputs, text);
    }
    tensor_set_free(&inputs);
    r->differs = equivalence_has_finding(p->result);
    return outcome;
}

// Whether the region's tensors grew, and yet stayed within the window, as after a stride.
static bool falls_short(const Resizer *r, const SizeWindow *window, const Shape *before)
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

// Tries sizes around the window, and one far past it. Returns the largest that A takes; 0 if it
// takes none, and -1 if one that it may take costs too much.
static Dim try_past(Resizer *r, int axis, Dim window)
{
    // A may need a multiple of its stride, or end with the window.
    const Dim near[] = {window + 2, window + 1, (window / 32 + 1) * 32, window};
    SizeChoice sizes = r->least;
    TrialOutcome outcome = TRIAL_REFUSED;
    for (size_t i = 0; i < COUNT_OF(near) && outcome == TRIAL_REFUSED; i++) {
        sizes.by_axis[axis] = near[i];
        outcome = try_sizes(r, sizes);
    }
    if (outcome != TRIAL_AGREES)
        return outcome == TRIAL_REFUSED ? 0 : -1;
    Dim reached = sizes.by_axis[axis];
    // The window's own edge; and what is compared with it may be a multiple of the size.
    for (Dim size = window; size > SMALLEST_WINDOW && !r->differs; size = size / 2 + 1) {
        sizes.by_axis[axis] = size;
        try_sizes(r, sizes);
    }
    sizes.by_axis[axis] = 4 * reached;
    return !r->differs && try_sizes(r, sizes) == TRIAL_AGREES ? sizes.by_axis[axis] : reached;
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
        r->rounds = false;
        EACH (window, p->windows)
            if (window->size == size) {
                PUSH(&p->arena, r->suspects, window->pair);
                r->rounds |= window->rounds;
            }
        Dim reached = tries++ < MOST_WINDOWS ? try_past(r, axis, size) : -1;
        if (reached > 0 && !r->differs && falls_short(r, &p->windows.items[first], before))
            try_past(r, axis, size * USUAL_STRIDE);
        for (size_t i = first; i < p->windows.count; i++) {
            SizeWindow *window = &p->windows.items[i];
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

void windows_note_hidden(Pairer *p, Pair pair)
{
    // Masks and shapes differ in ways that what reads them undoes.
    EACH (window, p->windows)
        window->is_hidden |=
            window->pair.b == pair.b && entry_of(&p->b, pair.b)->depends == DEPENDS_ON_NUMBERS;
}

static void report_unpassed(Pairer *p, bool can_resize)
{
    EACH (window, p->windows) {
        if (!(window->is_unpassed || window->is_hidden || !can_resize) ||
            window->in_a == window->in_b)
            continue;
        const char *reason = arena_format(
            &p->result->arena, "%s the %" PRId64 " of %%%s; give such inputs with --inputs",
            window->is_hidden ? "no output showed that it differs at sizes past"
                              : "no size that could be tried is past",
            window->size, window->at->label);
        regions_set(p, window->pair,
                    judgement_without_score(window->pair.b, VERDICT_UNCHECKED, reason), NULL);
    }
}

// Up to the first that A takes, or all of them if a region has strides. Returns the shapes of A's
// results at that first, or NULL if there is none.
static const Shape *try_ordinary_sizes(Resizer *r)
{
    // Made-up sizes are odd at first. The later ones leave all sorts of remainders after strides.
    static const SizeChoice SIZES[] = {
        {{4, 8, 6, 10}},      {{2, 2, 2, 2}},     {{1, 18, 16, 21}},
        {{1, 31, 38, 28}},    {{1, 52, 47, 66}},  {{1, 73, 84, 55}},
        {{1, 110, 105, 120}}, {{1, 128, 96, 64}}, {{1, 1540, 1300, 38}}};
    Pairer *p = r->p;
    const Shape *first = NULL;
    for (size_t i = 0; i < COUNT_OF(SIZES) && !r->differs; i++) {
        bool is_last_resort = i + 1 == COUNT_OF(SIZES);
        if (first && (!p->has_strides || is_last_resort))
            break;
        if (try_sizes(r, SIZES[i]) == TRIAL_AGREES && !first)
            first = arena_copy(&p->arena, r->shapes, p->a.model->value_count * sizeof(Shape));
    }
    return first;
}

// An axis of 1 is squeezed away, or broadcasts. A may take that for only some of them.
static void try_ones(Resizer *r, unsigned classes)
{
    if (r->differs || try_sizes(r, (SizeChoice){{1, 1, 1, 1}}) != TRIAL_REFUSED)
        return;
    for (int axis = 0; axis < SIZE_CLASSES && !r->differs; axis++) {
        SizeChoice sizes = feed_sizes_from(r->p, (SizeChoice){{4, 8, 6, 10}});
        sizes.by_axis[axis] = 1;
        if (classes >> axis & 1)
            try_sizes(r, sizes);
    }
}

void sizes_try(Pairer *p)
{
    Resizer r = {p, NEW_ARRAY(&p->arena, Shape, p->a.model->value_count),
                 .least = feed_sizes_from(p, (SizeChoice){{2, 2, 2, 2}})};
    unsigned classes = open_classes(p);
    const Shape *before = try_ordinary_sizes(&r);
    try_ones(&r, classes);
    SizeChoice each_its_own = r.least;
    each_its_own.step = 1;
    if (!r.differs && has_two_names_for_an_axis(p))
        try_sizes(&r, each_its_own);
    for (int axis = 0; before && axis < SIZE_CLASSES; axis++)
        if (classes >> axis & 1)
            try_windows(&r, axis, before);
    if (!r.differs)
        report_unpassed(p, before != NULL);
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
