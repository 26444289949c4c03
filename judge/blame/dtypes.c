// Whether a captured value is of a dtype that its node could have given.
//
// Most differences are of storage, and no fault. Tools widen or round what they save, engines keep
// indices in 32 bits, and autocast and --precision change a float's width; the elements show what
// that costs. But no such copy makes a float an integer, or a number a boolean.
#include "judge/blame/blame.h"
#include "runtime/ops/operators.h"

static bool is_byte(DType dtype)
{
    return dtype == DTYPE_U8 || dtype == DTYPE_I8;
}

static bool may_be_stored_as(DType given, DType stored)
{
    return dtype_is_float(given)     ? dtype_is_float(stored)
           : dtype_is_integer(given) ? dtype_is_integer(stored)
                                     : stored == DTYPE_BOOL || is_byte(stored);
}

static bool has_other_dtype(const Checker *c, const Value *value)
{
    const Key *key = c->report->matching.by_value[value->id];
    return key && key->way != WAY_CONTENT && value->type.dtype &&
           value->type.dtype != key->data->view.dtype;
}

// A user may have cast the whole model. The first float that comes of its matrices shows that.
static bool has_other_weights(Checker *c, const bool *is_returned)
{
    const Graph *graph = c->model->graph;
    bool *is_reached = NEW_ARRAY(&c->walk.arena, bool, c->model->value_count);
    EACH (weight, graph->weights)
        is_reached[(*weight)->id] =
            dtype_is_float((*weight)->type.dtype) && (*weight)->type.shape.rank > 1;
    EACH (node, graph->nodes) {
        const Value *result = node_result(*node);
        if (!result || !node_has_marked_use(*node, is_reached))
            continue;
        if (standing_of(c, result)->key && !is_returned[result->id] &&
            dtype_is_float(result->type.dtype))
            return has_other_dtype(c, result);
        values_mark(&(*node)->outputs, is_reached);
    }
    return false;
}

// A graph fixes the types that its own framework returns, and our captures store each as it is.
static bool ran_as_declared(Checker *c, const bool *is_returned)
{
    const Map *metadata = &c->capture->metadata;
    const char *own_framework = c->model->dialect == DIALECT_FX ? "torch" : "onnxruntime";
    if (!same(map_get(metadata, FRAMEWORK_KEY), own_framework) ||
        same(map_get(metadata, AUTOCAST_KEY), "true") || c->options.precision)
        return false;
    EACH (input, c->model->graph->inputs) {
        const Key *key = standing_of(c, *input)->key;
        if (key && (has_other_dtype(c, *input) || key->data != key->stored))
            return false;
    }
    return !has_other_weights(c, is_returned);
}

void find_fixed_types(Checker *c)
{
    bool *is_returned = NEW_ARRAY(&c->walk.arena, bool, c->model->value_count);
    Values returned = model_returned(c->model);
    values_mark(&returned, is_returned);
    if (!ran_as_declared(c, is_returned))
        return;
    bool has_fault = false;
    EACH (output, returned) {
        Standing *standing = standing_of(c, *output);
        standing->has_fixed_dtype = standing->has_fixed_rank = true;
        has_fault |= has_other_dtype(c, *output);
    }
    EACH (key, c->report->matching.keys) {
        Standing *standing = (*key)->value ? standing_of(c, (*key)->value) : NULL;
        if (!standing || !standing->key || (*key)->way == WAY_CONTENT)
            continue;
        standing->has_fixed_dtype |= has_fault; // which began wherever a dtype first differs
        // A module that gave the same elements cannot speak for the root's shape.
        if (standing->has_fixed_rank && same((*key)->module, "") && (*key)->data != (*key)->stored)
            standing->key = *key;
    }
}

static bool allows(const Standing *standing, DType given, DType stored)
{
    return standing->has_fixed_dtype ? given == stored : may_be_stored_as(given, stored);
}

// A wrong dtype spreads, as each node takes its result's from its operands.
static const Value *earlier_with_dtype(const Checker *c, const Value *value, DType dtype)
{
    const Value *upstream = blame_of(c, value)->upstream;
    const Data *captured = upstream ? standing_of(c, upstream)->captured : NULL;
    return captured && captured->view.dtype == dtype && blame_of(c, upstream)->has_wrong_dtype
               ? upstream
               : NULL;
}

void judge_dtype(Checker *c, Judgement *j)
{
    const Value *value = j->value;
    Standing *standing = standing_of(c, value);
    DType stored = j->captured.dtype, computed = standing->traits.dtype,
          declared = dtype_part(value->type.dtype);
    if (!value->producer || !dtype_is_real(stored) || !dtype_is_real(computed) ||
        allows(standing, computed, stored) || (declared && allows(standing, declared, stored)) ||
        operators_is_unspecified(&c->walk.operators, value))
        return;
    if (j->key->way == WAY_CONTENT) {
        j->verdict = VERDICT_UNCHECKED;
        j->reason = "it was matched only by its elements, and is of another kind of dtype";
        return;
    }
    blame_of(c, value)->has_wrong_dtype = true;
    const Value *origin = earlier_with_dtype(c, value, stored);
    if (origin && verdict_is_finding(j->verdict))
        return;
    j->reason = NULL;
    j->origin = origin;
    j->verdict = origin ? VERDICT_INHERITED : VERDICT_WRONG;
    if (origin)
        return;
    j->due_dtype = computed;
    j->cause = (Cause){0};
    if (j->span.count)
        return;
    Span span = span_find(c, value, false);
    EACH (each, span.values)
        PUSH(&c->report->arena, j->span, *each);
    arena_free(&span.arena);
}
