// Trying each region that agrees, in B's order.
//
// A region that differs in a trial is followed to the outputs. If they differ too, it is a finding
// or is unchecked, as trial.h says. If they do not, its two values only happened to agree at first,
// as a mask without padding does with a tensor of ones. They are then unpaired, so that the regions
// that read them reach further back, and are tried in their turn.
#include "ir/diff/digest.h"
#include "judge/equiv/trial.h"

// Each costs a run of both graphs, and a few serve all of a model's layers.
enum { MOST_FOLLOWED = 48 };

// A difference that did not reach the outputs.
typedef struct Undone {
    Overrides overrides;
    const Value *value; // of B, that first differed
    const char *where;
    bool is_of_truths; // the overrides are masks or flags
} Undone;

typedef struct Examiner {
    Pairing *p;
    Arena arena;
    Map forms;    // that have had their trials
    Map harmless; // the overrides that left the outputs equal
    int followed;
    // By B's value id, for one that lost its partner and for those without one that are computed
    // from it.
    const Undone **reopened;
    int *partners; // by A's value id: how many it has
} Examiner;

typedef enum Effect {
    EFFECT_NONE,
    EFFECT_UNDONE,   // the pair differs, and the outputs do not
    EFFECT_POSSIBLE, // on operands that no input is known to give, or with an unknown end
    EFFECT_SHOWN     // inputs make an output differ
} Effect;

typedef struct Difference {
    Effect effect;
    Judgement judgement;
    const char *where;
    const Undone *undone;
    bool needs_wider_cut;
} Difference;

// False until the caller sets it.
static bool *flag_for(Examiner *x, Map *flags, uint64_t digest)
{
    return map_get_or_new_at(&x->arena, flags, digest, sizeof(bool));
}

static bool are_inputs(const Overrides *overrides)
{
    EACH (override, *overrides)
        if (override->value->producer)
            return false;
    return true;
}

static TrialOutcome follow_to_outputs(Examiner *x, const TrialSetup *trial)
{
    uint64_t digest = trial->demand;
    EACH (override, trial->overrides)
        digest = digest_mix(digest_mix(digest, override->value->id),
                            data_digest(&(Data){.view = override->elements}));
    bool *is_harmless = flag_for(x, &x->harmless, digest);
    if (*is_harmless)
        return TRIAL_AGREES;
    if (x->followed++ >= MOST_FOLLOWED)
        return TRIAL_UNKNOWN;
    TrialOutcome outcome = trial_run_to(x->p, x->p->computed_outputs, trial).outcome;
    *is_harmless = outcome == TRIAL_AGREES;
    return outcome;
}

// Whether the pair agrees after all once each member is computed from those before it.
static bool is_contradictory(Pairing *p, GraphCut *cut, const TrialSetup *trial)
{
    return cut->members.count > 1 && !are_inputs(&trial->overrides) &&
           trial_run_to(p, (Pairs){&cut->pair, 1}, trial).outcome == TRIAL_AGREES;
}

static Effect effect_of(Examiner *x, Draws *draws)
{
    switch (follow_to_outputs(x, &draws->trial)) {
    case TRIAL_REFUSED: draws->was_refused = true; return EFFECT_NONE;
    case TRIAL_AGREES: return EFFECT_UNDONE;
    case TRIAL_DIFFERS: return are_inputs(&draws->trial.overrides) ? EFFECT_SHOWN : EFFECT_POSSIBLE;
    case TRIAL_UNKNOWN: break;
    }
    return EFFECT_POSSIBLE;
}

static const Undone *undone_of(Arena *arena, const Draws *draws, const char *where)
{
    Undone *undone = NEW(arena, Undone);
    *undone = (Undone){.value = draws->cut->pair.b, where, draws->kind >= MEMBER_TRUTH};
    EACH (override, draws->trial.overrides) {
        const View *view = &override->elements;
        PUSH(arena, undone->overrides,
             ((Override){override->value, data_copy(arena, view, view->dtype)->view}));
    }
    return undone;
}

// Takes those out of the list that the last trial gave elements.
static void note_filled(Values *empty, const Shape *shapes)
{
    size_t kept = 0;
    EACH (value, *empty)
        if (shapes[(*value)->id].rank == 0 || !shape_count(&shapes[(*value)->id]))
            empty->items[kept++] = *value;
    empty->count = kept;
}

// The first difference with at least the effect that is `wanted`.
static Difference first_difference(Examiner *x, GraphCut *cut, Draws draws, Effect wanted)
{
    Pairing *p = x->p;
    Features *features = &cut->features;
    Difference found = {0};
    Shape *shapes =
        features->empty.count ? NEW_ARRAY(&cut->arena, Shape, p->a.model->value_count) : NULL;
    while (found.effect < wanted && !found.needs_wider_cut && draws_next(&draws)) {
        draws.trial.shapes = shapes;
        PairResult result = trial_run(p, cut->cones, &draws.trial);
        if (shapes && result.outcome == TRIAL_AGREES)
            note_filled(&features->empty, shapes);
        if (result.outcome == TRIAL_UNKNOWN && draws.kind == MEMBER_TRUTH &&
            !features->unknown_where)
            features->unknown_where = draws_text(&draws, &p->result->arena);
        if (result.outcome == TRIAL_UNKNOWN)
            draws_skip_strategy(&draws);
        draws.was_refused |= result.outcome == TRIAL_REFUSED;
        if (result.outcome != TRIAL_DIFFERS)
            continue;
        found = (Difference){EFFECT_NONE, result.judgement, draws_text(&draws, &p->result->arena)};
        bool is_artefact = is_contradictory(p, cut, &draws.trial);
        found.needs_wider_cut =
            (is_artefact || (draws.are_ordinary && !are_inputs(&draws.trial.overrides))) &&
            cut_widen(p, cut);
        if (!found.needs_wider_cut)
            found.effect = is_artefact ? EFFECT_POSSIBLE : effect_of(x, &draws);
        if (found.effect == EFFECT_UNDONE)
            found.undone = undone_of(&x->arena, &draws, found.where);
        if (found.effect == EFFECT_SHOWN && draws.kind != MEMBER_FLOAT &&
            draws.trial.demand != DEMAND_FINITE)
            pairing_keep_inputs(p, &draws.trial.overrides, found.where);
        if (draws.round > 1)
            draws_skip_strategy(&draws);
    }
    arena_free(&draws.arena);
    return found;
}

static Difference seek_inputs(Examiner *x, Pair pair, Features *features)
{
    GraphCut cut;
    cut_at_inputs(x->p, pair, &cut);
    cut.features = *features;
    cut.features.is_polynomial = false;
    cut.features.tables.count = 0;
    Difference found = first_difference(x, &cut, (Draws){x->p, &cut}, EFFECT_SHOWN);
    features->empty = cut.features.empty;
    arena_free(&cut.arena);
    return found;
}

// Why a region that agrees in every trial is still not known to be equivalent, or NULL.
static const char *what_is_unreached(Pairing *p, const GraphCut *cut, bool is_exact)
{
    const Features *features = &cut->features;
    Arena *arena = &p->result->arena;
    if (features->empty.count)
        return arena_format(arena,
                            "%%%s has no elements on any inputs that were tried; give others with "
                            "--inputs",
                            features->empty.items[0]->label);
    if (features->unknown_where)
        return arena_format(arena, "it cannot be computed where %s", features->unknown_where);
    EACH (table, features->tables)
        if (!table->is_read_by_size && !draws_sweep_tables(cut))
            return arena_format(arena, "the inputs do not reach every entry of %%%s",
                                table->value->label);
    const Value *weight = weight_unreached(p, cut, is_exact);
    return weight ? arena_format(arena,
                                 "the weight %%%s differs in elements that the inputs do not reach",
                                 weight->label)
                  : NULL;
}

static void unpair(Examiner *x, Pair pair, const Undone *cause)
{
    ValueState *b = state_of(&x->p->b, pair.b);
    regions_remove(x->p, pair);
    if (--x->partners[pair.a->id] == 0)
        state_of(&x->p->a, pair.a)->partner = NULL;
    b->partner = NULL;
    b->judgement = NULL;
    held_assign(&b->stand_in, NULL);
    x->reopened[pair.b->id] = cause;
}

static Difference try_near(Examiner *x, GraphCut *cut, const Undone *undone)
{
    const Features *features = &cut->features;
    Difference found = {.needs_wider_cut = true};
    // An output that differs is not undone, though it may be on operands that A refuses.
    Effect wanted = state_of(&x->p->b, cut->pair.b)->designated ? EFFECT_POSSIBLE : EFFECT_UNDONE;
    bool is_repeat = false;
    while (found.needs_wider_cut) {
        features_find(x->p, cut);
        is_repeat = !features->empty.count && *flag_for(x, &x->forms, features->form);
        found = first_difference(x, cut, (Draws){x->p, cut, is_repeat}, wanted);
        // What undid the difference may be another condition, which these trials can meet.
        if (undone && !is_repeat && found.effect < wanted && !found.needs_wider_cut)
            found = first_difference(x, cut, (Draws){x->p, cut, false, &undone->overrides}, wanted);
        // Members that are changed alike may hide that the graphs read different ones.
        if (found.effect < wanted && !found.needs_wider_cut && cut_is_lopsided(cut))
            found.needs_wider_cut = cut_widen(x->p, cut);
    }
    found.effect = found.effect < wanted ? EFFECT_NONE : found.effect;
    *flag_for(x, &x->forms, features->form) |=
        found.effect == EFFECT_NONE && !features->unknown_where;
    if (!is_repeat && found.effect == EFFECT_NONE)
        windows_find(x->p, cut);
    return found;
}

// A rewrite may undo its own difference, and a softmax makes one of any two low masks. But where a
// node that both graphs have swallows other numbers, it may not on all inputs.
static bool is_only_hidden(const Pairing *p, Pair pair, const Undone *undone)
{
    const ValueState *b = state_of(&p->b, pair.b);
    return undone && !undone->is_of_truths && b->partner == pair.a && !b->judgement &&
           b->depends > DEPENDS_ON_SIZES;
}

static void examine(Examiner *x, Pair pair, bool is_exact, const Undone *undone)
{
    Pairing *p = x->p;
    GraphCut cut;
    cut_near(p, pair, false, &cut);
    Difference found = try_near(x, &cut, undone);
    if (found.effect == EFFECT_POSSIBLE ||
        (found.effect == EFFECT_NONE && cut.features.empty.count)) {
        Difference shown = seek_inputs(x, pair, &cut.features);
        bool is_by_chance = found.effect == EFFECT_POSSIBLE && shown.effect == EFFECT_UNDONE;
        found = shown.effect == EFFECT_SHOWN || is_by_chance ? shown : found;
    }
    const char *reason = NULL;
    switch (found.effect) {
    case EFFECT_NONE:
        reason = is_only_hidden(p, pair, undone)
                     ? arena_format(&p->result->arena,
                                    "it hides a difference in %%%s, where %s, on the inputs that "
                                    "were tried",
                                    undone->value->label, undone->where)
                     : what_is_unreached(p, &cut, is_exact);
        break;
    case EFFECT_UNDONE:
        unpair(x, pair, undone && !state_of(&p->b, pair.b)->judgement ? undone : found.undone);
        break;
    case EFFECT_SHOWN: regions_set(p, pair, found.judgement, found.where); break;
    case EFFECT_POSSIBLE:
        reason = arena_format(&p->result->arena,
                              "it agrees on the inputs that were tried, but not where %s; give "
                              "inputs that lead to that with --inputs",
                              found.where);
        break;
    }
    if (reason)
        regions_set(p, pair, judgement_without_score(pair.b, VERDICT_UNCHECKED, reason), NULL);
    arena_free(&cut.arena);
}

static void consider(Examiner *x, const Value *b, const Undone *undone)
{
    Pairing *p = x->p;
    const ValueState *state = state_of(&p->b, b);
    const Judgement *j = state->judgement;
    x->reopened[b->id] = state->partner ? NULL : undone;
    if (equivalence_has_finding(p->result) || !state->partner || state->blocked ||
        side_invents(&p->b, b) || !holds_tensor(held_by(&p->a, state->partner)))
        return;
    if (j ? j->verdict == VERDICT_OK && (state->varies || state_of(&p->a, state->partner)->varies)
          : undone != NULL)
        examine(x, (Pair){state->partner, b}, !j || j->score == 0, undone);
}

// What agrees with its counterpart without being paired with it has a region of its own.
static void examine_output(Examiner *x, Pair output)
{
    const Pairing *p = x->p;
    if (equivalence_has_finding(p->result) || !output.a || !output.b ||
        state_of(&p->b, output.b)->partner == output.a)
        return;
    const Region *region = regions_find(p, output);
    if (region && region->judgement.verdict == VERDICT_OK)
        examine(x, output, region->judgement.score == 0, x->reopened[output.b->id]);
}

void regions_examine(Pairing *p)
{
    const Graph *graph = p->b.model->graph;
    Examiner x = {p};
    x.reopened = NEW_ARRAY(&x.arena, const Undone *, p->b.model->value_count);
    x.partners = NEW_ARRAY(&x.arena, int, p->a.model->value_count);
    EACH_VALUE (value, graph)
        if (state_of(&p->b, value)->partner)
            x.partners[state_of(&p->b, value)->partner->id]++;
    EACH (weight, graph->weights)
        consider(&x, *weight, NULL);
    EACH (node, graph->nodes) {
        const Undone *undone = NULL;
        EACH_OPERAND (operand, *node)
            undone = undone ? undone : x.reopened[operand->id];
        EACH_RESULT (result, *node)
            consider(&x, result, undone);
    }
    EACH (output, p->outputs)
        examine_output(&x, *output);
    arena_free(&x.arena);
}
