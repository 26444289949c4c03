// Judging a capture. Of each captured value it asks: given the inputs that the framework itself
// had, could a correct kernel have produced this? docs/concepts.md has the method.
#pragma once

#include "judge/bind/match.h"
#include "judge/compare/judge.h"
#include "judge/compare/portrait.h"
#include "judge/explain/cause.h"
#include "judge/score/settings.h"

#define RESOLUTION_LIMIT 0.5 // a pass that could hide a larger share of the value proves nothing

// Keys of a capture's metadata, by which an extracted case is judged as its source was.
#define PRECISION_KEY "irlens.precision"
#define ROUNDED_KEY "irlens.rounded." // and the name of an input that is a rounded copy

typedef enum Verdict {
    VERDICT_OK,
    VERDICT_WRONG,
    VERDICT_IMPRECISE,
    VERDICT_OVERFLOW,
    VERDICT_INHERITED,
    VERDICT_UNCHECKED,
    VERDICT_COUNT
} Verdict;

// The element that shows a finding best.
typedef struct Witness {
    int64_t position; // row-major
    double exact, captured, sigma;
    bool has_input; // the node has one operand of this shape
    double input;
} Witness;

typedef struct Judgement {
    const Value *value; // has no producer if it is a weight that the capture holds otherwise
    Verdict verdict;
    double score;      // the largest error, in standard deviations of the budget; NaN if none
    double resolution; // the smallest error that would show, as a share of the value; likewise
    Type captured;
    Shape expected;
    DType due_dtype; // what its node gives, if it is a finding for being of another dtype
    Score tally;
    Witness witness;
    Values span;             // for a finding, in execution order, ending with the value itself
    VEC(const char *) terms; // of the budget, beyond the tight one, that it needed to pass
    Cause cause;
    const Ruling *ruling; // if the user's tolerance decided, in place of the budget
    const char *reason;   // why it is unchecked
    const Value *origin;  // the finding that it inherits from
    const Key *key;       // what the capture has it as
    Values next;          // for a finding, the values in its span that would narrow it down most
    double drift;         // the relative L2 error against a run from the inputs alone; NaN if none
    // How the walk takes the captured elements, as it goes on from them.
    bool is_rounded_copy, is_constant;
    bool is_carried;          // it is an input, held against the step before
    const Portrait *portrait; // of a finding, if the options ask for it
} Judgement;

// Zero-initialise one to make it. It points into the model and the capture.
typedef struct CheckReport {
    Arena arena;
    const char *device, *product; // as the backend has them
    int64_t step;                 // the capture's number
    VEC(Judgement) values;        // in execution order
    size_t counts[VERDICT_COUNT];
    VEC(const char *) unmatched;
    Omissions omissions; // the capture's own, and what judging found it to lack
    Matching matching;
    Settings settings;      // those of the capture that the budgets follow
    Precision stated;       // by the capture, in place of the option
    const char *mismatch;   // if set, nothing was judged, because the capture is not of this model
    size_t nodes_uncovered; // those that no captured value is computed from
    VEC(const char *) uncovered_modules; // theirs, in execution order
} CheckReport;

// Zero-initialise one for the defaults.
typedef struct CheckOptions {
    Precision precision;
    const Tolerances *tolerances; // these replace the budget of the values that they cover
    const NameMap *map;
    bool drift;
    size_t portraits; // how many findings get one
} CheckOptions;

// If the backend has failed afterwards, the report means nothing.
void model_check(Model *model, const TensorSet *capture, const Backend *backend,
                 CheckOptions options, CheckReport *report);
void check_report_free(CheckReport *report);

const char *verdict_name(Verdict verdict);
const char *precision_name(Precision precision);
bool precision_parse(const char *name, Precision *precision, Error *error);

static inline bool verdict_is_finding(Verdict verdict)
{
    return verdict == VERDICT_WRONG || verdict == VERDICT_IMPRECISE || verdict == VERDICT_OVERFLOW;
}
