// Whether a captured value is of a dtype that its node could have given.
//
// Most differences are of storage, and no fault. Tools widen or round what they save, engines keep
// indices in 32 bits, and autocast and --precision change a float's width; the elements show what
// that costs. But no such copy makes a float an integer, or a number a boolean.
#include "runtime/check/checker.h"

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

// A program fixes the dtypes that PyTorch returns, and our captures store each as it is. So where
// PyTorch ran in the program's own dtypes, an output in any other is a fault too.
static bool ran_in_declared_dtypes(const Checker *c, const bool *is_returned)
{
    const Map *metadata = &c->capture->metadata;
    if (c->model->dialect != DIALECT_FX || !same(map_get(metadata, FRAMEWORK_KEY), "torch") ||
        same(map_get(metadata, AUTOCAST_KEY), "true") || c->options.precision)
        return false;
    EACH (key, c->report->matching.keys) {
        const Value *value = (*key)->value;
        if (value && !is_returned[value->id] && value->type.dtype && (*key)->way != WAY_CONTENT &&
            value->type.dtype != (*key)->data->view.dtype)
            return false;
    }
    return true;
}

void find_fixed_dtypes(Checker *c)
{
    bool *is_returned = NEW_ARRAY(&c->walk.arena, bool, c->model->value_count);
    Values returned = model_returned(c->model);
    values_mark(&returned, is_returned);
    if (ran_in_declared_dtypes(c, is_returned))
        EACH (output, returned)
            standing_of(c, *output)->has_fixed_dtype = true;
}

static bool allows(const Standing *standing, DType given, DType stored)
{
    return standing->has_fixed_dtype ? given == stored : may_be_stored_as(given, stored);
}

// A wrong dtype spreads, as each node takes its result's from its operands.
static const Value *earlier_with_dtype(const Checker *c, const Value *value, DType dtype)
{
    const Value *suspect = standing_of(c, value)->suspect;
    const Data *captured = suspect ? standing_of(c, suspect)->captured : NULL;
    return captured && captured->view.dtype == dtype && standing_of(c, suspect)->has_wrong_dtype
               ? suspect
               : NULL;
}

void judge_dtype(Checker *c, Judgement *j)
{
    const Value *value = j->value;
    Standing *standing = standing_of(c, value);
    DType stored = j->captured.dtype, computed = standing->traits.dtype,
          declared = dtype_part(value->type.dtype);
    if (!value->producer || !dtype_is_real(stored) || !dtype_is_real(computed) ||
        allows(standing, computed, stored) || (declared && allows(standing, declared, stored)))
        return;
    if (j->key->way == WAY_CONTENT) {
        j->verdict = VERDICT_UNCHECKED;
        j->reason = "it was matched only by its elements, and is of another kind of dtype";
        return;
    }
    standing->has_wrong_dtype = true;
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
