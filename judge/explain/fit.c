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

// The roundest number that the capture cannot tell from the best.
static double settle(Explainer *ex, Experiment *experiment, double number, double distance)
{
    for (int digits = 1; digits <= MOST_DIGITS; digits++) {
        double rounder = distance_at(ex, experiment, round_to_digits(number, digits));
        if (rounder <= 1.05 * distance + 4)
            return rounder;
    }
    return distance_at(ex, experiment, number);
}

double fit_number(Explainer *ex, Experiment *experiment)
{
    double distance = distance_at(ex, experiment, NAN), number = experiment->guess.declared;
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
