// Taking a capture's keys for the graph's values, and telling when it is of another model.
//
// Exports of different models share many names (x, view, linear_1). Judging those pairs would give
// a page of findings that are all false. So names are set aside if the capture is of the other
// dialect, or if many keys name nothing and either several have the wrong shape, or content alone
// covers as much of the graph with no finding. Only that last case can cost a second check, and
// only after a finding.
//
// A capture is of another model, and gets no verdicts, if no key matches a node's result; if an
// input has a shape that the model forbids; if names mislead and content matches under half of the
// keys; if most keys are unmatched and all the others are wrong; or if most of the nodes that read
// a weight give unrelated numbers.
#include "judge/bind/capture.h"
#include "runtime/inputs.h"

enum { FEWEST_WEIGHT_READERS = 4 }; // fewer could all be one faulty kernel and its neighbour
#define UNMATCHED_SHARE_OF_ANOTHER_MODEL 0.1 // a graph's own capture has a few stray keys at most
#define ERROR_OF_OTHER_WEIGHTS 0.05          // relative, in L2: over ten roundings of bf16

static void reject(Checker *c, const TensorSet *capture, const char *evidence)
{
    CheckReport *report = c->report;
    report->mismatch =
        arena_format(&report->arena, "%s: nothing was checked: %s", capture->path, evidence);
    report->values.count = report->unmatched.count = 0;
    EACH (tensor, capture->tensors)
        PUSH(&report->arena, report->unmatched, tensor->name);
}

static const char *why_nothing_pairs(Checker *c, const TensorSet *capture)
{
    Arena *arena = &c->report->arena;
    const Graph *graph = c->model->graph;
    const Value *example = graph->nodes.count ? node_result(graph->nodes.items[0]) : NULL;
    if (!capture->tensors.count)
        return "it holds no tensors";
    if (!c->report->unmatched.count)
        return arena_format(arena,
                            "it holds only inputs or weights of %s; capture the nodes' results too",
                            c->model->path);
    return arena_format(arena,
                        "none of its keys, such as '%s', names a node's result in %s, such as "
                        "'%s'. Is it a capture of another model?",
                        c->report->unmatched.items[0], c->model->path,
                        example ? example->name : "");
}

static const char *why_another_model(Checker *c, const TensorSet *capture)
{
    Arena *arena = &c->report->arena;
    size_t results = 0, misshapen = 0,
           unmatched = c->report->unmatched.count + c->report->matching.counts[WAY_CONTENT];
    EACH (node, c->model->graph->nodes)
        EACH (output, (*node)->outputs) {
            const Data *captured = *output ? standing_of(c, *output)->captured : NULL;
            results += captured != NULL;
            misshapen += captured && shapes_conflict(&captured->view.shape, &(*output)->type.shape);
        }
    if (results == 0)
        return why_nothing_pairs(c, capture);

    Error error = {0};
    EACH (input, c->model->graph->inputs)
        if (standing_of(c, *input)->captured &&
            !input_accepts(c->model, *input, standing_of(c, *input)->captured, &error))
            return arena_format(arena, "%s. Is it a capture of another model?", error.text);
    if (misshapen > 1 &&
        (double)unmatched >= UNMATCHED_SHARE_OF_ANOTHER_MODEL * (double)capture->tensors.count)
        return arena_format(
            arena,
            "of its %zu keys, %zu name nothing in %s, and %zu more have other shapes there. "
            "It is a capture of another model, or of another export of this one",
            capture->tensors.count, unmatched, c->model->path, misshapen);
    return NULL;
}

const Data *captured_as_pairs(Checker *c, const Data *data)
{
    if (!data || !dtype_is_complex(data->view.dtype))
        return data;
    Data *pairs = arena_copy(&c->walk.arena, data, sizeof *pairs);
    pairs->view = view_as_pairs(pairs->view);
    return pairs;
}

void take_keys(Checker *c)
{
    for (size_t id = 0; id < c->model->value_count; id++) {
        const Key *key = c->standings[id].key = c->report->matching.by_value[id];
        c->standings[id].captured = key ? key->data : NULL;
    }
}

// Returns why it seems to be of another model, or NULL.
static const char *try_matching(Checker *c, const TensorSet *capture, bool distrusts_names)
{
    CheckReport *report = c->report;
    report->matching =
        match_capture(&report->arena, c->model, capture,
                      (MatchOptions){distrusts_names, c->options.map}, c->walk.backend);
    report->unmatched.count = 0;
    EACH (key, report->matching.keys)
        if (!(*key)->way)
            PUSH(&report->arena, report->unmatched, (*key)->name);
    take_keys(c);
    return report->matching.map_error ? NULL : why_another_model(c, capture);
}

// Whether the matching without names does. It does not if the same keys would be judged again. Nor
// if an output resembles nothing, and so loses its key, or the engine returns its outputs in the
// wrong places: those are faults.
static bool deserves_a_check(Checker *c, const Matching *with, const Matching *without)
{
    Arena *arena = &c->walk.arena;
    bool *is_output = NEW_ARRAY(arena, bool, c->model->value_count), moves = false, differs = false;
    values_mark(&c->model->graph->outputs, is_output);
    for (size_t i = 0; i < with->keys.count; i++) {
        const Value *named = with->keys.items[i]->value, *found = without->keys.items[i]->value;
        moves |= named && found && named != found && is_output[named->id] && is_output[found->id];
        differs |= named != found || with->keys.items[i]->way != without->keys.items[i]->way;
    }
    return differs && !moves &&
           outputs_without_key(arena, c->model, without).count <=
               outputs_without_key(arena, c->model, with).count;
}

// Another export of the same model has other names, or the same ones for other values.
void take_capture(Checker *c, const TensorSet *capture, const Matching *by_names)
{
    const char *dialect = map_get(&capture->metadata, "dialect");
    bool is_of_another_graph =
        by_names || (dialect && same(dialect, "fx") != (c->model->dialect == DIALECT_FX));
    const char *evidence = try_matching(c, capture, is_of_another_graph);
    const Matching *matching = &c->report->matching;
    if (matching->map_error)
        evidence = matching->map_error;
    else if (by_names && !deserves_a_check(c, by_names, matching))
        evidence = "its names are the graph's own";
    else if (evidence && !is_of_another_graph && matching->counts[WAY_NAME] &&
             !try_matching(c, capture, true) &&
             2 * matching->counts[WAY_NONE] < capture->tensors.count)
        evidence = NULL;
    if (evidence)
        reject(c, capture, evidence);
}

void require_outputs(Checker *c)
{
    CheckReport *report = c->report;
    Values lacking = outputs_without_key(&c->walk.arena, c->model, &report->matching);
    bool *has_part = NEW_ARRAY(&c->walk.arena, bool, c->model->value_count);
    EACH (judged, report->values)
        if (whole_of_part(judged->value))
            has_part[whole_of_part(judged->value)->id] = true;
    EACH (output, lacking)
        omit(&report->arena, &report->omissions, (*output)->name,
             has_part[(*output)->id] ? "the graph returns it, and only a part of it was judged"
                                     : "the graph returns it, and the capture lacks it");
}

bool names_may_mislead(const CheckReport *report)
{
    const size_t *counts = report->matching.counts;
    return !report->mismatch && counts[WAY_NAME] && report->counts[VERDICT_WRONG] &&
           (double)(counts[WAY_NONE] + counts[WAY_CONTENT]) >=
               UNMATCHED_SHARE_OF_ANOTHER_MODEL * (double)report->matching.keys.count;
}

// After a true fault nothing matches by content, so less of the graph would be covered.
bool names_did_mislead(const CheckReport *with, const CheckReport *without)
{
    return !without->mismatch && without->counts[VERDICT_OK] == without->values.count &&
           without->nodes_uncovered <= with->nodes_uncovered &&
           without->omissions.count <= with->omissions.count;
}

static bool reads_learnt_weight(const Node *node)
{
    EACH (arg, node->args) {
        const Data *data = arg->kind == ARG_VALUE ? arg->value->data : NULL;
        if (data && data->view.base && dtype_is_float(data->view.dtype) &&
            shape_count(&data->view.shape) > 1)
            return true;
    }
    return false;
}

// Any two models have an input and an output in common.
static void reject_if_only_ends_meet(Checker *c, const TensorSet *capture)
{
    const CheckReport *report = c->report;
    EACH (judged, report->values)
        if (!verdict_is_finding(judged->verdict) ||
            (judged->key->way != WAY_MODULE && judged->key->way != WAY_PLACE))
            return;
    if (2 * report->unmatched.count > capture->tensors.count)
        reject(c, capture,
               arena_format(&c->report->arena,
                            "of its %zu keys, %zu match nothing in %s, and no other agrees. Is it "
                            "a capture of another model?",
                            capture->tensors.count, report->unmatched.count, c->model->path));
}

// One bad kernel spoils the nodes of one operator. Other weights spoil all that read them. What
// inherits from a finding is no further evidence either way.
static void reject_other_weights(Checker *c, const TensorSet *capture)
{
    size_t readers = 0, unrelated = 0;
    const char *first_op = NULL;
    bool several_operators = false;
    EACH (judged, c->report->values) {
        const Node *node = judged->value->producer;
        if (!node || !reads_learnt_weight(node) || judged->verdict == VERDICT_UNCHECKED ||
            judged->verdict == VERDICT_INHERITED)
            continue;
        readers++;
        if (judged->verdict == VERDICT_OK || judged->tally.failed * 2 < judged->tally.summed ||
            judged->tally.error_square_sum <=
                pow(ERROR_OF_OTHER_WEIGHTS, 2) * judged->tally.square_sum)
            continue;
        unrelated++;
        first_op = first_op ? first_op : node->op;
        several_operators |= !same(first_op, node->op);
    }
    // A few of the weights, such as masks and position tables, are the same in every checkpoint.
    if (unrelated >= FEWEST_WEIGHT_READERS && several_operators && 4 * unrelated > 3 * readers)
        reject(c, capture,
               arena_format(
                   &c->report->arena,
                   "it fits the graph of %s, but %zu of the %zu nodes that read a weight give "
                   "unrelated numbers. It was made with other weights",
                   c->model->path, unrelated, readers));
}

void reject_after_judging(Checker *c, const TensorSet *capture)
{
    reject_other_weights(c, capture);
    if (!c->report->mismatch)
        reject_if_only_ends_meet(c, capture);
}
