// Computing some nodes again and again, with other answers at their ties.
#include "judge/ties/attempt.h"

#include "ir/diff/digest.h"

enum { SHORT_RUN = 16 }; // of nodes, which is not worth freeing as it goes
// What an attempt costs besides its kernels, in elements' worth of those.
#define COST_OF_A_NODE 2e4
#define COST_OF_AN_OBSERVED_ELEMENT 10.0

static void add_site(Attempts *a, const Tie *tie)
{
    size_t count = tie->choices.count;
    Site site = {a->node,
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

static Site *find_site(const Attempts *a)
{
    EACH (site, a->sites)
        if (site->node == a->node && site->call == a->call)
            return site;
    return NULL;
}

// The option `distance` on from the choice's own, going round.
static int64_t moved_on(const Tie *tie, const Choice *choice, int64_t distance)
{
    return tie_option(tie, choice, integer_modulo(choice->own + distance, choice->count));
}

// `site` is NULL if the tie is not as it was in the first attempt.
static void take(Attempts *a, Answering how, const Site *site, const Tie *tie, size_t i)
{
    const TiePlan *plan = &a->plan;
    Choice *choice = &tie->choices.items[i];
    uint64_t seed = digest_mix(digest_mix((uint64_t)plan->number, a->node), i);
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
    Site *site = find_site(a);
    Site *placed = site && site->by_place && site->places == shape_count(&tie->shape) ? site : NULL;
    EACH (choice, tie->choices)
        if (placed && how == ANSWER_KEPT)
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

static void execute(Attempts *a, size_t place)
{
    const TieProblem *p = a->problem;
    const Node *node = p->nodes.items[place];
    Rules *rules = &p->frame->rules, before = *rules;
    a->node = place;
    a->call = 0;
    p->bind(p->context, node);
    EACH (output, node->outputs) // so that a failure leaves no earlier attempt's result
        if (*output)
            frame_drop(p->frame, *output);
    rules->chooser = &a->chooser;
    rules->settles_steps = !a->plan.opens_steps && ties_are_shown_at(node, p->shown);
    Error error = {0};
    if (frame_execute(p->frame, node, &error) != OUTCOME_DONE)
        error_set(&a->error, "%s cannot be computed: %s", node->op, error.text);
    *rules = before;
}

typedef struct Keeper {
    const Node **last_uses;
    const bool *varies;
} Keeper;

static void keep_unless_varying(void *context, Value **use)
{
    const Keeper *keeper = context;
    if (!keeper->varies[(*use)->id])
        keeper->last_uses[(*use)->id] = NULL;
}

void attempts_start(Attempts *a, const TieProblem *problem, Arena *arena)
{
    *a = (Attempts){
        {choose, .keeps_equals = problem->keeps_equals}, problem, arena, .is_first = true};
    const Model *model = problem->frame->model;
    Graph graph = {.nodes = problem->nodes, .outputs = {(Value **)&problem->value, 1, 1}};
    if (problem->nodes.count > SHORT_RUN)
        a->last_uses = graph_last_uses(arena, model, &graph);
    bool *varies = NULL;
    for (size_t place = 0; place < problem->nodes.count; place++) {
        const Node *node = problem->nodes.items[place];
        size_t sites = a->sites.count;
        execute(a, place);
        if (a->sites.count > sites || (varies && node_has_marked_use(node, varies))) {
            varies = varies ? varies : NEW_ARRAY(arena, bool, model->value_count);
            values_mark(&node->outputs, varies);
            PUSH(arena, a->varying, place);
            if (a->last_uses)
                node_each_use(node, keep_unless_varying, &(Keeper){a->last_uses, varies});
        }
        if (a->last_uses)
            frame_drop_finished(problem->frame, node, a->last_uses);
    }
    a->is_first = false;
}

static bool fetch_result(Attempts *a)
{
    static const double NONE = 0;
    const Held *result = a->result;
    const Shape *shape = &a->problem->observed.shape;
    if (!result || !shapes_equal(&result->value.view.shape, shape))
        return false;
    a->variance = (View){.base = &NONE, .dtype = DTYPE_F64, .shape = *shape};
    if (!array_fetch(&result->value, &a->exact, &a->error) ||
        (result->noise.view.base && !array_fetch(&result->noise, &a->variance, &a->error)))
        return false;
    a->exact = view_coalesced(a->exact);
    a->variance = view_coalesced(a->variance);
    return true;
}

bool attempts_measure_first(Attempts *a)
{
    a->problem->measure(a->problem->context, &a->result);
    a->is_comparable = fetch_result(a);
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
    EACH (place, a->varying) {
        execute(a, *place);
        if (a->last_uses)
            frame_drop_finished(p->frame, p->nodes.items[*place], a->last_uses);
    }
    p->measure(p->context, &a->result);
    p->frame->meter = outer;
    p->frame->drops_noise = false;
    a->cost = meter->work - work_before + COST_OF_A_NODE * (double)a->varying.count +
              COST_OF_AN_OBSERVED_ELEMENT * (double)shape_count(&p->observed.shape);
    a->is_comparable = fetch_result(a);
    return a->is_comparable;
}
