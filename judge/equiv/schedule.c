// The order of the trials, and those that give the whole of both graphs other inputs.
//
// A region that differs in a trial is followed to the outputs. It is wrong if inputs are found that
// make an output differ. It is unchecked if none are found, or if a node that both graphs have
// hides the difference. If the rest of the rewrite undoes it, or a softmax makes one of two low
// masks, the regions are merged and tried again. Also unchecked are a value that has no elements in
// any trial, a window too large to try, a weight that differs only where nothing reached, and a
// value that is not finite in both graphs (other than a mask's −∞).
//
// Except at zeros and NaN, B is not held to an element that is not finite in A, so a softmax may
// gain its maximum but not lose it. In a row that is all padding, B need only be finite where A is.
//
// Two trials round as a runtime would, and make a region imprecise. Unless its outputs bear it, a
// region may not lose over 0.02% (5% in f16, 25% in bf16) and 20 times what A's does. And where B
// keeps a value in fewer bits, no output may move by over 5% and 5 times what A's does.
#include "judge/equiv/trial.h"

Overrides overrides_of(const Pairing *p, Arena *arena, const TensorSet *inputs)
{
    Overrides overrides = {0};
    EACH (input, p->a.model->graph->inputs) {
        const Data *data = tensor_set_find(inputs, (*input)->name);
        if (data && state_of(&p->a, *input)->varies)
            PUSH(arena, overrides, ((Override){*input, data->view}));
    }
    return overrides;
}

void pairing_keep_inputs(Pairing *p, const Overrides *overrides, const char *text)
{
    TensorSet *kept = &p->task->telling;
    kept->path = p->feed.inputs->path;
    EACH (override, *overrides)
        tensor_set_add(kept, override->value->name,
                       data_copy(&kept->arena, &override->elements, override->elements.dtype));
    EACH (input, p->feed.inputs->tensors)
        tensor_set_add(kept, input->name, input->data);
    p->telling_text = text;
}

static bool is_float_or_no_number(void *side, const Value *b)
{
    const ValueState *state = state_of(side, b);
    return state->depends < DEPENDS_ON_NUMBERS ||
           (holds_tensor(state->stand_in) && dtype_is_float(state->stand_in->traits.dtype));
}

// An argmax or a count agrees in spite of most faults, so the last floats before it speak for it.
static Pairs outputs_and_their_floats(Pairing *p, Arena *arena)
{
    Pairs ends = {p->computed_outputs.items, p->computed_outputs.count}; // the first PUSH copies it
    EACH (output, p->computed_outputs) {
        if (dtype_is_float(held_by(&p->a, output->a)->traits.dtype) || !output->b->producer)
            continue;
        Ancestry tail = tracer_find(&p->b.tracer, arena, output->b, is_float_or_no_number, &p->b);
        EACH (node, tail.nodes)
            EACH_OPERAND (operand, *node) {
                const ValueState *state = state_of(&p->b, operand);
                if (state->depends == DEPENDS_ON_NUMBERS && is_float_or_no_number(&p->b, operand) &&
                    !state->blocked)
                    PUSH(arena, ends, ((Pair){state->partner, operand}));
            }
    }
    return ends;
}

TrialOutcome inputs_try(Pairing *p, Overrides inputs, Pairs suspects, Shape *shapes,
                        const char *text)
{
    Arena scratch = {0};
    TrialSetup trial = {inputs, DEMAND_EQUAL_WHERE_FINITE, .shapes = shapes};
    Pairs outputs = outputs_and_their_floats(p, &scratch);
    PairResult result = trial_run_to(p, suspects.count ? suspects : outputs, &trial);
    if (suspects.count && result.outcome == TRIAL_DIFFERS) {
        Pair suspect = result.end;
        result = trial_run_to(p, outputs, &trial);
        // Masks and shapes differ in ways that what reads them undoes.
        EACH (window, p->windows)
            window->is_hidden |= result.outcome == TRIAL_AGREES && window->pair.b == suspect.b &&
                                 state_of(&p->b, suspect.b)->depends == DEPENDS_ON_NUMBERS;
    }
    if (result.outcome == TRIAL_DIFFERS) {
        regions_set(p, result.end, result.judgement, text);
        pairing_keep_inputs(p, &trial.overrides, text);
    }
    arena_free(&scratch);
    return result.outcome;
}

static const char SAMPLES[] = "the inputs are those that it was exported with";

static void try_narrowing(Pairing *p)
{
    GraphCut cut;
    cut_at_inputs(p, (Pair){0}, &cut);
    Draws draws = {p, &cut};
    narrowing_try(p, (Overrides){0}, NULL);
    if (p->feed.also && !equivalence_has_finding(p->result))
        narrowing_try(p, overrides_of(p, &p->arena, p->feed.also), SAMPLES);
    // Made-up integers are so small that any float holds them.
    if (p->feed.is_made_up && !equivalence_has_finding(p->result) && draws_of_counts(&draws))
        narrowing_try(p, draws.trial.overrides, draws_text(&draws, &p->result->arena));
    // A graph in f16 goes to f32 for a reason, as a norm does for its squares.
    if (!equivalence_has_finding(p->result) && draws_of_large_halves(&draws))
        narrowing_try(p, draws.trial.overrides, draws_text(&draws, &p->result->arena));
    arena_free(&draws.arena);
    arena_free(&cut.arena);
}

// Made-up masks have padding, which the user has not seen. A finding says so if it needs that.
static void try_without_padding(Pairing *p)
{
    Region *first = (Region *)equivalence_first_finding(p->result);
    if (!p->feed.is_made_up || first->trial || first->judgement.reason || !first->a || !first->b)
        return;
    dependence_find(p);
    GraphCut cut;
    cut_at_inputs(p, (Pair){first->a, first->b}, &cut);
    Draws draws = {p, &cut};
    if (draws_without_padding(&draws) &&
        trial_run(p, cut.cones, &draws.trial).outcome == TRIAL_AGREES &&
        trial_run(p, cut.cones, &(TrialSetup){0}).outcome == TRIAL_DIFFERS)
        first->trial = draws_text(&draws, &p->result->arena);
    arena_free(&draws.arena);
    arena_free(&cut.arena);
}

// Every node of each is then one of the other's, on the same operands.
static bool are_the_same_graph(const Pairing *p)
{
    EACH_VALUE (value, p->a.model->graph)
        if (value->producer && state_of(&p->a, value)->live && !state_of(&p->a, value)->partner)
            return false;
    return !p->result->regions.count;
}

void trials_run(Pairing *p)
{
    const Equivalence *result = p->result;
    if (equivalence_has_finding(result))
        try_without_padding(p);
    if (equivalence_has_finding(result) || (are_the_same_graph(p) && !p->new_inputs.count))
        return;
    dependence_find(p);
    EACH (output, p->outputs)
        if (output->a && output->b && holds_tensor(held_by(&p->a, output->a)) &&
            !state_of(&p->b, output->b)->blocked)
            PUSH(&p->arena, p->computed_outputs, *output);
    if (p->feed.also)
        inputs_try(p, overrides_of(p, &p->arena, p->feed.also), (Pairs){0}, NULL, SAMPLES);
    if (p->new_inputs.count && !result->counts[VERDICT_UNCHECKED])
        steps_try(p);
    regions_examine(p);
    if (!equivalence_has_finding(result) && equivalence_narrowed(result))
        try_narrowing(p);
    if (!equivalence_has_finding(result) && p->task->has_open_sizes)
        sizes_try(p);
}
