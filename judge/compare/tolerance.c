// A setting is looked up by the tensor's name, and then by the empty name, which stands for all.
// Failing both, it has the default of the tool that is being followed, for the narrower of the two
// dtypes.
#include "judge/compare/tolerance.h"

static const double DEFAULT_THRESHOLDS[TEST_COUNT] = {
    [TEST_L2] = 1e-5, [TEST_COSINE] = 0.997, [TEST_PSNR] = 30, [TEST_SNR] = 20};

const char *statistic_name(Statistic statistic)
{
    static const char *const NAMES[] = {"elemwise", "max", "mean", "median", "quantile"};
    return NAMES[statistic];
}

const char *test_name(Test test)
{
    static const char *const NAMES[] = {"simple", "indices", "l2", "cosine_similarity",
                                        "psnr",   "snr"};
    return NAMES[test];
}

void per_name_set(Arena *arena, PerName *setting, const char *name, double value)
{
    if (!map_put(arena, &setting->values, name, arena_copy(arena, &value, sizeof value)))
        PUSH(arena, setting->names, name);
}

double per_name_get(const PerName *setting, const char *name, double otherwise)
{
    const double *value = map_get(&setting->values, name);
    value = value ? value : map_get(&setting->values, "");
    return value ? *value : otherwise;
}

static bool is_given(const PerName *setting, const char *name)
{
    return !isnan(per_name_get(setting, name, NAN));
}

bool tolerances_cover(const Tolerances *tolerances, const char *name)
{
    return is_given(&tolerances->rtol, name) || is_given(&tolerances->atol, name) ||
           is_given(&tolerances->statistic, name);
}

const char *tolerances_stray_name(const Tolerances *tolerances, const Map *known)
{
    const PerName *settings[] = {&tolerances->rtol, &tolerances->atol, &tolerances->statistic,
                                 &tolerances->quantile, &tolerances->top_k};
    size_t count = COUNT_OF(settings);
    for (size_t i = 0; i < count + TEST_COUNT; i++)
        EACH (name, (i < count ? settings[i] : &tolerances->thresholds[i - count])->names)
            if (**name && !map_get(known, *name))
                return *name;
    return NULL;
}

// Ours are those of torch.testing.
static Bound default_bound(Like like, DType dtype)
{
    if (like != LIKE_IRLENS)
        return like == LIKE_POLYGRAPHY ? (Bound){1e-5, 1e-5} : (Bound){0};
    switch (dtype) {
    case DTYPE_F64: return (Bound){1e-7, 1e-7};
    case DTYPE_F32: return (Bound){1.3e-6, 1e-5};
    case DTYPE_F16: return (Bound){1e-3, 1e-5};
    case DTYPE_BF16: return (Bound){1.6e-2, 1e-5};
    default: return (Bound){0};
    }
}

Criteria tolerances_rule(const Tolerances *tolerances, const char *name, DType a, DType b)
{
    Bound usual = default_bound(tolerances->like, dtype_narrower(a, b));
    Criteria rule = {
        .like = tolerances->like,
        .bound = {per_name_get(&tolerances->rtol, name, usual.rtol),
                  per_name_get(&tolerances->atol, name, usual.atol)},
        .statistic = (Statistic)per_name_get(&tolerances->statistic, name, STAT_ELEMWISE),
        .quantile = per_name_get(&tolerances->quantile, name, 0.99),
        .infinities_equal = tolerances->infinities_equal,
        .validate = tolerances->validate,
    };
    bool any_chosen = false;
    for (Test test = 0; test < TEST_COUNT; test++) {
        rule.tests[test] = tolerances->tests[test];
        rule.thresholds[test] =
            per_name_get(&tolerances->thresholds[test], name, DEFAULT_THRESHOLDS[test]);
        any_chosen |= rule.tests[test];
    }
    if (!any_chosen)
        rule.tests[TEST_SIMPLE] = rule.like != LIKE_MAX || tolerances_cover(tolerances, name);
    return rule;
}
