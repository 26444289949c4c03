// What a report as a whole says of its capture: that it lacks outputs, or is of another model.
//
// It is of another model if bind says so; if most keys are unmatched and all the others are wrong;
// or if most of the nodes that read a weight give unrelated numbers. It then gets no verdicts.
#include "judge/check/run.h"

enum { FEWEST_WEIGHT_READERS = 4 }; // fewer could all be one faulty kernel and its neighbour
#define ERROR_OF_OTHER_WEIGHTS 0.05 // relative, in L2: over ten roundings of bf16

// By value id: a key is computed from it. Engines give logits for the last tokens alone, and no
// other part stands for its whole.
static bool *values_covered(Arena *scratch, const Model *model, const Matching *matching)
{
    bool *covered = NEW_ARRAY(scratch, bool, model->value_count);
    EACH (key, matching->keys) {
        const Value *value = (*key)->value;
        if (value && (!whole_of_part(value) || is_last_rows(value)))
            covered[value->id] = matching->by_value[value->id] != NULL;
    }
    graph_mark_sources(model->graph, covered);
    return covered;
}

// A port need not return what the graph does, such as its caches, nor in the same shape.
static void cover_what_only_moves(const Model *model, bool *covered)
{
    EACH (node, model->graph->nodes)
        if (moved_by(*node) && moved_by(*node)->producer && covered[moved_by(*node)->id])
            values_mark(&(*node)->outputs, covered);
}

// The nodes that an output is computed from, and no key is.
static void note_uncovered(Arena *scratch, const Model *model, const bool *covered,
                           CheckReport *report)
{
    bool *live = NEW_ARRAY(scratch, bool, model->value_count);
    values_mark(&model->graph->outputs, live);
    graph_mark_sources(model->graph, live);
    Map listed = {0};
    EACH (node, model->graph->nodes) {
        if (!node_has_marked_result(*node, live) || node_has_marked_result(*node, covered))
            continue;
        const Scope *scope = (*node)->scope;
        report->nodes_uncovered++;
        if (scope && scope->path[0] && !map_put(scratch, &listed, scope->path, *node))
            PUSH(&report->arena, report->uncovered_modules, scope->path);
    }
}

void note_what_is_lacking(const Model *model, CheckReport *report)
{
    Arena scratch = {0};
    const Matching *matching = &report->matching;
    bool *covered = values_covered(&scratch, model, matching),
         *has_part = NEW_ARRAY(&scratch, bool, model->value_count),
         is_port = matching->is_port || matching->counts[WAY_BOUND] || matching->counts[WAY_OWN];
    EACH (judged, report->values)
        if (whole_of_part(judged->value))
            has_part[whole_of_part(judged->value)->id] = true;
    if (is_port)
        cover_what_only_moves(model, covered);
    note_uncovered(&scratch, model, covered, report);
    Values lacking = outputs_without_key(&scratch, model, matching);
    EACH (output, lacking) {
        size_t id = (*output)->id;
        if (!covered[id] || !(is_port || has_part[id]))
            omit(&report->arena, &report->omissions, (*output)->name,
                 has_part[id] ? "the graph returns it, and only a part of it was judged"
                              : "the graph returns it, and the capture lacks it");
    }
    arena_free(&scratch);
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
static const char *if_only_ends_meet(const Check *c, CheckReport *report)
{
    size_t keys = c->capture->tensors.count;
    EACH (judged, report->values)
        if (!verdict_is_finding(judged->verdict) ||
            (judged->key->way != WAY_MODULE && judged->key->way != WAY_PLACE))
            return NULL;
    if (2 * report->unmatched.count <= keys)
        return NULL;
    return arena_format(&report->arena,
                        "of its %zu keys, %zu match nothing in %s, and no other agrees. Is it "
                        "a capture of another model?",
                        keys, report->unmatched.count, c->model->path);
}

// One bad kernel spoils the nodes of one operator. Other weights spoil all that read them. What
// inherits from a finding is no further evidence either way.
static const char *if_other_weights(const Check *c, CheckReport *report)
{
    size_t readers = 0, unrelated = 0;
    const char *first_op = NULL;
    bool several_operators = false;
    EACH (judged, report->values) {
        const Node *node = judged->value->producer;
        if (!node || !reads_learnt_weight(node) || judged->verdict == VERDICT_UNCHECKED ||
            judged->verdict == VERDICT_INHERITED)
            continue;
        readers++;
        if (judged->verdict == VERDICT_OK || is_of_mode_or_step(&judged->cause) ||
            judged->tally.failed * 2 < judged->tally.summed ||
            judged->tally.error_square_sum <=
                pow(ERROR_OF_OTHER_WEIGHTS, 2) * judged->tally.square_sum)
            continue;
        unrelated++;
        first_op = first_op ? first_op : node->op;
        several_operators |= !same(first_op, node->op);
    }
    // A few of the weights, such as masks and position tables, are the same in every checkpoint.
    if (unrelated < FEWEST_WEIGHT_READERS || !several_operators || 4 * unrelated <= 3 * readers)
        return NULL;
    return arena_format(&report->arena,
                        "it fits the graph of %s, but %zu of the %zu nodes that read a weight give "
                        "unrelated numbers. It was made with other weights",
                        c->model->path, unrelated, readers);
}

void reject_if_mismatched(const Check *check, CheckReport *report)
{
    const char *evidence = report->matching.mismatch;
    evidence = evidence ? evidence : if_other_weights(check, report);
    evidence = evidence ? evidence : if_only_ends_meet(check, report);
    if (!evidence)
        return;
    report->mismatch =
        arena_format(&report->arena, "%s: nothing was checked: %s", check->capture->path, evidence);
    report->values.count = report->unmatched.count = 0;
    EACH (tensor, check->capture->tensors)
        PUSH(&report->arena, report->unmatched, tensor->name);
}
