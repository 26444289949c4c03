// A row is widened to doubles, and its greatest logit is subtracted before any exponential. Minus
// infinity means that a token is masked. A NaN, plus infinity or a difference in the masks fails
// the row, whatever its other measures.
#include "judge/compare/logits.h"

#include "judge/compare/metrics.h"
#include "runtime/cpu/fast_paths.h"

typedef struct Row {
    Cell *logits;
    int64_t count;
} Row;

static Row row_of(Arena *arena, const View *view, int64_t index)
{
    int last = view->shape.rank - 1;
    Row row = {NEW_ARRAY(arena, Cell, (size_t)view->shape.dims[last]), view->shape.dims[last]};
    row_load(view, view_locate(view, last, index), view->strides[last], row.count, row.logits);
    return row;
}

static bool is_masked(Row row, int64_t token)
{
    return token >= row.count || row.logits[token].f == -INFINITY;
}

static bool is_finite_or_masked(Row row)
{
    for (int64_t i = 0; i < row.count; i++)
        if (!(row.logits[i].f < INFINITY))
            return false;
    return true;
}

// Fills `tokens` with the likeliest `k` that are not masked, and gives their count. Of equals, the
// earlier comes first.
static int64_t likeliest(Row row, int64_t k, int64_t *tokens)
{
    int64_t count = 0;
    for (int64_t token = 0; token < row.count; token++) {
        double logit = row.logits[token].f;
        if (is_masked(row, token) || (count == k && logit <= row.logits[tokens[k - 1]].f))
            continue;
        int64_t at = count < k ? count++ : k - 1;
        for (; at > 0 && logit > row.logits[tokens[at - 1]].f; at--)
            tokens[at] = tokens[at - 1];
        tokens[at] = token;
    }
    return count;
}

static double top_overlap(Arena *arena, Row a, Row b, int64_t k)
{
    int64_t *tokens = NEW_ARRAY(arena, int64_t, (size_t)k);
    bool *in_a = NEW_ARRAY(arena, bool, (size_t)a.count);
    int64_t a_count = likeliest(a, k, tokens), shared = 0;
    for (int64_t i = 0; i < a_count; i++)
        in_a[tokens[i]] = true;
    int64_t b_count = likeliest(b, k, tokens);
    for (int64_t i = 0; i < b_count; i++)
        shared += in_a[tokens[i]];
    return (double)shared / (double)MAX(a_count, b_count);
}

static double peak_of(Row row)
{
    double peak = -INFINITY;
    for (int64_t i = 0; i < row.count; i++)
        peak = MAX(peak, row.logits[i].f);
    return peak;
}

// KL(softmax b || softmax a).
static double divergence(Row a, Row b)
{
    double a_peak = peak_of(a), b_peak = peak_of(b), a_sum = 0, b_sum = 0, weighted = 0;
    for (int64_t i = 0; i < b.count; i++) {
        double x = a.logits[i].f - a_peak, y = b.logits[i].f - b_peak, weight = exp(y);
        a_sum += exp(x);
        b_sum += weight;
        weighted += weight > 0 ? weight * (y - x) : 0;
    }
    return fmax(0, weighted / b_sum + log(a_sum / b_sum));
}

// Over the tokens that neither masks. It sets the others to 0 in both.
static double cosine(Row a, Row b)
{
    for (int64_t i = 0; i < b.count; i++)
        if (is_masked(a, i) || is_masked(b, i))
            a.logits[i].f = b.logits[i].f = 0;
    View x = view_packed(a.logits, DTYPE_F64, &(Shape){1, {b.count}}),
         y = view_packed(b.logits, DTYPE_F64, &x.shape);
    return metrics_measure(&x, &y, 1).cosine;
}

static LogitsFlaw mask_flaw(Row a, Row b)
{
    for (int64_t i = MAX(a.count, b.count) - 1; i >= 0; i--)
        if (is_masked(a, i) != is_masked(b, i))
            return i >= MIN(a.count, b.count) ? LOGITS_VOCABULARY : LOGITS_MASKS;
    return LOGITS_SOUND;
}

static LogitsScore score_rows(Arena *arena, Row a, Row b, LogitsRule rule)
{
    LogitsScore score = {LOGITS_NOT_FINITE, false, NAN, NAN, NAN, {-1, -1}};
    if (!is_finite_or_masked(a) || !is_finite_or_masked(b))
        return score;
    likeliest(a, 1, &score.tokens[0]);
    likeliest(b, 1, &score.tokens[1]);
    score.flaw = mask_flaw(a, b);
    a.count = b.count = MIN(a.count, b.count);
    if (peak_of(a) == -INFINITY || peak_of(b) == -INFINITY) {
        score.flaw = LOGITS_NO_TOKEN;
        return score;
    }
    score.kl = divergence(a, b);
    score.overlap = top_overlap(arena, a, b, rule.top_k);
    score.cosine = cosine(a, b);
    score.passed = !score.flaw && score.kl <= rule.kl && 1 - score.cosine <= rule.cosine_distance;
    return score;
}

LogitsScore logits_score(const View *a, int64_t a_row, const View *b, int64_t b_row,
                         LogitsRule rule)
{
    Arena arena = {0};
    LogitsScore score =
        score_rows(&arena, row_of(&arena, a, a_row), row_of(&arena, b, b_row), rule);
    arena_free(&arena);
    return score;
}

View logits_normalised(Arena *arena, const View *logits)
{
    int64_t count = shape_count(&logits->shape), width = logits->shape.dims[logits->shape.rank - 1];
    double *normalised = NEW_ARRAY(arena, double, (size_t)count);
    for (int64_t start = 0; start < count; start += width) {
        Row row = row_of(arena, logits, start / width);
        double peak = peak_of(row), sum = 0;
        for (int64_t i = 0; i < width; i++)
            sum += exp(row.logits[i].f - peak);
        double shift = isfinite(peak + sum) ? peak + log(sum) : 0;
        for (int64_t i = 0; i < width; i++)
            normalised[start + i] = row.logits[i].f - shift;
    }
    return view_packed(normalised, DTYPE_F64, &logits->shape);
}
