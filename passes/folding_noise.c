// The noise is kept as a deviation for each element, since that of sin(p·q), or of a rotary table,
// differs by orders of magnitude from one to the next.
#include "passes/folding_noise.h"

#include "runtime/tensor/noise.h"

// Roundings are bounded, so this many times the usual variance still leaves a margin of 2.
#define MOST_THAT_GOES_UNSAID 4.0

void folding_frame_open(Frame *frame, Model *model, const Backend *backend)
{
    Rules rules = {.mode = MODE_BUDGET, .terms = 1U << TERM_OWN_CONSTANTS};
    frame_open(frame, model, backend_host(backend), rules);
}

void folding_note_noise(Frame *frame, const Value *computed, Arena *arena, Data *folded)
{
    const Held *held = frame->held[computed->id];
    if (!held || held->kind != HOLDS_TENSOR || !held_has_noise(held) ||
        !dtype_is_float(held->traits.dtype) ||
        !shapes_equal(&held->value.view.shape, &folded->view.shape))
        return;
    Eval e = frame_eval(frame);
    Record *r = &e.record;
    Tensor *x = held_tensor(&e, held);
    // The engine has this noise, and the weight is off by what its own folding made of it.
    Expr *off = MAP(r, FN_SUB, t_data(&e, &folded->view)->value, x->value);
    Expr *variance = noise_add(&e, x->noise, MAP(r, FN_SCALE_NOISE, off, expr_float(r, 1)));
    Expr *unsaid = MAP(r, FN_MUL, noise_of_folding(&e, x), expr_float(r, MOST_THAT_GOES_UNSAID));
    Expr *beyond = expr_reduce(r, FN_INT_ADD, MAP(r, FN_LESS, unsaid, variance), ~0U);
    View deviations;
    if (record_compute(r, &beyond, 1) && record_element(r, beyond, 0) > 0 &&
        t_fetch(&e, t_exact(&e, MAP(r, FN_SQRT, variance), DTYPE_F64), &deviations))
        folded->noise = data_copy(arena, &deviations, DTYPE_BF16);
    record_free(r);
}

static bool is_held(void *frame, const Value *value)
{
    return ((const Frame *)frame)->held[value->id] != NULL;
}

void folding_trace_noise(Frame *frame, Tracer *tracer, const Value *result, Arena *arena,
                         Data *folded)
{
    Arena scratch = {0};
    Nodes nodes = tracer_find(tracer, &scratch, result, is_held, frame).nodes;
    bool is_computed = true;
    EACH (node, nodes)
        is_computed = is_computed && frame_execute(frame, *node, &(Error){0}) == OUTCOME_DONE;
    if (is_computed)
        folding_note_noise(frame, result, arena, folded);
    frame_drop_nodes(frame, &nodes);
    arena_free(&scratch);
}
