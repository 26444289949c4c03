// The operators that give an FX graph its structure: regions, and the writes that the reader made
// functional.
#include "runtime/interpreter/body.h"
#include "runtime/ops/aten/aten.h"
#include "runtime/ops/aten/flex_attention.h"

// Higher-order operators have their arguments in order, whether or not the file names them.
static const Arg *nth(Call *c, size_t place)
{
    static const Arg NONE = {0};
    if (place < c->node->args.count)
        return &c->node->args.items[place];
    eval_fail(c->e, "it has too few arguments");
    return &NONE;
}

static Helds nth_list(Call *c, size_t place)
{
    return call_helds(c, nth(c, place), 1);
}

// The region is argument `variant`, and those after it are its inputs.
static Tensor *wrap(Eval *e, Call *c)
{
    size_t at = (size_t)c->op->variant;
    const Graph *body = call_region(c, nth(c, at));
    if (eval_failed(e))
        return NULL;
    Helds inputs = call_helds(c, nth(c, at) + 1, c->node->args.count - at - 1);
    return call_set_helds(c, body_results(c, body, inputs));
}

static Tensor *cond(Eval *e, Call *c)
{
    (void)e;
    Held predicate = call_held(c, nth(c, 0));
    return call_set_helds(c, body_choose(c, &predicate, call_region(c, nth(c, 1)),
                                         call_region(c, nth(c, 2)), nth_list(c, 3)));
}

static Tensor *while_loop(Eval *e, Call *c)
{
    const Graph *test = call_region(c, nth(c, 0)), *body = call_region(c, nth(c, 1));
    Helds start = nth_list(c, 2), inputs = helds_joined(e, start, nth_list(c, 3));
    Helds state = {inputs.items, start.count}, goes_on = helds_new(e, 1);
    if (e->rules.mode == MODE_SHAPES)
        body_settle_shapes(c, body, inputs, start, state, start);
    else
        for (Dim turns = 1;
             body_run(c, test, inputs, goes_on) && body_condition(c, goes_on.items[0]) == 1 &&
             body_may_repeat(c, body, turns);
             turns++)
            body_run(c, body, inputs, state);
    return call_set_helds(c, state);
}

// A map is a scan with no state, and `variant` says whether there is one.
static Tensor *scan(Eval *e, Call *c)
{
    size_t has_state = (size_t)c->op->variant;
    Helds scanned = nth_list(c, 1 + has_state);
    Scan spec = {call_region(c, nth(c, 0)),
                 has_state ? nth_list(c, 1) : (Helds){0},
                 nth_list(c, 2 + has_state),
                 {(int)scanned.count, NEW_ARRAY(&e->record.arena, Tensor *, scanned.count)}};
    for (size_t i = 0; i < scanned.count; i++)
        spec.scanned.items[i] =
            scanned.items[i]->kind == HOLDS_COMPLEX
                ? eval_unsupported(e, "scanning a complex tensor is not supported")
                : held_tensor(e, scanned.items[i]);
    return call_set_helds(c, body_scan(c, spec));
}

const Operator FX_REGIONS[] = {
    {"wrap_with_set_grad_enabled", wrap, 1},
    {"wrap_with_autocast", wrap, 4}, // the reader has made its casts into nodes
    {"cond", cond},
    {"while_loop", while_loop},
    {"map_impl", scan, false},
    {"scan", scan, true},
    {"flex_attention", aten_flex_attention, .unspecified = aten_flex_attention_unspecified},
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
                       call_tensor(c, "content"), (Merging){FN_COPY});
}

// A body that branched on a size while it was traced says nothing of the other branch.
static Tensor *only_if(Eval *e, Call *c)
{
    Held condition = call_held(c, call_arg(c, "condition")),
         given = call_held(c, call_arg(c, "self"));
    if (body_condition(c, &condition) == 0)
        return eval_unsupported(e, "the body branches on a size, and was not traced for this one");
    call_set_held(c, 0, &given);
    return NULL;
}

const Operator FX_WRITES[] = {
    {"only_if", only_if},
    {"positions", positions},
    {"put", put},
    {0},
};
