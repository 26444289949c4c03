// Lowers a node: finds its operator, holds its arguments against the schema, and reads them for the
// adapter. A reader that fails leaves its error in the Eval and returns something harmless.
#include "runtime/ops/call.h"

#include "ir/walk.h"
#include "runtime/interpreter/body.h"
#include "runtime/ops/aten/complex.h"
#include "runtime/ops/math/creation.h"

#include <assert.h>
#include <limits.h>

// A node with an argument that the schema lacks is refused, and not computed without it.
static void check_arguments(Call *c)
{
    const Schema *schema = schema_of(c->node->op);
    assert(schema);
    int limit = schema_places(schema);
    EACH (arg, c->node->args) {
        if (!arg->name && arg - c->node->args.items >= limit)
            eval_fail(c->e, "it has more operands than the %d that it takes", limit);
        else if (arg->name && !op_has_parameter(c->node->op, arg->name))
            eval_unsupported(c->e, "its argument '%s' is not supported", arg->name);
    }
}

// Only the graph knows which kernel it was made for, so the type that it declares comes first.
// Failing that, a result has the type that the adapter gave it, or is empty.
static void leave_undefined(Call *c, size_t index)
{
    const Tensor *given = c->results[index];
    Type type = given ? (Type){given->dtype, *t_shape(given)} : (Type){DTYPE_I64, {1, {0}}};
    const Type *declared = &c->node->outputs.items[index]->type;
    if (dtype_is_real(declared->dtype))
        type.dtype = declared->dtype;
    if (declared->shape.rank != RANK_UNKNOWN &&
        (shape_is_static(&declared->shape) || c->e->rules.mode == MODE_SHAPES))
        type.shape = declared->shape;
    c->results[index] = math_undefined(c->e, type.dtype, &type.shape);
}

static bool is_read(const Model *model, const Value *value)
{
    EACH_GRAPH (graph, model)
        EACH_GRAPH_USE (use, graph)
            if (*use == value)
                return true;
    return false;
}

// Exporters name optional results that nothing reads. If the adapter has no formula for one, it is
// left empty, and the others are still computed.
static void leave_out_if_unread(Call *c, size_t index)
{
    if (!c->results[index] && !c->helds[index] &&
        !is_read(c->frame->model, c->node->outputs.items[index]))
        call_set_held(c, index, &(Held){.kind = HOLDS_NOTHING});
}

void call_lower(Call *c)
{
    Eval *e = c->e;
    const char *name = c->node->op;
    c->op = operators_find(&c->frame->operators, name);
    c->opset = model_opset(c->frame->model, "onnx");
    if (!c->op && map_get(&c->frame->functions, name)) {
        c->op = &FUNCTION_CALL;
        c->op->lower(e, c);
        return;
    }
    if (!c->op) {
        eval_unsupported(e, "%s is not supported", name);
        return;
    }
    if (starts_with(name, "onnx.") && (c->opset < 1 || c->opset > NEWEST_ONNX_OPSET))
        eval_unsupported(e, "ONNX opset %lld is not supported; the newest is %d",
                         (long long)c->opset, NEWEST_ONNX_OPSET);
    check_arguments(c);
    if (!eval_failed(e) && complex_lower(c))
        return;
    Tensor *result = eval_failed(e) ? NULL : c->op->lower(e, c);
    if (result && call_is_aten(c) && op_writes_in_place(name))
        result = t_cast(e, t_finish(e, result), call_tensor(c, "self")->dtype);
    if (result && c->frame->depth == 0)
        eval_invoke(e, (LoweringCall){LOWERING_NODE, c, {&result}});
    if (result)
        call_set_result(c, 0, result);
    for (size_t i = 1; i < c->node->outputs.count && !eval_failed(e); i++)
        if (call_wants(c, i) && call_leaves_unspecified(c, i))
            leave_undefined(c, i);
        else if (call_wants(c, i))
            leave_out_if_unread(c, i);
}

// What an attribute of a function's body stands for. NULL if the call and the default leave it out.
static const Arg *resolved(const Caller *caller, const Arg *arg)
{
    if (!arg || arg->kind != ARG_PARAMETER || !caller)
        return arg;
    const Arg *given = resolved(caller->outer, node_arg(caller->node, arg->string.chars));
    EACH (parameter, caller->function->parameters)
        if ((!given || given->kind == ARG_NONE) && same(parameter->name, arg->string.chars))
            return parameter;
    return given;
}

static bool is_left_out(const Call *c, const Arg *arg)
{
    const Held *held =
        arg && arg->kind == ARG_VALUE && c->frame ? c->frame->held[arg->value->id] : NULL;
    return !arg || arg->kind == ARG_NONE || (held && held->kind == HOLDS_NOTHING);
}

const Arg *call_arg(const Call *c, const char *name)
{
    const Arg *arg = resolved(c->frame ? c->frame->caller : NULL,
                              node_given(c->node, op_spelling(c->node->op, name)));
    return is_left_out(c, arg) ? NULL : arg;
}

static const Arg *given_or_default(const Call *c, const char *name)
{
    const Arg *arg = call_arg(c, name);
    return arg ? arg : op_default(c->node->op, name, c->opset);
}

static const Arg *required(Call *c, const char *name)
{
    static const Arg ZERO = {.kind = ARG_INT};
    const Arg *arg = given_or_default(c, name);
    if (!arg)
        eval_fail(c->e, "it lacks its '%s'", op_spelling(c->node->op, name));
    return arg ? arg : &ZERO;
}

static Tensor *as_tensor(Call *c, const Arg *arg, const char *name)
{
    Eval *e = c->e;
    name = op_spelling(c->node->op, name);
    if (c->part && arg->kind != ARG_NONE)
        return complex_part(c, arg);
    switch (arg->kind) {
    case ARG_NONE: return NULL;
    case ARG_VALUE: return frame_tensor(c->frame, e, arg->value);
    case ARG_FLOAT: return t_scalar(e, arg->real);
    case ARG_INT: return t_int(e, arg->integer);
    case ARG_BOOL: {
        Tensor *truth = t_int(e, arg->integer);
        truth->dtype = DTYPE_BOOL;
        return truth;
    }
    case ARG_DATA:
        if (!arg->data->view.base && e->rules.mode != MODE_SHAPES)
            return eval_undetermined(e, "its '%s' is absent: %s", name, arg->data->absence);
        return t_data(e, &arg->data->view);
    default: return eval_unsupported(e, "its '%s' is neither a tensor nor a number", name);
    }
}

Held call_held(Call *c, const Arg *arg)
{
    if (!arg || arg->kind == ARG_NONE)
        return (Held){.kind = HOLDS_NOTHING};
    return arg->kind == ARG_VALUE ? frame_held(c->frame, c->e, arg->value)
                                  : held_computed(c->e, as_tensor(c, arg, "operand"));
}

Tensor *call_optional(Call *c, const char *name)
{
    const Arg *arg = call_arg(c, name);
    return arg ? as_tensor(c, arg, name) : NULL;
}

Tensor *call_tensor(Call *c, const char *name)
{
    return as_tensor(c, required(c, name), name);
}

Tensors call_tensors(Call *c, const char *name)
{
    const Arg *list = name ? call_arg(c, name) : NULL, *items = list ? list : c->node->args.items;
    size_t count = list != NULL;
    if (list && list->kind == ARG_LIST) {
        items = list->list.items;
        count = list->list.count;
    }
    while (!name && count < c->node->args.count && !items[count].name)
        count++;
    Tensors tensors = {(int)count, NEW_ARRAY(&c->e->record.arena, Tensor *, count)};
    for (size_t i = 0; i < count; i++) {
        tensors.items[i] = as_tensor(c, &items[i], name ? name : "operand");
        if (!tensors.items[i] && !same(name, "indices")) // only an index can be none
            tensors.items[i] = eval_fail(c->e, "one of its operands is left out");
    }
    return tensors;
}

static Dim as_int(Call *c, const Arg *arg, const char *name)
{
    if (arg->kind == ARG_INT || arg->kind == ARG_BOOL)
        return arg->integer;
    Ints ints = arg->kind == ARG_VALUE ? t_read_ints(c->e, as_tensor(c, arg, name)) : (Ints){0};
    if (ints.count != 1)
        eval_fail(c->e, "its '%s' must be one integer", op_spelling(c->node->op, name));
    return ints.count == 1 ? ints.items[0] : 0;
}

Ints call_ints(Call *c, const char *name)
{
    const Arg *arg = given_or_default(c, name);
    if (!arg)
        return (Ints){0};
    if (arg->kind == ARG_VALUE)
        return t_read_ints(c->e, as_tensor(c, arg, name));
    size_t count = arg->kind == ARG_LIST ? arg->list.count : 1;
    Ints ints = {(int)count, NEW_ARRAY(&c->e->record.arena, Dim, count)};
    for (size_t i = 0; i < count; i++)
        ints.items[i] = as_int(c, arg->kind == ARG_LIST ? &arg->list.items[i] : arg, name);
    return ints;
}

bool call_flag(const Call *c, const char *name)
{
    const Arg *arg = call_arg(c, name);
    return arg && (arg->kind == ARG_BOOL || arg->kind == ARG_INT) && arg->integer;
}

bool call_is_on(Call *c, const char *name)
{
    return call_int_or(c, name, 0) != 0;
}

Dim call_int(Call *c, const char *name)
{
    return as_int(c, required(c, name), name);
}

Dim call_int_or(Call *c, const char *name, Dim otherwise)
{
    const Arg *arg = given_or_default(c, name);
    return arg ? as_int(c, arg, name) : otherwise;
}

double call_float(Call *c, const char *name)
{
    required(c, name);
    return call_float_or(c, name, 0);
}

double call_float_or(Call *c, const char *name, double otherwise)
{
    if (call_arg(c, name))
        return call_float_at(c, name, 0);
    const Arg *usual = op_default(c->node->op, name, c->opset);
    return !usual ? otherwise : usual->kind == ARG_FLOAT ? usual->real : (double)usual->integer;
}

double call_float_at(Call *c, const char *name, int index)
{
    const Arg *arg = call_arg(c, name);
    if (arg && arg->kind == ARG_LIST) {
        arg = (size_t)index < arg->list.count ? &arg->list.items[index] : NULL;
        index = 0;
    }
    if (arg && arg->kind == ARG_FLOAT && !c->part)
        return arg->real;
    Tensor *x = arg ? as_tensor(c, arg, name) : NULL;
    return t_read_double(c->e, x ? x : eval_fail(c->e, "its '%s' has too few numbers", name),
                         index);
}

int call_length(Call *c, const char *name)
{
    const Arg *arg = call_arg(c, name);
    if (!arg || arg->kind == ARG_LIST)
        return arg ? (int)arg->list.count : 0;
    Dim count = t_count(c->e, as_tensor(c, arg, name), ~0U);
    c->e->lacks_parameter |= !dim_is_known(count);
    if (count < 0 || count > INT32_MAX)
        eval_fail(c->e, "the length of its '%s' is unknown or huge",
                  op_spelling(c->node->op, name));
    return eval_failed(c->e) ? 0 : (int)count;
}

int call_choice(Call *c, const char *name, const char *choices)
{
    const Arg *arg = given_or_default(c, name);
    int choice = !arg ? 0 : arg->kind == ARG_STRING ? word_index(choices, arg->string.chars) : -1;
    if (choice < 0)
        eval_unsupported(c->e, "its %s '%s' is not supported", name,
                         arg->kind == ARG_STRING ? arg->string.chars : "?");
    return MAX(choice, 0);
}

int call_code(Call *c, const char *name, int count)
{
    Dim code = call_int(c, name);
    if (code < 0 || code >= count)
        eval_fail(c->e, "it has no %s %lld: it must be from 0 to %d", name, (long long)code,
                  count - 1);
    return eval_failed(c->e) ? 0 : (int)code;
}

void call_refuse(Call *c, const char *name)
{
    const Arg *arg = call_arg(c, name);
    if (arg && ((arg->kind != ARG_INT && arg->kind != ARG_BOOL) || arg->integer))
        eval_unsupported(c->e, "its %s is not supported", op_spelling(c->node->op, name));
}

DType call_dtype(Call *c, const char *name)
{
    required(c, name);
    return call_dtype_or(c, name, DTYPE_F32);
}

DType call_dtype_or(Call *c, const char *name, DType otherwise)
{
    const Arg *arg = given_or_default(c, name);
    if (!arg)
        return otherwise;
    bool is_onnx_code = arg->kind == ARG_INT && arg->integer > 0 && arg->integer < DTYPE_COUNT;
    DType dtype = arg->kind == ARG_DTYPE ? arg->dtype
                  : is_onnx_code         ? (DType)arg->integer
                                         : DTYPE_UNKNOWN;
    if (c->part && !dtype_is_complex(dtype))
        eval_unsupported(c->e, "casting a complex tensor to a real dtype is not supported");
    dtype = c->part ? dtype_part(dtype) : dtype;
    if (!dtype_is_real(dtype))
        eval_unsupported(c->e, "%s tensors are not supported", dtype_name(dtype));
    return dtype_is_real(dtype) ? dtype : DTYPE_F32;
}

bool call_wants(const Call *c, size_t index)
{
    return index < c->node->outputs.count && c->node->outputs.items[index];
}

bool call_leaves_unspecified(const Call *c, size_t index)
{
    if (c->op && c->op->specified)
        return index >= c->op->specified;
    return c->op && c->op->unspecified && index < sizeof(unsigned) * CHAR_BIT &&
           c->op->unspecified(c) & RESULT_AT(index);
}

void call_set_result(Call *c, size_t index, Tensor *result)
{
    if (call_wants(c, index))
        c->results[index] = result;
}

void call_set_held(Call *c, size_t index, const Held *result)
{
    if (call_wants(c, index) && !eval_failed(c->e))
        held_assign(&c->helds[index], result);
}

Tensor *call_set_results(Call *c, Tensors results)
{
    if ((size_t)results.count != c->node->outputs.count)
        return eval_fail(c->e, "it gives %d results, and the graph expects %zu", results.count,
                         c->node->outputs.count);
    for (int i = 0; i < results.count; i++)
        call_set_result(c, (size_t)i, results.items[i]);
    return results.count ? results.items[0] : NULL;
}
