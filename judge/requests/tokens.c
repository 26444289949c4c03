// Where a finding lies in its request: the token of its worst element, and the first that is wrong.
// The first tells a fault of the prefill from one of decoding.
#include "judge/requests/requests.h"
#include "judge/score/span.h"

const Segment *segment_with_token(const PackedRequest *request, int64_t token)
{
    size_t low = 0, high = request->segments.count;
    while (high - low > 1) {
        size_t middle = (low + high) / 2;
        *(request->segments.items[middle]->token <= token ? &low : &high) = middle;
    }
    return request->segments.items[low];
}

// The first axis of that size that the graph leaves open, or else the only one; or else -1.
static int axis_of_size(const Judgement *j, int64_t size)
{
    const Shape *declared = &j->value->type.shape;
    int found = -1, count = 0;
    for (int axis = 0; axis < j->expected.rank; axis++) {
        if (j->expected.dims[axis] != size)
            continue;
        if (axis && axis < declared->rank && !dim_is_known(declared->dims[axis]))
            return axis;
        found = axis;
        count++;
    }
    return count == 1 ? found : -1;
}

// By halves, which together cost about as much as the whole value does once.
static int64_t first_failure_along(Replayer *replayer, const Judgement *j, int axis, int64_t low,
                                   int64_t failing)
{
    Span span = span_find(replayer, j->value, NULL);
    Rules rules = span.rules;
    rules.thorough = true;
    span.is_sampled = true;
    span.sample = (Box){j->expected};
    while (low < failing) {
        int64_t middle = (low + failing) / 2;
        span.sample.start[axis] = low;
        span.sample.size.dims[axis] = middle + 1 - low;
        TrialResult trial = span_try(&span, rules);
        if (!trial.is_scored || trial.score.failed)
            failing = middle;
        else
            low = middle + 1;
    }
    span_free(&span);
    return failing;
}

void find_wrong_tokens(Replayer *replayer, const PackedRequest *request, Judgement *j)
{
    if (!j->tally.failed || !j->value->producer || !shapes_equal(&j->expected, &j->captured.shape))
        return;
    // The value is whole, or is the part that has the request's tokens, or its last ones.
    const int64_t counts[] = {request->padded, request->judged, request->sampled},
                  firsts[] = {-request->padding, 0, request->judged - request->sampled};
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        int axis = axis_of_size(j, counts[i]);
        if (counts[i] == 1) {
            j->tokens = (WrongTokens){true, firsts[i], firsts[i]};
            return;
        }
        if (axis < 0)
            continue;
        int64_t worst = j->tally.worst_failure /
                        shape_span(&j->expected, axis + 1, j->expected.rank) % counts[i];
        if (firsts[i] + worst >= 0 && firsts[i] + worst < request->judged)
            j->tokens = (WrongTokens){
                true, firsts[i] + worst,
                firsts[i] + first_failure_along(replayer, j, axis, MAX(0, -firsts[i]), worst),
                firsts[i] <= 0};
        return;
    }
}

void withdraw_doubtful_findings(CheckReport *report)
{
    const PackedRequest *request = report->request;
    if (!request->doubt || request->sure >= request->judged)
        return;
    bool has_sure_finding = false;
    EACH (j, report->values) {
        bool is_finding = verdict_is_finding(j->verdict),
             is_sure = j->tokens.are_known && j->tokens.first < request->sure;
        has_sure_finding |= is_finding && is_sure;
        if (is_finding ? is_sure : j->verdict != VERDICT_INHERITED || has_sure_finding)
            continue;
        report->counts[j->verdict]--;
        report->counts[VERDICT_UNCHECKED]++;
        *j = (Judgement){
            j->value,         VERDICT_UNCHECKED, .score = NAN,  .resolution = NAN,
            j->captured,      j->expected,       .key = j->key, .reason = request->doubt,
            .drift = j->drift};
    }
}
