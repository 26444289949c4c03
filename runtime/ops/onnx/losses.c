// ONNX: losses.
#include "runtime/ops/math/losses.h"

#include "runtime/ops/call.h"
#include "runtime/ops/math/reductions.h"

// The variant says whether its scores have yet to pass through a softmax.
static Tensor *label_loss(Eval *e, Call *c)
{
    Tensor *log_p = call_tensor(c, "scores");
    if (c->op->variant) {
        log_p = math_log_softmax(e, log_p, 1U << math_class_axis(log_p));
        call_set_result(c, 1, log_p);
        log_p = t_may_round(e, log_p);
    }
    ClassLoss spec = {(Reducing)call_choice(c, "reduction", "none mean sum"),
                      call_optional(c, "weights"), call_optional(c, "ignore_index")};
    return math_label_loss(e, log_p, call_tensor(c, "labels"), spec).loss;
}

const Operator ONNX_LOSSES[] = {
    {"NegativeLogLikelihoodLoss", label_loss},
    {"SoftmaxCrossEntropyLoss", label_loss, true},
    {0},
};
