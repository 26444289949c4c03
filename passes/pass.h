// What a pass is. A new one is a file in transform/ and a row in PASSES. It only rewrites the
// model and says what it changed: the pipeline verifies and dumps.
#pragma once

#include "ir/graph.h"
#include "runtime/kernels/backend.h"

typedef struct PassOption {
    const char *key;
    int64_t value;
    const char *text; // NULL for an option that is a count
} PassOption;

typedef VEC(PassOption) PassOptions;

typedef struct PassRun {
    Model *model;
    const Backend *backend;
    const Warnings *warnings;
    const PassOption *options; // in the order that the pass declares them, or the user gave them
    size_t option_count;
    Error *error;              // stops the pipeline
    Arena scratch;             // lasts until the pass has been reported
    VEC(const char *) changed; // a label, or the operator of a node that has no result
} PassRun;

enum { MAX_PASS_OPTIONS = 4 };

typedef struct Pass {
    const char *name;
    const char *summary;
    const char *verb; // for what it did to each thing that it changed
    void (*run)(PassRun *run);
    PassOption options[MAX_PASS_OPTIONS]; // with their defaults
    const char *free_options;             // their form, for a pass that takes text under any key
} Pass;

#define PASSES(X)             \
    X(INLINE_PASS)            \
    X(INFER_SHAPES_PASS)      \
    X(SIMPLIFY_PASS)          \
    X(FOLD_CONSTANTS_PASS)    \
    X(CSE_PASS)               \
    X(FUSE_CONV_BN_PASS)      \
    X(FUSE_NORM_PASS)         \
    X(FUSE_GELU_PASS)         \
    X(FUSE_ATTENTION_PASS)    \
    X(FUSE_LINEAR_PASS)       \
    X(DCE_PASS)               \
    X(DECOMPOSE_PASS)         \
    X(CONVERT_PRECISION_PASS) \
    X(FAKE_QUANT_PASS)        \
    X(SET_SHAPES_PASS)        \
    X(EXEC_PASS)

#define X(pass) extern const Pass pass;
PASSES(X)
#undef X

static inline void pass_changed(PassRun *run, const char *label)
{
    PUSH(&run->scratch, run->changed, label);
}

static inline void pass_changed_node(PassRun *run, const Node *node)
{
    pass_changed(run, node_result(node) ? node_result(node)->label : node->op);
}
