// Fitting a hypothesis's one number to the capture.
#include "judge/explain/search.h"

enum { MOST_ROUNDS = 24, MOST_HALVINGS = 4, MOST_DIGITS = 8 };
#define WORTHWHILE 0.98 // a round must leave no more of the distance than this
#define GOLDEN 0.6180339887498949

double distance_of(Explainer *ex, Experiment *experiment)
{
    Held *result = explainer_run(ex, experiment);
    double distance = explainer_distance(ex, result);
    held_assign(&result, NULL);
    return distance;
}

static double distance_at(Explainer *ex, Experiment *experiment, double number)
{
    experiment->guess.number = number;
    return distance_of(ex, experiment);
}

// By Gauss and Newton. NaN if the result does not depend on the number.
static double step_from(Explainer *ex, Experiment *experiment, double number)
{
    double nudge = fmax(number * 1e-4, 1e-10);
    experiment->guess.number = number;
    Held *here = explainer_run(ex, experiment);
    experiment->guess.number = number + nudge;
    Held *further = here ? explainer_run(ex, experiment) : NULL;
    double step = further ? nudge * explainer_best_step(ex, here, further) : NAN;
    held_assign(&here, NULL);
    held_assign(&further, NULL);
    return step;
}

// The roundest number that the capture cannot tell from the best. The distance weighs each element
// as the graph's own value would be, which after a large change is only roughly right.
static double settle(Explainer *ex, Experiment *experiment, double number, double distance)
{
    for (int digits = 1; digits <= MOST_DIGITS; digits++) {
        double rounder = distance_at(ex, experiment, round_to_digits(number, digits));
        if (rounder <= 1.05 * distance + 4 ||
            (rounder <= 1.5 * distance && experiment->hypothesis->search == SCANNED &&
             explainer_confirms(ex, experiment)))
            return rounder;
    }
    return distance_at(ex, experiment, number);
}

double fit_number(Explainer *ex, Experiment *experiment)
{
    static const double FACTORS[] = {1e-3, 1e-2, 0.1, 0.3, 3, 10, 100, 1e3};
    double distance = distance_at(ex, experiment, NAN), declared = experiment->guess.declared,
           number = declared;
    for (size_t i = 0;
         experiment->hypothesis->search == SCANNED && isfinite(distance) && i < COUNT_OF(FACTORS);
         i++) {
        double there = distance_at(ex, experiment, FACTORS[i] * declared);
        number = there < distance ? FACTORS[i] * declared : number;
        distance = fmin(distance, there);
    }
    for (int round = 0; round < MOST_ROUNDS && isfinite(distance); round++) {
        double step = step_from(ex, experiment, number), next = number, nearer = INFINITY;
        for (int i = 0; i < MOST_HALVINGS && isfinite(step) && !(nearer < distance); i++) {
            next = number + ldexp(step, -i);
            next = next > 0 ? next : ldexp(number, i - MOST_HALVINGS) * (i > 0);
            nearer = distance_at(ex, experiment, next);
        }
        // Far from the answer an epsilon grows by a steady factor, and the distance hardly falls.
        bool goes_on = nearer < WORTHWHILE * distance || (nearer < distance && next > 2 * number);
        number = nearer < distance ? next : number;
        distance = fmin(distance, nearer);
        if (!goes_on)
            break;
    }
    return distance < ex->distance * WORTHWHILE && distance < 1e4 * (double)ex->scan.count
               ? settle(ex, experiment, number, distance)
               : INFINITY;
}

// The distance falls towards the right count from both sides, so a golden section finds it.
double fit_count(Explainer *ex, Experiment *experiment)
{
    if (!(distance_at(ex, experiment, NAN) < 1.5 * ex->distance))
        return INFINITY;
    double low = 1, high = experiment->guess.declared;
    double left = high - GOLDEN * (high - low), right = low + GOLDEN * (high - low);
    double at_left = distance_at(ex, experiment, rint(left)),
           at_right = distance_at(ex, experiment, rint(right));
    while (high - low > 4)
        if (at_left <= at_right) {
            high = right, right = left, at_right = at_left;
            left = high - GOLDEN * (high - low);
            at_left = distance_at(ex, experiment, rint(left));
        } else {
            low = left, left = right, at_left = at_right;
            right = low + GOLDEN * (high - low);
            at_right = distance_at(ex, experiment, rint(right));
        }
    double best = low, least = INFINITY;
    for (Dim count = (Dim)low; count <= (Dim)ceil(high); count++) {
        double distance = distance_at(ex, experiment, (double)count);
        best = distance < least ? (double)count : best;
        least = fmin(least, distance);
    }
    return distance_at(ex, experiment, best);
}

typedef struct Nearest {
    double number, distance;
} Nearest;

static bool try_whole(Explainer *ex, Experiment *experiment, double number, Nearest *best)
{
    number = fmin(fmax(number, experiment->guess.least), experiment->guess.most);
    double distance = number == best->number ? INFINITY : distance_at(ex, experiment, number);
    if (!(distance < best->distance))
        return false;
    *best = (Nearest){number, distance};
    return true;
}

// Steps that double lead away from the graph's number, and steps that halve then close in.
double fit_whole(Explainer *ex, Experiment *experiment)
{
    Nearest best = {.distance = distance_at(ex, experiment, NAN)};
    const Guess first = experiment->guess;
    best.number = first.declared;
    double reach = 1;
    for (int sign = -1; sign <= 1 && isfinite(best.distance); sign += 2) {
        double room = sign < 0 ? first.declared - first.least : first.most - first.declared;
        for (int64_t step = 1; (double)step < 2 * room; step *= 2) {
            bool is_nearer =
                try_whole(ex, experiment, first.declared + (double)(sign * step), &best);
            reach = is_nearer ? (double)step : reach;
            if (!is_nearer && experiment->hypothesis->search == STEPPED)
                break;
        }
    }
    if (best.number == first.declared || !(best.distance < WORTHWHILE * ex->distance))
        return INFINITY;
    for (int64_t step = (int64_t)reach / 2, tries = 0; step >= 1 && tries < MOST_ROUNDS; tries++)
        if (!try_whole(ex, experiment, best.number - (double)step, &best) &&
            !try_whole(ex, experiment, best.number + (double)step, &best))
            step /= 2;
    return distance_at(ex, experiment, best.number);
}
