// The pass runner. It verifies the model after every pass, and tells an observer.
#pragma once

#include "passes/pass.h"

// Ends with NULL.
extern const Pass *const ALL_PASSES[];
// As --passes would spell it.
extern const char DEFAULT_PIPELINE[];

typedef struct Stage {
    const Pass *pass;
    PassOptions options;
} Stage;

typedef VEC(Stage) Pipeline;

// What one pass did. It lasts only for the observer's call.
typedef struct PassReport {
    size_t number; // from 1
    const Pass *pass;
    size_t nodes_before, nodes_after;
    const char *const *changed;
    size_t changed_count;
} PassReport;

typedef struct PassObserver {
    void (*after_pass)(void *context, Model *model, const PassReport *report);
    void *context;
} PassObserver;

// Reads "a,b{key=value,key=value}". NULL gives the default pipeline.
bool pipeline_parse(Arena *arena, const char *text, Pipeline *pipeline, Error *error);
// Stops at a pass that leaves the model invalid.
bool pipeline_run(const Pipeline *pipeline, Model *model, const Backend *backend,
                  PassObserver observer, const Warnings *warnings, Error *error);

// "{key=default,...}", or nothing for a pass that has no options.
void pass_describe_options(Text *out, const Pass *pass);
// "folded 12: a, b, ...", or "no change".
void pass_report_describe(Text *out, const PassReport *report, size_t most_names);
