// Judging a capture. Of each captured value it asks: given the inputs that the framework itself
// had, could a correct kernel have produced this? docs/concepts.md has the method.
#pragma once

#include "judge/score/judgement.h"
#include "judge/score/settings.h"

// Zero-initialise one to make it. It points into the model and the capture.
typedef struct CheckReport {
    Arena arena;
    const char *device, *product; // as the backend has them
    int64_t step;                 // the capture's number
    Judgements values;            // in execution order
    size_t counts[VERDICT_COUNT];
    VEC(const char *) unmatched;
    Omissions omissions; // the capture's own, and what judging found it to lack
    Matching matching;
    Settings settings;    // those of the capture that the budgets follow
    Precision stated;     // by the capture, in place of the option
    const char *mismatch; // if set, nothing was judged, because the capture is not of this model
    // In elements computed: what the check itself is reckoned to take, and what the search for
    // causes took.
    double effort_of_check, effort_of_search;
    size_t nodes_uncovered;              // those that no captured value is computed from
    VEC(const char *) uncovered_modules; // theirs, in execution order
    const struct PackedRequest
        *request; // if it is of one and not of a step; `step` is then its number
} CheckReport;

// Zero-initialise one for the defaults.
typedef struct CheckOptions {
    Precision precision;
    const Tolerances *tolerances; // these replace the budget of the values that they cover
    const NameMap *map;
    bool drift;
    size_t portraits;                    // how many findings get one
    const struct PackedRequest *request; // whose rows the capture has, or NULL
    const CheckReport *earlier;          // of the steps before it, whose captures are still there
    size_t earlier_count;
} CheckOptions;

// If the backend has failed afterwards, the report means nothing.
void model_check(Model *model, const TensorSet *capture, const Backend *backend,
                 CheckOptions options, CheckReport *report);
void check_report_free(CheckReport *report);
// Marks, by id, the weights that a value which passed was computed from.
void mark_confirmed_weights(const Model *model, const CheckReport *report, bool *marks);

const char *verdict_name(Verdict verdict);
