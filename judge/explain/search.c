#include "judge/explain/search.h"

#include "judge/explain/patterns.h"
#include "runtime/tensor/noise.h"

// In elements computed, of which a core does about a billion in a second.
#define EFFORT_FOR_ONE 4e9
#define EFFORT_FOR_ALL 1e10
#define LEAST_GAIN 0.7 // a hypothesis must leave no more of the distance than this
// Of the values that are, to the bit, what a formula gives.
#define BIASED_SHARE 0.95
#define UNBIASED_SHARE 0.8
#define LEAST_SPREAD 0.03 // several roundings of a 16-bit statistic

enum { FEWEST_ROWS = 8, FEWEST_TO_FIT = 4 };

static const Hypothesis *const ON_LOWERINGS[] = {OVERFLOWS, APPROXIMATIONS, ROUNDINGS,
                                                 OPERANDS,  ATTRIBUTES,     NULL};

typedef struct Hunt {
    Lab *lab;
    double most_effort;
    bool (*confirms)(Lab *, Experiment *);
    Experiment best; // has no hypothesis until one fits
    double distance;
    bool fits_elsewhere;
} Hunt;

static bool is_clearly_less(double distance, double other)
{
    return distance < 0.9 * other - 4;
}

// On one row an epsilon is just a factor, and can stand in for any. Then only a round one counts.
static bool mimics_a_factor(Lab *lab, const Experiment *experiment)
{
    double number = experiment->guess.number;
    return experiment->hypothesis->search == FITTED &&
           fabs(round_to_digits(number, 1) - number) > 1e-9 * number &&
           pattern_of_scale(&lab->arena, lab->evidence).class_name;
}

static void consider(Hunt *hunt, Experiment experiment, double distance)
{
    bool is_first = !hunt->best.hypothesis;
    bool is_better = is_first || is_clearly_less(distance, hunt->distance);
    bool is_rival = !is_better && experiment.site != hunt->best.site &&
                    experiment.site != EVERY_NODE && !is_clearly_less(hunt->distance, distance);
    if (!(distance < LEAST_GAIN * hunt->lab->distance) || !(is_better || is_rival) ||
        mimics_a_factor(hunt->lab, &experiment) || !hunt->confirms(hunt->lab, &experiment))
        return;
    hunt->fits_elsewhere = is_rival;
    if (is_better) {
        hunt->best = experiment;
        hunt->distance = distance;
    }
}

static bool has_activation(const Lab *lab)
{
    EACH (specimen, lab->specimens)
        if (specimen->lowerings & 1U << LOWERING_ACTIVATION)
            return true;
    return false;
}

static void try_at(Hunt *hunt, const Hypothesis *hypothesis, size_t site)
{
    static double (*const SEARCHES[])(Lab *, Experiment *) = {distance_of, fit_number, fit_count};
    Lab *lab = hunt->lab;
    // Some number fits any one element.
    if (hypothesis->search != CHOSEN && evidence_count(lab->evidence) < FEWEST_TO_FIT)
        return;
    int ways = 1 + (same(hypothesis->class_name, "overflow") && has_activation(lab));
    for (int way = 0; way < ways; way++)
        for (int choice = 0, choices = 1; choice < choices && lab->effort < hunt->most_effort;
             choice++) {
            Experiment experiment = {hypothesis, site, {choice, NAN, .choices = 1}, way};
            double distance = SEARCHES[hypothesis->search](lab, &experiment);
            consider(hunt, experiment, distance);
            choices = experiment.guess.choices;
        }
}

// At each node that has its lowering, and then at all of them: an engine has one kernel for them.
static void try_hypothesis(Hunt *hunt, const Hypothesis *hypothesis)
{
    const Lab *lab = hunt->lab;
    size_t sites = 0, known = hunt->best.hypothesis ? hunt->best.site : EVERY_NODE;
    for (size_t site = lab->specimens.count; site-- > 0;)
        if (lab->specimens.items[site].lowerings & 1U << hypothesis->lowering &&
            (known == EVERY_NODE || known == site)) {
            sites++;
            try_at(hunt, hypothesis, site);
        }
    if (sites > 1 && hypothesis->lowering != LOWERING_NODE)
        try_at(hunt, hypothesis, EVERY_NODE);
}

static Cause conclusion(Arena *arena, const Hunt *hunt)
{
    const Experiment *best = &hunt->best;
    const Lab *lab = hunt->lab;
    if (!best->hypothesis)
        return (Cause){0};
    bool narrows = lab->specimens.count > 1 && best->site != EVERY_NODE && !hunt->fits_elsewhere;
    return (Cause){
        best->hypothesis->class_name,
        arena_format(arena, "%s%s %s", best->guess.text,
                     best->relu_drops_nan ? " A ReLU then turns the NaN into 0, and hides it." : "",
                     best->hypothesis->remedy),
        .at = narrows ? node_result(lab->specimens.items[best->site].node) : NULL};
}

static Cause search_tables(Arena *arena, Lab *lab, Detective *detective,
                           const Hypothesis *const *tables)
{
    double before = lab->effort;
    Hunt hunt = {lab, fmin(EFFORT_FOR_ONE, before + EFFORT_FOR_ALL - detective->effort),
                 lab_confirms};
    for (; *tables; tables++)
        for (const Hypothesis *hypothesis = *tables; hypothesis->twist; hypothesis++)
            try_hypothesis(&hunt, hypothesis);
    detective->effort += lab->effort - before;
    Cause cause = conclusion(arena, &hunt);
    if (cause.class_name && hunt.best.hypothesis->lowering != LOWERING_NODE) {
        detective->last = hunt.best.hypothesis;
        detective->last_text = cause.text;
    }
    return cause;
}

// One faulty kernel makes a finding in every layer, and only the first needs the whole search.
Cause search_lowerings(Arena *arena, Lab *lab, Detective *detective)
{
    if (detective->last) {
        Hunt hunt = {lab, EFFORT_FOR_ONE, lab_confirms};
        try_hypothesis(&hunt, detective->last);
        Cause cause = conclusion(arena, &hunt);
        if (same(cause.text, detective->last_text))
            return cause;
        detective->effort += lab->effort;
    }
    return search_tables(arena, lab, detective, ON_LOWERINGS);
}

Cause search_results(Arena *arena, Lab *lab, Detective *detective, bool seeks_rival)
{
    if (lab->specimens.count < 2)
        return (Cause){0};
    return search_tables(
        arena, lab, detective,
        (const Hypothesis *const[]){SPOILT_RESULTS, seeks_rival ? NULL : SCALED_RESULTS, NULL});
}

static bool has_the_same_bits(Lab *lab, Experiment *experiment)
{
    Held *result = lab_run(lab, experiment);
    bool agrees =
        result && share_rounded_from(&result->value.view, &lab->evidence->captured) >= BIASED_SHARE;
    held_assign(&result, NULL);
    return agrees;
}

// It twists nothing, and gives the variances' relative deviation as its number.
static bool measure_spread(Eval *e, Step *step, Guess *guess)
{
    Tensor *variance = t_without_noise(e, OPERAND(2));
    Axes all = axes_from(0, t_rank(variance));
    Tensor *spread = t_div(e, t_apply(e, FN_SQRT, math_moments(e, variance, all).variance),
                           t_mean(e, variance, all));
    guess->declared = t_count(e, variance, all) >= FEWEST_ROWS ? t_read_double(e, spread, 0) : 0;
    return false;
}

// A correct kernel may round each row's statistic. Unless those differ, that is a bias too.
static bool has_varied_statistics(Lab *lab)
{
    Experiment look = {&(Hypothesis){.lowering = LOWERING_NORM, .twist = measure_spread},
                       EVERY_NODE};
    distance_of(lab, &look);
    return look.guess.declared > LEAST_SPREAD;
}

Cause search_biases(Arena *arena, Lab *lab)
{
    const Evidence *evidence = lab->evidence;
    Hunt hunt = {lab, EFFORT_FOR_ONE, has_the_same_bits};
    if (share_rounded_from(&evidence->exact, &evidence->captured) <= UNBIASED_SHARE &&
        has_varied_statistics(lab))
        for (const Hypothesis *const *table = ON_LOWERINGS; *table; table++)
            for (const Hypothesis *hypothesis = *table; hypothesis->twist; hypothesis++)
                if (hypothesis->is_subtle)
                    try_hypothesis(&hunt, hypothesis);
    return conclusion(arena, &hunt);
}
