// The pass runner. It verifies the model after every pass, and tells an observer.
#pragma once

#include "passes/pass.h"

// Ends with NULL.
extern const Pass *const ALL_PASSES[];

typedef struct Stage {
    const Pass *pass;
    PassOption options[MAX_PASS_OPTIONS];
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

// Reads "a,b{key=value,key=value}". NULL gives every pass once.
bool pipeline_parse(Arena *arena, const char *text, Pipeline *pipeline, Error *error);
// Stops at a pass that leaves the model invalid.
bool pipeline_run(const Pipeline *pipeline, Model *model, const Backend *backend,
                  PassObserver observer, const Warnings *warnings, Error *error);

// "folded 12: a, b, ...", or "no change".
void pass_report_describe(Text *out, const PassReport *report, size_t most_names);
