// The flags that say when two tensors agree.
#pragma once

#include "judge/compare/compare.h"

// For the rows of the commands that take them.
#define TOLERANCE_FLAG_NAMES \
    "--rtol --atol --check-error-stat --error-quantile --infinities-compare-equal"
#define COMPARE_FLAG_NAMES                                                                     \
    TOLERANCE_FLAG_NAMES                                                                       \
    " --like --compare --index-tolerance --l2-threshold "                                      \
    "--cosine-similarity-threshold --psnr-threshold --snr-threshold --postprocess --validate " \
    "--fail-fast --no-shape-check --allow-reshape --map --torch-tensor --max-tensor"

typedef struct CompareFlags {
    CompareOptions options;
    const char *map;
} CompareFlags;

struct Invocation;

// Warns of each flag that the other flags leave with no effect.
void warn_of_idle_flags(struct Invocation *call);
// Reads the file that --map names, if it is given.
bool load_name_map(struct Invocation *call);
