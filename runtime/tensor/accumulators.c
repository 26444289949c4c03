#include "runtime/tensor/accumulators.h"

#include "runtime/tensor/noise.h"

// As many as the GPUs of one machine, each of which rounds the total as a ring hands it on. Split-K
// makes more parts, but as a rule adds them in f32.
enum { MOST_PARTS = 8 };
// No part is shorter than a tensor core's step. A sum that is rounded more often has a narrow
// accumulator, which is a weakness.
enum { SHORTEST_PART = 16 };

// An FP8 tensor core lines up each term with the largest, and cuts it off after this many bits.
// Kernels therefore move its total into f32 after each run of so many terms, unless told to be
// fast.
enum { FP8_SUM_BITS = 13, FP8_RUN = 128 };

static bool may_be_split(Eval *e, const Tensor *x)
{
    return eval_has_budget(e) && t_is_float(x) && !eval_failed(e) &&
           rules_storage(&e->rules, x->dtype).bits < rules_working(&e->rules, x->dtype).bits &&
           eval_has_term(e, TERM_SPLIT_SUM);
}

static Dim parts_of(Dim terms)
{
    return MAX(2, MIN(MOST_PARTS, terms / SHORTEST_PART));
}

static Expr *sum_of_part(Record *r, const Tensor *left, const Tensor *right, Dim start, Dim count)
{
    int last = t_rank(left) - 1;
    Expr *terms = expr_slice(r, left->value, last, start, count, 1);
    return right ? expr_matmul(r, terms,
                               expr_slice(r, right->value, t_rank(right) - 2, start, count, 1))
                 : expr_reduce(r, FN_ADD, terms, 1U << last);
}

static Expr *squares_of_terms(Record *r, const Tensor *left, const Tensor *right)
{
    return right ? expr_matmul_squares(r, left->value, right->value)
                 : expr_reduce(r, FN_ADD, MAP(r, FN_MUL, left->value, left->value),
                               1U << (t_rank(left) - 1));
}

// Where the kernel cuts cannot be known. Parts of any size have squares that add up to Σt² on
// average, and our own parts show where they are larger than that, as when two halves cancel.
Tensor *t_as_split(Eval *e, Tensor *total, const Tensor *left, const Tensor *right)
{
    Dim depth = t_dim(e, left, -1);
    if (depth < 2 || !may_be_split(e, total))
        return total;
    Record *r = &e->record;
    Dim size = (depth - 1) / parts_of(depth) + 1;
    Format stored = rules_storage(&e->rules, total->dtype);
    Expr *running = NULL,
         *noise =
             noise_rounded(e, MAP(r, FN_SQRT, squares_of_terms(r, left, right)), NULL, stored, 1);
    for (Dim start = 0; start < depth; start += size) {
        if (start > size)
            noise = noise_rounded(e, running, noise, stored, 1);
        Expr *part = sum_of_part(r, left, right, start, MIN(size, depth - start));
        noise = noise_rounded(e, part, noise, stored, 1);
        running = running ? MAP(r, FN_ADD, running, part) : part;
    }
    return t_with(e, total, total->value,
                  noise_add(e, total->noise, expr_reshape(r, noise, t_shape(total))));
}

Tensor *t_as_start_of_split(Eval *e, Tensor *bias, Dim terms)
{
    if (!may_be_split(e, bias))
        return bias;
    Format stored = rules_storage(&e->rules, bias->dtype);
    return t_with(e, bias, bias->value,
                  noise_rounded(e, bias->value, bias->noise, stored, (double)parts_of(terms) - 1));
}

// Besides the noise of any sum, cutting off takes up to u·P/2 from a term that meets the partial
// sum P. Over a run of n terms of one sign that comes to u·n·S/4, of which a kernel loses about a
// quarter. Terms of both signs lose as much each way, so it is weighed by S/sqrt(K·Σt²), which is
// near 1 only if they share a sign.
Tensor *t_as_added_in_fp8_cores(Eval *e, Tensor *total, const Tensor *left, const Tensor *right)
{
    if (!eval_has_budget(e) || eval_failed(e) || !left->from_fp8 || !right->from_fp8)
        return total;
    Dim depth = t_dim(e, left, -1);
    bool is_promoted = eval_has_term(e, TERM_FP8_SUM);
    bool is_fast = eval_has_term(e, TERM_FAST_FP8_SUM);
    if (!is_promoted && !is_fast)
        return total;
    Record *r = &e->record;
    Format kept = {FP8_SUM_BITS, DTYPE_F32};
    double run = (double)(is_fast ? depth : MIN(depth, FP8_RUN));
    Expr *sum = total->value, *size = MAP(r, FN_SQRT, squares_of_terms(r, left, right));
    Expr *noise =
        noise_rounded(e, size, noise_rounded(e, sum, total->noise, kept, run / 2), kept, run / 2);
    double loss = format_unit(kept) * run / 16;
    Expr *of_one_sign = MAP(r, FN_DIV, MAP(r, FN_MUL, sum, sum), size);
    noise = noise_add(
        e, noise, MAP(r, FN_SCALE_NOISE, of_one_sign, expr_float(r, loss * loss / (double)depth)));
    return t_with(e, total, sum, noise);
}
