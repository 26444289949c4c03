// Computing some nodes again and again, with other answers at their ties.
#include "judge/ties/attempt.h"

#include "ir/diff/digest.h"
#include "ir/walk.h"

// What an attempt costs besides its kernels, in elements' worth of those.
#define COST_OF_A_NODE 2e4
#define COST_OF_AN_OBSERVED_ELEMENT 10.0

static void add_site(Attempts *a, const Tie *tie)
{
    size_t count = tie->choices.count;
    TieSite site = {a->evaluator.nodes.items[a->place],
                    a->call,
                    tie->kind,
                    shape_count(&tie->shape),
                    tie->kind == TIE_ORDER ? tie->shape.dims[tie->shape.rank - 1] : 1,
                    arena_copy(a->arena, tie->choices.items, count * sizeof(Choice)),
                    count,
                    .digest = tie_digest(tie),
                    .is_vague = tie_is_vague(tie),
                    .is_one_list = tie->is_one_list,
                    .taken = NEW_ARRAY(a->arena, int64_t, count),
                    .wishes = NEW_ARRAY(a->arena, int64_t, count)};
    EACH (choice, tie->choices)
        site.most_options = MAX(site.most_options, choice->count);
    if (tie->kind == TIE_SELECTION) {
        size_t size = (size_t)site.places * sizeof *tie->labels;
        site.selected = view_packed(size ? arena_copy(a->arena, tie->labels, size) : NULL,
                                    DTYPE_I64, &tie->shape);
    }
    PUSH(a->arena, a->sites, site);
}

static TieSite *find_site(const Attempts *a)
{
    EACH (site, a->sites)
        if (site->node == a->evaluator.nodes.items[a->place] && site->call == a->call)
            return site;
    return NULL;
}

// The option `distance` on from the choice's own, going round.
static int64_t moved_on(const Tie *tie, const Choice *choice, int64_t distance)
{
    return tie_option(tie, choice, integer_modulo(choice->own + distance, choice->count));
}

// `site` is NULL if the tie is not as it was in the first attempt.
static void take(Attempts *a, Answering how, const TieSite *site, const Tie *tie, size_t i)
{
    const TiePlan *plan = &a->plan;
    Choice *choice = &tie->choices.items[i];
    uint64_t seed = digest_mix(digest_mix((uint64_t)plan->number, a->place), i);
    switch (how) {
    case ANSWER_OWN:
    case ANSWER_KEPT:
    case ANSWER_OBSERVED: break;
    case ANSWER_MIRRORED:
        choice->taken = tie_option(tie, choice, choice->count - 1 - choice->own);
        break;
    case ANSWER_ROTATED: choice->taken = moved_on(tie, choice, plan->number); break;
    case ANSWER_SHUFFLED: choice->taken = moved_on(tie, choice, (int64_t)(seed >> 2)); break;
    case ANSWER_COUNTED:
        choice->taken = moved_on(tie, choice, a->digits);
        a->digits /= choice->count;
        break;
    case ANSWER_WISHED: choice->taken = site ? site->wishes[i] : choice->taken; break;
    case ANSWER_PROBED: choice->taken = moved_on(tie, choice, site ? site->turn : 0); break;
    case ANSWER_UNKNOWN:
        choice->is_unknown = !plan->only || (int)(i >> plan->bit & 1) == plan->set;
        break;
    }
}

static void choose(Chooser *chooser, Tie *tie)
{
    Attempts *a = (Attempts *)chooser;
    a->call++;
    if (!tie->choices.count)
        return;
    Answering how = tie->kind == TIE_STEP ? a->plan.steps : a->plan.orders;
    Chooser *recall = ties_recall(a->problem->memory);
    if (how == ANSWER_OWN && recall)
        recall->choose(recall, tie);
    if (a->is_first)
        add_site(a, tie);
    TieSite *site = find_site(a);
    TieSite *placed =
        site && site->by_place && site->places == shape_count(&tie->shape) ? site : NULL;
    if (placed && how == ANSWER_KEPT)
        EACH (choice, tie->choices)
            choice->taken = placed->kept[choice->place];
    if (site && (site->digest != tie_digest(tie) || site->count != tie->choices.count))
        site = NULL;
    how = a->plan.only && site != a->plan.only ? ANSWER_OWN : how;
    a->has_shifted |= !site && (how == ANSWER_PROBED || how == ANSWER_COUNTED);
    for (size_t i = 0; i < tie->choices.count; i++)
        take(a, how, site, tie, i);
    if (how == ANSWER_OBSERVED)
        tie_follow(tie, &a->problem->observed);
    else if (how != ANSWER_OWN && how != ANSWER_PROBED && how != ANSWER_UNKNOWN && tie->grant)
        tie->grant(tie);
    for (size_t i = 0; site && i < site->count; i++)
        site->taken[i] = tie->choices.items[i].taken;
    EACH (choice, tie->choices)
        if (placed)
            placed->by_place[choice->place] = choice->taken;
}

// What such a node takes from the others must stay for the later attempts.
static void note_varying(Attempts *a, Node *node)
{
    if (!a->varies)
        a->varies = NEW_ARRAY(a->arena, bool, a->problem->frame->model->value_count);
    values_mark(&node->outputs, a->varies);
    PUSH(a->arena, a->varying, node);
    EACH_OPERAND (operand, node)
        if (!a->varies[operand->id])
            evaluator_pin(&a->evaluator, operand);
}

// A failure is noted, and leaves the attempt without a result.
static Outcome execute(void *context, size_t place, Error *error)
{
    Attempts *a = context;
    const TieProblem *p = a->problem;
    Node *node = a->evaluator.nodes.items[place];
    Rules *rules = &p->frame->rules, before = *rules;
    size_t sites = a->sites.count;
    a->place = place;
    a->call = 0;
    p->bind(p->context, node);
    EACH_RESULT (result, node) // so that a failure leaves no earlier attempt's
        frame_drop(p->frame, result);
    rules->chooser = &a->chooser;
    rules->settles_steps = !a->plan.opens_steps && ties_are_shown_at(node, p->shown);
    if (frame_execute(p->frame, node, error) != OUTCOME_DONE)
        error_set(&a->error, "%s cannot be computed: %s", node->op, error->text);
    *rules = before;
    if (a->sites.count > sites ||
        (a->is_first && a->varies && node_has_marked_use(node, a->varies)))
        note_varying(a, node);
    return OUTCOME_DONE;
}

void attempts_start(Attempts *a, const TieProblem *problem, Arena *arena)
{
    *a = (Attempts){
        {choose, .keeps_equals = problem->keeps_equals}, problem, arena, .is_first = true};
    Values ends = {(Value **)&problem->value, 1, 1};
    a->evaluator =
        (Evaluator){problem->frame, problem->nodes, ends, a, execute, .adds_observations = true};
    evaluator_run(&a->evaluator, &(Error){0});
    a->evaluator.nodes = a->varying;
    a->is_first = false;
}

static bool fetch_coalesced(Attempts *a, const Array *array, View *view)
{
    bool is_fetched = array_fetch(array, view, &a->error);
    *view = view_coalesced(*view);
    return is_fetched;
}

bool attempt_measure(Attempts *a)
{
    static const double NONE = 0;
    const Shape *shape = &a->problem->observed.shape;
    a->problem->measure(a->problem->context, &a->result);
    const Held *result = a->result;
    a->variance = view_coalesced((View){.base = &NONE, .dtype = DTYPE_F64, .shape = *shape});
    a->is_comparable =
        result && shapes_equal(&result->value.view.shape, shape) &&
        fetch_coalesced(a, &result->value, &a->exact) &&
        (!result->noise.view.base || fetch_coalesced(a, &result->noise, &a->variance));
    return a->is_comparable;
}

bool attempt(Attempts *a, TiePlan plan)
{
    const TieProblem *p = a->problem;
    Meter own = {0}, *outer = p->frame->meter, *meter = outer ? outer : &own;
    double work_before = meter->work;
    p->frame->meter = meter;
    p->frame->drops_noise = plan.drops_noise;
    a->plan = plan;
    a->digits = plan.number;
    EACH (site, a->sites)
        for (int64_t place = 0; site->by_place && place < site->places; place++)
            site->by_place[place] = NO_WISH;
    a->error = (Error){0};
    held_assign(&a->result, NULL);
    evaluator_run(&a->evaluator, &(Error){0});
    attempt_measure(a);
    p->frame->meter = outer;
    p->frame->drops_noise = false;
    a->cost = meter->work - work_before + COST_OF_A_NODE * (double)a->varying.count +
              COST_OF_AN_OBSERVED_ELEMENT * (double)shape_count(&p->observed.shape);
    return a->is_comparable;
}
