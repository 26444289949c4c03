// Each hypothesis is tried at each node that has its lowering, and is ranked by the distance that
// it leaves. It fits only if it removes a good part of the error, no element then fails, the errors
// are as small as a correct kernel's, and the budget is sharp enough to have shown otherwise. A
// later one displaces it only by being clearly nearer, and one that is as near at another node is
// its rival. Effort is counted, and not timed, so that a report is the same on every machine.
#include "judge/explain/search.h"

#include "runtime/tensor/noise.h"

// With what each finding takes to be set up and verified, that stays within twice the check.
#define TIMES_THE_CHECK 1.5
// A small model is checked in milliseconds, in which no search could be made.
#define LEAST_EFFORT 6e8
// Of what is left, so that a later finding of another kind still has some.
#define SHARE_FOR_ONE 0.6
#define SHARE_FOR_A_RIVAL 0.2
#define LEAST_GAIN 0.7      // a hypothesis must leave no more of the distance than this
#define GAIN_OF_A_HALF 0.85 // likewise for one of two mistakes, which may hide each other
// Of the values that are, to the bit, what a formula gives.
#define BIASED_SHARE 0.95
#define UNBIASED_SHARE 0.8
#define LEAST_SPREAD 0.03 // several roundings of a 16-bit statistic

// Each site costs a replay of all that follows it, so trying them all is quadratic in the span. The
// last so many sites are tried, or those in the last so many nodes if they are more: the kernels of
// several layers, and every node of one. A kernel that is faulty everywhere is found in any span.
enum { MOST_SITES = 40, MOST_NODES_BACK = 120, MOST_SECOND_SITES = 4 };
enum { FEWEST_ROWS = 8, FEWEST_TO_FIT = 4 };
enum { FEWEST_TO_DERIVE = 8 }; // among so many mutations, one would fit fewer elements by chance

static const Hypothesis *const ON_LOWERINGS[] = {OVERFLOWS,  APPROXIMATIONS, ROUNDINGS, OPERANDS,
                                                 ATTRIBUTES, ANGLES,         NULL};
static const Hypothesis *const DERIVED[] = {CONSTANTS, MUTATIONS, NULL};
// A scale can mimic many another cause, and so is no rival.
static const Hypothesis *const RIVALS[] = {SPOILT_RESULTS, CONSTANTS, MUTATIONS, NULL};

typedef struct Ranking {
    Explainer *ex;
    double most_effort;
    bool (*confirms)(Explainer *, Experiment *);
    Experiment best, rival; // each has no hypothesis until one fits
    double distance;
    bool seeks_rival; // so the best stays, and other nodes are tried
    const char *op;   // if set, only such nodes are
    // Of the hypothesis at hand: the nearest at one node, if that does not fit by itself.
    Experiment half;
    double distance_of_half;
} Ranking;

static const Value *value_at(const Explainer *ex, size_t site)
{
    return site == EVERY_NODE ? NULL : node_result(ex->found->nodes.items[site]);
}

// What fits in an idiom fits again in its nodes, and in the masks and the tables that it reads.
static bool is_elsewhere(const Explainer *ex, const Experiment *best, size_t site)
{
    const Value *own = value_at(ex, best->site), *other = value_at(ex, site);
    if (!own || !other || own == other)
        return false;
    const Idiom *idiom = idiom_with(ex->found->idioms, own);
    return (!idiom || idiom != idiom_with(ex->found->idioms, other)) &&
           ex->is_activation[other->id] >= ex->is_activation[own->id];
}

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

// In all rows if it can, as it may just have no effect on the others.
static bool fits(Ranking *ranking, Experiment *experiment, double *distance)
{
    Explainer *ex = ranking->ex;
    bool may_spare = experiment->spares_right_rows;
    experiment->spares_right_rows = false;
    if (ranking->confirms(ex, experiment)) {
        *distance = may_spare ? distance_of(ex, experiment) : *distance;
        return true;
    }
    experiment->spares_right_rows = may_spare;
    return may_spare && ranking->confirms(ex, experiment);
}

static void consider(Ranking *ranking, Experiment experiment, double distance)
{
    bool is_first = !ranking->best.hypothesis;
    bool is_better = is_first || is_clearly_less(distance, ranking->distance);
    bool is_rival = !is_better && !ranking->rival.hypothesis &&
                    is_elsewhere(ranking->ex, &ranking->best, experiment.site) &&
                    !is_clearly_less(ranking->distance, distance);
    if (experiment.site != EVERY_NODE && !experiment.with && distance < ranking->distance_of_half) {
        ranking->half = experiment;
        ranking->distance_of_half = distance;
    }
    if (!(distance < LEAST_GAIN * ranking->ex->distance) || !(is_better || is_rival) ||
        mimics_a_factor(ranking->ex, &experiment) || !fits(ranking, &experiment, &distance))
        return;
    ranking->rival = is_rival ? experiment : (Experiment){0};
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

static void try_at(Ranking *ranking, Experiment blank)
{
    const Hypothesis *hypothesis = blank.hypothesis;
    static double (*const SEARCHES[])(Explainer *, Experiment *) = {
        [CHOSEN] = distance_of, [FITTED] = fit_number, [SCANNED] = fit_number,
        [COUNTED] = fit_count,  [STEPPED] = fit_whole, [SWEPT] = fit_whole};
    Explainer *ex = ranking->ex;
    // Some number fits any one element.
    if (hypothesis->search != CHOSEN && ex->scan.count < FEWEST_TO_FIT)
        return;
    int ways = 1 + (hypothesis->kind == CAUSE_OVERFLOW && has_activation(ex));
    for (int way = 0; way < ways; way++)
        for (int choice = 0, choices = 1; choice < choices && ex->effort < ranking->most_effort;
             choice++) {
            Experiment experiment = blank;
            experiment.guess = (Guess){choice, NAN, .choices = 1};
            experiment.relu_drops_nan = way;
            experiment.spares_right_rows =
                ex->failing && hypothesis->kind >= CAUSE_ATTRIBUTE &&
                (!hypothesis->reads_capture || hypothesis->lowering == LOWERING_ROTATION);
            double distance = SEARCHES[hypothesis->search](ex, &experiment);
            consider(ranking, experiment, distance);
            choices = experiment.guess.choices;
        }
}

static bool is_worth_trying(const Ranking *ranking, const Hypothesis *hypothesis, size_t site)
{
    const Explainer *ex = ranking->ex;
    const Experiment *best = &ranking->best;
    if (ranking->op && !same(ranking->op, ex->found->nodes.items[site]->op))
        return false;
    if (!best->hypothesis || (best->site == EVERY_NODE && !ranking->seeks_rival))
        return true;
    bool may_rival =
        (ranking->seeks_rival || hypothesis == best->hypothesis) && !ranking->rival.hypothesis;
    return is_elsewhere(ex, best, site) ? may_rival : site == best->site && !ranking->seeks_rival;
}

// The node, if it is the last of several in the span that are alike; or else NULL.
static const Node *last_of_its_like(const Explainer *ex, const Hypothesis *hypothesis, size_t site)
{
    const Node *node = ex->found->nodes.items[site];
    bool has_like = false;
    for (size_t other = 0; other < ex->nodes.count; other++)
        if (other != site && explainer_has_site(ex, hypothesis, other, node)) {
            if (other > site)
                return NULL;
            has_like = true;
        }
    return has_like ? node : NULL;
}

// One mistake may be made at two like nodes, as at the queries' norm and the keys'.
static void try_with_half(Ranking *ranking)
{
    Explainer *ex = ranking->ex;
    const Experiment *half = arena_copy(&ex->arena, &ranking->half, sizeof *half);
    const Node *like = ex->found->nodes.items[half->site];
    for (size_t site = ex->nodes.count, tried = 0; site-- > 0 && tried < MOST_SECOND_SITES;)
        if (site != half->site && explainer_has_site(ex, half->hypothesis, site, like)) {
            try_at(ranking, (Experiment){half->hypothesis, site, .with = half});
            tried++;
        }
}

// At each node that has its lowering, and then at all of them: an engine has one kernel for them,
// and one setting for the constant that they share.
static void try_hypothesis(Ranking *ranking, const Hypothesis *hypothesis)
{
    const Explainer *ex = ranking->ex;
    if (ex->coverage == (hypothesis->reads_capture ? COVERS_SAMPLE : COVERS_SCREENED))
        return;
    size_t sites = 0, last = 0;
    ranking->half = (Experiment){0};
    ranking->distance_of_half = GAIN_OF_A_HALF * ex->distance;
    for (size_t site = ex->nodes.count;
         site-- > 0 && (sites < MOST_SITES || ex->nodes.count - site <= MOST_NODES_BACK);) {
        if (!explainer_has_site(ex, hypothesis, site, NULL) ||
            !is_worth_trying(ranking, hypothesis, site))
            continue;
        sites++;
        last = site;
        if (!hypothesis->is_shared)
            try_at(ranking, (Experiment){hypothesis, site});
        const Node *like =
            hypothesis->edit && hypothesis->search != CHOSEN && !ranking->best.hypothesis
                ? last_of_its_like(ex, hypothesis, site)
                : NULL;
        if (like)
            try_at(ranking, (Experiment){hypothesis, EVERY_NODE, .like = like});
    }
    if (hypothesis->is_shared && sites && !ranking->seeks_rival)
        try_at(ranking, (Experiment){hypothesis, sites > 1 ? EVERY_NODE : last});
    else if (sites > 1 && hypothesis->lowering != LOWERING_NODE && !ranking->seeks_rival)
        try_at(ranking, (Experiment){hypothesis, EVERY_NODE});
    if (!ranking->best.hypothesis && ranking->half.hypothesis)
        try_with_half(ranking);
}

static void try_tables(Ranking *ranking, const Hypothesis *const *tables)
{
    for (; *tables; tables++)
        for (const Hypothesis *hypothesis = *tables; hypothesis->kind; hypothesis++)
            if (hypothesis->is_subtle || ranking->ex->coverage != COVERS_PASSING)
                try_hypothesis(ranking, hypothesis);
}

static size_t sites_of(const Explainer *ex, const Experiment *experiment)
{
    size_t count = 0;
    for (size_t site = 0; experiment->site == EVERY_NODE && site < ex->nodes.count; site++)
        count += explainer_has_site(ex, experiment->hypothesis, site, experiment->like);
    return count;
}

static const char *text_of(Arena *arena, const Explainer *ex, const Experiment *experiment)
{
    const Experiment *with = experiment->with;
    Text text = {0};
    text_add(&text, experiment->guess.text);
    if (with && same(with->guess.text, experiment->guess.text))
        text_add(&text, " That is so at two nodes.");
    else if (with)
        text_format(&text, " And at another node: %s", with->guess.text);
    if (experiment->hypothesis->lowering == LOWERING_BIAS && sites_of(ex, experiment) > 1)
        text_format(&text, " That is so at all %zu nodes of the span that have one.",
                    sites_of(ex, experiment));
    if (experiment->relu_drops_nan)
        text_add(&text, " A ReLU then turns the NaN into 0, and hides it.");
    if (experiment->spares_right_rows)
        text_add(&text, " That is so only in the rows that are off, and the others are right.");
    text_format(&text, " %s", experiment->hypothesis->remedy);
    return text_finish(&text, arena);
}

// The one that all its sites are in, or NULL.
static const char *idiom_of(const Explainer *ex, const Experiment *experiment)
{
    const char *phrase = NULL;
    for (size_t site = 0; site < ex->nodes.count; site++) {
        if (experiment->site == EVERY_NODE
                ? !explainer_has_site(ex, experiment->hypothesis, site, experiment->like)
                : site != experiment->site)
            continue;
        const char *own = idiom_phrase(ex->found->idioms, value_at(ex, site));
        if (!own || (phrase && !same(own, phrase)))
            return NULL;
        phrase = own;
    }
    return phrase;
}

static Cause conclusion(Arena *arena, const Ranking *ranking)
{
    const Experiment *best = &ranking->best, *rival = &ranking->rival;
    const Explainer *ex = ranking->ex;
    if (!best->hypothesis)
        return (Cause){0};
    Cause cause = {best->hypothesis->kind, text_of(arena, ex, best)};
    if (!rival->hypothesis) {
        cause.at = ex->nodes.count > 1 && !best->with ? value_at(ex, best->site) : NULL;
        cause.idiom = idiom_is_one_node(ex->found->idioms, value_at(ex, best->site))
                          ? NULL
                          : idiom_of(ex, best);
        return cause;
    }
    cause.telling = value_at(ex, MIN(best->site, rival->site));
    cause.text = same(best->guess.text, rival->guess.text)
                     ? arena_format(arena, "%s That fits at more than one node.", cause.text)
                     : arena_format(arena, "%s This fits as well, at another node: %s", cause.text,
                                    text_of(arena, ex, rival));
    return cause;
}

static double effort_left(const CauseMemory *memory)
{
    return fmax(LEAST_EFFORT, TIMES_THE_CHECK * memory->effort_of_check) - memory->effort;
}

static Ranking ranking_for(Explainer *ex, const CauseMemory *memory)
{
    return (Ranking){ex, ex->effort + SHARE_FOR_ONE * effort_left(memory), explainer_confirms};
}

static Cause verified(Arena *arena, Ranking *ranking)
{
    Explainer *ex = ranking->ex;
    bool holds = ranking->best.hypothesis &&
                 (ex->coverage != COVERS_SAMPLE || explainer_confirms_whole(ex, &ranking->best));
    return holds ? conclusion(arena, ranking) : (Cause){0};
}

// One faulty kernel makes a finding in every layer, and only the first needs the whole search.
// A sample is then enough to show that another finding is like it.
static Cause like_the_last(Arena *arena, Explainer *ex, const CauseMemory *memory)
{
    Ranking ranking = {ex, INFINITY, explainer_confirms, .op = memory->last_op};
    try_hypothesis(&ranking, memory->last);
    if (!ranking.best.hypothesis || !same(ranking.best.guess.text, memory->last_text))
        return (Cause){0};
    Cause cause = conclusion(arena, &ranking);
    if (memory->last_cause.telling && !cause.telling)
        cause = (Cause){cause.kind, .telling = cause.at};
    cause.text = memory->last_cause.text;
    return cause;
}

Cause search_span(Arena *arena, Explainer *ex, CauseMemory *memory, bool derives)
{
    explainer_keep(ex);
    Cause cause = memory->last ? like_the_last(arena, ex, memory) : (Cause){0};
    if (cause.kind)
        return cause;
    Ranking ranking = ranking_for(ex, memory);
    try_tables(&ranking, ON_LOWERINGS);
    if (!ranking.best.hypothesis && derives && ex->scan.count >= FEWEST_TO_DERIVE)
        try_tables(&ranking, DERIVED);
    if (ranking.best.hypothesis && !ranking.best.with && ex->nodes.count > 1) {
        ranking.seeks_rival = true;
        ranking.most_effort =
            fmin(ranking.most_effort, ex->effort + SHARE_FOR_A_RIVAL * effort_left(memory));
        try_tables(&ranking, RIVALS);
    }
    cause = verified(arena, &ranking);
    if (cause.kind) {
        const Experiment *best = &ranking.best;
        const Node *node =
            best->site == EVERY_NODE ? best->like : ex->found->nodes.items[best->site];
        memory->last = best->hypothesis;
        memory->last_op = node && best->hypothesis->lowering == LOWERING_NODE ? node->op : NULL;
        memory->last_text = arena_string(arena, best->guess.text);
        memory->last_cause = cause;
    }
    return cause;
}

Cause search_results(Arena *arena, Explainer *ex, CauseMemory *memory)
{
    explainer_keep(ex);
    if (ex->nodes.count < 2)
        return (Cause){0};
    Ranking ranking = ranking_for(ex, memory);
    try_tables(&ranking, (const Hypothesis *const[]){SPOILT_RESULTS, SCALED_RESULTS, NULL});
    return verified(arena, &ranking);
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
    Ranking ranking = {ex, LEAST_EFFORT, has_the_same_bits};
    if (ex->nodes.count &&
        share_rounded_from(&evidence->exact, &evidence->captured) <= UNBIASED_SHARE &&
        has_varied_statistics(ex))
        try_tables(&ranking, ON_LOWERINGS);
    return conclusion(arena, &ranking);
}

// Of the constants that lean, the one that leaves the least distance.
static void try_leans(Ranking *ranking, const Hypothesis *hypothesis, size_t site,
                      bool allows_factor)
{
    for (int choice = 0, choices = 1; choice < choices; choice++) {
        Experiment experiment = {hypothesis, site, {choice, NAN, .choices = 1}};
        bool leans = fit_subtly(ranking->ex, &experiment, allows_factor);
        double distance = leans ? distance_of(ranking->ex, &experiment) : INFINITY;
        if (distance < ranking->distance) {
            ranking->best = experiment;
            ranking->distance = distance;
        }
        choices = experiment.guess.choices;
    }
}

// A constant of an idiom is tried there, and not again at its node.
Cause search_leans(Arena *arena, Explainer *ex, bool allows_factor)
{
    explainer_keep(ex);
    Ranking ranking = {ex, .distance = INFINITY};
    const Hypothesis *const tables[] = {ATTRIBUTES, ANGLES, CONSTANTS};
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        for (const Hypothesis *hypothesis = tables[i]; hypothesis->kind; hypothesis++)
            for (size_t site = 0; site < ex->nodes.count; site++)
                if (hypothesis->is_subtle && hypothesis->search != CHOSEN &&
                    explainer_has_site(ex, hypothesis, site, NULL) &&
                    !(hypothesis->edit && (ex->nodes.items[site].is_in_idiom ||
                                           !ex->is_activation[value_at(ex, site)->id])))
                    try_leans(&ranking, hypothesis, site, allows_factor);
    return conclusion(arena, &ranking);
}
