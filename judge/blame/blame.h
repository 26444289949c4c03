// The blame stage. It takes the measurements in execution order, and gives each a verdict: a pass,
// a finding, or the echo of an earlier finding. It computes a span again only if a measurement
// fails or is in doubt, and hands the span of each finding to explain. What it learns of a value
// stays in its Blame, but for what later scores depend on, which goes into its Standing.
#pragma once

#include "judge/explain/explain.h"
#include "judge/score/queue.h"

// What one or more ranks hold of a value that others hold otherwise.
typedef struct Replica {
    Standing standing; // from which the walk would go on
    Verdict verdict;
    const Value *fault; // the finding that it is, or inherits from
} Replica;

// What the verdicts so far say of a value. A finding is named by its value.
typedef struct Blame {
    const Value *in_span_of;  // the finding whose span it is in
    const Judgement *excused; // an overflow that reaches it, and has passed as only a mask
    VEC(Replica) replicas;    // if the ranks' differ
    bool has_wrong_dtype;
    bool is_vouched_for; // it is in the span of a value that has passed,
    double resolution;   // with this
} Blame;

// Its tables start as zeros.
typedef struct Blamer {
    Replayer *replayer;
    const Pace *pace;
    Judgements *judgements; // what it gives
    Blame *blames;          // by value id
    bool *is_excused;       // likewise: whether its Blame has such an overflow
    Precedents precedents;
    Map kinds_tested; // how many spans of each have been tested along their constants
} Blamer;

static inline Blame *blame_of(const Blamer *b, const Value *value)
{
    return &b->blames[value->id];
}

// The walk calls these, in this order. The first takes every node, and the second each that is
// scored. The last two take each of its measurements.
void follow_excused_overflow(Blamer *b, const Node *node);
void follow_findings(Blamer *b, const Node *node);
Judgement judge_value(Blamer *b, const Measurement *measurement);
// Judges its dtype too, and adds it to the judgements.
void enter_judgement(Blamer *b, Judgement j);

// verdict.c
void set_inherited(Judgement *j, const Value *origin);
// Computes the span again, with the costly terms of the budget, and then with each further thing
// that a correct kernel may do, for as long as it fails.
void judge_with_full_budget(Span *span, Judgement *j);
// Makes a finding of it, with the cause that fits and the verdict that goes with that.
void judge_by_cause(Blamer *b, Span *span, Judgement *j);
// Copies the span's values into the finding.
void list_span(const Span *span, Judgement *finding);

// overflow.c: false if the capture is not what an overflow gives.
bool judge_overflow(Blamer *b, Span *span, Judgement *j);

// bias.c. These are for a value that is within its budget. The first costs nothing.
bool may_be_biased(const Replayer *replayer, const Judgement *j);
void judge_bias(Blamer *b, Span *span, Judgement *j);
// The same for a constant that is wrong by less than one rounding of the result.
bool may_hide_a_constant(Blamer *b, const Judgement *j);
void judge_constants(Blamer *b, Span *span, Judgement *j);

// dtypes.c
// Makes a finding of a value whose elements have been judged, if its dtype is wrong.
void judge_dtype(Blamer *b, Judgement *j);

// inheritance.c
// Takes each judgement. One that passes speaks for the values in its span too.
void vouch_for_span(Blamer *b, const Judgement *j);
// For a value that fails: a finding that may lie in its span, unless the evidence tells them apart.
// It may then have been given its own cause.
const Value *finding_that_accounts_for(Blamer *b, Span *span, Judgement *j);

// ranks.c
// The sources of a span that one rank holds otherwise than the walk does.
typedef struct RankSources {
    VEC(Standing) replaced;
    const Value *fault; // a finding that is among them, or that one of them inherits from
} RankSources;

// The span starts from the rank's own replicas, until they are put back.
RankSources take_rank_sources(Blamer *b, Span *span, int rank);
void put_back_sources(Blamer *b, const RankSources *own);
// A finding that some rank's replica of a source has, and the walk's does not; or NULL.
const Value *fault_in_other_replicas(const Blamer *b, const Span *span);
// For a value that the walk's score did not clear, once it has been judged from `own`.
void judge_by_ranks(Blamer *b, Span *span, Judgement *j, const RankSources *own);
// Says where in the capture a finding lies.
void locate_finding(Arena *arena, Judgement *j);
// Takes each judgement once it is entered, with the value's standing from before that.
void follow_replica(Blamer *b, const Judgement *j, const Standing *before);

// partial_sums.c
// For a finding in a sum over ranks: names the rank, if the error points to just one.
void find_wrong_term(Blamer *b, Span *span, Judgement *j, const Origins *origins);

// echo.c
enum { MOST_ELEMENTS_FOR_AN_ECHO = 1 << 18 }; // it computes whole tensors, on the host

// What two spans have in common where they part. Solving for one of several would put all of the
// error on that. A cast is so seldom at fault that an error of a fitting size is no evidence.
typedef enum Sharing { SHARES_ONE, SHARES_SEVERAL, SHARES_A_CAST } Sharing;

// Whether two failures come of one fault. But for the first, each is more so than the one before.
typedef enum Kinship { KINSHIP_UNKNOWN, KINSHIP_NONE, KINSHIP_LIKELY, KINSHIP_SHOWN } Kinship;

// Of the failures of both spans, by a fault in `shared` or before it.
Kinship kinship_of(Span *earlier, Span *later, const Value *shared, Sharing sharing);
