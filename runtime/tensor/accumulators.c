// The noise of a sum that is split into parts, each stored in 16 bits, and of one that FP8 tensor
// cores add up. Both grow with the norm of the terms, √Σt², which they share.
#include "runtime/tensor/accumulators.h"

#include "runtime/tensor/noise.h"

// As many as the GPUs of one machine, each of which rounds the total as a ring hands it on. Split-K
// makes more parts, but as a rule adds them in f32.
enum { MOST_PARTS = 8 };

// An FP8 tensor core lines up each term with the largest, and cuts it off after this many bits.
// Kernels therefore move its total into f32 after each run of so many terms, unless told to be
// fast.
enum { FP8_SUM_BITS = 13, FP8_RUN = 128 };

// No part is shorter than a tensor core's step. A sum that is rounded more often has a narrow
// accumulator, which is a weakness.
static Dim parts_of(Dim terms)
{
    return MAX(2, MIN(MOST_PARTS, terms / TENSOR_CORE_STEP));
}

// `right` is NULL for a plain sum along the last axis of `left`.
static Expr *sum_of_part(Record *r, Expr *left, Expr *right, Dim start, Dim count)
{
    int last = left->shape.rank - 1;
    Expr *terms = expr_slice(r, left, last, start, count, 1);
    return right
               ? expr_matmul(r, terms, expr_slice(r, right, right->shape.rank - 2, start, count, 1))
               : expr_reduce(r, FN_ADD, terms, 1U << last);
}

// Where the kernel cuts cannot be known. Parts of any size have squares that add up to Σt² on
// average, and our own parts show where they are larger than that, as when two halves cancel.
static Tensor *as_split(Eval *e, Tensor *total, Expr *left, Expr *right, Expr *norm)
{
    Record *r = &e->record;
    Dim depth = left->shape.dims[left->shape.rank - 1], size = (depth - 1) / parts_of(depth) + 1;
    Format stored = rules_storage(&e->rules, total->dtype);
    Expr *running = NULL, *noise = noise_rounded(e, norm, NULL, stored, 1);
    for (Dim start = 0; start < depth; start += size) {
        if (start > size)
            noise = noise_rounded(e, running, noise, stored, 1);
        Expr *part = sum_of_part(r, left, right, start, MIN(size, depth - start));
        noise = noise_rounded(e, part, noise, stored, 1);
        running = running ? MAP(r, FN_ADD, running, part) : part;
    }
    return t_plus_noise(e, total, expr_reshape(r, noise, t_shape(total)));
}

Tensor *t_as_start_of_split(Eval *e, Tensor *bias, Dim terms)
{
    if (!eval_keeps_narrow(e, bias->dtype, TERM_SPLIT_SUM))
        return bias;
    Format stored = rules_storage(&e->rules, bias->dtype);
    return t_with(e, bias, bias->value,
                  noise_rounded(e, bias->value, bias->noise, stored, (double)parts_of(terms) - 1));
}

// Besides the noise of any sum, cutting off takes up to u·P/2 from a term that meets the partial
// sum P. Over a run of n terms of one sign that comes to u·n·S/4, of which a kernel loses about a
// quarter. Terms of both signs lose as much each way, so it is weighed by S/sqrt(K·Σt²), which is
// near 1 only if they share a sign.
static Tensor *as_added_in_fp8_cores(Eval *e, Tensor *total, Expr *norm, Dim depth, double run)
{
    Record *r = &e->record;
    Format kept = {FP8_SUM_BITS, DTYPE_F32};
    Expr *sum = total->value, *noise = noise_rounded(e, sum, total->noise, kept, run / 2);
    noise = noise_rounded(e, norm, noise, kept, run / 2);
    double loss = format_unit(kept) * run / 16;
    Expr *of_one_sign = MAP(r, FN_DIV, MAP(r, FN_MUL, sum, sum), norm);
    noise = noise_add(
        e, noise, MAP(r, FN_SCALE_NOISE, of_one_sign, expr_float(r, loss * loss / (double)depth)));
    return t_with(e, total, sum, noise);
}

Tensor *t_as_fast_sum(Eval *e, Tensor *total, const Tensor *x, Axes axes)
{
    if (t_count(e, x, axes) < 2 || !eval_keeps_narrow(e, total->dtype, TERM_SPLIT_SUM))
        return total;
    Record *r = &e->record;
    Expr *rows = expr_rows(r, x->value, axes),
         *squares =
             expr_reduce(r, FN_ADD, MAP(r, FN_MUL, rows, rows), 1U << MAX(rows->shape.rank - 1, 0));
    return eval_failed(e) ? total : as_split(e, total, rows, NULL, MAP(r, FN_SQRT, squares));
}

Tensor *t_as_fast_product(Eval *e, Tensor *total, const Tensor *left, const Tensor *right)
{
    Dim depth = t_dim(e, left, -1);
    bool is_fp8 = eval_has_budget(e) && left->from_fp8 && right->from_fp8;
    bool is_promoted = is_fp8 && eval_has_term(e, TERM_FP8_SUM);
    bool is_fast = is_fp8 && eval_has_term(e, TERM_FAST_FP8_SUM);
    bool is_split = depth > 1 && eval_keeps_narrow(e, total->dtype, TERM_SPLIT_SUM);
    if (eval_failed(e) || !(is_promoted || is_fast || is_split))
        return total;
    Record *r = &e->record;
    Expr *norm = MAP(r, FN_SQRT, expr_matmul_squares(r, left->value, right->value));
    if (is_promoted || is_fast)
        total = as_added_in_fp8_cores(e, total, norm, depth,
                                      (double)(is_fast ? depth : MIN(depth, FP8_RUN)));
    return is_split ? as_split(e, total, left->value, right->value, norm) : total;
}
