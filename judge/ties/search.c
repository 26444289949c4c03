// The search, from the cheap guesses to the costly ones.
//
// A value fits only if an attempt with allowed answers has given it. Steps fall each on its own, so
// its elements may come from attempts that differ in those. All must have the same orders.
//
// An element is refuted in one of two ways. Either it hangs on one choice at each site, and all of
// their options were tried. Or it hangs on many places of an order and is the same whichever order
// is taken, because the graph undoes it. Failing those, a value with few choices is tried with all
// of their combinations. What is neither fitted nor refuted is left open.
//
// The search ends in one of these ways:
// - Some allowed answers give the value, which is then ok. If most of a row could have won, that
//   proves nothing, and the value is unchecked.
// - It is a finding if an element hangs on one choice and fits none of its answers, if there are
//   few choices and no combination fits, or if a wrong element is the same in every order that was
//   tried, as when a sort is undone.
// - Where many ties add up, as in a product of dequantised codes, they are taken as noise.
// - It is unchecked if it mixes many places of an order that was not found, or comes from a
//   NonZero, Unique, Range, If or Loop that hangs on a tie.
#include "judge/ties/searcher.h"

#include "runtime/tensor/noise.h"

// Each attempt's result is whole and on the host, where a larger one may fit only in tiles.
enum { MOST_ELEMENTS = 1 << 25 };
enum { FEWEST_SAMPLES = 6 }; // enough to see any order that reaches a dense value

// Of the last attempt.
static int64_t count_misfits(const Searcher *s)
{
    int64_t misfits = 0;
    for (int64_t i = 0; i < s->count; i++)
        misfits += !fits_at(s, i);
    return misfits;
}

// Whether the value fails even with open steps and unknown orders.
static bool fails_when_open(Searcher *s)
{
    return attempt(&s->attempts, (TiePlan){ANSWER_UNKNOWN, .opens_steps = true}) &&
           count_misfits(s);
}

// Counts through the sites' turns. False when they have come round.
static bool next_turns(Searcher *s)
{
    EACH (site, s->attempts.sites) {
        if (++site->turn < site->most_options)
            return true;
        site->turn = 0;
    }
    return false;
}

typedef enum Sweep {
    SWEEP_NONE,
    SWEEP_PARTIAL,
    SWEEP_COMPLETE, // each element with one owner at each site has had all of its values
    SWEEP_FORCED    // and no other wishes could fit
} Sweep;

static bool can_afford_sweep(const Searcher *s)
{
    double attempts = 1;
    EACH (site, s->attempts.sites)
        attempts *= (double)site->most_options;
    return can_afford(s, attempts);
}

static Sweep sweep(Searcher *s)
{
    if (!can_afford_sweep(s))
        return SWEEP_NONE;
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

// Refuting. Each of these returns whether it marked an element.

// After a forced sweep, the last attempt had the only orders that could have fitted.
static bool refute_swept(Searcher *s, bool is_forced)
{
    bool any = false;
    for (int64_t i = 0; i < s->count && (!is_forced || s->attempts.is_comparable); i++) {
        Element *element = &s->elements[i];
        element->is_refuted =
            !(is_forced ? element->fits : element->has_fit) && has_one_owner_at_most(s, i);
        any |= element->is_refuted;
        if (is_forced)
            keep_element(s, i);
    }
    return any;
}

static bool has_steady_misfit(const Searcher *s)
{
    for (int64_t i = 0; i < s->count; i++)
        if (!s->elements[i].has_fit && !s->elements[i].has_moved)
            return true;
    return false;
}

// An element may move only with one option out of many. So unless the whole value has stood still,
// each option must have had its turn.
static bool refute_steady(Searcher *s, bool has_gone_round)
{
    bool any = false;
    for (int64_t i = 0; i < s->count && !has_gone_round; i++)
        if (s->elements[i].has_moved)
            return false;
    for (int64_t i = 0; i < s->count; i++)
        any |= s->elements[i].is_refuted = !s->elements[i].has_fit && !s->elements[i].has_moved;
    return any;
}

static void note_what_moves(Searcher *s, Answering orders, int64_t number)
{
    attempt(&s->attempts, (TiePlan){orders, .number = number, .drops_noise = true});
    for (int64_t i = 0; i < s->count; i++)
        s->elements[i].has_moved |= has_moved_at(s, i);
}

// Whether the value is the same whichever order the site takes. Elements that only other answers
// have fitted are not held against the own ones.
static bool is_undone(Searcher *s, const TieSite *site)
{
    if (!attempt(&s->attempts, (TiePlan){0}))
        return false;
    for (int64_t i = 0; i < s->count; i++)
        if (!s->elements[i].has_fit || fits_at(s, i))
            keep_element(s, i);
    for (int sample = 0; sample < FEWEST_SAMPLES; sample++) {
        attempt(&s->attempts, (TiePlan){ANSWER_SHUFFLED, .number = sample, .only = site});
        for (int64_t i = 0; i < s->count; i++)
            if ((s->elements[i].fits_own || !s->elements[i].has_fit) && has_moved_at(s, i))
                return false;
    }
    return true;
}

// How many rotations it takes to give each option its turn. A site that has too many for that is
// left out if it is undone, so that the others can still be seen through.
static int64_t rotations_needed(Searcher *s)
{
    int64_t options = 0;
    EACH (site, s->attempts.sites)
        if (s->attempts.sites.count == 1 || can_afford(s, 2.0 * (double)site->most_options) ||
            !is_undone(s, site))
            options = MAX(options, site->most_options);
    return options;
}

// Tries allowed orders: rotations, which put each element in each place, and as many at random.
static TieOutcome sample_orders(Searcher *s)
{
    int64_t options = rotations_needed(s);
    double affordable = WORK_OF_A_STAGE / s->attempts.cost / (1 + s->has_steps);
    int64_t samples =
        MAX(FEWEST_SAMPLES, (int64_t)fmin(affordable, 2.0 * (double)options + FEWEST_ATTEMPTS));
    if (can_afford(s, 2.0 * (double)options))
        samples = MAX(samples, 2 * options);
    // A few samples will hardly fit, and need no budget to show what moves. But other sites may be
    // ties only by their noise.
    bool needs_noise = affordable > FEWEST_SAMPLES || s->attempts.sites.count > 1;
    for (int64_t i = 0; i < samples && (has_steady_misfit(s) || i < FEWEST_SAMPLES); i++) {
        Answering how = i % 2 || i / 2 >= options ? ANSWER_SHUFFLED : ANSWER_ROTATED;
        if (!needs_noise)
            note_what_moves(s, how, i / 2 + 1);
        else if (try_orders(s, how, i / 2 + 1))
            return TIES_FIT;
    }
    if (s->has_steps) { // they were tried only two ways, so what fits with them open is not refuted
        if (!attempt(&s->attempts, (TiePlan){.opens_steps = true}))
            return TIES_OPEN;
        note_attempt(s, false);
    }
    if (refute_steady(s, samples / 2 >= options))
        return TIES_REFUTED;
    return try_row_by_row(s) ? TIES_FIT : TIES_OPEN;
}

// Where the choices are few, all of their combinations are tried, which leaves nothing open.
static TieOutcome try_every_answer(Searcher *s)
{
    Attempts *a = &s->attempts;
    double answers = 1;
    EACH (site, a->sites)
        for (size_t i = 0; i < site->count; i++)
            answers *= (double)site->choices[i].count;
    if (!can_afford(s, answers))
        return TIES_OPEN;
    a->has_shifted = false;
    TiePlan plan = {ANSWER_COUNTED, ANSWER_COUNTED}, best = plan;
    int64_t fewest = INT64_MAX;
    for (; (double)plan.number < answers && fewest > 0; plan.number++) {
        if (!attempt(a, plan) || a->has_shifted)
            return TIES_OPEN;
        int64_t misfits = count_misfits(s);
        best = misfits < fewest ? plan : best;
        fewest = MIN(fewest, misfits);
    }
    if (fewest > 0)
        attempt(a, best);
    s->result = NULL;
    return fewest > 0 ? TIES_REFUTED : TIES_FIT;
}

// Whether the steps have moved more elements than there are steps. Those that one step feeds must
// then agree on the way that it fell.
static bool steps_are_shared(const Searcher *s)
{
    int64_t moved = 0, steps = 0;
    for (int64_t i = 0; i < s->count; i++)
        moved += s->elements[i].has_moved;
    EACH (site, s->attempts.sites)
        steps += (int64_t)site->count;
    return !s->has_orders && moved > steps;
}

static TieOutcome search_steps(Searcher *s)
{
    Sweep swept = sweep(s);
    if (all_fit(s))
        return TIES_FIT;
    return swept >= SWEEP_COMPLETE && !fails_when_open(s) && find_all_owners(s) &&
                   refute_swept(s, false)
               ? TIES_REFUTED
               : TIES_OPEN;
}

// Finds the wishes that the observed elements leave.
static Sweep narrow_wishes(Searcher *s)
{
    EACH (site, s->attempts.sites)
        for (size_t i = 0; i < site->count; i++)
            site->wishes[i] = NO_WISH;
    if (guess_owners_in_place(s) && wishes_for_observed(s))
        return SWEEP_FORCED;
    // Without a sweep, the owners serve only a value that could be the answers themselves.
    bool may_be_copy = !s->is_float || s->count <= s->attempts.sites.items->places;
    if (!(may_be_copy || can_afford_sweep(s)) || !find_all_owners(s))
        return SWEEP_NONE;
    return wishes_for_observed(s) ? SWEEP_FORCED : sweep(s);
}

static TieOutcome search_orders(Searcher *s)
{
    if (fails_when_open(s)) {
        s->result = NULL;
        return TIES_REFUTED;
    }
    Sweep swept = narrow_wishes(s);
    if (swept != SWEEP_NONE && try_orders(s, ANSWER_WISHED, 0))
        return TIES_FIT;
    if (swept >= SWEEP_COMPLETE && refute_swept(s, swept == SWEEP_FORCED))
        return TIES_REFUTED;
    return sample_orders(s);
}

// The first attempt gives the result its kind, and the elements that stay unless others fit.
static bool start_result(Searcher *s)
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
static bool gives_selection(Searcher *s, const TieSite *site)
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
static TieOutcome search_selection(Searcher *s)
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

static TieOutcome search(Searcher *s)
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
    if (!attempt_measure(&s->attempts) || !start_result(s))
        return TIES_OPEN;
    s->fits_as_it_is = all_fit(s);
    if (s->fits_as_it_is)
        return TIES_FIT;
    bool may_be_sliced = wishes_by_slices(s);
    bool is_guessed = (may_be_observed && try_orders(s, ANSWER_OBSERVED, 0)) ||
                      (may_be_sliced && try_orders(s, ANSWER_WISHED, 0)) ||
                      try_orders(s, ANSWER_MIRRORED, 0);
    if (!is_guessed && s->attempts.problem->only_guesses)
        return TIES_OPEN;
    TieOutcome outcome = is_guessed ? TIES_FIT : s->has_orders ? search_orders(s) : search_steps(s);
    if (outcome == TIES_OPEN || (outcome == TIES_FIT && steps_are_shared(s))) {
        TieOutcome exact = try_every_answer(s);
        outcome = exact == TIES_OPEN ? outcome : exact;
    }
    TieMemory *memory = s->attempts.problem->memory;
    EACH (site, s->attempts.sites)
        if (outcome == TIES_FIT && memory && site->kind == TIE_ORDER && !is_vague)
            ties_remember(memory, site->digest, site->taken, site->count);
    return outcome == TIES_FIT && is_vague ? TIES_OPEN : outcome;
}

static void give_result(Searcher *s, TieAnswer *answer)
{
    if (answer->outcome == TIES_OPEN && s->attempts.problem->only_guesses)
        return;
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
    Searcher s = {.eval = frame_eval(problem->frame),
                  .observed = &problem->observed,
                  .count = shape_count(&problem->observed.shape),
                  .threshold = score_threshold(shape_count(&problem->observed.shape))};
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
            PUSH(arena, answer.ordering, (Node *)site->node);
    held_assign(&s.attempts.result, NULL);
    record_free(&s.eval.record);
    arena_free(&scratch);
    return answer;
}
