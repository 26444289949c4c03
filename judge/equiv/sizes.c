// Trials of the sizes that A leaves open: ordinary ones, and those past each window.
#include "judge/equiv/trial.h"

#include <inttypes.h>

enum { MOST_WINDOWS = 16 }; // of different sizes, as each costs runs of both graphs
enum { USUAL_STRIDE = 16 }; // of a patch, or of a few convolutions together

typedef struct Resizer {
    Pairing *p;
    Shape *shapes;    // of A's results in the last trial
    Pairs suspects;   // those with the window that is being tried
    SizeChoice least; // that A takes, for the axes that are not being tried
    bool rounds;      // the window that is being tried needs that
    bool differs;
} Resizer;

static const char *shapes_text(Pairing *p, const TensorSet *inputs)
{
    enum { MOST_NAMED = 3 };
    Text text = {0};
    int named = 0;
    EACH (open, p->task->declared) {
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
    Pairing *p = r->p;
    TensorSet inputs = {0};
    TrialOutcome outcome = TRIAL_UNKNOWN;
    feed_fit(p, &sizes);
    if (feed_make_up(p, &sizes, &inputs, &(Warnings){0}, &(Error){0})) {
        feed_confine(&inputs, p->feed.inputs);
        const char *text = shapes_text(p, &inputs);
        Overrides overrides = overrides_of(p, &inputs.arena, &inputs);
        outcome = inputs_try(p, overrides, r->suspects, r->shapes, text);
        if (outcome == TRIAL_AGREES && r->rounds && equivalence_narrowed(p->result))
            narrowing_try(p, overrides, text);
    }
    tensor_set_free(&inputs);
    r->differs = equivalence_has_finding(p->result);
    return outcome;
}

// Whether the region's tensors grew, and yet stayed within the window, as after a stride.
static bool falls_short(const Resizer *r, const SizeWindow *window, const Shape *before)
{
    Ancestry region = side_trace(&r->p->a, &r->p->arena, window->pair.a);
    Dim grown = 0;
    EACH (value, region.values) {
        const Shape *was = &before[(*value)->id], *now = &r->shapes[(*value)->id];
        for (int axis = 0; axis < MIN(was->rank, now->rank); axis++)
            grown = now->dims[axis] > was->dims[axis] ? MAX(grown, now->dims[axis]) : grown;
    }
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
    Pairing *p = r->p;
    Map tried = {0}; // by size, as one trial serves all windows of that size
    for (size_t i = 0; i < p->windows.count && !r->differs; i++) {
        Dim size = p->windows.items[i].size;
        bool *is_tried = map_get_or_new_at(&p->arena, &tried, (uint64_t)size, sizeof(bool));
        if (*is_tried)
            continue;
        *is_tried = true;
        r->suspects.count = 0;
        r->rounds = false;
        EACH (window, p->windows)
            if (window->size == size) {
                PUSH(&p->arena, r->suspects, window->pair);
                r->rounds |= window->rounds;
            }
        Dim reached = tried.count <= MOST_WINDOWS ? try_past(r, axis, size) : -1;
        if (reached > 0 && !r->differs && falls_short(r, &p->windows.items[i], before))
            try_past(r, axis, size * USUAL_STRIDE);
        EACH (window, p->windows)
            if (window->size == size)
                window->is_unpassed |= reached < 0 || (reached && falls_short(r, window, before));
    }
}

// The sizes that A's inputs leave open, by the class of their axis.
typedef struct OpenAxes {
    Dim first[SIZE_CLASSES]; // 0 if none is open
    bool has_two_names;      // in one class
} OpenAxes;

static OpenAxes open_axes(const Pairing *p)
{
    OpenAxes axes = {0};
    EACH (open, p->task->declared)
        for (int axis = 0; !open->value->producer && axis < open->shape.rank; axis++) {
            Dim size = open->shape.dims[axis], *first = &axes.first[axis % SIZE_CLASSES];
            axes.has_two_names |= !dim_is_known(size) && *first && *first != size;
            *first = dim_is_known(size) ? *first : size;
        }
    return axes;
}

static void report_unpassed(Pairing *p, bool can_resize)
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
    Pairing *p = r->p;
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
static void try_ones(Resizer *r, const OpenAxes *axes)
{
    if (r->differs || try_sizes(r, (SizeChoice){{1, 1, 1, 1}}) != TRIAL_REFUSED)
        return;
    for (int axis = 0; axis < SIZE_CLASSES && !r->differs; axis++) {
        SizeChoice sizes = feed_sizes_from(r->p, (SizeChoice){{4, 8, 6, 10}});
        sizes.by_axis[axis] = 1;
        if (axes->first[axis])
            try_sizes(r, sizes);
    }
}

void sizes_try(Pairing *p)
{
    if (p->new_inputs.count) { // which have the examples' sizes and no others
        report_unpassed(p, false);
        return;
    }
    Resizer r = {p, NEW_ARRAY(&p->arena, Shape, p->a.model->value_count),
                 .least = feed_sizes_from(p, (SizeChoice){{2, 2, 2, 2}})};
    OpenAxes axes = open_axes(p);
    const Shape *before = try_ordinary_sizes(&r);
    try_ones(&r, &axes);
    SizeChoice each_its_own = r.least;
    each_its_own.increment = 1;
    if (!r.differs && axes.has_two_names)
        try_sizes(&r, each_its_own);
    for (int axis = 0; before && axis < SIZE_CLASSES; axis++)
        if (axes.first[axis])
            try_windows(&r, axis, before);
    if (!r.differs)
        report_unpassed(p, before != NULL);
}
