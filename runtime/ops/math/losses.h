// Losses.
#pragma once

#include "runtime/tensor/tensor.h"

// Numbered as PyTorch numbers them.
typedef enum Reducing { REDUCE_NONE, REDUCE_MEAN, REDUCE_SUM } Reducing;

typedef struct ClassLoss {
    Reducing reducing;
    Tensor *weights;  // one for each class, or NULL
    Tensor *ignored;  // the label that costs nothing, or NULL
    double smoothing; // the share of each label that is spread over all classes
} ClassLoss;

typedef struct Weighed {
    Tensor *loss;
    Tensor *weight; // of all the labels together
} Weighed;

// The absolute error, or the squared one.
Tensor *math_regression_loss(Eval *e, Tensor *x, Tensor *wanted, bool squares, Reducing reducing);

// Scores are [classes] or [batch, classes, ...].
int math_class_axis(const Tensor *scores);
// `labels` lacks the axis of the classes.
Weighed math_label_loss(Eval *e, Tensor *log_p, Tensor *labels, ClassLoss spec);
// `wanted` has a probability for each of `log_p`.
Tensor *math_distribution_loss(Eval *e, Tensor *log_p, Tensor *wanted, ClassLoss spec);
