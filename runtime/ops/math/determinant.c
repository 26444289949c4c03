// Determinants, by elimination with row exchanges, on the host.
//
// Each rounding in an elimination acts as an error in one element of the matrix. That reaches the
// determinant through the element's cofactor, as the element's own noise does.
#include "runtime/ops/math/algebra.h"
#include "runtime/tensor/noise.h"

#define LEAST_PIVOT 1e-30

// Matrices are n by n, and row-major.
typedef struct Elimination {
    int64_t n;
    Cell *upper;     // the matrix, until it is triangular
    Cell *steps;     // the identity, with the same done to its rows
    Cell *rounded;   // for each element, the sum of the squares of what was rounded there
    Cell *row_order; // rows are not moved: this has where each pivot's row begins
} Elimination;

// Makes the row with the largest element in `column` the next. True if that is an exchange.
static bool choose_pivot(const Elimination *m, int64_t column)
{
    int64_t best = column;
    for (int64_t i = column + 1; i < m->n; i++)
        if (fabs(m->upper[m->row_order[i].i + column].f) >
            fabs(m->upper[m->row_order[best].i + column].f))
            best = i;
    Cell chosen = m->row_order[best];
    m->row_order[best] = m->row_order[column];
    m->row_order[column] = chosen;
    return best != column;
}

static void clear_below(const Elimination *m, int64_t column)
{
    int64_t top = m->row_order[column].i;
    for (int64_t i = column + 1; i < m->n; i++) {
        int64_t row = m->row_order[i].i;
        if (m->upper[row + column].f == 0)
            continue;
        double factor = m->upper[row + column].f / m->upper[top + column].f;
        for (int64_t j = column; j < m->n; j++) {
            double part = factor * m->upper[top + j].f, left = m->upper[row + j].f - part;
            m->upper[row + j].f = left;
            m->rounded[row + j].f += part * part + left * left;
        }
        for (int64_t j = 0; j < m->n; j++)
            m->steps[row + j].f -= factor * m->steps[top + j].f;
    }
}

static double eliminate(const Elimination *m)
{
    double determinant = 1;
    for (int64_t k = 0; k < m->n; k++) {
        determinant *= choose_pivot(m, k) ? -1 : 1;
        determinant *= m->upper[m->row_order[k].i + k].f;
        clear_below(m, k);
    }
    return determinant;
}

// Up to sign, as the determinant times the inverse. A pivot is taken as no smaller than its own
// rounding, so that a singular matrix has them too.
static void find_cofactors(const Elimination *m, double unit, Cell *cofactors)
{
    double determinant = 1;
    for (int64_t k = m->n - 1; k >= 0; k--) {
        int64_t row = m->row_order[k].i;
        double pivot = m->upper[row + k].f, least = unit * sqrt(m->rounded[row + k].f);
        pivot = copysign(fmax(fabs(pivot), least), pivot);
        pivot = pivot == 0 ? LEAST_PIVOT : pivot;
        determinant *= pivot;
        for (int64_t j = 0; j < m->n; j++) {
            double rest = m->steps[row + j].f;
            for (int64_t later = k + 1; later < m->n; later++)
                rest -= m->upper[row + later].f * cofactors[j * m->n + later].f;
            cofactors[j * m->n + k].f = rest / pivot;
        }
    }
    for (int64_t i = 0; i < m->n * m->n; i++)
        cofactors[i].f *= determinant;
}

static void load(const Elimination *m, const View *matrices, int64_t first)
{
    for (int64_t i = 0; i < m->n * m->n; i++) {
        m->upper[i] = view_get(matrices, first + i);
        m->steps[i].f = i % (m->n + 1) == 0;
        m->rounded[i].f = 0;
    }
    for (int64_t i = 0; i < m->n; i++)
        m->row_order[i].i = i * m->n;
}

Tensor *math_determinant(Eval *e, Tensor *x)
{
    Dim n = t_dim(e, x, -1);
    if (!t_is_float(x) || dims_conflict(n, t_dim(e, x, -2)) || eval_failed(e))
        return eval_fail(e, "its operand must be square floating-point matrices");
    Shape shape = *t_shape(x);
    shape.rank -= 2;
    View matrices;
    if (e->rules.mode == MODE_SHAPES || !t_fetch(e, x, &matrices))
        return t_unknown(e, x->dtype, &shape);

    Elimination m = {n};
    Cell *determinants = NULL, *all_rounded = NULL, *all_cofactors = NULL;
    Tensor *y = t_on_host(e, x->dtype, &shape, &determinants),
           *rounded = t_on_host(e, DTYPE_F64, t_shape(x), &all_rounded),
           *cofactors = t_on_host(e, DTYPE_F64, t_shape(x), &all_cofactors);
    t_on_host(e, DTYPE_F64, &(Shape){2, {n, n}}, &m.upper);
    t_on_host(e, DTYPE_F64, &(Shape){2, {n, n}}, &m.steps);
    t_on_host(e, DTYPE_I64, &(Shape){1, {n}}, &m.row_order);
    Format format = rules_working(&e->rules, x->dtype);
    for (int64_t i = 0; !eval_failed(e) && i < shape_count(&shape); i++) {
        m.rounded = all_rounded + i * n * n;
        load(&m, &matrices, i * n * n);
        determinants[i].f = eliminate(&m);
        if (eval_has_budget(e))
            find_cofactors(&m, format_unit(format), all_cofactors + i * n * n);
    }
    if (!eval_has_budget(e))
        return t_result(e, x->dtype, y->value, NULL);

    // Twice over, since a blocked kernel rounds other partial sums than these.
    Record *r = &e->record;
    Expr *errors = noise_rounded(e, MAP(r, FN_SQRT, rounded->value), t_noise(e, x), format, 2);
    Expr *noise =
        expr_reduce(r, FN_ADD, noise_through(e, cofactors->value, errors), 3U << shape.rank);
    return t_result(e, x->dtype, y->value,
                    noise_rounded(e, y->value, expr_reshape(r, noise, &shape), format, (double)n));
}
