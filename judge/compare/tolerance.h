// What the user asks of tensors, name by name, and the rule that follows for one pair.
#pragma once

#include "ir/base/map.h"
#include "judge/compare/metrics.h"

// Whose rule and defaults apply.
typedef enum Like { LIKE_IRLENS, LIKE_POLYGRAPHY, LIKE_MAX } Like;
#define LIKE_CHOICES "irlens polygraphy max"

typedef enum Statistic { STAT_ELEMWISE, STAT_MAX, STAT_MEAN, STAT_MEDIAN, STAT_QUANTILE } Statistic;
#define STATISTIC_CHOICES "elemwise max mean median quantile"

typedef enum Test {
    TEST_SIMPLE,
    TEST_INDICES,
    TEST_L2,
    TEST_COSINE,
    TEST_PSNR,
    TEST_SNR,
    TEST_COUNT
} Test;
#define TEST_CHOICES "simple indices l2 cosine_similarity psnr snr"

// Zero-initialise one to make it. The empty name stands for each tensor that is not named.
typedef struct PerName {
    Map values; // doubles
    VEC(const char *) names;
} PerName;

// Zero-initialise one for the defaults.
typedef struct Tolerances {
    int like;
    PerName rtol, atol, statistic, quantile;
    bool infinities_equal;
    bool tests[TEST_COUNT];         // with none, it is TEST_SIMPLE
    PerName thresholds[TEST_COUNT]; // of each test but that
    PerName top_k, top_axis;
    bool validate;
} Tolerances;

typedef struct Criteria {
    Like like;
    Bound bound;
    Statistic statistic;
    double quantile;
    bool infinities_equal;
    bool tests[TEST_COUNT]; // with none, a pair is only measured
    double thresholds[TEST_COUNT];
    bool validate; // whether any NaN or infinity fails
} Criteria;

const char *statistic_name(Statistic statistic);
const char *test_name(Test test);

// Borrows `name`.
void per_name_set(Arena *arena, PerName *setting, const char *name, double value);
double per_name_get(const PerName *setting, const char *name, double otherwise);

// Whether an rtol, an atol or a statistic was given for `name`, or for all names.
bool tolerances_cover(const Tolerances *tolerances, const char *name);
// The first name that something was given for and that is no key of `known`, or NULL.
const char *tolerances_stray_name(const Tolerances *tolerances, const Map *known);
Criteria tolerances_rule(const Tolerances *tolerances, const char *name, DType a, DType b);
