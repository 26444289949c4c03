// The flags that ask for pictures, or for a comparison of logits.
#pragma once

#include "judge/compare/logits.h"

// For the row of `compare`.
#define PICTURE_FLAG_NAMES                                                                 \
    "--save-heatmaps --show-heatmaps --save-error-metrics-plot --show-error-metrics-plot " \
    "--logits "                                                                            \
    "--kl-div-threshold --cos-dist-threshold --top-k"

typedef struct Threshold {
    bool is_given;
    double value;
} Threshold;

typedef struct PictureFlags {
    const char *heatmap_folder, *plot_folder;
    bool show_heatmaps, show_plots;

    bool logits;
    Threshold kl, cosine_distance;
    int64_t top_k; // 0 if it was not given
} PictureFlags;

struct Invocation;

// Refuses those that cannot go together, or with the format.
bool check_picture_flags(struct Invocation *call);
LogitsRule logits_rule_of(const PictureFlags *flags);
