// The search, from the cheap guesses to the costly ones.
//
// A value fits only if an attempt with allowed answers has given it. Steps fall each on its own, so
// its elements may come from attempts that differ in those. All must have the same orders.
//
// An element is refuted in one of two ways. Either it hangs on one choice at each site, and all of
// their options were tried. Or it hangs on many places of an order and is the same whichever order
// is taken, because the graph undoes it. What is neither fitted nor refuted is left unjudged.
#include "runtime/ties/attempt.h"

#include "runtime/tensor/noise.h"

// Each attempt's result is whole and on the host, where a larger one may fit only in tiles.
enum { MOST_ELEMENTS = 1 << 25 };
#define WORK_OF_A_STAGE 3e8      // in elements: about a second
#define MOST_PAIRS_OF_SLICES 1e8 // likewise, as most differ in their first element
// These many attempts are made whatever they cost. The first is enough to find the owners among a
// million choices, and the second to see any order that reaches a dense value.
enum { FEWEST_ATTEMPTS = 40, FEWEST_SAMPLES = 6 };

typedef struct Element {
    bool fits_own;  // with the own answers
    bool fits;      // with the orders in hand
    bool has_fit;   // in any attempt, allowed or not
    bool has_moved; // by more than its σ, in an allowed attempt
    bool is_refuted;
} Element;

typedef struct Search {
    Attempts attempts;
    Eval eval; // owns what is as large as the value
    const View *observed;
    int64_t count;
    bool has_orders, has_steps; // a selection is as an order
    bool is_float, fits_as_it_is;
    Element *elements;
    Tensor *result;         // each element as it last fitted; or else as in the first attempt
    Cell *exact, *variance; // its cells
} Search;

static bool can_afford(const Search *s, double attempts)
{
    return attempts <= FEWEST_ATTEMPTS || attempts * s->attempts.cost <= WORK_OF_A_STAGE;
}

static bool is_decided_at(const Search *s, int64_t i)
{
    return s->attempts.is_comparable && is_finite(view_get(&s->attempts.variance, i).f);
}

// Whether element `i` of the last attempt fits the observed one at `place`.
static bool fits_place(const Search *s, int64_t i, int64_t place)
{
    const Attempts *a = &s->attempts;
    ScoreArgs args = {a->exact, a->variance, *s->observed, .discrete = !s->is_float};
    Score score = {0};
    score_element(&score, &args, i, view_get(&a->exact, i), view_get(&a->variance, i).f,
                  view_get(s->observed, place));
    return !score.failed;
}

static bool fits_at(const Search *s, int64_t i)
{
    return fits_place(s, i, i);
}

static void keep_element(Search *s, int64_t i)
{
    s->exact[i] = view_get(&s->attempts.exact, i);
    s->variance[i] = view_get(&s->attempts.variance, i);
}

static bool all_fit(const Search *s)
{
    for (int64_t i = 0; i < s->count; i++)
        if (!s->elements[i].fits)
            return false;
    return true;
}

static bool has_moved_at(const Search *s, int64_t i)
{
    Cell now = view_get(&s->attempts.exact, i), was = s->exact[i];
    if (!is_finite(s->variance[i].f))
        return false;
    return !is_decided_at(s, i) ||
           (now.u != was.u && !(s->is_float && pow(now.f - was.f, 2) <= s->variance[i].f));
}

// Takes in the last attempt.
static void note_attempt(Search *s, bool is_allowed)
{
    for (int64_t i = 0; i < s->count; i++) {
        Element *element = &s->elements[i];
        bool is_comparable = s->attempts.is_comparable, fits = is_comparable && fits_at(s, i);
        element->has_moved |= is_allowed && (!is_comparable || has_moved_at(s, i));
        if (fits && !element->fits && (is_allowed || !element->has_fit))
            keep_element(s, i);
        element->has_fit |= fits;
        element->fits |= fits && is_allowed;
    }
}

// Whether the value fits with these orders, and its steps at their own answers or the next ones.
static bool try_orders(Search *s, Answering orders, int64_t number)
{
    for (int64_t i = 0; i < s->count && s->has_orders; i++)
        s->elements[i].fits = false;
    const Answering steps[] = {orders == ANSWER_OBSERVED ? orders : ANSWER_OWN, ANSWER_MIRRORED};
    for (int i = 0; i < 1 + s->has_steps; i++) {
        if (!s->has_orders && steps[i] == ANSWER_OWN)
            continue;
        attempt(&s->attempts, (TiePlan){orders, steps[i], number});
        note_attempt(s, true);
        if (s->attempts.is_comparable && all_fit(s))
            return true;
    }
    return false;
}

// Whether the value fails even with open steps and unknown orders.
static bool fails_when_open(Search *s)
{
    if (!attempt(&s->attempts, (TiePlan){ANSWER_UNKNOWN, .opens_steps = true}))
        return false;
    for (int64_t i = 0; i < s->count; i++)
        if (!fits_at(s, i))
            return true;
    return false;
}

// Finding what each element hangs on.

static bool has_one_owner_at_most(const Search *s, int64_t i)
{
    EACH (site, s->attempts.sites)
        if (!site->owners || site->owners[i] == MANY_OWNERS)
            return false;
    return true;
}

static bool may_own_a_misfit(const Search *s, const int32_t *owners)
{
    for (int64_t i = 0; i < s->count; i++)
        if (!s->elements[i].fits_own && owners[i] != MANY_OWNERS)
            return true;
    return false;
}

// Half of the choices are made unknown, by one bit of their number, and then the other half. An
// element that is unknown once has that bit of its owner's number. One that is both times has many.
static void find_owners(Search *s, Site *site)
{
    int bits = 1;
    while ((size_t)1 << bits < site->count)
        bits++;
    int32_t *owners = NEW_ARRAY(s->attempts.arena, int32_t, (size_t)s->count + 1);
    bool *in_first = NEW_ARRAY(s->attempts.arena, bool, (size_t)s->count + 1);
    for (int bit = 0; bit < bits; bit++) {
        TiePlan plan = {ANSWER_UNKNOWN, ANSWER_UNKNOWN, .only = site, .bit = bit};
        attempt(&s->attempts, plan);
        for (int64_t i = 0; i < s->count; i++)
            in_first[i] = !is_decided_at(s, i);
        plan.set = 1;
        attempt(&s->attempts, plan);
        for (int64_t i = 0; i < s->count; i++)
            if (owners[i] >= 0 && in_first[i] == !is_decided_at(s, i))
                owners[i] = in_first[i] ? MANY_OWNERS : NO_OWNER;
            else if (owners[i] >= 0)
                owners[i] |= in_first[i] ? 0 : 1 << bit;
        if (!may_own_a_misfit(s, owners))
            return;
    }
    site->owners = owners;
}

static bool find_all_owners(Search *s)
{
    double attempts = 0;
    EACH (site, s->attempts.sites)
        attempts += 2 * log2((double)site->count);
    if (!can_afford(s, attempts))
        return false;
    EACH (site, s->attempts.sites) {
        find_owners(s, site);
        if (!site->owners)
            return false;
    }
    return true;
}

// Trying each option.

static void forget_wishes(Site *site)
{
    for (size_t i = 0; i < site->count; i++)
        site->wishes[i] = NO_WISH;
}

// The choices from `first` to `end` are all that could share an option with one.
typedef struct Rivals {
    size_t first, end;
} Rivals;

static Rivals rivals_of(const Site *site, size_t choice)
{
    size_t reach = (size_t)site->most_options;
    return (Rivals){choice - MIN(choice, reach), MIN(choice + reach, site->count)};
}

static bool is_wished_by_rival(const Site *site, size_t choice)
{
    const Choice *own = &site->choices[choice];
    Rivals rivals = rivals_of(site, choice);
    for (size_t i = rivals.first; i < rivals.end; i++)
        if (site->wishes[i] == site->taken[choice] &&
            site->choices[i].first < own->first + own->count &&
            own->first < site->choices[i].first + site->choices[i].count)
            return true;
    return false;
}

// A choice wishes for the first option with which all of its elements fit, unless another in its
// row has. Returns whether any could have wished for two.
static bool note_wishes(Search *s, Site *site)
{
    Arena scratch = {0};
    bool *owns = NEW_ARRAY(&scratch, bool, site->count),
         *misfits = NEW_ARRAY(&scratch, bool, site->count), is_ambiguous = false;
    for (int64_t i = 0; i < s->count; i++)
        if (site->owners[i] >= 0 && (size_t)site->owners[i] < site->count) {
            owns[site->owners[i]] = true;
            misfits[site->owners[i]] |= !fits_at(s, i);
        }
    for (size_t i = 0; i < site->count; i++) {
        if (!owns[i] || misfits[i] || site->wishes[i] == site->taken[i])
            continue;
        is_ambiguous |= site->wishes[i] != NO_WISH;
        if (site->wishes[i] == NO_WISH && !is_wished_by_rival(site, i))
            site->wishes[i] = site->taken[i];
    }
    arena_free(&scratch);
    return is_ambiguous;
}

// Whether the last attempt's slice at place `from` fits the observed one at `to`. The places lie
// along some axes of the value, after which there are `inner` elements.
static bool slices_fit(const Search *s, int64_t places, int64_t inner, int64_t from, int64_t to)
{
    for (int64_t start = 0; start < s->count; start += places * inner)
        for (int64_t i = 0; i < inner; i++)
            if (!fits_place(s, start + from * inner + i, start + to * inner + i))
                return false;
    return true;
}

// Each choice wishes for what a rival took, if the rival's slice is the one that it should have
// had.
static bool wish_by_slices(const Search *s, Site *site, int64_t inner)
{
    Arena scratch = {0};
    bool *is_used = NEW_ARRAY(&scratch, bool, site->count), found = true;
    for (size_t i = 0; i < site->count && found; i++) {
        const Choice *choice = &site->choices[i];
        Rivals rivals = rivals_of(site, i);
        found = false;
        for (size_t j = rivals.first; j < rivals.end && !found; j++) {
            const Choice *rival = &site->choices[j];
            int64_t option = rival->first + rival->own - choice->first;
            found = !is_used[j] && option >= 0 && option < choice->count &&
                    slices_fit(s, site->places, inner, rival->place, choice->place);
            is_used[j] |= found;
            site->wishes[i] = rival->taken;
        }
    }
    arena_free(&scratch);
    return found;
}

// As a rule an order picks slices, and each is then worked on alone. Another order gives the same
// slices in other places, so the first attempt alone shows which it was.
static bool wishes_by_slices(Search *s)
{
    const Shape *shape = &s->observed->shape;
    bool any = false;
    EACH (site, s->attempts.sites) {
        bool found = false;
        int64_t inner = 1;
        bool is_tried = site->kind == TIE_ORDER &&
                        (double)site->count * (double)site->most_options <= MOST_PAIRS_OF_SLICES;
        for (int last = shape->rank - 1; last >= 0 && is_tried && !found; last--) {
            int64_t extent = 1;
            for (int axis = last; axis >= 0 && extent < site->places; axis--)
                extent *= shape->dims[axis];
            found = extent == site->places && wish_by_slices(s, site, inner);
            inner *= shape->dims[last];
        }
        for (size_t i = 0; i < site->count && !found; i++)
            site->wishes[i] = site->choices[i].taken;
        any |= found;
    }
    return any;
}

// Counts through the sites' turns. False when they have come round.
static bool next_turns(Search *s)
{
    EACH (site, s->attempts.sites) {
        if (++site->turn < site->most_options)
            return true;
        site->turn = 0;
    }
    return false;
}

typedef enum Sweep {
    SWEEP_PARTIAL,
    SWEEP_COMPLETE, // each element with one owner at each site has had all of its values
    SWEEP_FORCED    // and no other wishes could fit
} Sweep;

static Sweep sweep(Search *s)
{
    double attempts = 1;
    EACH (site, s->attempts.sites)
        attempts *= (double)site->most_options;
    if (!can_afford(s, attempts))
        return SWEEP_PARTIAL;
    bool is_ambiguous = s->attempts.sites.count > 1, is_complete = true;
    do {
        is_complete &= attempt(&s->attempts, (TiePlan){ANSWER_PROBED, ANSWER_PROBED});
        note_attempt(s, !s->has_orders);
        EACH (site, s->attempts.sites)
            if (site->kind == TIE_ORDER && s->attempts.is_comparable)
                is_ambiguous |= note_wishes(s, site);
    } while ((s->has_orders || !all_fit(s)) && next_turns(s));
    return !is_complete || s->attempts.has_shifted ? SWEEP_PARTIAL
           : is_ambiguous                          ? SWEEP_COMPLETE
                                                   : SWEEP_FORCED;
}

// If the elements are the one site's answers, at most moved or cast, they are its wishes too, and
// there is no need to try each option.
static bool wishes_for_observed(Search *s)
{
    Site *site = s->attempts.sites.items;
    bool copies = s->attempts.sites.count == 1;
    for (site->turn = -1; copies && site->turn <= 1; site->turn++) {
        copies = attempt(&s->attempts, (TiePlan){ANSWER_PROBED});
        for (int64_t i = 0; i < s->count && copies; i++)
            copies = site->owners[i] == NO_OWNER ||
                     (site->owners[i] >= 0 && (size_t)site->owners[i] < site->count &&
                      cell_as_double(view_get(&s->attempts.exact, i), s->attempts.exact.dtype) ==
                          (double)site->taken[site->owners[i]]);
    }
    site->turn = 0;
    for (int64_t i = 0; i < s->count && copies; i++)
        if (site->owners[i] >= 0)
            site->wishes[site->owners[i]] = tie_wish_at(s->observed, i);
    return copies;
}

// Refuting. Each of these returns whether it marked an element.

static bool refute_swept(Search *s)
{
    bool any = false;
    for (int64_t i = 0; i < s->count; i++)
        any |= s->elements[i].is_refuted = !s->elements[i].has_fit && has_one_owner_at_most(s, i);
    return any;
}

// The last attempt had the only orders that could have fitted.
static bool refute_forced(Search *s)
{
    bool any = false;
    for (int64_t i = 0; i < s->count && s->attempts.is_comparable; i++) {
        any |= s->elements[i].is_refuted = !s->elements[i].fits && has_one_owner_at_most(s, i);
        keep_element(s, i);
    }
    return any;
}

static bool has_steady_misfit(const Search *s)
{
    for (int64_t i = 0; i < s->count; i++)
        if (!s->elements[i].has_fit && !s->elements[i].has_moved)
            return true;
    return false;
}

// An element may move only with one option out of many. So unless the whole value has stood still,
// each option must have had its turn.
static bool refute_steady(Search *s, bool has_gone_round)
{
    bool any = false;
    for (int64_t i = 0; i < s->count && !has_gone_round; i++)
        if (s->elements[i].has_moved)
            return false;
    for (int64_t i = 0; i < s->count; i++)
        any |= s->elements[i].is_refuted = !s->elements[i].has_fit && !s->elements[i].has_moved;
    return any;
}

// Tries allowed orders: rotations, which put each element in each place, and as many at random.
static TieOutcome sample_orders(Search *s)
{
    int64_t options = 0;
    EACH (site, s->attempts.sites)
        options = MAX(options, site->most_options);
    double affordable = WORK_OF_A_STAGE / s->attempts.cost / (1 + s->has_steps);
    int64_t samples =
        MAX(FEWEST_SAMPLES, (int64_t)fmin(affordable, 2.0 * (double)options + FEWEST_ATTEMPTS));
    for (int64_t i = 0; i < samples && (has_steady_misfit(s) || i < FEWEST_SAMPLES); i++)
        if (try_orders(s, i % 2 || i / 2 >= options ? ANSWER_SHUFFLED : ANSWER_ROTATED, i / 2 + 1))
            return TIES_FIT;
    // Steps were tried only two ways, so what passes with them open is not refuted.
    return !s->has_steps && refute_steady(s, samples / 2 >= options) ? TIES_REFUTED : TIES_OPEN;
}

static TieOutcome search_steps(Search *s)
{
    Sweep swept = sweep(s);
    if (all_fit(s))
        return TIES_FIT;
    return swept != SWEEP_PARTIAL && !fails_when_open(s) && find_all_owners(s) && refute_swept(s)
               ? TIES_REFUTED
               : TIES_OPEN;
}

static TieOutcome search_orders(Search *s)
{
    if (fails_when_open(s))
        return TIES_OPEN;
    if (!find_all_owners(s))
        return sample_orders(s);
    EACH (site, s->attempts.sites)
        forget_wishes(site);
    Sweep swept = wishes_for_observed(s) ? SWEEP_FORCED : sweep(s);
    if (try_orders(s, ANSWER_WISHED, 0))
        return TIES_FIT;
    if (swept == SWEEP_FORCED ? refute_forced(s) : swept == SWEEP_COMPLETE && refute_swept(s))
        return TIES_REFUTED;
    return sample_orders(s);
}

// The first attempt gives the result its kind, and the elements that stay unless others fit.
static bool start_result(Search *s)
{
    Record *r = &s->eval.record;
    const Shape *shape = &s->observed->shape;
    const Tensor *traits = &s->attempts.result->traits;
    s->is_float = dtype_is_float(traits->dtype);
    s->result = t_with(&s->eval, traits, expr_on_host(r, shape, s->is_float, &s->exact),
                       expr_on_host(r, shape, true, &s->variance));
    if (eval_failed(&s->eval))
        return false;
    s->elements = NEW_ARRAY(s->attempts.arena, Element, (size_t)s->count + 1);
    for (int64_t i = 0; i < s->count; i++) {
        keep_element(s, i);
        s->elements[i].fits_own = fits_at(s, i);
    }
    note_attempt(s, true);
    return true;
}

// Whether the last attempt gave a selection's own answer, in a form that it can check.
static bool gives_selection(Search *s, const Site *site)
{
    View result;
    if (!s->attempts.result ||
        !array_fetch(&s->attempts.result->value, &result, &s->attempts.error))
        return false;
    int64_t count = shape_count(&result.shape), width = site->selected.shape.dims[1];
    int64_t stride = shapes_equal(&result.shape, &site->selected.shape) ? 1 : width;
    if (count * stride != site->places || (stride > 1 && (!site->is_one_list || !count)))
        return false;
    for (int64_t i = 0; i < count; i++)
        if (tie_wish_at(&result, i) != view_get(&site->selected, (i + 1) * stride - 1).i)
            return false;
    return true;
}

// A selection checks the observed elements itself, and keeps its own if they are not allowed.
static TieOutcome search_selection(Search *s)
{
    const Answering guesses[] = {ANSWER_OBSERVED, ANSWER_MIRRORED, ANSWER_OWN};
    for (size_t i = 0; i < COUNT_OF(guesses); i++)
        if (attempt(&s->attempts, (TiePlan){guesses[i]}) && start_result(s) && all_fit(s))
            return TIES_FIT;
    s->result = NULL;
    return s->attempts.sites.count == 1 && gives_selection(s, s->attempts.sites.items)
               ? TIES_REFUTED
               : TIES_OPEN;
}

static TieOutcome search(Search *s)
{
    bool has_selection = false, may_be_observed = false, is_vague = false;
    EACH (site, s->attempts.sites) {
        s->has_steps |= site->kind == TIE_STEP;
        s->has_orders |= site->kind != TIE_STEP;
        has_selection |= site->kind == TIE_SELECTION;
        may_be_observed |= site->places == s->count;
        is_vague |= site->is_vague;
    }
    if (s->count > MOST_ELEMENTS)
        return TIES_OPEN;
    if (has_selection)
        return search_selection(s);
    if (!attempts_measure_first(&s->attempts) || !start_result(s))
        return TIES_OPEN;
    s->fits_as_it_is = all_fit(s);
    if (s->fits_as_it_is)
        return TIES_FIT;
    bool may_be_sliced = wishes_by_slices(s);
    bool is_guessed = (may_be_observed && try_orders(s, ANSWER_OBSERVED, 0)) ||
                      (may_be_sliced && try_orders(s, ANSWER_WISHED, 0)) ||
                      try_orders(s, ANSWER_MIRRORED, 0);
    TieOutcome outcome = is_guessed ? TIES_FIT : s->has_orders ? search_orders(s) : search_steps(s);
    TieMemory *memory = s->attempts.problem->memory;
    EACH (site, s->attempts.sites)
        if (outcome == TIES_FIT && memory && site->kind == TIE_ORDER && !is_vague)
            ties_remember(memory, site->digest, site->taken, site->count);
    return outcome == TIES_FIT && is_vague ? TIES_OPEN : outcome;
}

static void give_result(Search *s, TieAnswer *answer)
{
    if (answer->outcome == TIES_OPEN)
        attempt(&s->attempts, (TiePlan){ANSWER_UNKNOWN, .opens_steps = true});
    if (answer->outcome == TIES_OPEN || !s->result) {
        held_assign(&answer->result, s->attempts.result);
        return;
    }
    for (int64_t i = 0; i < s->count && answer->outcome == TIES_REFUTED; i++)
        if (!s->elements[i].has_fit && !s->elements[i].is_refuted)
            s->variance[i].f = INFINITY;
    Held held = held_computed(&s->eval, s->result);
    held_assign(&answer->result, &held);
}

TieAnswer ties_search(const TieProblem *problem, Arena *arena)
{
    Arena scratch = {0};
    Search s = {.eval = frame_eval(problem->frame),
                .observed = &problem->observed,
                .count = shape_count(&problem->observed.shape)};
    TieAnswer answer = {TIES_ABSENT};
    attempts_start(&s.attempts, problem, &scratch);
    if (s.attempts.sites.count) {
        answer.outcome = search(&s);
        give_result(&s, &answer);
    }
    answer.fits_as_it_is = s.fits_as_it_is;
    answer.error = s.attempts.error;
    EACH (site, s.attempts.sites)
        if (site->kind == TIE_ORDER)
            PUSH(arena, answer.ordering, problem->nodes.items[site->node]);
    held_assign(&s.attempts.result, NULL);
    record_free(&s.eval.record);
    arena_free(&scratch);
    return answer;
}
