// Einstein summation, as matrix products of two operands at a time.
#include "runtime/ops/math/algebra.h"
#include "runtime/ops/math/math.h"

// An axis has a label: those under an ellipsis come first, and then the letters in ASCII's order.
// That is also the order of an output that is left implicit.
enum { FIRST_LETTER = MAX_RANK, LETTERS = 26, LABEL_COUNT = FIRST_LETTER + 2 * LETTERS };

typedef uint64_t Labels; // a bit for each

#define ELLIPSIS_LABELS ((UINT64_C(1) << FIRST_LETTER) - 1)

typedef struct Term {
    Tensor *x;
    int labels[MAX_RANK];
    bool is_made; // here, and so may be stored before it is used
} Term;

static Labels label_bit(int label)
{
    return UINT64_C(1) << label;
}

static int count_of(Labels labels)
{
    return __builtin_popcountll(labels);
}

static Labels labels_in(const int *labels, int count)
{
    Labels set = 0;
    for (int i = 0; i < count; i++)
        set |= label_bit(labels[i]);
    return set;
}

static Labels labels_of(const Term *term)
{
    return labels_in(term->labels, t_rank(term->x));
}

// Appends the labels of `set` in ascending order, and returns the new count.
static int append_labels(int *labels, int count, Labels set)
{
    for (int label = 0; label < LABEL_COUNT; label++)
        if (set & label_bit(label))
            labels[count++] = label;
    return count;
}

static int axis_of(const Term *term, int label)
{
    int axis = 0;
    while (axis < t_rank(term->x) && term->labels[axis] != label)
        axis++;
    return axis;
}

static int letter_label(char c)
{
    return c >= 'A' && c <= 'Z'   ? FIRST_LETTER + (c - 'A')
           : c >= 'a' && c <= 'z' ? FIRST_LETTER + LETTERS + (c - 'a')
                                  : -1;
}

static int count_letters(const char *text)
{
    int count = 0;
    for (; *text && *text != ',' && *text != '-' && count <= MAX_RANK; text++)
        count += letter_label(*text) >= 0;
    return count;
}

// Reads as far as a comma, an arrow or the end, and returns how many labels that was. An ellipsis
// stands for `hidden` axes.
static int read_labels(Eval *e, const char **text, int hidden, int labels[MAX_RANK])
{
    int count = 0;
    bool had_ellipsis = false;
    for (; **text && **text != ',' && **text != '-' && !eval_failed(e); ++*text) {
        if (starts_with(*text, "...") && !had_ellipsis && count + hidden <= MAX_RANK) {
            for (int i = hidden; i > 0; i--)
                labels[count++] = FIRST_LETTER - i;
            had_ellipsis = true;
            *text += 2;
        } else if (letter_label(**text) >= 0 && count < MAX_RANK) {
            labels[count++] = letter_label(**text);
        } else if (**text != ' ') {
            eval_fail(e, "its equation is malformed, or names too many axes");
        }
    }
    return count;
}

static void drop_axis(Term *term, int axis)
{
    for (int i = axis; i + 1 < MAX_RANK; i++)
        term->labels[i] = term->labels[i + 1];
}

// Leaves each label on one axis.
static void take_diagonals(Eval *e, Term *term)
{
    for (int axis = 1; axis < t_rank(term->x) && !eval_failed(e); axis++) {
        int twin = axis_of(term, term->labels[axis]);
        if (twin == axis)
            continue;
        if (dims_conflict(t_dim(e, term->x, axis), t_dim(e, term->x, twin)))
            eval_fail(e, "two axes of an operand have one label, and different sizes");
        term->x = math_move_axis(e, math_diagonal(e, term->x, 0, twin, axis), -1, twin);
        drop_axis(term, axis--);
    }
}

static void sum_all_but(Eval *e, Term *term, Labels kept)
{
    Axes axes = 0;
    for (int axis = MIN(t_rank(term->x), MAX_RANK); axis-- > 0;)
        if (!(kept & label_bit(term->labels[axis]))) {
            axes |= 1U << axis;
            drop_axis(term, axis);
        }
    if (axes)
        term->x = t_squeeze(e, t_sum(e, term->x, axes), axes);
    term->is_made |= axes != 0;
}

static Tensor *arranged(Eval *e, const Term *term, const int *labels, int count)
{
    Dim order[MAX_RANK];
    for (int i = 0; i < count; i++)
        order[i] = axis_of(term, labels[i]);
    return t_permute(e, term->x, (Ints){count, order});
}

// [batch..., own..., summed...]
static Tensor *as_factor(Eval *e, const Term *term, Labels batch, Labels summed)
{
    if (eval_failed(e))
        return term->x;
    int labels[MAX_RANK], count = append_labels(labels, 0, batch);
    count = append_labels(labels, count, labels_of(term) & ~batch & ~summed);
    count = append_labels(labels, count, summed);
    Tensor *x = arranged(e, term, labels, count);
    return term->is_made ? t_may_round(e, x) : x;
}

// Merges the own axes into one, and the summed into another. Those of size 1 stretch to the
// other's.
static Tensor *as_matrices(Eval *e, Tensor *x, const Tensor *other, int batch, int summed)
{
    Shape shape = *t_shape(x);
    for (int i = 1; i <= summed && !eval_failed(e); i++) {
        Dim *size = &shape.dims[shape.rank - i];
        *size =
            record_broadcast(&e->record, &(Shape){1, {*size}}, &(Shape){1, {t_dim(e, other, -i)}})
                .dims[0];
    }
    int first_summed = shape.rank - summed;
    x = t_merge_axes(e, t_broadcast(e, x, &shape), first_summed, shape.rank);
    return t_merge_axes(e, x, batch, first_summed);
}

static void append_dims(Eval *e, Shape *shape, const Tensor *x, int from, int to)
{
    for (int axis = from; axis < to; axis++)
        shape_append(shape, t_dim(e, x, axis), &e->record.error);
}

// Sums over every label that is not `needed` afterwards.
static Term contract(Eval *e, Term a, Term b, Labels needed)
{
    sum_all_but(e, &a, needed | labels_of(&b));
    sum_all_but(e, &b, needed | labels_of(&a));
    Labels shared = labels_of(&a) & labels_of(&b), batch = shared & needed,
           summed = shared & ~needed;
    Tensor *left = as_factor(e, &a, batch, summed), *right = as_factor(e, &b, batch, summed);
    int batched = count_of(batch), inner = count_of(summed);
    Tensor *rows = as_matrices(e, left, right, batched, inner),
           *columns = t_transpose(e, as_matrices(e, right, left, batched, inner), -1, -2);
    Tensor *product = summed ? math_matmul(e, rows, columns) : t_mul(e, rows, columns);

    Shape shape = {0};
    append_dims(e, &shape, product, 0, batched);
    append_dims(e, &shape, left, batched, t_rank(left) - inner);
    append_dims(e, &shape, right, batched, t_rank(right) - inner);
    Term result = {t_reshape(e, product, &shape), .is_made = true};
    if (!eval_failed(e)) {
        int count = append_labels(result.labels, 0, batch);
        count = append_labels(result.labels, count, labels_of(&a) & ~shared);
        append_labels(result.labels, count, labels_of(&b) & ~shared);
    }
    return result;
}

typedef struct Equation {
    Term *terms;
    int count;
    int output[LABEL_COUNT];
    int output_rank;
} Equation;

static void read_equation(Eval *e, const char *text, Equation *q)
{
    Labels seen = 0, repeated = 0;
    for (int i = 0; i < q->count && !eval_failed(e); i++) {
        Term *term = &q->terms[i];
        int rank = t_rank(term->x);
        if (read_labels(e, &text, MAX(rank - count_letters(text), 0), term->labels) != rank ||
            (*text == ',') != (i + 1 < q->count))
            eval_fail(e, "its equation does not fit its operands");
        text += *text == ',';
        for (int axis = 0; axis < rank; axis++) {
            repeated |= seen & label_bit(term->labels[axis]);
            seen |= label_bit(term->labels[axis]);
        }
    }
    if (starts_with(text, "->")) {
        text += 2;
        q->output_rank = read_labels(e, &text, count_of(seen & ELLIPSIS_LABELS), q->output);
    } else {
        q->output_rank = append_labels(q->output, 0, seen & (ELLIPSIS_LABELS | ~repeated));
    }
    if (*text || count_of(labels_in(q->output, q->output_rank) & seen) != q->output_rank)
        eval_fail(e, "its equation's output is malformed, or has a label twice or from nowhere");
}

static Term take_term(Equation *q, Dim place)
{
    Term term = q->terms[place];
    memmove(&q->terms[place], &q->terms[place + 1], (size_t)(--q->count - place) * sizeof term);
    return term;
}

static void contract_pair(Eval *e, Equation *q, Dim first, Dim second)
{
    if (first < 0 || first >= second || second >= q->count) {
        eval_fail(e, "its path names operands that it does not have");
        return;
    }
    Term b = take_term(q, second), a = take_term(q, first);
    Labels needed = labels_in(q->output, q->output_rank);
    for (int i = 0; i < q->count; i++)
        needed |= labels_of(&q->terms[i]);
    q->terms[q->count++] = contract(e, a, b, needed);
}

Tensor *math_einsum(Eval *e, const char *equation, Tensor *const *operands, int count, Ints path)
{
    if (count == 0 || (path.count && path.count != 2 * (count - 1)))
        return eval_fail(e, "it has no operands, or its path does not fit them");
    Equation q = {NEW_ARRAY(&e->record.arena, Term, (size_t)count), count};
    for (int i = 0; i < count; i++)
        q.terms[i].x = operands[i];
    read_equation(e, equation, &q);
    for (int i = 0; i < count; i++)
        take_diagonals(e, &q.terms[i]);

    for (ptrdiff_t step = 0; q.count > 1 && !eval_failed(e); step++) {
        Dim first = path.count ? path.items[2 * step] : 0;
        Dim second = path.count ? path.items[2 * step + 1] : step ? q.count - 1 : 1;
        contract_pair(e, &q, MIN(first, second), MAX(first, second));
    }
    sum_all_but(e, q.terms, labels_in(q.output, q.output_rank));
    return eval_failed(e) ? operands[0] : arranged(e, q.terms, q.output, q.output_rank);
}
