// What the parts of the search share. An attempt computes the value once, with the answers that a
// plan gives.
#pragma once

#include "judge/score/evaluator.h"
#include "judge/ties/search.h"

// One call of the chooser in the first attempt, in which it had something to choose.
typedef struct TieSite {
    const Node *node;
    int call; // of those that the node makes
    TieKind kind;
    int64_t places, width; // the second, of a row
    Choice *choices;       // with what each took then
    size_t count;
    int64_t most_options;
    uint64_t digest; // of its places and their numbers of options
    bool is_vague;
    View selected; // a selection's own answer
    bool is_one_list;

    int64_t turn;    // how far each choice is from its own option, in a plan that says so
    int64_t *taken;  // by choice, in the last attempt
    int64_t *wishes; // likewise
    // By place, if they are set: the last attempt's answers, and those to take for ANSWER_KEPT.
    int64_t *by_place, *kept;
    int32_t *owners; // by element: the one choice that it hangs on, or one of these
} TieSite;

enum { NO_OWNER = -1, MANY_OWNERS = -2 };

// All give allowed answers, but for the two that say otherwise.
typedef enum Answering {
    ANSWER_OWN,      // or the order that is remembered
    ANSWER_OBSERVED, // the observed elements themselves, where there are as many
    ANSWER_MIRRORED, // the last of equals comes first
    ANSWER_ROTATED,  // each choice moves on by `number` options
    ANSWER_SHUFFLED, // at random, with `number` as the seed
    ANSWER_WISHED,   // the site's wishes
    ANSWER_KEPT,     // likewise by place, which holds even where the options have changed
    ANSWER_COUNTED,  // each choice moves on by its digit of `number`, so that all answers come in
                     // turn
    ANSWER_PROBED,   // each moves on by the site's turn, which may be more than an order allows
    ANSWER_UNKNOWN   // gives no answer, to see what hangs on it
} Answering;

typedef struct TiePlan {
    Answering orders, steps; // a selection goes with the orders
    int64_t number;
    bool opens_steps;
    bool drops_noise;
    // If this is set, the other sites keep their own answers. Its choices are unknown only where
    // their number has this bit so.
    const TieSite *only;
    int bit, set;
} TiePlan;

typedef struct Attempts {
    Chooser chooser; // is first, so that it can find the rest
    const TieProblem *problem;
    Arena *arena;
    VEC(TieSite) sites;
    // The first attempt computes all the nodes. The others compute only those that a site reaches.
    Evaluator evaluator;
    Nodes varying;
    bool *varies;     // by value id; NULL until there is a site
    bool has_shifted; // the answers at one site have changed the options at another
    double cost;      // of an attempt, in elements

    // Of the attempt in hand, or the last:
    TiePlan plan;
    bool is_first;
    size_t place; // of the node that is running
    int call;
    int64_t digits; // those of the plan's number that are left
    Held *result;
    Error error;
    bool is_comparable; // it has a result of the observed shape, in these two
    View exact, variance;
} Attempts;

// Computes all the nodes with their own answers, and finds the sites.
void attempts_start(Attempts *a, const TieProblem *problem, Arena *arena);
// Takes the result of the attempt in hand. Both of these return `is_comparable`.
bool attempt_measure(Attempts *a);
bool attempt(Attempts *a, TiePlan plan);
