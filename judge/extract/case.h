// A case: the span of one captured value as a model of its own, with the tensors that it needs to
// be judged as it was in the whole. docs/guides/port.md describes it.
#pragma once

#include "judge/check/check.h"

// It shares memory with the model and the capture that it came from, so free it before them.
typedef struct Case {
    Model *model;      // its one output is the value
    TensorSet capture; // the inputs and the actual output, with the metadata that judging reads
    TensorSet results; // the inputs in their declared dtypes, and the expected output
} Case;

// The part of an axis that is kept.
typedef struct Window {
    int64_t start, length;
} Window;

// case.c
// `j` is in `report`, which is that of `capture` at `precision`. The caller frees `c` whatever the
// result.
bool case_extract(Case *c, const Model *model, const TensorSet *capture, const CheckReport *report,
                  const Judgement *j, Precision precision, const Backend *backend, Error *error);
// With a model of its own, the same metadata, and no tensors yet.
Case case_like(const Case *c);
// Gives the inputs and weights the shapes of their tensors, and works out all others from those.
// False if a node cannot take its operands.
bool case_infer_shapes(Case *c, const Backend *backend);
bool case_compute_expected(Case *c, const Backend *backend, Error *error);
void case_free(Case *c);
// Drops the nodes that `value` is not computed from, and makes it the only output.
void model_keep_sources(Model *model, Value *value);
// Of the judgements of that name, the first finding, or else the last. NULL if there is none.
const Judgement *report_judgement_of(const CheckReport *report, const char *name);
// Whether they have one verdict and one class of cause. `b` may be NULL.
bool judgements_agree(const Judgement *a, const Judgement *b);

static inline Value *case_value(const Case *c)
{
    return c->model->graph->outputs.items[0];
}

static inline Data *case_actual(const Case *c)
{
    return tensor_set_find(&c->capture, case_value(c)->name);
}

static inline Data *case_expected(const Case *c)
{
    return tensor_set_find(&c->results, case_value(c)->name);
}

// minimize.c
// Cuts the case down along each axis that allows it, while it is still judged as `j` was. Fills
// `kept` with a window for each axis of the output, and returns whether any is less than whole.
bool case_minimize(Case *c, const Judgement *j, CheckOptions options, const Backend *backend,
                   Window *kept);
