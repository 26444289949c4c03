// Each hypothesis is tried at each node that has its lowering, and is ranked by the distance that
// it leaves. It fits only if it removes a good part of the error, no element then fails, the errors
// are as small as a correct kernel's, and the budget is sharp enough to have shown otherwise. A
// later one displaces it only by being clearly nearer. Effort is counted, and not timed, so that a
// report is the same on every machine.
#include "judge/explain/search.h"

#include "runtime/tensor/noise.h"

// In elements computed, of which a core does about a billion in a second.
#define EFFORT_FOR_ONE 4e9
#define EFFORT_FOR_ALL 1e10
#define LEAST_GAIN 0.7 // a hypothesis must leave no more of the distance than this
// Of the values that are, to the bit, what a formula gives.
#define BIASED_SHARE 0.95
#define UNBIASED_SHARE 0.8
#define LEAST_SPREAD 0.03 // several roundings of a 16-bit statistic

// Each site costs a replay of all that follows it, so trying them all is quadratic in the span. The
// last so many sites are tried, or those in the last so many nodes if they are more: the kernels of
// several layers, and every node of one. A kernel that is faulty everywhere is found in any span.
enum { MOST_SITES = 40, MOST_NODES_BACK = 120 };
enum { FEWEST_ROWS = 8, FEWEST_TO_FIT = 4 };

static const Hypothesis *const ON_LOWERINGS[] = {OVERFLOWS, APPROXIMATIONS, ROUNDINGS,
                                                 OPERANDS,  ATTRIBUTES,     NULL};

typedef struct Ranking {
    Explainer *ex;
    double most_effort;
    bool (*confirms)(Explainer *, Experiment *);
    Experiment best; // has no hypothesis until one fits
    double distance;
    bool fits_elsewhere;
} Ranking;

// By a tenth, which chance does not give among many elements, and by one element's 2σ among few.
static bool is_clearly_less(double distance, double other)
{
    return distance < 0.9 * other - 4;
}

// On one row an epsilon is just a factor, and can stand in for any. Then only a round one counts.
static bool mimics_a_factor(Explainer *ex, const Experiment *experiment)
{
    double number = experiment->guess.number;
    return experiment->hypothesis->search == FITTED &&
           fabs(round_to_digits(number, 1) - number) > 1e-9 * number &&
           pattern_of_scale(&ex->arena, &ex->scan).kind;
}

static void consider(Ranking *ranking, Experiment experiment, double distance)
{
    bool is_first = !ranking->best.hypothesis;
    bool is_better = is_first || is_clearly_less(distance, ranking->distance);
    bool is_rival = !is_better && experiment.site != ranking->best.site &&
                    experiment.site != EVERY_NODE && !is_clearly_less(ranking->distance, distance);
    if (!(distance < LEAST_GAIN * ranking->ex->distance) || !(is_better || is_rival) ||
        mimics_a_factor(ranking->ex, &experiment) || !ranking->confirms(ranking->ex, &experiment))
        return;
    ranking->fits_elsewhere = is_rival;
    if (is_better) {
        ranking->best = experiment;
        ranking->distance = distance;
    }
}

static bool has_activation(const Explainer *ex)
{
    EACH (node, ex->nodes)
        if (node->lowerings & 1U << LOWERING_ACTIVATION)
            return true;
    return false;
}

static void try_at(Ranking *ranking, const Hypothesis *hypothesis, size_t site)
{
    static double (*const SEARCHES[])(Explainer *, Experiment *) = {distance_of, fit_number,
                                                                    fit_count};
    Explainer *ex = ranking->ex;
    // Some number fits any one element.
    if (hypothesis->search != CHOSEN && ex->scan.count < FEWEST_TO_FIT)
        return;
    int ways = 1 + (hypothesis->kind == CAUSE_OVERFLOW && has_activation(ex));
    for (int way = 0; way < ways; way++)
        for (int choice = 0, choices = 1; choice < choices && ex->effort < ranking->most_effort;
             choice++) {
            Experiment experiment = {hypothesis, site, {choice, NAN, .choices = 1}, way};
            double distance = SEARCHES[hypothesis->search](ex, &experiment);
            consider(ranking, experiment, distance);
            choices = experiment.guess.choices;
        }
}

// At each node that has its lowering, and then at all of them: an engine has one kernel for them.
static void try_hypothesis(Ranking *ranking, const Hypothesis *hypothesis)
{
    const Explainer *ex = ranking->ex;
    if (ex->coverage == (hypothesis->reads_capture ? COVERS_SAMPLE : COVERS_SCREENED))
        return;
    size_t sites = 0, known = ranking->best.hypothesis ? ranking->best.site : EVERY_NODE;
    for (size_t site = ex->nodes.count;
         site-- > 0 && (sites < MOST_SITES || ex->nodes.count - site <= MOST_NODES_BACK);)
        if (ex->nodes.items[site].lowerings & 1U << hypothesis->lowering &&
            (known == EVERY_NODE || known == site)) {
            sites++;
            try_at(ranking, hypothesis, site);
        }
    if (sites > 1 && hypothesis->lowering != LOWERING_NODE)
        try_at(ranking, hypothesis, EVERY_NODE);
}

static void try_tables(Ranking *ranking, const Hypothesis *const *tables)
{
    for (; *tables; tables++)
        for (const Hypothesis *hypothesis = *tables; hypothesis->mutate; hypothesis++)
            if (hypothesis->is_subtle || ranking->ex->coverage != COVERS_PASSING)
                try_hypothesis(ranking, hypothesis);
}

static Cause conclusion(Arena *arena, const Ranking *ranking)
{
    const Experiment *best = &ranking->best;
    const Explainer *ex = ranking->ex;
    if (!best->hypothesis)
        return (Cause){0};
    bool narrows = ex->nodes.count > 1 && best->site != EVERY_NODE && !ranking->fits_elsewhere;
    return (Cause){
        best->hypothesis->kind,
        arena_format(arena, "%s%s %s", best->guess.text,
                     best->relu_drops_nan ? " A ReLU then turns the NaN into 0, and hides it." : "",
                     best->hypothesis->remedy),
        .at = narrows ? node_result(ex->found->nodes.items[best->site]) : NULL};
}

static Cause search_tables(Arena *arena, Explainer *ex, CauseMemory *memory,
                           const Hypothesis *const *tables)
{
    double before = ex->effort;
    Ranking ranking = {ex, fmin(EFFORT_FOR_ONE, before + EFFORT_FOR_ALL - memory->effort),
                       explainer_confirms};
    try_tables(&ranking, tables);
    memory->effort += ex->effort - before;
    if (ranking.best.hypothesis && ex->coverage == COVERS_SAMPLE &&
        !explainer_confirms_whole(ex, &ranking.best))
        return (Cause){0};
    Cause cause = conclusion(arena, &ranking);
    if (cause.kind && ranking.best.hypothesis->lowering != LOWERING_NODE) {
        memory->last = ranking.best.hypothesis;
        memory->last_text = cause.text;
    }
    return cause;
}

// One faulty kernel makes a finding in every layer, and only the first needs the whole search.
// A sample is then enough to show that another finding is like it.
Cause search_lowerings(Arena *arena, Explainer *ex, CauseMemory *memory)
{
    explainer_keep(ex);
    if (memory->last) {
        Ranking ranking = {ex, EFFORT_FOR_ONE, explainer_confirms};
        try_hypothesis(&ranking, memory->last);
        Cause cause = conclusion(arena, &ranking);
        if (same(cause.text, memory->last_text))
            return cause;
        memory->effort += ex->effort;
    }
    return search_tables(arena, ex, memory, ON_LOWERINGS);
}

Cause search_results(Arena *arena, Explainer *ex, CauseMemory *memory, bool seeks_rival)
{
    explainer_keep(ex);
    if (ex->nodes.count < 2)
        return (Cause){0};
    return search_tables(
        arena, ex, memory,
        (const Hypothesis *const[]){SPOILT_RESULTS, seeks_rival ? NULL : SCALED_RESULTS, NULL});
}

static bool has_the_same_bits(Explainer *ex, Experiment *experiment)
{
    Held *result = explainer_run(ex, experiment);
    bool agrees =
        result && share_rounded_from(&result->value.view, &ex->evidence.captured) >= BIASED_SHARE;
    held_assign(&result, NULL);
    return agrees;
}

// It mutates nothing, and gives the variances' relative deviation as its number.
static bool measure_spread(Eval *e, LoweringCall *invoked, Guess *guess)
{
    Tensor *variance = t_without_noise(e, OPERAND(2));
    Axes all = axes_from(0, t_rank(variance));
    Tensor *spread = t_div(e, t_apply(e, FN_SQRT, math_moments(e, variance, all).variance),
                           t_mean(e, variance, all));
    guess->declared = t_count(e, variance, all) >= FEWEST_ROWS ? t_read_double(e, spread, 0) : 0;
    return false;
}

// A correct kernel may round each row's statistic. Unless those differ, that is a bias too.
static bool has_varied_statistics(Explainer *ex)
{
    Experiment look = {&(Hypothesis){.lowering = LOWERING_NORM, .mutate = measure_spread},
                       EVERY_NODE};
    distance_of(ex, &look);
    return look.guess.declared > LEAST_SPREAD;
}

Cause search_biases(Arena *arena, Explainer *ex)
{
    const Evidence *evidence = &ex->evidence;
    explainer_keep(ex);
    Ranking ranking = {ex, EFFORT_FOR_ONE, has_the_same_bits};
    if (ex->nodes.count &&
        share_rounded_from(&evidence->exact, &evidence->captured) <= UNBIASED_SHARE &&
        has_varied_statistics(ex))
        try_tables(&ranking, ON_LOWERINGS);
    return conclusion(arena, &ranking);
}
