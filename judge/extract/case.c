// Cutting a case out of a model. A snapshot of the model keeps only the nodes of the span, and each
// value that those start from becomes an input or a weight, with the tensor that the check went on
// from. The model itself is never changed.
#include "judge/extract/case.h"

#include "ir/ancestry.h"
#include "ir/functions.h"
#include "ir/snapshot.h"
#include "ir/walk.h"
#include "judge/extract/script.h"
#include "runtime/infer.h"
#include "runtime/run.h"

// What the check went on from, for one value.
typedef struct Given {
    const Data *data;
    bool is_rounded_copy, is_constant;
} Given;

static Given *find_given(Arena *arena, const Model *model, const CheckReport *report)
{
    Given *given = NEW_ARRAY(arena, Given, model->value_count);
    for (size_t id = 0; id < report->matching.value_count; id++)
        given[id].data = report->matching.by_value[id] ? report->matching.by_value[id]->data : NULL;
    EACH (j, report->values) {
        if (j->is_carried || j->key->way == WAY_UNDISTURBED)
            continue;
        const Node *node = j->value->producer;
        bool was_set_aside = !shapes_equal(&j->captured.shape, &j->expected) ||
                             (j->reason && is_only_near(j->key) && j->tally.failed);
        // A size is no tensor to PyTorch, so a script has to compute it.
        bool is_size = node && model->dialect == DIALECT_FX && gives_python_number(node);
        given[j->value->id] = (Given){
            was_set_aside || is_size ? NULL
                                     : with_batch_axis_as_in(arena, j->key->data, &j->expected),
            j->is_rounded_copy, j->is_constant && j->verdict == VERDICT_OK};
    }
    return given;
}

static bool is_given(void *given, const Value *value)
{
    return ((const Given *)given)[value->id].data;
}

// Leaves the span of `value`, and returns a mark for each value that the span reads.
static bool *keep_span(Model *model, Value *value, Given *given)
{
    Arena *arena = &model->arena;
    Graph *graph = model->graph;
    Tracer tracer = tracer_for(arena, model);
    graph->nodes = tracer_find(&tracer, arena, value, is_given, given).nodes;
    graph->outputs = (Values){0};
    PUSH(arena, graph->outputs, value);
    model->signature.writes = 0;
    model->signature.clauses.count = 0;
    bool *used = NEW_ARRAY(arena, bool, model->value_count);
    EACH (node, graph->nodes)
        node_mark_uses(*node, used);
    model->functions = functions_reached(&model->arena, model, model->graph);
    return used;
}

void model_keep_sources(Model *model, Value *value)
{
    keep_span(model, value, NEW_ARRAY(&model->arena, Given, model->value_count));
}

// Makes `value` an input or a weight of the case.
static void add_source(Case *c, Value *value, const Given *given, Error *error)
{
    Arena *arena = &c->model->arena;
    Graph *graph = c->model->graph;
    Data *captured =
        given->data ? arena_copy(arena, &(Data){given->data->view}, sizeof(Data)) : NULL;
    if (!captured && !value->data)
        error_set(error, "the capture lacks the input '%s'", value->name);
    if (captured && !value->type.dtype)
        value->type.dtype = captured->view.dtype;
    bool is_weight = !captured || ((value->data || given->is_constant) && !given->is_rounded_copy &&
                                   captured->view.dtype == value->type.dtype);
    value->producer = NULL;
    value->message = (Bytes){0};
    value->data = !is_weight ? NULL : captured ? captured : value->data;
    PUSH(arena, *(is_weight ? &graph->weights : &graph->inputs), value);
    if (is_weight)
        return;
    tensor_set_add(&c->capture, value->name, captured);
    if (given->is_rounded_copy)
        map_put(&c->capture.arena, &c->capture.metadata,
                arena_format(&c->capture.arena, ROUNDED_KEY "%s", value->name), "true");
}

// An operator may need all of its results, so the node keeps one that nothing reads.
static Value *unread_twin(Model *model, const Value *result)
{
    Value *twin = value_new(model, arena_format(&model->arena, "%s.recomputed", result->name));
    twin->label = arena_format(&model->arena, "%s.recomputed", result->label);
    twin->producer = result->producer;
    return twin;
}

static void cut_out(Case *c, size_t id, Given *given, Error *error)
{
    Model *model = c->model;
    Graph *graph = model->graph;
    Values all = {0};
    bool *used = NULL;
    EACH_VALUE (value, graph) {
        PUSH(&model->arena, all, value);
        used = value->id == id ? keep_span(model, value, given) : used;
    }
    if (!used)
        return;
    // A node may be in the span for one of its results, while another is read from the capture.
    EACH (node, graph->nodes)
        EACH (output, (*node)->outputs)
            if (*output && (*output)->id != id && used[(*output)->id] && is_given(given, *output))
                *output = unread_twin(model, *output);
    graph->inputs = graph->weights = (Values){0};
    EACH (value, all)
        if (used[(*value)->id] && (!(*value)->producer || is_given(given, *value)))
            add_source(c, *value, &given[(*value)->id], error);
}

static Model *snapshot_with_origin(const Model *model)
{
    Model *copy = model_snapshot(model);
    copy->onnx = model->onnx;
    return copy;
}

static void copy_key(TensorSet *to, const TensorSet *from, const char *key)
{
    const char *text = map_get(&from->metadata, key);
    if (text)
        map_put(&to->arena, &to->metadata, arena_string(&to->arena, key),
                arena_string(&to->arena, text));
}

static void copy_metadata(TensorSet *to, const TensorSet *from, bool only_settings)
{
    EACH (entry, from->metadata)
        if (!only_settings || is_settings_key(entry->key))
            copy_key(to, from, entry->key);
}

bool case_extract(Case *c, const Model *model, const TensorSet *capture, const CheckReport *report,
                  const Judgement *j, Precision precision, const Backend *backend, Error *error)
{
    *c = (Case){snapshot_with_origin(model), {.path = capture->path}};
    Arena *arena = &c->model->arena;
    Given *given = find_given(arena, model, report);
    given[j->value->id].data = NULL;
    // The run that shows it recorded none of these.
    if (j->key->way == WAY_UNDISTURBED)
        EACH (value, j->span)
            given[(*value)->id].data = NULL;
    cut_out(c, j->value->id, given, error);
    if (error->failed)
        return FAIL_AT(error, "%s", capture->path);
    const Data *actual = with_batch_axis_as_in(arena, j->key->data, &j->expected);
    tensor_set_add(&c->capture, j->value->name,
                   arena_copy(arena, &(Data){actual->view}, sizeof(Data)));
    copy_metadata(&c->capture, capture, true);
    if (report->settings.autocast) // which the case's few tensors may not show
        map_put(&c->capture.arena, &c->capture.metadata, AUTOCAST_DTYPE_KEY,
                dtype_name(report->settings.autocast));
    if (j->due_dtype)
        copy_key(&c->capture, capture, FRAMEWORK_KEY);
    if (precision)
        map_put(&c->capture.arena, &c->capture.metadata, PRECISION_KEY, precision_name(precision));
    case_infer_shapes(c, backend);
    return case_compute_expected(c, backend, error);
}

Case case_like(const Case *c)
{
    Case copy = {snapshot_with_origin(c->model), {.path = c->capture.path}};
    copy_metadata(&copy.capture, &c->capture, false);
    return copy;
}

// A size of 1 is never cut, and a runtime may need it declared, as it may a rank.
static void forget_sizes(const Model *model)
{
    EACH_GRAPH (graph, model)
        EACH_VALUE (value, graph) {
            Shape *shape = &value->type.shape;
            for (int axis = 0; axis < shape->rank && !value->data; axis++)
                shape->dims[axis] = shape->dims[axis] == 1 ? 1 : DIM_UNKNOWN;
        }
}

static void note_failure(void *is_valid, const Node *node, const Error *failure)
{
    (void)node;
    *(bool *)is_valid &= failure->kind != ERROR_INVALID;
}

bool case_infer_shapes(Case *c, const Backend *backend)
{
    const Graph *graph = c->model->graph;
    forget_sizes(c->model);
    EACH (input, graph->inputs)
        (*input)->type.shape = tensor_set_find(&c->capture, (*input)->name)->view.shape;
    EACH (weight, graph->weights)
        (*weight)->type.shape = (*weight)->data->view.shape;
    bool is_valid = true;
    model_infer_types(c->model, backend,
                      (Inference){.on_failure = note_failure, .context = &is_valid});
    return is_valid;
}

bool case_compute_expected(Case *c, const Backend *backend, Error *error)
{
    Value *value = case_value(c);
    if (!model_take_inputs(c->model, backend, &c->capture, &c->results, error) ||
        !model_run(c->model, backend, &c->capture, false, &c->results, error))
        return false;
    value->type = data_type(case_expected(c));
    return true;
}

void case_free(Case *c)
{
    tensor_set_free(&c->results);
    tensor_set_free(&c->capture);
    model_free(c->model);
    *c = (Case){0};
}

const Judgement *report_judgement_of(const CheckReport *report, const char *name)
{
    const Judgement *found = NULL;
    EACH (j, report->values)
        if (same(j->value->name, name) && !(found && verdict_is_finding(found->verdict)))
            found = j;
    return found;
}

bool judgements_agree(const Judgement *a, const Judgement *b)
{
    return b && a->verdict == b->verdict && a->cause.kind == b->cause.kind &&
           a->cause.is_pattern == b->cause.is_pattern && a->cause.precision == b->cause.precision;
}
