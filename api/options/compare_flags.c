// The options that say when two tensors agree, under Polygraphy's names where it has them.
#include "api/options/flags.h"

#include <stdlib.h>

#define OPTION(name) FIELD(compare.options.name)
#define TOLERANCE(name) OPTION(tolerances.name)

enum { LARGEST_COUNT = INT32_MAX };

// Splits [NAME:]VALUE at its last colon, since a name may hold one.
static const char *split_name(Invocation *call, const char **value)
{
    const char *whole = *value;
    *value = after_last(whole, ':');
    return *value == whole ? ""
                           : arena_substring(&call->arena, whole, (size_t)(*value - whole) - 1);
}

static bool add_number(Invocation *call, PerName *setting, const char *value, double least,
                       double most, const char *kind)
{
    const char *name = split_name(call, &value);
    char *end = NULL;
    double number = strtod(value, &end);
    if (end == value || *end || !(number >= least && number <= most))
        return FAIL(&call->error, "'%s' is not %s", value, kind);
    per_name_set(&call->arena, setting, name, number);
    return true;
}

static bool add_tolerance(Invocation *call, void *field, const char *value)
{
    return add_number(call, field, value, 0, INFINITY, "a number of 0 or more");
}

static bool add_quantile(Invocation *call, void *field, const char *value)
{
    return add_number(call, field, value, 0, 1, "a number from 0 to 1");
}

static bool add_cosine(Invocation *call, void *field, const char *value)
{
    return add_number(call, field, value, -1, 1, "a number from -1 to 1");
}

static bool add_decibels(Invocation *call, void *field, const char *value)
{
    return add_number(call, field, value, -INFINITY, INFINITY, "a number");
}

static bool add_places(Invocation *call, void *field, const char *value)
{
    const char *name = split_name(call, &value);
    int64_t places = 0;
    if (!set_count(call, &places, value))
        return false;
    per_name_set(&call->arena, field, name, (double)MIN(places, LARGEST_COUNT));
    return true;
}

static bool add_statistic(Invocation *call, void *field, const char *value)
{
    const char *name = split_name(call, &value);
    int statistic = 0;
    if (!choose(call, &statistic, value, STATISTIC_CHOICES))
        return false;
    per_name_set(&call->arena, field, name, statistic);
    return true;
}

static bool add_top(Invocation *call, void *field, const char *value)
{
    Tolerances *tolerances = field;
    const char *name = split_name(call, &value), *comma = strstr(value, ",axis=");
    const char *top = comma ? arena_substring(&call->arena, value, (size_t)(comma - value)) : value;
    int64_t k = 0, axis = -1;
    if (!starts_with(top, "top-") || !parse_int(top + strlen("top-"), &k) || k < 0 ||
        (comma && !parse_int(comma + strlen(",axis="), &axis)) || axis < -MAX_RANK ||
        axis >= MAX_RANK)
        return FAIL(&call->error, "'%s' is not top-K or top-K,axis=N", value);
    per_name_set(&call->arena, &tolerances->top_k, name, (double)MIN(k, LARGEST_COUNT));
    per_name_set(&call->arena, &tolerances->top_axis, name, (double)axis);
    return true;
}

static bool add_test(Invocation *call, void *field, const char *value)
{
    bool *tests = field;
    int test = 0;
    if (same(value, "distance_metrics"))
        tests[TEST_L2] = tests[TEST_COSINE] = true;
    else if (same(value, "quality_metrics"))
        tests[TEST_PSNR] = tests[TEST_SNR] = true;
    else if (choose(call, &test, value, TEST_CHOICES))
        tests[test] = true;
    return !call->error.failed;
}

static bool set_like(Invocation *call, void *field, const char *value)
{
    return choose(call, field, value, LIKE_CHOICES);
}

const Flag COMPARE_FLAGS[] = {
    {"--rtol", "[NAME:]X...", "the relative tolerance", add_tolerance, TOLERANCE(rtol)},
    {"--atol", "[NAME:]X...", "the absolute tolerance", add_tolerance, TOLERANCE(atol)},
    {"--check-error-stat", "[NAME:]STAT...", "what to hold to them: " STATISTIC_CHOICES,
     add_statistic, TOLERANCE(statistic)},
    {"--error-quantile", "[NAME:]Q...", "which quantile (default: 0.99)", add_quantile,
     TOLERANCE(quantile)},
    {"--infinities-compare-equal", NULL, "let equal infinities agree under any rule", set_true,
     TOLERANCE(infinities_equal)},
    {"--like", "polygraphy|max", "take that tool's rule and defaults", set_like, TOLERANCE(like)},
    {"--compare", "TEST...", "what must pass: " TEST_CHOICES, add_test, TOLERANCE(tests)},
    {"--index-tolerance", "[NAME:]N...", "how many places an index may move (default: 0)",
     add_places, TOLERANCE(thresholds[TEST_INDICES])},
    {"--l2-threshold", "[NAME:]X...", "the greatest L2 distance (default: 1e-5)", add_tolerance,
     TOLERANCE(thresholds[TEST_L2])},
    {"--cosine-similarity-threshold", "[NAME:]X...", "the least cosine (default: 0.997)",
     add_cosine, TOLERANCE(thresholds[TEST_COSINE])},
    {"--psnr-threshold", "[NAME:]DB...", "the least PSNR (default: 30)", add_decibels,
     TOLERANCE(thresholds[TEST_PSNR])},
    {"--snr-threshold", "[NAME:]DB...", "the least SNR (default: 20)", add_decibels,
     TOLERANCE(thresholds[TEST_SNR])},
    {"--postprocess", "[NAME:]top-K...",
     "compare the indices of the K greatest; may end in ,axis=N", add_top, OPTION(tolerances)},
    {"--validate", NULL, "fail on any NaN or infinity", set_true, TOLERANCE(validate)},
    {"--fail-fast", NULL, "stop at the first pair that fails", set_true, OPTION(fail_fast)},
    {"--no-shape-check", NULL, "transpose B to the shape of A, or else reshape it", set_true,
     OPTION(allow_transpose)},
    {"--allow-reshape", NULL, "reshape B to the shape of A", set_true, OPTION(allow_reshape)},
    {"--map", "FILE", "pair by its lines of NAME_IN_A -> NAME_IN_B; * matches any text", set_string,
     FIELD(compare.map)},
    {"--max-tensor", "A", "the candidate, in place of the operand", set_string, FIELD(operands[0])},
    {"--torch-tensor", "B", "the reference, in place of the operand", set_string,
     FIELD(operands[1])},
    {0},
};

static bool asks_for_quantile(const Tolerances *asked)
{
    EACH (name, asked->statistic.names)
        if (per_name_get(&asked->statistic, *name, 0) == STAT_QUANTILE)
            return true;
    return false;
}

void warn_of_idle_flags(Invocation *call)
{
    static const char *const THRESHOLDS[TEST_COUNT] = {
        "--rtol, --atol or --check-error-stat", "--index-tolerance", "--l2-threshold",
        "--cosine-similarity-threshold",        "--psnr-threshold",  "--snr-threshold"};
    const Tolerances *asked = &call->compare.options.tolerances;
    bool has_bound =
        asked->rtol.names.count || asked->atol.names.count || asked->statistic.names.count;
    bool is_simple = asked->tests[TEST_SIMPLE] || !memchr(asked->tests, true, sizeof asked->tests);
    for (Test test = 0; test < TEST_COUNT; test++)
        if (test == TEST_SIMPLE ? has_bound && !is_simple
                                : asked->thresholds[test].names.count && !asked->tests[test])
            warn(&call->warnings, "%s has no effect without --compare %s", THRESHOLDS[test],
                 test_name(test));
    if (asked->quantile.names.count && !asks_for_quantile(asked))
        warn(&call->warnings, "--error-quantile has no effect without --check-error-stat quantile");
}

bool load_name_map(Invocation *call)
{
    const char *path = call->compare.map;
    if (path && call->output && paths_are_one_file(path, call->output))
        return FAIL(&call->error, "%s: this is the map being read; choose another name for -o",
                    path);
    return !path || name_map_load(&call->arena, path, &call->compare.options.names, &call->error);
}
