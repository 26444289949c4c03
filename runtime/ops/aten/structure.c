// The operators that give an FX graph its structure: regions, and the writes that the reader made
// functional.
#include "runtime/ops/aten/aten.h"

typedef struct RegionRun {
    Frame *frame;
    const Graph *region;
} RegionRun;

static void drop_region_values(void *context)
{
    const RegionRun *run = context;
    EACH (input, run->region->inputs)
        frame_drop(run->frame, *input);
    EACH (node, run->region->nodes)
        EACH (output, (*node)->outputs)
            if (*output)
                frame_drop(run->frame, *output);
}

static void pass_operand(Eval *e, Frame *frame, const Arg *operand, const Value *input)
{
    if (operand->kind != ARG_VALUE)
        eval_unsupported(e, "a literal passed to a region is not supported");
    else if (frame->held[operand->value->id])
        frame_share(frame, input, frame->held[operand->value->id]);
    else if (operand->value->data && operand->value->data->view.base)
        frame_bind(frame, input, &operand->value->data->view, operand->value->type.dtype)
            ->traits.constant = true;
    else // in MODE_SHAPES the input's own type serves; otherwise this says what is missing
        frame_tensor(frame, e, operand->value);
}

// The region is argument `variant`, and those after it are its inputs.
static Tensor *run_region(Eval *e, Call *c)
{
    size_t at = (size_t)c->op->variant;
    const Args *args = &c->node->args;
    const Graph *region =
        at < args->count && args->items[at].kind == ARG_REGION ? args->items[at].region : NULL;
    if (!region || region->inputs.count != args->count - at - 1)
        return eval_fail(e, "its operands are not a region and that region's inputs");
    arena_defer(&e->record.arena, drop_region_values,
                arena_copy(&e->record.arena, &(RegionRun){c->frame, region}, sizeof(RegionRun)));
    for (size_t i = 0; i < region->inputs.count; i++)
        pass_operand(e, c->frame, &args->items[at + 1 + i], region->inputs.items[i]);

    const Node **last_uses = graph_last_uses(&e->record.arena, c->frame->model, region);
    EACH (node, region->nodes) {
        Error error = {0};
        Outcome outcome = eval_failed(e) || !node_result(*node)
                              ? OUTCOME_DONE
                              : frame_execute(c->frame, *node, &error);
        if (outcome != OUTCOME_DONE)
            return (outcome == OUTCOME_INVALID ? eval_fail : eval_unsupported)(
                e, "%s: %s", node_text(&e->record.arena, *node), error.text);
        frame_drop_finished(c->frame, *node, last_uses);
    }
    Tensors results = {(int)region->outputs.count,
                       NEW_ARRAY(&e->record.arena, Tensor *, region->outputs.count)};
    for (int i = 0; i < results.count; i++)
        results.items[i] = frame_tensor(c->frame, e, region->outputs.items[i]);
    return call_set_results(c, results);
}

const Operator FX_REGIONS[] = {
    {"wrap_with_set_grad_enabled", "*", run_region, .variant = 1},
    {"wrap_with_autocast", "*", run_region,
     .variant = 4}, // the reader has made its casts into nodes
    {0},
};

static Tensor *positions(Eval *e, Call *c)
{
    return t_iota(e, t_shape(call_tensor(c, "base")));
}

static Tensor *put(Eval *e, Call *c)
{
    Tensor *base = call_tensor(c, "base");
    return math_put_at(e, base, t_rank(base), call_tensor(c, "positions"),
                       call_tensor(c, "content"), FN_COPY);
}

const Operator FX_WRITES[] = {
    {"positions", "base", positions},
    {"put", "base positions content", put, ROLE_MOVES},
    {0},
};
