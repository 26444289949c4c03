// The tensors that `quant` measures, each with the axes along which its blocks run.
#pragma once

#include "ir/graph.h"
#include "ir/tensorio/tensor_set.h"
#include "runtime/kernels/backend.h"
#include "runtime/quant/quantise.h"

typedef enum SubjectKind { SUBJECT_TENSOR, SUBJECT_WEIGHT, SUBJECT_ACTIVATION } SubjectKind;

// It borrows from the model or the set that has the tensor.
typedef struct Subject {
    const char *name, *label;
    const Data *data;
    SubjectKind kind;
    bool is_factor; // a matmul or a convolution reads it, and `axes` are those that it sums over
    BlockAxes axes;
    const char *module; // of that product, or NULL
} Subject;

typedef VEC(Subject) Subjects;

typedef struct ModelSurvey {
    Arena *arena;
    Model *model;
    struct Reading *readings; // by value id
} ModelSurvey;

// Finds what the products read. It infers the types that the model lacks.
ModelSurvey survey_model(Arena *arena, Model *model, const Backend *backend);
// Every weight but the scalars.
void survey_add_weights(const ModelSurvey *survey, Subjects *subjects);
// Each input and result of the main graph that `capture` has, in a shape that fits.
void survey_add_activations(const ModelSurvey *survey, const TensorSet *capture,
                            Subjects *subjects);
