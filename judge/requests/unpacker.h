// What the files that unpack requests share.
#pragma once

#include "judge/requests/requests.h"

// What one key holds in each step.
typedef struct KeySeries {
    const char *name;
    const Data **by_step; // NULL where it lacks
    size_t place;         // among the keys
    enum { ROWS_NONE, ROWS_OF_TOKENS, ROWS_OF_REQUESTS } rows;
    int axis; // of those rows
} KeySeries;

typedef struct PackedStep {
    const TensorSet *set;
    size_t place;
    int64_t *ids, *positions;
    int64_t rows, used; // the rows after those that are used are padding
    bool *starts;       // by row: whether a request's rows start there. NULL unless a key says
    // The token that follows each row of the logits, as a key says or else as the greatest does.
    int64_t *choices, choice_count;
    VEC(Segment *) segments;
    int64_t samples; // the rows of a tensor of last tokens
} PackedStep;

// The graph's inputs, by what a request gives them.
typedef struct TokenInputs {
    const Value *ids, *positions, *mask; // the last two may be NULL
    Values caches;
    const Value *other; // one that no request can give, or NULL
    int64_t batch;      // 0 if they have no such axis
    int64_t longest;
    bool is_fixed; // at that length
} TokenInputs;

typedef struct Unpacker {
    Arena *arena; // the capture's
    const Model *model;
    const TensorSteps *capture;
    const NameMap *map;
    TokenInputs inputs;
    VEC(KeySeries *) keys;
    const KeySeries *ids, *positions;
    const KeySeries *rival_ids; // with other numbers, and as good a claim; as a rule NULL
    VEC(PackedStep *) steps;    // those that have both
    bool has_last_logits;       // and not those of every token
    PackedRequests requests;
} Unpacker;

// bookkeeping.c
// Finds the keys of the token ids and positions, and reads the steps. False if there are none.
bool read_bookkeeping(Unpacker *u);
bool is_integer_list(const Data *data);
// Whether `name` has one of `words`, which have a space between them, in either case.
bool mentions(const char *name, const char *words);

// follow.c: divides the rows among requests.
void follow_requests(Unpacker *u);
// Notes that from `token` on the rows may not be the request's.
void doubt_from(PackedRequest *request, int64_t token, const char *why);

// gather.c
// Finds each key's axis of rows.
void find_row_axes(Unpacker *u);
// Adds the rows of the request's judged tokens to `set`.
void gather_rows(const Unpacker *u, PackedRequest *request, TensorSet *set);

// inputs.c
// False if the graph takes no token ids.
bool find_token_inputs(Arena *arena, const Model *model, TokenInputs *inputs);
// Fits the request to the graph's length, and adds the graph's inputs to `set`.
void add_request_inputs(const Unpacker *u, PackedRequest *request, TensorSet *set);
// Its token ids.
int64_t *ids_of_request(Arena *arena, const PackedRequest *request);
