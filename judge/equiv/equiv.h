// Whether two graphs compute the same. Both run on the same inputs without rounding, values that
// agree are paired, and what lies between two pairs is a region. equiv.c has the method, and
// trial.h what follows it.
#pragma once

#include "judge/check/check.h"
#include "judge/weights/made_up.h"

// A value of each graph, and the nodes that compute them from values that agree. A fault that B has
// whatever A is has its value for both.
typedef struct Region {
    const Value *a, *b;     // one is NULL if the other has no counterpart
    Nodes a_nodes, b_nodes; // in execution order, without those that only make constants
    // Holds B's value, as what was captured, against A's. A finding has a reason
    // where its elements do not show it.
    Judgement judgement;
    DType narrowed;          // the narrowest of B's values here, if that has fewer bits than A's
    VEC(const char *) notes; // on weights that B's nodes read, and that A has otherwise
    const char *trial;       // what is particular to the inputs that show it, or NULL
} Region;

// What B's new inputs were taken to be, if it has caches that A lacks.
typedef struct Caching {
    size_t caches; // which start empty
    size_t held;   // the others, which start as the examples have them
    size_t steps;  // in which B ran with its caches carried over; 0 if only the first was checked
} Caching;

// Zero-initialise one to make it. It points into both models.
typedef struct Equivalence {
    Arena arena;
    Caching caching;
    VEC(Region) regions; // those that were rewritten, in B's execution order
    size_t counts[VERDICT_COUNT];
    MadeUp made_up;
    const char *setting; // for the caller to fill in: how ranks' graphs were joined, or NULL
} Equivalence;

typedef struct Stimulus {
    const TensorSet *inputs; // under A's names; NULL to make them up
    uint64_t seed;
    bool may_fix_sizes;   // B is meant to take fewer sizes than A
    size_t portraits;     // how many findings may get one
    WeightStore *weights; // NULL to leave those on the meta device absent
} Stimulus;

// Computes on the host, and fills in types that the models leave open. Fails on bad inputs. A
// verdict stands only if it holds whichever operands a custom operator writes, and only if callers
// would find the same values in the same places.
bool models_compare(Model *a, Model *b, Stimulus stimulus, const Backend *backend,
                    const Warnings *warnings, Equivalence *result, Error *error);
void equivalence_free(Equivalence *equivalence);

// The first region that is not equivalent, or NULL.
const Region *equivalence_first_finding(const Equivalence *equivalence);

// The first dtype that B keeps a value in where A has more bits, or DTYPE_UNKNOWN.
DType equivalence_narrowed(const Equivalence *equivalence);

static inline bool equivalence_has_finding(const Equivalence *equivalence)
{
    const size_t *counts = equivalence->counts;
    return counts[VERDICT_WRONG] + counts[VERDICT_OVERFLOW] + counts[VERDICT_IMPRECISE] > 0;
}

static inline bool equivalence_holds(const Equivalence *equivalence)
{
    return equivalence->counts[VERDICT_OK] == equivalence->regions.count;
}
