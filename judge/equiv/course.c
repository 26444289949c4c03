// Running one trial in both graphs.
#include "judge/equiv/trial.h"

typedef struct Needs {
    const Side *side;
    const bool *changed;
    bool *needed;
} Needs;

// A value that has no partner is computed again even if it is unchanged, for its budget.
static void need(void *context, Value **use)
{
    Needs *needs = context;
    const Entry *entry = entry_of(needs->side, *use);
    const Value *a = value_in_a(needs->side, *use);
    bool is_invented = a && entry_of(needs->side->reference, a)->invented;
    needs->needed[(*use)->id] |= needs->changed[(*use)->id] || (!entry->partner && !is_invented);
}

// It may do so by chance, as one flag's negation does for another. Giving it that input's elements
// would be no run that a user could make.
static bool stands_for_input(const Side *side, const Overrides *overrides, const Value *value)
{
    const Override *override = override_for(side, overrides, value);
    return override && !override->value->producer;
}

static Course course_onward(const Side *side, Arena *arena, const Overrides *overrides, Values ends)
{
    Arena scratch = {0};
    const Graph *graph = side->model->graph;
    size_t count = side->model->value_count;
    bool *changed = NEW_ARRAY(&scratch, bool, count), *given = NEW_ARRAY(&scratch, bool, count);
    EACH (input, graph->inputs)
        changed[(*input)->id] = !overrides || override_for(side, overrides, *input);
    EACH (node, graph->nodes) {
        bool is_computed = !overrides || node_has_marked_use(*node, changed);
        EACH (output, (*node)->outputs)
            is_computed = is_computed || (*output && stands_for_input(side, overrides, *output));
        EACH (output, (*node)->outputs)
            if (*output) {
                given[(*output)->id] = !is_computed && override_for(side, overrides, *output);
                changed[(*output)->id] = is_computed || given[(*output)->id];
            }
    }

    Needs needs = {side, changed, NEW_ARRAY(&scratch, bool, count)};
    EACH (end, ends)
        need(&needs, end);
    bool *runs = NEW_ARRAY(&scratch, bool, graph->nodes.count);
    for (size_t i = graph->nodes.count; i-- > 0;) {
        const Node *node = graph->nodes.items[i];
        runs[i] =
            node_has_marked_result(node, needs.needed) && !node_has_marked_result(node, given);
        if (runs[i])
            node_each_use(node, need, &needs);
    }
    Course course = {.ends = ends};
    for (size_t i = 0; i < graph->nodes.count; i++)
        if (runs[i])
            PUSH(arena, course.nodes, graph->nodes.items[i]);
    arena_free(&scratch);
    return course;
}

Route route_onward(Pairer *p, Arena *arena, const Overrides *overrides, Pairs ends)
{
    Values in_a = {0}, in_b = {0};
    EACH (end, ends) {
        PUSH(arena, in_a, (Value *)end->a);
        PUSH(arena, in_b, (Value *)end->b);
    }
    return (Route){course_onward(&p->a, arena, overrides, in_a),
                   course_onward(&p->b, arena, overrides, in_b), ends};
}

Pairs route_outputs(const Pairer *p, Arena *arena)
{
    Pairs ends = {0};
    EACH (output, p->outputs)
        if (output->a && output->b && holds_tensor(held_by(&p->a, output->a)) &&
            !entry_of(&p->b, output->b)->blocked)
            PUSH(arena, ends, *output);
    return ends;
}

// Leaves both courses' ends in the replay frames.
static TrialResult begin(Pairer *p, const Route *route, const TrialSetup *trial, Replay how_a,
                         Replay how_b)
{
    Error error = {0};
    Outcome outcome = replay_begin(&p->a, &route->a, how_a, trial, &error);
    if (outcome != OUTCOME_DONE)
        return (TrialResult){outcome == OUTCOME_INVALID ? TRIAL_REFUSED : TRIAL_UNKNOWN};
    outcome = replay_begin(&p->b, &route->b, how_b, trial, &error);
    if (outcome != OUTCOME_INVALID)
        return (TrialResult){outcome == OUTCOME_DONE ? TRIAL_AGREES : TRIAL_UNKNOWN};
    Pair end = route->ends.items[0];
    return (TrialResult){
        TRIAL_DIFFERS, end,
        judgement_without_score(end.b, VERDICT_WRONG, arena_string(&p->result->arena, error.text))};
}

static void finish(Pairer *p, const Route *route)
{
    replay_end(&p->a, &route->a);
    replay_end(&p->b, &route->b);
}

// Of the ends that `doubtful` has judgements for. `*is_loose` says if a budget settled nothing.
static TrialResult score(Pairer *p, const Route *route, const TrialSetup *trial,
                         const Judgement *doubtful, const Replay how[2], bool *is_loose)
{
    TrialResult result = begin(p, route, trial, how[0], how[1]);
    *is_loose = false;
    for (size_t i = 0; i < route->ends.count && result.outcome == TRIAL_AGREES; i++) {
        if (!doubtful[i].value)
            continue;
        Judgement j = replayed_score_in_any_order(p, route->ends.items[i], &route->a, &route->b,
                                                  trial, doubtful[i]);
        // A NaN has no budget, so neither has a test for one. What reads the test may decide.
        if (trial->demand == DEMAND_EQUAL && j.captured.dtype == DTYPE_BOOL && j.tally.undecided)
            j = judgement_without_score(j.value, VERDICT_WRONG, "it has other truths");
        *is_loose |= j.verdict == VERDICT_UNCHECKED;
        if (verdict_is_finding(j.verdict))
            result = (TrialResult){TRIAL_DIFFERS, route->ends.items[i], j};
    }
    finish(p, route);
    return result;
}

static TrialResult score_in_full(Pairer *p, const Route *route, const TrialSetup *trial,
                                 const Judgement *doubtful)
{
    bool is_loose = false;
    if (trial->rounds_b)
        return score(p, route, trial, doubtful, (Replay[]){REPLAY_THOROUGH, REPLAY_ROUNDED},
                     &is_loose);
    TrialResult result =
        score(p, route, trial, doubtful, (Replay[]){REPLAY_BUDGET, REPLAY_BUDGET}, &is_loose);
    if (result.outcome == TRIAL_DIFFERS)
        result = score(p, route, trial, doubtful, (Replay[]){REPLAY_THOROUGH, REPLAY_THOROUGH},
                       &is_loose);
    if (result.outcome == TRIAL_AGREES && is_loose) // as pair_judge has it
        result =
            score(p, route, trial, doubtful, (Replay[]){REPLAY_THOROUGH, REPLAY_BUDGET}, &is_loose);
    return result;
}

TrialResult trial_run(Pairer *p, const Route *route, const TrialSetup *trial)
{
    Arena scratch = {0};
    Judgement *doubtful = NEW_ARRAY(&scratch, Judgement, route->ends.count);
    bool needs_budget = false;
    Replay how_b = trial->rounds_b ? REPLAY_ROUNDED : REPLAY_EXACT;
    TrialResult result = route->ends.count ? begin(p, route, trial, REPLAY_EXACT, how_b)
                                           : (TrialResult){TRIAL_UNKNOWN};
    for (size_t i = 0; i < route->ends.count && result.outcome == TRIAL_AGREES; i++) {
        Judgement j = {0};
        if (replayed_agree(p, route->ends.items[i], trial->demand, &j))
            continue;
        doubtful[i] = j;
        needs_budget = true;
        if (verdict_is_finding(j.verdict))
            result = (TrialResult){TRIAL_DIFFERS, route->ends.items[i], j};
    }
    finish(p, route);
    if (result.outcome == TRIAL_AGREES && needs_budget)
        result = score_in_full(p, route, trial, doubtful);
    arena_free(&scratch);
    return result;
}
