// Cutting a case down, with no knowledge of its operators.
//
// To keep a window of one axis of the output, each operand may lose the same part of any one axis
// of that size, and sizes that the graph spells out may follow. A choice stands if it computes the
// very elements that the whole case has in that window, and is judged as the whole was.
#include "ir/text/ir_text.h"
#include "ir/walk.h"
#include "judge/extract/case.h"

enum { GROWTH = 4 }; // from one window to the next, so that an axis of thousands takes six tries
// For each axis. The second bounds the time that a large case takes.
enum { MOST_CHOICES = 256, MOST_ELEMENTS_READ = 1 << 29 };

typedef struct Minimizer {
    Case *c;
    const Judgement *finding;
    CheckOptions options;
    const Backend *backend;
    int64_t elements_read; // by the runs for this axis
} Minimizer;

typedef struct Cut {
    int axis; // of the output
    int64_t size;
    Window window;
    size_t choice; // a digit for each thing that may be cut, taken off as it is read
    bool resizes;  // the sizes that the graph spells out
    Arena *arena;
} Cut;

typedef enum Attempt {
    ATTEMPT_STANDS,
    ATTEMPT_DIFFERS,
    ATTEMPT_MISSHAPEN,
    ATTEMPT_NONE_LEFT
} Attempt;

static size_t take_digit(Cut *cut, size_t base)
{
    size_t digit = cut->choice % base;
    cut->choice /= base;
    return digit;
}

static Data *window_of(Arena *arena, const Data *data, int axis, Window window)
{
    Data *part = arena_copy(arena, &(Data){data->view}, sizeof *part);
    part->view.offset += window.start * part->view.strides[axis];
    part->view.shape.dims[axis] = window.length;
    return part;
}

static Data *resized(const Cut *cut, Data *data)
{
    const View *view = &data->view;
    if (view->dtype != DTYPE_I64 || view->shape.rank != 1 || !ir_data_is_small(data))
        return data;
    void *elements = NULL;
    Data *sizes = data_new(cut->arena, view->dtype, &view->shape, &elements);
    for (int64_t i = 0; i < view->shape.dims[0]; i++) {
        int64_t size = view_get(view, i).i;
        ((int64_t *)elements)[i] = size == cut->size ? cut->window.length : size;
    }
    return sizes;
}

static void resize_arguments(const Cut *cut, const Node *node)
{
    EACH_ARG (arg, node)
        if (arg->kind == ARG_DATA)
            arg->data = resized(cut, arg->data);
        else if (arg->kind == ARG_LIST)
            EACH (item, arg->list)
                if (item->kind == ARG_INT && item->integer == cut->size)
                    item->integer = cut->window.length;
}

static Data *cut_operand(Cut *cut, Data *data)
{
    if (!data->view.base)
        return data;
    int axes[MAX_RANK];
    size_t count = 0;
    for (int axis = 0; axis < data->view.shape.rank; axis++)
        if (data->view.shape.dims[axis] == cut->size)
            axes[count++] = axis;
    size_t digit = take_digit(cut, count + 1);
    if (digit)
        return window_of(cut->arena, data, axes[digit - 1], cut->window);
    return cut->resizes ? resized(cut, data) : data;
}

static void apply_cut(Case *to, const Case *from, Cut *cut)
{
    const Graph *graph = to->model->graph;
    cut->resizes = take_digit(cut, 2);
    EACH (input, graph->inputs)
        tensor_set_add(&to->capture, (*input)->name,
                       cut_operand(cut, tensor_set_find(&from->capture, (*input)->name)));
    EACH (weight, graph->weights)
        (*weight)->data = cut_operand(cut, (*weight)->data);
    if (cut->resizes)
        EACH (node, graph->nodes)
            resize_arguments(cut, *node);
    tensor_set_add(&to->capture, case_value(to)->name,
                   window_of(cut->arena, case_actual(from), cut->axis, cut->window));
}

// A sum may be taken in another order once it has fewer neighbours, and then round otherwise.
static bool are_same_elements(const View *a, const View *b)
{
    bool is_float = dtype_is_float(a->dtype);
    double unit = ldexp(1, -MIN(dtype_traits(a->dtype).mantissa_bits, 40));
    if (!shapes_equal(&a->shape, &b->shape))
        return false;
    for (int64_t i = 0, count = shape_count(&a->shape); i < count; i++) {
        Cell x = view_get(a, i), y = view_get(b, i);
        if (x.u != y.u && !(is_float && ((isnan(x.f) && isnan(y.f)) ||
                                         fabs(x.f - y.f) <= unit * fmin(fabs(x.f), fabs(y.f)))))
            return false;
    }
    return true;
}

static bool is_judged_alike(const Minimizer *m, Case *part)
{
    CheckReport report = {0};
    model_check(part->model, &part->capture, m->backend, m->options, &report);
    bool alike = judgements_agree(m->finding, report_judgement_of(&report, case_value(part)->name));
    check_report_free(&report);
    return alike;
}

static int64_t elements_of(const Case *c)
{
    int64_t count = 0;
    EACH (tensor, c->capture.tensors)
        count += shape_count(&tensor->data->view.shape);
    EACH (weight, c->model->graph->weights)
        count += shape_count(&(*weight)->data->view.shape);
    return count;
}

static Attempt judge_cut(Minimizer *m, Case *part, const Cut *cut)
{
    if (cut->choice || m->elements_read > MOST_ELEMENTS_READ)
        return ATTEMPT_NONE_LEFT;
    const View *wanted = &window_of(cut->arena, case_expected(m->c), cut->axis, cut->window)->view;
    if (!case_infer_shapes(part, m->backend) ||
        shapes_conflict(&case_value(part)->type.shape, &wanted->shape))
        return ATTEMPT_MISSHAPEN;
    m->elements_read += elements_of(part);
    if (!case_compute_expected(part, m->backend, &(Error){0}))
        return ATTEMPT_MISSHAPEN;
    return are_same_elements(&case_expected(part)->view, wanted) && is_judged_alike(m, part)
               ? ATTEMPT_STANDS
               : ATTEMPT_DIFFERS;
}

static void release_case(void *c)
{
    case_free(c);
}

static Attempt attempt(Minimizer *m, Cut cut)
{
    Case part = case_like(m->c);
    cut.arena = &part.model->arena;
    apply_cut(&part, m->c, &cut);
    Attempt outcome = judge_cut(m, &part, &cut);
    if (outcome == ATTEMPT_STANDS) { // it still views the whole one
        arena_defer(cut.arena, release_case, arena_copy(cut.arena, m->c, sizeof *m->c));
        *m->c = part;
    } else {
        case_free(&part);
    }
    return outcome;
}

// Ever wider blocks around the element, as a cause may need many to show. Then all up to it, which
// is what a causal mask or a running sum allows.
static Attempt attempt_windows(Minimizer *m, Cut *cut, int64_t at)
{
    Attempt outcome = ATTEMPT_DIFFERS;
    for (int64_t length = 1; length < cut->size && outcome == ATTEMPT_DIFFERS; length *= GROWTH) {
        cut->window = (Window){MIN(at - at % length, cut->size - length), length};
        outcome = attempt(m, *cut);
    }
    if (outcome != ATTEMPT_DIFFERS || at + 1 == cut->size)
        return outcome;
    cut->window = (Window){0, at + 1};
    return attempt(m, *cut);
}

static Window cut_axis(Minimizer *m, int axis, int64_t at)
{
    Cut cut = {axis, case_actual(m->c)->view.shape.dims[axis]};
    m->elements_read = 0;
    for (; cut.size > 1 && cut.choice < MOST_CHOICES; cut.choice++) {
        Attempt outcome = attempt_windows(m, &cut, at);
        if (outcome == ATTEMPT_STANDS)
            return cut.window;
        if (outcome == ATTEMPT_NONE_LEFT)
            break;
    }
    return (Window){0, cut.size};
}

bool case_minimize(Case *c, const Judgement *j, CheckOptions options, const Backend *backend,
                   Window *kept)
{
    Minimizer m = {c, j, options, backend};
    const Shape whole = case_actual(c)->view.shape;
    if (!shapes_equal(&whole, &case_expected(c)->view.shape) || !shape_count(&whole) ||
        !data_is_readable(case_expected(c)))
        return false;
    for (int axis = 0; axis < whole.rank; axis++)
        kept[axis] = cut_axis(&m, axis,
                              j->witness.position / shape_span(&whole, axis + 1, whole.rank) %
                                  whole.dims[axis]);
    return !shapes_equal(&whole, &case_actual(c)->view.shape);
}
