// Cutting each pair of tensors into sequences and steps, and scoring in parallel the steps that
// both sides have. Whatever cannot be compared is noted as a gap with its reason, and is never
// dropped.
#include "judge/compare/logit_steps.h"

#include "ir/base/parallel.h"

static void skip(LogitsComparison *found, const char *name, const char *reason)
{
    PUSH(found->arena, found->gaps, ((LogitsGap){name, reason}));
}

typedef struct Layout {
    int64_t sequences, steps, vocabulary;
} Layout;

static Layout layout_of(const Shape *shape, bool is_batch)
{
    int last = shape->rank - 1, step_axis = last < 1 || (last == 1 && is_batch) ? last : last - 1;
    return (Layout){shape_span(shape, 0, step_axis), shape_span(shape, step_axis, last),
                    shape->dims[last]};
}

// The steps that both sides have, in each sequence.
typedef struct Scoring {
    const View *a, *b;
    int64_t steps_in_a, steps_in_b;
    LogitsRule rule;
    LogitsStep *scored;
} Scoring;

static void score_steps(void *context, int64_t begin, int64_t end)
{
    const Scoring *s = context;
    int64_t steps = MIN(s->steps_in_a, s->steps_in_b);
    for (int64_t i = begin; i < end; i++)
        s->scored[i].score = logits_score(s->a, i / steps * s->steps_in_a + i % steps, s->b,
                                          i / steps * s->steps_in_b + i % steps, s->rule);
}

static void add_steps(LogitsComparison *found, const char *name, Layout a, Layout b)
{
    for (int64_t i = 0; i < b.sequences; i++) {
        const char *sequence =
            b.sequences > 1 ? arena_format(found->arena, "%s[%lld]", name, (long long)i) : name;
        int64_t *length = map_get_or_new(found->arena, &found->lengths, sequence, sizeof *length);
        for (int64_t step = 0; step < MIN(a.steps, b.steps); step++)
            PUSH(found->arena, found->steps,
                 ((LogitsStep){sequence, *length + step, {a.vocabulary, b.vocabulary}}));
        *length += MAX(a.steps, b.steps);
    }
}

static bool holds_logits(const View *view)
{
    return view->base && dtype_is_float(view->dtype) && view->shape.rank > 0 &&
           shape_count(&view->shape) > 0 && view->shape.dims[view->shape.rank - 1] > 1;
}

static void add_pair(LogitsComparison *found, const char *name, View a, View b, bool is_batch)
{
    if (!holds_logits(&a) || !holds_logits(&b)) {
        skip(found, name, "not logits, which are rows of two or more floats");
        return;
    }
    Layout in_a = layout_of(&a.shape, is_batch), in_b = layout_of(&b.shape, is_batch);
    if (in_a.sequences != in_b.sequences || in_a.steps != in_b.steps)
        skip(found, name,
             arena_format(found->arena, "%s: %s in A, %s in B",
                          in_a.sequences != in_b.sequences ? "the batches differ"
                                                           : "one side has more steps",
                          shape_text(found->arena, NULL, &a.shape),
                          shape_text(found->arena, NULL, &b.shape)));
    if (in_a.sequences != in_b.sequences)
        return;

    size_t first = found->steps.count;
    add_steps(found, name, in_a, in_b);
    Scoring scoring = {&a, &b, in_a.steps, in_b.steps, found->rule, found->steps.items + first};
    parallel_for(found->threads, in_b.sequences * MIN(in_a.steps, in_b.steps), 1, score_steps,
                 &scoring);
}

static const char *only_in(bool is_in_a)
{
    return is_in_a ? "only in A" : "only in B";
}

static int by_step_and_name(const void *left, const void *right)
{
    const TensorPair *a = left, *b = right;
    return a->step != b->step ? ORDER_OF(a->step, b->step) : compare_naturally(a->name, b->name);
}

void logits_add_pairs(LogitsComparison *found, Comparison *comparison)
{
    // Files keep step_10 before step_2.
    if (comparison->pairs.count && !comparison->a->sets.items[0]->in_execution_order &&
        !comparison->b->sets.items[0]->in_execution_order)
        SORT(comparison->pairs, by_step_and_name);
    bool is_series = comparison->steps.count > 1;
    EACH (pair, comparison->pairs)
        add_pair(found, arena_string(found->arena, pair->name), pair->a_data->view,
                 pair->b_data->view, is_series);
    EACH (lone, comparison->unpaired)
        skip(found, arena_string(found->arena, lone->name),
             is_series ? arena_format(found->arena, "%s at step %lld", only_in(lone->is_in_a),
                                      (long long)comparison->steps.items[lone->step])
                       : only_in(lone->is_in_a));
    EACH (omission, comparison->omissions) {
        LogitsGap gap = {arena_string(found->arena, omission->name),
                         arena_string(found->arena, omission->reason), true};
        PUSH(found->arena, found->gaps, gap);
    }
}

static void add_prompt(LogitsComparison *found, const GoldenPrompt *a, const GoldenPrompt *b)
{
    for (size_t i = 0; i < MIN(a->steps.count, b->steps.count); i++) {
        const GoldenStep *sides[] = {&a->steps.items[i], &b->steps.items[i]};
        size_t before = found->steps.count;
        // The cosine would see the constant by which logits and log-probabilities differ.
        Arena scratch = {0};
        View rows[] = {sides[0]->logits, sides[1]->logits};
        for (int side = 0; side < 2; side++)
            if (sides[!side]->is_normalised && !sides[side]->is_normalised &&
                holds_logits(&rows[side]))
                rows[side] = logits_normalised(&scratch, &rows[side]);
        add_pair(found, b->name, rows[0], rows[1], false);
        arena_free(&scratch);
        for (int side = 0; side < 2 && found->steps.count > before; side++)
            if (sides[side]->token >= 0)
                found->steps.items[found->steps.count - 1].score.tokens[side] = sides[side]->token;
    }
    if (a->steps.count != b->steps.count || !b->steps.count)
        skip(found, b->name,
             arena_format(found->arena, "%zu steps in A, and %zu in B", a->steps.count,
                          b->steps.count));
}

void logits_add_golden(LogitsComparison *found, const GoldenLogits *a, const GoldenLogits *b)
{
    EACH (prompt, b->prompts) {
        const GoldenPrompt *partner = map_get(&a->by_name, (*prompt)->name);
        if (partner)
            add_prompt(found, partner, *prompt);
        else
            skip(found, (*prompt)->name, only_in(false));
    }
    EACH (prompt, a->prompts)
        if (!map_get(&b->by_name, (*prompt)->name))
            skip(found, (*prompt)->name, only_in(true));
}

int64_t logits_failures(const LogitsComparison *found)
{
    int64_t failures = 0;
    EACH (step, found->steps)
        failures += !step->score.passed;
    return failures;
}

bool tokens_differ(const LogitsStep *step)
{
    return step->score.tokens[0] != step->score.tokens[1];
}

const LogitsStep *logits_first_other_token(const LogitsComparison *found)
{
    EACH (step, found->steps)
        if (tokens_differ(step))
            return step;
    return NULL;
}
