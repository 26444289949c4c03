// Weights and constants that are absent, not finite, or outside the range of f16.
#include "ir/schema/schema.h"
#include "ir/walk.h"
#include "passes/lint/linter.h"

// Rounding to f16 gives infinity from the first on, and zero up to the second.
#define F16_OVERFLOW 65520.0
#define F16_UNDERFLOW 0x1p-25

typedef struct Survey {
    int64_t count, nans, infinities, minus_infinities;
    double least, greatest; // of the finite elements
} Survey;

typedef struct Surveyor {
    Linter *l;
    bool *computed_with; // by value id: some node does more than add or move it, as no mask's does
    const Node *node;    // the one whose arguments are being looked at
    const char *attribute;
} Surveyor;

static Survey survey(const View *view)
{
    View rows = view_coalesced(*view);
    Survey s = {shape_count(&rows.shape), .least = INFINITY, .greatest = -INFINITY};
    int last = rows.shape.rank - 1;
    int64_t width = rows.shape.dims[last];
    for (int64_t done = 0; done < s.count; done += width) {
        int64_t start = view_locate(&rows, last, done / width);
        for (int64_t i = 0; i < width; i++) {
            double x = view_at(&rows, start + i * rows.strides[last]).f;
            if (isfinite(x)) {
                s.least = MIN(s.least, x);
                s.greatest = MAX(s.greatest, x);
            } else {
                ++*(isnan(x) ? &s.nans : x > 0 ? &s.infinities : &s.minus_infinities);
            }
        }
    }
    view_note_read(view);
    return s;
}

static void report_count(Surveyor *s, Level level, const Value *owner, const char *what,
                         int64_t count, int64_t of)
{
    Text detail = {0};
    text_add_count(&detail, count);
    text_add(&detail, " of ");
    text_add_count(&detail, of);
    text_format(&detail, " element%s", plural(of));
    lint_add(s->l, level, s->node, owner, "it holds %s", what)->detail =
        text_finish(&detail, s->l->arena);
}

// A lone infinity is a limit or a filler, and a lone NaN can be a filler.
static void check_finite(Surveyor *s, const Value *owner, const Survey *found, bool is_scalar)
{
    bool is_mask = !(found->least < found->greatest) || (owner && !s->computed_with[owner->id]);
    int64_t infinities = found->infinities + (is_mask ? 0 : found->minus_infinities);
    if (found->nans)
        report_count(s, is_scalar ? LEVEL_WARNING : LEVEL_ERROR, owner, "NaN", found->nans,
                     found->count);
    if (infinities && found->count > 1)
        report_count(s, LEVEL_ERROR, owner, "infinity", infinities, found->count);
}

// Any trained weight has a few tiny elements. It matters only if nothing is left of it.
static void check_f16_range(Surveyor *s, const Value *owner, const Survey *found, DType dtype)
{
    double extreme = -found->least > found->greatest ? found->least : found->greatest;
    bool overflows = fabs(extreme) >= F16_OVERFLOW;
    if (!isfinite(extreme) || extreme == 0 || (!overflows && fabs(extreme) > F16_UNDERFLOW))
        return;
    Text detail = {0};
    text_format(&detail, "%s is ",
                found->count > 1 ? "its largest element"
                : s->attribute   ? s->attribute
                                 : "the number");
    element_print(&detail, float_cell(extreme), dtype);
    lint_add(s->l, LEVEL_WARNING, s->node, owner, "f16 cannot hold this constant, which would %s",
             overflows ? "overflow to infinity" : "be flushed to zero")
        ->detail = text_finish(&detail, s->l->arena);
}

static void check_elements(Surveyor *s, const Value *owner, const View *view, DType dtype)
{
    Survey found = survey(view);
    check_finite(s, owner, &found, view->shape.rank == 0);
    if (dtype_traits(dtype).bits >= 16 && dtype != DTYPE_F16)
        check_f16_range(s, owner, &found, dtype);
}

static void check_data(Surveyor *s, const Value *owner, const Data *data)
{
    View view = view_as_pairs(data->view);
    if (data->file_is_missing)
        lint_add(s->l, LEVEL_ERROR, s->node, owner, "its file cannot be read: %s", data->absence);
    else if (!view.base && view.dtype != DTYPE_STRING)
        lint_add(s->l, LEVEL_WARNING, s->node, owner, "its elements are not checked: %s",
                 data->absence);
    else if (dtype_is_float(view.dtype))
        check_elements(s, owner, &view, view.dtype);
}

static void check_argument(Surveyor *s, const Arg *arg)
{
    s->attribute = arg->name;
    if (arg->kind == ARG_DATA) {
        check_data(s, node_result(s->node), arg->data);
    } else if (arg->kind == ARG_FLOAT) {
        View view = view_packed(&arg->real, DTYPE_F64, &(Shape){0});
        check_elements(s, NULL, &view, DIALECTS[s->l->model->dialect].float_dtype);
    }
}

static void check_graph(Surveyor *s, const Graph *graph)
{
    s->node = NULL;
    s->attribute = NULL;
    EACH (input, graph->inputs)
        if ((*input)->data)
            check_data(s, *input, (*input)->data);
    EACH (weight, graph->weights)
        check_data(s, *weight, (*weight)->data);
    EACH (node, graph->nodes) {
        s->node = *node;
        // An operator that irlens does not know may give NaN a meaning.
        if (schema_of((*node)->op))
            EACH_ARG (arg, *node)
                check_argument(s, arg);
    }
}

static bool computes_with_operands(const Node *node)
{
    return schema_of(node->op) && !node_has_trait(node, TRAIT_MOVES) &&
           !node_has_trait(node, TRAIT_ADDS) && !node_has_trait(node, TRAIT_SOFTMAX);
}

void lint_numbers(Linter *l)
{
    Surveyor s = {l, NEW_ARRAY(l->arena, bool, l->model->value_count)};
    EACH_GRAPH (graph, l->model)
        EACH (node, graph->nodes)
            EACH_ARG (arg, *node)
                if (arg->kind == ARG_VALUE && computes_with_operands(*node))
                    s.computed_with[arg->value->id] = true;
    EACH_GRAPH (graph, l->model)
        check_graph(&s, graph);
}
