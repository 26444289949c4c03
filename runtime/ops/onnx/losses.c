// ONNX: losses.
#include "runtime/ops/math/losses.h"

#include "runtime/ops/call.h"
#include "runtime/ops/math/reductions.h"

static Tensor *label_loss(Eval *e, Call *c, Tensor *log_p)
{
    ClassLoss spec = {(Reducing)call_choice(c, "reduction", "none mean sum"),
                      call_optional(c, "weights"), call_optional(c, "ignore_index")};
    return math_label_loss(e, log_p, call_tensor(c, "labels"), spec).loss;
}

static Tensor *negative_log_likelihood(Eval *e, Call *c)
{
    return label_loss(e, c, call_tensor(c, "scores"));
}

static Tensor *cross_entropy(Eval *e, Call *c)
{
    Tensor *scores = call_tensor(c, "scores");
    Tensor *log_p = math_log_softmax(e, scores, 1U << math_class_axis(scores));
    call_set_result(c, 1, log_p);
    return label_loss(e, c, t_may_round(e, log_p));
}

const Operator ONNX_LOSSES[] = {
    {"NegativeLogLikelihoodLoss", negative_log_likelihood},
    {"SoftmaxCrossEntropyLoss", cross_entropy},
    {0},
};
