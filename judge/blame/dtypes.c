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

static bool allows(const Standing *standing, DType given, DType stored)
{
    return standing->has_fixed_dtype ? given == stored : may_be_stored_as(given, stored);
}

// A wrong dtype spreads, as each node takes its result's from its operands.
static const Value *earlier_with_dtype(const Blamer *b, const Value *value, DType dtype)
{
    const Value *upstream = standing_of(b->replayer, value)->upstream;
    const Data *captured = upstream ? standing_of(b->replayer, upstream)->captured : NULL;
    return captured && captured->view.dtype == dtype && blame_of(b, upstream)->has_wrong_dtype
               ? upstream
               : NULL;
}

void judge_dtype(Blamer *b, Judgement *j)
{
    const Value *value = j->value;
    Standing *standing = standing_of(b->replayer, value);
    DType stored = j->captured.dtype, computed = standing->traits.dtype,
          declared = dtype_part(value->type.dtype);
    if (!value->producer || !dtype_is_real(stored) || !dtype_is_real(computed) ||
        allows(standing, computed, stored) || (declared && allows(standing, declared, stored)) ||
        operators_is_unspecified(&b->replayer->frame.operators, value))
        return;
    if (is_only_near(j->key)) {
        j->verdict = VERDICT_UNCHECKED;
        j->reason = "it was matched only by its elements, and is of another kind of dtype";
        return;
    }
    blame_of(b, value)->has_wrong_dtype = true;
    const Value *origin = earlier_with_dtype(b, value, stored);
    if (origin && verdict_is_finding(j->verdict))
        return;
    j->reason = NULL;
    j->origin = origin;
    j->verdict = origin ? VERDICT_INHERITED : VERDICT_WRONG;
    if (origin)
        return;
    j->due_dtype = computed;
    j->cause = (Cause){0};
    Span span = span_find(b->replayer, value, NULL);
    list_span(&span, j);
    span_free(&span);
}
