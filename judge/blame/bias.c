// A value that is within its budget, but whose errors follow its values. Those of truncation or of
// an n - 1 variance do so in 16 bits, and those of rounding do not.
#include "ir/diff/digest.h"
#include "ir/schema/schema.h"
#include "judge/blame/blame.h"
#include "runtime/interpreter/node_rules.h"

enum { FEWEST_FOR_A_BIAS = 1024 };      // chance then gives a correlation of about 0.03
#define LEAST_CORRELATION_OF_A_BIAS 0.3 // between the errors and the values
// As root-mean-square scores. A rounded alpha gives every element up to 1.2, and the result's own
// rounding gives each about 0.4 or more.
#define MOST_SHARED_SCORE 1.8
#define LEAST_OWN_SCORE 0.3

static bool is_narrow(const Rules *rules, const Value *value, DType dtype)
{
    Format stored = rules_storage_of(rules, value, dtype);
    return stored.bits && stored.bits <= format_of(DTYPE_F16).bits;
}

bool may_be_biased(const Replayer *replayer, const Judgement *j)
{
    const Score *s = &j->tally;
    return j->value->producer &&
           is_narrow(&replayer->rules, j->value, standing_of(replayer, j->value)->traits.dtype) &&
           s->summed >= FEWEST_FOR_A_BIAS &&
           fabs(s->error_value_sum) >
               LEAST_CORRELATION_OF_A_BIAS * sqrt(s->error_square_sum * s->square_sum);
}

// As in x·(1 + w) with a small w: a correct rounding on the way can move every result one way.
static bool rounds_more_than_once(const Span *span)
{
    int roundings = 0;
    EACH (value, span->values) {
        DType dtype = (*value)->type.dtype;
        roundings += (dtype == DTYPE_UNKNOWN || is_narrow(&span->rules, *value, dtype)) &&
                     !node_has_trait((*value)->producer, TRAIT_MOVES);
    }
    return roundings > 1;
}

// Whether the errors are one factor on the values, larger than the roundings that all elements of a
// product can share. What is left must vary, as elements that are all alike do round alike.
static bool is_scaled(const Score *s)
{
    double along = s->error_value_sum * s->error_value_sum / s->square_sum;
    return along > MOST_SHARED_SCORE * MOST_SHARED_SCORE * s->variance_sum &&
           s->error_square_sum - along > LEAST_OWN_SCORE * LEAST_OWN_SCORE * s->variance_sum;
}

static bool is_a_sum(Span *span)
{
    return span_observe(span, span->rules) &&
           span->seen.lowerings & (1U << LOWERING_SUM | 1U << LOWERING_CONVOLUTION);
}

void judge_bias(Blamer *b, Span *span, Judgement *j)
{
    if (rounds_more_than_once(span))
        return;
    j->cause = cause_of_bias_in(span);
    Rules rules = span->rules;
    if (j->cause.kind)
        j->verdict = VERDICT_WRONG;
    else if (!is_scaled(&j->tally) || !is_a_sum(span))
        return;
    else if (clears_with_terms(span, j, &rules)) // FP8 tensor cores do shrink a sum
        note_terms(b->replayer->arena, j, rules.terms & ~span->rules.terms);
    else
        judge_by_cause(b, span, j);
}

// ---- Constants

// The tests cost a few replays of a sample, and every healthy value would pay for them. An engine
// has one setting for all the spans that are alike, so only the first few of those are tested.
enum { LONGEST_TESTED = 128, TESTS_OF_A_KIND = 3, FEWEST_FOR_A_LEAN = 256 };

typedef struct ShortSearch {
    const Replayer *replayer;
    size_t visited;
} ShortSearch;

static bool is_captured_or_far(void *context, const Value *value)
{
    ShortSearch *search = context;
    return standing_of(search->replayer, value)->captured ||
           ++search->visited > (size_t)2 * LONGEST_TESTED;
}

static bool has_constant(const Node *node, unsigned lowerings)
{
    bool has_any =
        lowerings & (1U << LOWERING_NORM | 1U << LOWERING_ATTENTION | 1U << LOWERING_ROTATION);
    EACH (arg, node->args)
        has_any |= arg->kind == ARG_FLOAT || (arg->kind == ARG_VALUE && arg->value->data &&
                                              dtype_is_float(arg->value->type.dtype) &&
                                              shape_count(&arg->value->data->view.shape) == 1);
    return has_any;
}

bool may_hide_a_constant(Blamer *b, const Judgement *j)
{
    Replayer *replayer = b->replayer;
    if (!j->value->producer || j->tally.summed < FEWEST_FOR_A_LEAN || !j->tally.unequal ||
        !is_narrow(&replayer->rules, j->value, standing_of(replayer, j->value)->traits.dtype))
        return false;
    Arena scratch = {0};
    ShortSearch search = {replayer};
    Ancestry span = tracer_find(&replayer->tracer, &scratch, j->value, is_captured_or_far, &search);
    bool has_any = false, has_product = false;
    uint64_t kind = (uint64_t)j->tally.summed;
    EACH (value, span.values) {
        const Node *node = (*value)->producer;
        unsigned lowerings = standing_of(replayer, *value)->lowerings;
        has_any |= has_constant(node, lowerings);
        has_product |= node_has_trait(node, TRAIT_PRODUCT);
        kind = digest_mix(kind, (uint64_t)(uintptr_t)schema_of(node->op));
    }
    size_t count = span.nodes.count;
    arena_free(&scratch);
    if (!has_any || count > LONGEST_TESTED || search.visited > (size_t)2 * LONGEST_TESTED)
        return false;
    int *tests = map_get_or_new_at(replayer->arena, &b->kinds_tested, kind, sizeof *tests);
    return ++*tests <= (has_product ? 1 : TESTS_OF_A_KIND);
}

void judge_constants(Blamer *b, Span *span, Judgement *j)
{
    j->cause = cause_of_lean_in(span, &b->precedents, rounds_more_than_once(span));
    j->verdict = j->cause.kind ? VERDICT_WRONG : j->verdict;
}
