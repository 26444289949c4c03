// A recurrent layer's walk along its sequence.
//
// Noise passes from step to step as if its elements were independent. But feedback lines errors
// up, and can amplify them far more than that. So a thorough budget also follows a few shadows of
// the state, each disturbed at every step by that step's noise, and adds how far they stray.
#include "runtime/ops/math/recurrent.h"

#include "runtime/ops/math/math.h"
#include "runtime/tensor/noise.h"

enum { MAX_STEPS = 1 << 20, SHADOWS = 8 };

// What passes from one step to the next.
typedef struct Walk {
    Layer layer;
    Tensor *inputs, *lengths;
    CellState state;
    CellState shadows; // [SHADOWS, batch, features], if the budget is thorough
} Walk;

static void require_shape(Eval *e, const Tensor *x, const char *what, Shape shape)
{
    if (x && shapes_conflict(t_shape(x), &shape))
        eval_fail(e, "its %s is %s, and must be %s", what,
                  shape_text(&e->record.arena, e->record.symbols, t_shape(x)),
                  shape_text(&e->record.arena, e->record.symbols, &shape));
}

static Layer checked_layer(Eval *e, const Tensor *x, CellWeights w, CellState state,
                           Recurrence spec)
{
    Symbols *symbols = e->record.symbols;
    Dim gates = (Dim)strlen(spec.gates), size = dim_div(symbols, t_dim(e, w.hidden, 0), gates);
    Dim rows = dim_mul(symbols, size, gates), batch = t_dim(e, x, 1);
    Dim features = w.projection ? t_dim(e, w.projection, 0) : size;
    require_shape(e, x, "input", (Shape){3, {t_dim(e, x, 0), batch, t_dim(e, w.input, 1)}});
    require_shape(e, w.input, "input weight", (Shape){2, {rows, t_dim(e, x, 2)}});
    require_shape(e, w.hidden, "hidden weight", (Shape){2, {rows, features}});
    require_shape(e, w.hidden_bias, "hidden bias", (Shape){1, {rows}});
    require_shape(e, state.hidden, "hidden state", (Shape){2, {batch, features}});
    require_shape(e, state.memory, "cell state", (Shape){2, {batch, size}});
    return (Layer){spec, w, size};
}

// Exact copies of `x`, each moved by a draw of its noise.
static Tensor *disturbed(Eval *e, const Tensor *x, double seed)
{
    if (!x)
        return NULL;
    Record *r = &e->record;
    Shape shape = {3, {SHADOWS, t_dim(e, x, -2), t_dim(e, x, -1)}};
    Expr *noise = t_noise(e, x), *sigma = noise ? MAP(r, FN_SQRT, noise) : expr_float(r, 0);
    return t_exact(e,
                   MAP(r, FN_ADD, x->value, MAP(r, FN_MUL, sigma, noise_jitter(r, &shape, seed))),
                   x->dtype);
}

static Tensor *with_spread(Eval *e, Tensor *x, const Tensor *shadows)
{
    if (!shadows)
        return x;
    Record *r = &e->record;
    Expr *shares =
        noise_through(e, MAP(r, FN_SUB, shadows->value, x->value), expr_float(r, 1.0 / SHADOWS));
    Expr *spread = expr_reshape(r, expr_reduce(r, FN_ADD, shares, 1U << 0), t_shape(x));
    return t_plus_noise(e, x, spread);
}

// `running` may be NULL, and says which sequences have not ended.
static CellState stepped(Eval *e, const Layer *l, Tensor *inputs, Tensor *running, CellState state)
{
    CellState next = math_cell_step(e, l, inputs, state);
    if (!running)
        return next;
    return (CellState){t_where(e, running, next.hidden, state.hidden),
                       next.memory ? t_where(e, running, next.memory, state.memory) : NULL};
}

// Takes step `index`, and gives its output.
static Tensor *advance(Eval *e, Walk *w, Dim index)
{
    Tensor *inputs = math_select(e, w->inputs, 0, index);
    Tensor *running = w->lengths ? t_less(e, t_int(e, index), w->lengths) : NULL;
    w->state = stepped(e, &w->layer, inputs, running, w->state);
    if (w->shadows.hidden) {
        CellState moved = {disturbed(e, w->shadows.hidden, (double)index),
                           disturbed(e, w->shadows.memory, (double)index + 0.5)};
        w->shadows = stepped(e, &w->layer, inputs, running, moved);
    }
    Tensor *output = with_spread(e, w->state.hidden, w->shadows.hidden);
    if (running)
        output = t_where(e, running, output, t_int(e, 0));
    Tensor *results[] = {output, w->state.hidden, w->state.memory, w->shadows.hidden,
                         w->shadows.memory};
    // They are computed together, so that what they share is computed once.
    Expr *roots[2 * COUNT_OF(results)] = {0};
    for (size_t i = 0; i < COUNT_OF(results); i++)
        if (results[i]) {
            roots[2 * i] = results[i]->value;
            roots[2 * i + 1] = results[i]->noise;
        }
    record_compute(&e->record, roots, COUNT_OF(roots));
    return output;
}

// Computes `x`, and gives another record its elements. An error goes along too.
static Tensor *handed_over(Eval *from, Eval *to, Tensor *x)
{
    if (!x)
        return NULL;
    t_settle(from, x);
    if (eval_failed(from))
        return eval_stop(to, from->record.error.kind, "%s", from->record.error.text);
    return t_with(to, x, expr_sharing(&to->record, &x->value->array),
                  x->noise ? expr_sharing(&to->record, &x->noise->array) : NULL);
}

static void hand_over_walk(Eval *from, Eval *to, Walk *w)
{
    CellWeights *weights = &w->layer.weights;
    Tensor **all[] = {
        &weights->hidden,   &weights->hidden_bias, &weights->peepholes, &weights->projection,
        &w->inputs,         &w->lengths,           &w->state.hidden,    &w->state.memory,
        &w->shadows.hidden, &w->shadows.memory};
    for (size_t i = 0; i < COUNT_OF(all); i++)
        *all[i] = handed_over(from, to, *all[i]);
}

// Each step has a record of its own, so that only its output outlasts it.
static Tensor **take_steps(Eval *e, Walk *w, Dim steps)
{
    const Record *r = &e->record;
    const Eval blank = {.record = {r->backend, r->symbols, r->mirrors, .meter = r->meter},
                        .rules = e->rules};
    Eval turns[2] = {blank, blank}, *now = &turns[0];
    Tensor **outputs = NEW_ARRAY(&e->record.arena, Tensor *, (size_t)steps);
    hand_over_walk(e, now, w);
    for (Dim i = 0; i < steps && !eval_failed(now); i++) {
        Dim index = w->layer.spec.reverse ? steps - 1 - i : i;
        outputs[index] = handed_over(now, e, advance(now, w, index));
        Eval *next = &turns[(i + 1) % 2];
        *next = blank;
        hand_over_walk(now, next, w);
        record_free(&now->record);
        now = next;
    }
    hand_over_walk(now, e, w);
    record_free(&now->record);
    return outputs;
}

Tensor *math_recur(Eval *e, Tensor *x, Tensor *lengths, CellWeights weights, CellState *state,
                   Recurrence spec)
{
    Walk w = {checked_layer(e, x, weights, *state, spec), .state = *state};
    Dim steps = t_dim(e, x, 0), batch = t_dim(e, x, 1);
    Shape shape = {3, {steps, batch, t_dim(e, state->hidden, 1)}};
    if (e->rules.mode == MODE_SHAPES || eval_failed(e)) {
        state->hidden = t_unknown(e, x->dtype, t_shape(state->hidden));
        state->memory = state->memory ? t_unknown(e, x->dtype, t_shape(state->memory)) : NULL;
        return t_unknown(e, x->dtype, &shape);
    }
    if (shape_count(&shape) == 0)
        return t_full(e, x->dtype, &shape, 0);
    if (steps > MAX_STEPS)
        return eval_unsupported(e, "a sequence of over %d steps is not supported", MAX_STEPS);

    w.inputs = math_cell_inputs(e, &w.layer, x);
    w.lengths = lengths ? t_reshape(e, lengths, &(Shape){2, {batch, 1}}) : NULL;
    w.shadows = e->rules.thorough ? *state : (CellState){0};
    Tensor **outputs = take_steps(e, &w, steps);
    if (eval_failed(e))
        return x;
    *state = (CellState){with_spread(e, w.state.hidden, w.shadows.hidden),
                         with_spread(e, w.state.memory, w.shadows.memory)};
    return math_stack(e, outputs, (int)steps, 0);
}
