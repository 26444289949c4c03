// Which rank's term spoils a sum over ranks.
//
// The graph has no value for a term, so none can be judged by itself. But the ranks multiply other
// inputs by other weights, and their right terms have little in common. So an error that follows
// one term and no other, or that lies just where one term is blank, is that rank's.
#include "judge/blame/blame.h"

// Squares of correlations. A term that has nothing to do with the right one explains half of the
// error. One that is lost leaves an error that runs a little against all the others.
#define LEAST_EXPLAINED 0.25
#define LEAST_EXPLAINED_IF_OPPOSED 0.8
#define TIMES_ANY_OTHER 4.0

enum { FEWEST_ELEMENTS = 64, MOST_SAMPLES = 1 << 16 };

// How much of the error's energy the term accounts for.
static double explained_by(const View *term, const View *captured, const View *exact)
{
    int64_t count = shape_count(&captured->shape), step = (count / MOST_SAMPLES) | 1;
    double energy = 0, where_blank = 0, along = 0, size = 0;
    for (int64_t i = 0; i < count; i += step) {
        double t = view_get(term, i).f, error = view_get(captured, i).f - view_get(exact, i).f;
        if (!isfinite(t))
            return isfinite(view_get(exact, i).f);
        energy += error * error;
        where_blank += t == 0 ? error * error : 0;
        along += t * error;
        size += t * t;
    }
    double followed = along * along / (size * energy);
    return fmax(where_blank / energy,
                along > 0 || followed > LEAST_EXPLAINED_IF_OPPOSED ? followed : 0);
}

void find_wrong_term(Blamer *b, Span *span, Judgement *j, const Origins *origins)
{
    const View *captured = &span->standing->captured->view;
    Trial trial;
    View exact;
    trial_replay(&trial, span, span->rules);
    double most = 0, second = 0;
    const char *worst = NULL;
    if (shape_count(&captured->shape) >= FEWEST_ELEMENTS && trial_fetch(&trial, &exact))
        EACH (key, origins->terms) {
            Arena scratch = {0};
            const Data *term = term_of_rank(&scratch, j->key, ranked_key(*key).rank);
            double explained = term ? explained_by(&term->view, captured, &exact) : 0;
            second = fmax(second, fmin(most, explained));
            worst = explained > most ? *key : worst;
            most = fmax(most, explained);
            arena_free(&scratch);
        }
    trial_end(&trial);
    if (!worst || most < LEAST_EXPLAINED || most < TIMES_ANY_OTHER * second)
        return;
    j->worst_key = worst;
    j->is_in_share = true;
    ranks_add(b->replayer->arena, &j->wrong_ranks, ranked_key(worst).rank);
}
