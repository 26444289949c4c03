// Another form of an activation, or another activation.
#include "judge/explain/hypothesis.h"

#define GELU_CUBIC 0.044715

static Tensor *times(Eval *e, Tensor *x, double factor)
{
    return t_mul(e, x, t_scalar(e, factor));
}

static bool says_swapped(Guess *guess, Gate found, Gate declared)
{
    static const char *const NAMES[] = {
        "GELU by erf", "GELU by tanh", "GELU by sigmoid", "SiLU", "ReLU", "hard swish", "Mish"};
    return found != declared && guess_says(guess, "This is %s, where the graph asks for %s.",
                                           NAMES[found], NAMES[declared]);
}

static bool another_activation(Eval *e, LoweringCall *invoked, Guess *guess)
{
    Gate found = (Gate)guess_choice(guess, GATE_COUNT);
    if (!t_is_float(OPERAND(0)) || !says_swapped(guess, found, *(Gate *)invoked->parameters))
        return false;
    OPERAND(1) = math_gate(e, found, OPERAND(0));
    return true;
}

static bool no_activation(Eval *e, LoweringCall *invoked, Guess *guess)
{
    (void)e;
    OPERAND(1) = OPERAND(0);
    return guess_says(guess, "The activation is left out: this is its input.");
}

// GELU is x·(1 + g)/2 in every form. This is g.
static Tensor *gelu_gate(Eval *e, Gate form, Tensor *x)
{
    if (form == GATE_GELU)
        return t_apply(e, FN_ERF, times(e, x, M_SQRT1_2));
    if (form == GATE_GELU_BY_SIGMOID)
        return t_apply(e, FN_TANH, times(e, x, GELU_SIGMOID_SLOPE / 2));
    Tensor *cubic = t_add(e, x, times(e, t_mul(e, t_mul(e, x, x), x), GELU_CUBIC));
    return t_apply(e, FN_TANH, times(e, cubic, sqrt(M_2_PI)));
}

// The x whose cubic that is, by the hyperbolic form of its one real root.
static Tensor *before_cubic(Eval *e, Tensor *cubic)
{
    double radius = 2 / sqrt(3 * GELU_CUBIC);
    Tensor *angle = t_apply(e, FN_ASINH, times(e, cubic, 3 / (radius * sqrt(M_2_PI))));
    return times(e, t_apply(e, FN_SINH, times(e, angle, 1.0 / 3)), radius);
}

// For a GELU that the graph spells out, and an engine fuses.
static bool another_gate(Eval *e, LoweringCall *invoked, Guess *guess)
{
    Function function = *(Function *)invoked->parameters;
    Gate found = (Gate)guess_choice(guess, GATE_GELU_BY_SIGMOID + 1);
    if ((function != FN_ERF && function != FN_TANH) ||
        !says_swapped(guess, found, function == FN_ERF ? GATE_GELU : GATE_GELU_BY_TANH))
        return false;
    OPERAND(1) = gelu_gate(
        e, found, function == FN_ERF ? times(e, OPERAND(0), M_SQRT2) : before_cubic(e, OPERAND(0)));
    return true;
}

static bool hard_sigmoid(Eval *e, LoweringCall *invoked, Guess *guess)
{
    int width = 5 + guess_choice(guess, 2);
    if (*(Function *)invoked->parameters != FN_SIGMOID)
        return false;
    OPERAND(1) = math_hard_sigmoid(e, OPERAND(0), 1.0 / width, 0.5);
    return guess_says(
        guess, "This has the hard sigmoid x/%d + 0.5, where the graph asks for the smooth one.",
        width);
}

static bool relu_drops_nan(Eval *e, LoweringCall *invoked, Guess *guess)
{
    if (*(Gate *)invoked->parameters != GATE_RELU || !t_is_float(OPERAND(0)))
        return false;
    OPERAND(1) = math_thresholded_relu(e, OPERAND(0), 0);
    return guess_says(guess, "This ReLU turns NaN into 0, and so hides whatever made it.");
}

#define MATCH_THE_FORM "Turn off the engine's approximation, or export with the form that it uses."

const Hypothesis APPROXIMATIONS[] = {
    {CAUSE_APPROXIMATION, LOWERING_ACTIVATION, relu_drops_nan, "Look for the first NaN upstream."},
    {CAUSE_APPROXIMATION, LOWERING_ACTIVATION, no_activation,
     "Check the fusion that was to apply it."},
    {CAUSE_APPROXIMATION, LOWERING_ACTIVATION, another_activation, MATCH_THE_FORM},
    {CAUSE_APPROXIMATION, LOWERING_FUNCTION, another_gate, MATCH_THE_FORM},
    {CAUSE_APPROXIMATION, LOWERING_FUNCTION, hard_sigmoid, MATCH_THE_FORM},
    {0},
};
