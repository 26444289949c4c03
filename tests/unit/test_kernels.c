// Each test runs on the CPU's fast paths and on the bodies that a device would run, and holds both
// against a plain loop. Small whole numbers keep every expected value exact.
#include "tests/unit/suites.h"
#include "tests/unit/workbench.h"

static Eval *open_on(Workbench *bench, int plain)
{
    return workbench_open(bench, plain ? cpu_plain_backend(2) : cpu_backend(2),
                          (Rules){.mode = MODE_VALUES});
}

static double wiggle(int64_t i)
{
    return (double)(i * 7919 % 23 - 11);
}

static double tiny_wiggle(int64_t i)
{
    return ldexp(wiggle(i), -90);
}

// Counts without Check, which would log each of many thousand assertions.
#define ASSERT_EACH(e, x, i, expected)                          \
    do {                                                        \
        Expr *actual = (x);                                     \
        int64_t wrong = 0, total = shape_count(&actual->shape); \
        for (int64_t i = 0; i < total; i++)                     \
            wrong += element_at(e, actual, i) != (expected);    \
        ck_assert_msg(total > 0 && wrong == 0, "%s", #x);       \
    } while (0)

START_TEST(a_map_reads_any_dtype_and_strides)
{
    Workbench bench;
    Eval *e = open_on(&bench, _i);
    Record *r = &e->record;
    Expr *columns =
        expr_transpose(r, tensor_of(e, DTYPE_F16, (Shape){2, {301, 97}}, wiggle)->value, 0, 1);
    Expr *reversed =
        expr_slice(r, tensor_of(e, DTYPE_BF16, (Shape){1, {301}}, wiggle)->value, 0, 300, 301, -1);
    Expr *rows = MAP(r, FN_FROM_INT, expr_iota(r, &(Shape){2, {97, 1}}));
    ASSERT_EACH(e, MAP(r, FN_ADD, MAP(r, FN_MUL, columns, reversed), rows), i,
                wiggle(i % 301 * 97 + i / 301) * wiggle(300 - i % 301) + floor((double)i / 301));
    record_free(r);
}
END_TEST

START_TEST(a_chain_too_long_for_one_kernel_is_split)
{
    Workbench bench;
    Eval *e = open_on(&bench, _i);
    Expr *sum = expr_float(&e->record, 0);
    for (int i = 0; i < 150; i++)
        sum =
            MAP(&e->record, FN_ADD,
                MAP(&e->record, FN_NEG, tensor_of(e, DTYPE_F32, (Shape){1, {300}}, wiggle)->value),
                sum);
    ASSERT_EACH(e, sum, i, -150 * wiggle(i));
    record_free(&e->record);
}
END_TEST

enum { ROWS = 270, DEPTH = 300, COLUMNS = 19 };

static double dot(int64_t at, int power)
{
    double total = 0;
    for (int64_t k = 0; k < DEPTH; k++) {
        double term = wiggle(at / COLUMNS * DEPTH + k) * wiggle(at % COLUMNS * DEPTH + k);
        total += power == 2 ? term * term : term;
    }
    return total;
}

START_TEST(matmul_spans_several_panels)
{
    Workbench bench;
    Eval *e = open_on(&bench, _i);
    Record *r = &e->record;
    Expr *left = tensor_of(e, DTYPE_F32, (Shape){3, {2, ROWS, DEPTH}}, wiggle)->value;
    Expr *right = expr_transpose(
        r, tensor_of(e, DTYPE_F16, (Shape){2, {COLUMNS, DEPTH}}, wiggle)->value, 0, 1);
    ASSERT_EACH(e, expr_matmul(r, left, right), i, dot(i, 1));
    ASSERT_EACH(e, expr_matmul_squares(r, left, right), i, dot(i, 2));
    Expr *beyond_f32 = tensor_of(e, DTYPE_F32, (Shape){2, {ROWS, DEPTH}}, tiny_wiggle)->value;
    ASSERT_EACH(e, expr_matmul_squares(r, beyond_f32, right), i, ldexp(dot(i, 2), -180));
    record_free(r);
}
END_TEST

static double column_sum(int64_t column, int64_t rows)
{
    double total = 0;
    for (int64_t row = 0; row < rows; row++)
        total += wiggle(row * 5 + column);
    return total;
}

START_TEST(reductions_and_scans_follow_their_axes)
{
    Workbench bench;
    Eval *e = open_on(&bench, _i);
    Record *r = &e->record;
    Expr *x = tensor_of(e, DTYPE_F32, (Shape){2, {700, 5}}, wiggle)->value;
    ASSERT_EACH(e, expr_reduce(r, FN_ADD, x, 1U << 0), i, column_sum(i, 700));
    ASSERT_EACH(e, expr_reduce(r, FN_MAX, x, 1U << 0), i, 11);
    ASSERT_EACH(e, expr_running_sum(r, expr_transpose(r, x, 0, 1)), i,
                column_sum(i / 700, i % 700 + 1));
    ck_assert(isnan(element_at(e, expr_reduce(r, FN_MAX, MAP(r, FN_SQRT, x), ~0U), 0)) &&
              !r->error.failed);
    record_free(r);
}
END_TEST

static double cycle_of_three(int64_t i)
{
    return (double)(2 - i % 3);
}

START_TEST(sorting_is_stable_and_groups_equal_keys)
{
    Workbench bench;
    Eval *e = open_on(&bench, _i);
    Record *r = &e->record;
    Expr *keys = tensor_of(e, DTYPE_F32, (Shape){2, {1, 30}}, cycle_of_three)->value;
    ASSERT_EACH(e, expr_sort_order(r, keys), i, (double)(i % 10 * 3 + 2) - floor((double)i / 10));
    ASSERT_EACH(e, expr_arg_max(r, MAP(r, FN_NEG, keys)), i, 2);
    Expr *ones = expr_broadcast(r, expr_float(r, 1), &(Shape){2, {30, 20}});
    ASSERT_EACH(e, expr_grouped_squares(r, keys, keys, ones), i, 20 * 20 + 10 * 10);
    record_free(r);
}
END_TEST

START_TEST(an_index_out_of_range_is_an_error)
{
    Workbench bench;
    Eval *e = open_on(&bench, _i);
    Record *r = &e->record;
    Expr *x = tensor_of(e, DTYPE_F32, (Shape){1, {4}}, wiggle)->value,
         *indices = expr_ints(r, (Dim[]){3, 0, 3}, 3);
    ASSERT_EACH(e, expr_gather(r, x, indices, 0), i, wiggle(i == 1 ? 0 : 3));
    ASSERT_EACH(e, expr_scatter(r, x, indices, expr_float(r, 1), 0, FN_ADD), i,
                wiggle(i) + (i == 0) + 2 * (i == 3));
    Expr *outside = expr_gather(r, x, expr_ints(r, (Dim[]){4}, 1), 0);
    ck_assert(!record_compute(r, &outside, 1));
    ck_assert_str_eq(r->error.text, "an index is outside the 4 entries that it indexes");
    record_free(r);
}
END_TEST

static double spoilt_wiggle(int64_t i)
{
    return i == 20000 ? NAN : wiggle(i) + (i == 300 ? 4.5 : i == 30000 ? 4 : 0);
}

START_TEST(a_score_counts_each_failure)
{
    Workbench bench;
    Eval *e = open_on(&bench, _i);
    Record *r = &e->record;
    Shape shape = {1, {40000}};
    Score score;
    ck_assert(record_score(r, tensor_of(e, DTYPE_F64, shape, wiggle)->value, expr_float(r, 0.25),
                           tensor_of(e, DTYPE_F32, shape, spoilt_wiggle)->value, &score));
    ck_assert_int_eq(score.failed, 2); // 9 sigma and the NaN; 8 sigma passes
    ck_assert_int_eq(score.failed_nan, 1);
    ck_assert_int_eq(score.worst_failure, 20000);
    ck_assert_int_eq(score.summed, 39999);
    ck_assert(score.score_square_sum == 81 + 64);
    record_free(r);
}
END_TEST

static void *refuse(const Backend *backend, size_t size)
{
    (void)backend;
    (void)size;
    return NULL;
}

START_TEST(a_failed_allocation_is_an_error)
{
    Workbench bench;
    Eval *e = open_on(&bench, 0);
    bench.backend.allocate = refuse;
    Expr *x = expr_iota(&e->record, &(Shape){1, {1000000000}});
    ck_assert(!record_compute(&e->record, &x, 1));
    ck_assert_str_eq(e->record.error.text, "there is not enough memory for a tensor of 8.0 GB");
    record_free(&e->record);
}
END_TEST

void add_kernel_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_map_reads_any_dtype_and_strides, 0, 2);
    tcase_add_loop_test(tests, a_chain_too_long_for_one_kernel_is_split, 0, 2);
    tcase_add_loop_test(tests, matmul_spans_several_panels, 0, 2);
    tcase_add_loop_test(tests, reductions_and_scans_follow_their_axes, 0, 2);
    tcase_add_loop_test(tests, sorting_is_stable_and_groups_equal_keys, 0, 2);
    tcase_add_loop_test(tests, an_index_out_of_range_is_an_error, 0, 2);
    tcase_add_loop_test(tests, a_score_counts_each_failure, 0, 2);
    tcase_add_test(tests, a_failed_allocation_is_an_error);
}
