// Packed requests. A serving engine's step holds the tokens of several requests as rows, some
// decoding and some in prefill, and has logits for the last token of each.
//
// Such a capture is unpacked before anything is bound. Each request's rows, from all steps, become
// one set of tensors, with the graph's inputs for its whole sequence. In a causal model those rows
// are what one prefill of that sequence gives. So no cache need be captured: a wrong one shows in
// the rows of the attention that read it.
#pragma once

#include "ir/tensorio/tensor_steps.h"
#include "judge/check/check.h"

// The rows that a request has in one step. A token is counted from the first of its request.
typedef struct Segment {
    struct PackedRequest *request;
    struct PackedStep *home;
    int64_t step, row, count;
    int64_t token, position; // of its first row; the position is the engine's
    int64_t sample;          // its row in the tensors of last tokens, or -1
    bool rests_on_choice;    // only the token that its request chose says whose it is
} Segment;

typedef struct PackedRequest {
    const struct PackedCapture *packing;
    int64_t number; // in the order of arrival
    VEC(Segment *) segments;
    int64_t length;
    uint64_t history; // a digest of its tokens
    // From the token `sure` on, its rows may be another request's. `doubt` says why, or is NULL.
    int64_t sure;
    const char *doubt;
    // The graph is given its first `judged` tokens, after `padding` others, and `padded` in all.
    int64_t judged, padding, padded;
    int64_t sampled; // how many of those, at their end, have a row in the tensors of last tokens
} PackedRequest;

typedef VEC(PackedRequest *) PackedRequests;

typedef struct PackedCapture {
    PackedRequests requests;             // those that are judged: one for each of the new sets
    const char *ids_key, *positions_key; // by which they were found
    size_t steps, request_count;
    int64_t prefill_rows, decoding_rows, padding_rows;
    VEC(const char *) own_keys; // those that have no row for each token or request
} PackedCapture;

// If the capture is of packed requests, gives it a set for each in place of its steps, and sets
// `*packing`, which lives in it. `given` has the user's inputs, which then choose among the
// requests. It and `map` may be NULL.
bool unpack_requests(const Model *model, TensorSteps *capture, const TensorSteps *given,
                     const NameMap *map, const PackedCapture **packing, Error *error);

// tokens.c
struct Replayer;
// Gives a finding its tokens. It is called during the walk, while the span can be replayed.
void find_wrong_tokens(struct Replayer *replayer, const PackedRequest *request, Judgement *j);
// A finding that only rows in doubt show becomes `unchecked`.
void withdraw_doubtful_findings(CheckReport *report);
const Segment *segment_with_token(const PackedRequest *request, int64_t token);
