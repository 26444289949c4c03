// A node whose operands are all weights is run, and its results become weights.
#include "ir/schema/schema.h"
#include "ir/walk.h"
#include "passes/folding_noise.h"
#include "passes/pass.h"
#include "runtime/interpreter/frame.h"

enum { LIMIT }; // the options
// Of the elements that are folded in all. A chain of nodes can double them at each step.
enum { SPARE_ELEMENTS = 1 << 28, TIMES_THE_WEIGHTS = 16 };

typedef struct Folder {
    PassRun *run;
    Frame shapes;
    Frame values;
    Frame budgets; // holds what has been folded, until its last use
    const Node **last_uses;
    bool *constant;   // by value id. An input with a default is not.
    double allowance; // how many more elements may be folded
} Folder;

// Of all its operands together, or -1 if one of them is not a constant that can be read.
static int64_t constant_elements(const Folder *f, const Node *node)
{
    int64_t elements = 0;
    EACH_ARG (arg, node) {
        if (arg->kind == ARG_VALUE && !f->constant[arg->value->id])
            return -1;
        const Data *data = arg->kind == ARG_VALUE  ? arg->value->data
                           : arg->kind == ARG_DATA ? arg->data
                                                   : NULL;
        if (data && !data->view.base)
            return -1;
        elements += data ? shape_count(&data->view.shape) : 0;
    }
    return elements;
}

static bool spend(Folder *f, const Node *node, int64_t elements)
{
    bool had_room = f->allowance >= 0;
    f->allowance -= (double)elements;
    if (had_room && f->allowance < 0)
        warn(f->run->warnings,
             "folding stops at %s: the constants would pass 2^28 elements and %d times the "
             "weights, which is the limit",
             node_text(&f->run->scratch, node), TIMES_THE_WEIGHTS);
    return f->allowance >= 0;
}

// Expanding a scalar to a mask would make the model larger, and hide how simple it is.
static bool is_worth_folding(Folder *f, const Node *node)
{
    int64_t given = constant_elements(f, node);
    if (given < 0 || !node_result(node) || !node_is_repeatable(node) ||
        frame_execute(&f->shapes, node, &(Error){0}) != OUTCOME_DONE)
        return false;
    bool worth = true;
    int64_t elements = 0;
    EACH_RESULT (value, node) {
        const Held *result = f->shapes.held[value->id];
        // A plain number promotes otherwise than the tensor that it would become.
        worth &= result->kind == HOLDS_TENSOR && shape_is_static(&result->value.view.shape) &&
                 !result->traits.weak;
        elements += worth ? shape_count(&result->value.view.shape) : 0;
        frame_drop(&f->shapes, value);
    }
    return worth && elements <= MAX(given, f->run->options[LIMIT].value) &&
           spend(f, node, elements);
}

static bool fold(Folder *f, Graph *graph, const Node *node)
{
    Model *model = f->run->model;
    Error error = {0};
    if (frame_execute(&f->values, node, &error) != OUTCOME_DONE) {
        warn(f->run->warnings, "%s is not folded: %s", node_text(&f->run->scratch, node),
             error.text);
        return false;
    }
    frame_execute(&f->budgets, node, &(Error){0}); // without it, a weight gets the usual noise
    EACH_RESULT (value, node) {
        const Held *result = f->values.held[value->id];
        value->data = data_copy(&model->arena, &result->value.view, result->traits.dtype);
        value->type = data_type(value->data);
        value->producer = NULL;
        value->folded = dtype_is_float(value->type.dtype);
        folding_note_noise(&f->budgets, value, &model->arena, value->data);
        f->constant[value->id] = true;
        PUSH(&model->arena, graph->weights, value);
        frame_drop(&f->values, value);
    }
    pass_changed_node(f->run, node);
    return true;
}

static void fold_graph(Folder *f, Graph *graph)
{
    values_mark(&graph->weights, f->constant);
    EACH (node, graph->nodes) {
        bool is_folded = is_worth_folding(f, *node) && fold(f, graph, *node);
        frame_drop_finished(&f->budgets, *node, f->last_uses);
        *node = is_folded ? NULL : *node;
    }
    graph_compact(graph);
}

static void fold_constants(PassRun *run)
{
    Folder f = {.run = run,
                .constant = NEW_ARRAY(&run->scratch, bool, run->model->value_count),
                .allowance = SPARE_ELEMENTS};
    EACH_DATA (stored, run->model)
        if (stored->data->view.base)
            f.allowance += TIMES_THE_WEIGHTS * (double)shape_count(&stored->data->view.shape);
    frame_open(&f.shapes, run->model, run->backend, (Rules){.mode = MODE_SHAPES});
    frame_open(&f.values, run->model, run->backend, (Rules){.mode = MODE_VALUES});
    folding_frame_open(&f.budgets, run->model, run->backend);
    f.last_uses = graph_last_uses(&run->scratch, run->model, run->model->graph);
    EACH_GRAPH (graph, run->model)
        fold_graph(&f, graph);
    frame_close(&f.budgets);
    frame_close(&f.values);
    frame_close(&f.shapes);
}

const Pass FOLD_CONSTANTS_PASS = {
    "fold-constants",
    "turns what is computed from weights alone into weights, unless it outgrows them and `limit` "
    "elements",
    "folded",
    fold_constants,
    {[LIMIT] = {"limit", 1 << 20}},
};
