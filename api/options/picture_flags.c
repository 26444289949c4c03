// The options of pictures and of logits, and which of them go together.
#include "api/options/flags.h"

#include <stdlib.h>

enum { MAX_TOP_K = 1000 };

static bool set_folder(Invocation *call, void *field, const char *value)
{
    return set_string(call, field, value) &&
           (!path_exists(value) || path_is_folder(value) ||
            FAIL(&call->error, "%s: this is not a folder", value));
}

static bool set_threshold(Invocation *call, void *field, const char *value)
{
    char *end = NULL;
    Threshold *threshold = field;
    *threshold = (Threshold){true, strtod(value, &end)};
    return (end != value && !*end && threshold->value >= 0) ||
           FAIL(&call->error, "'%s' is not a number of 0 or more", value);
}

static bool set_top_k(Invocation *call, void *field, const char *value)
{
    int64_t *k = field;
    return (parse_int(value, k) && *k >= 1 && *k <= MAX_TOP_K) ||
           FAIL(&call->error, "'%s' is not a whole number from 1 to %d", value, MAX_TOP_K);
}

const Flag PICTURE_FLAGS[] = {
    {"--save-heatmaps", "DIR", "save where each pair's errors lie, as PNG", set_folder,
     FIELD(picture.heatmap_folder)},
    {"--show-heatmaps", NULL, "draw that in the terminal", set_true, FIELD(picture.show_heatmaps)},
    {"--save-error-metrics-plot", "DIR", "save each pair's errors against |b|, as PNG", set_folder,
     FIELD(picture.plot_folder)},
    {"--show-error-metrics-plot", NULL, "draw that in the terminal", set_true,
     FIELD(picture.show_plots)},
    {"--logits", NULL, "compare distributions over tokens, step by step", set_true,
     FIELD(picture.logits)},
    {"--kl-div-threshold", "X", "of logits: the greatest KL divergence (default: 1e-3)",
     set_threshold, FIELD(picture.kl)},
    {"--cos-dist-threshold", "X", "of logits: the greatest 1 - cosine (default: 1e-3)",
     set_threshold, FIELD(picture.cosine_distance)},
    {"--top-k", "K", "of logits: the overlap is of the likeliest K tokens (default: 10)", set_top_k,
     FIELD(picture.top_k)},
    {0},
};

static bool wants_pictures(const PictureFlags *flags)
{
    return flags->heatmap_folder || flags->plot_folder || flags->show_heatmaps || flags->show_plots;
}

static bool asks_of_elements(const CompareOptions *options)
{
    const Tolerances *asked = &options->tolerances;
    bool asks = asked->like == LIKE_POLYGRAPHY || asked->rtol.names.count ||
                asked->atol.names.count || asked->statistic.names.count ||
                asked->top_k.names.count || asked->validate || options->allow_reshape ||
                options->allow_transpose || options->fail_fast;
    return asks || memchr(asked->tests, true, sizeof asked->tests);
}

bool check_picture_flags(Invocation *call)
{
    const PictureFlags *flags = &call->picture;
    if (!flags->logits && (flags->kl.is_given || flags->cosine_distance.is_given || flags->top_k))
        return FAIL(&call->error,
                    "--kl-div-threshold, --cos-dist-threshold and --top-k need --logits");
    if (flags->logits && asks_of_elements(&call->compare.options))
        return FAIL(&call->error, "--logits has its own rule: set --kl-div-threshold or "
                                  "--cos-dist-threshold, and no flag of another");
    if (flags->logits && wants_pictures(flags))
        return FAIL(&call->error, "--logits draws no pictures; ask for them without it");
    if ((flags->show_heatmaps || flags->show_plots) && call->format != FORMAT_TEXT)
        return FAIL(&call->error, "pictures are shown only in a text report; use --save-heatmaps "
                                  "or --save-error-metrics-plot");
    return true;
}

LogitsRule logits_rule_of(const PictureFlags *flags)
{
    return (LogitsRule){flags->kl.is_given ? flags->kl.value : LOGITS_THRESHOLD,
                        flags->cosine_distance.is_given ? flags->cosine_distance.value
                                                        : LOGITS_THRESHOLD,
                        flags->top_k ? flags->top_k : LOGITS_TOP_K};
}
