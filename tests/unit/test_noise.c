// The noise rules, against the formulas that runtime/tensor/noise.c gives.
#include "runtime/ops/math/math.h"
#include "tests/unit/suites.h"
#include "tests/unit/workbench.h"

static const double U32 = 0x1p-24, U16 = 0x1p-11;

static Eval *open_budget(Workbench *bench, bool thorough)
{
    return workbench_open(bench, cpu_backend(1),
                          (Rules){.mode = MODE_BUDGET, .thorough = thorough});
}

static void assert_near(double actual, double expected)
{
    ck_assert_msg(fabs(actual - expected) <= 1e-5 * fabs(expected), "%g is not %g", actual,
                  expected);
}

static double three_quarters(int64_t i)
{
    (void)i;
    return 0.75;
}

static double ramp(int64_t i)
{
    return 0.25 + (double)i;
}

static Tensor *with_variance(Eval *e, Tensor *x, double variance)
{
    return t_with(e, x, x->value, expr_float(&e->record, variance));
}

static Cell apply(Function function, Cell x, Cell y)
{
    return function_apply(function, x, y, x, x);
}

START_TEST(each_slope_is_its_functions_derivative)
{
#define X(name, ...) FN_##name,
    const Function functions[] = {SMOOTH_FUNCTIONS(X)};
#undef X
    for (size_t i = 0; i < COUNT_OF(functions); i++) {
        Cell x = float_cell(0.7), above = float_cell(0.7 + 1e-6), below = float_cell(0.7 - 1e-6);
        double rise = apply(functions[i], above, x).f - apply(functions[i], below, x).f;
        assert_near(apply(functions[i] + 1, x, apply(functions[i], x, x)).f, rise / 2e-6);
    }
}
END_TEST

START_TEST(a_result_is_rounded_at_working_precision_and_then_to_its_dtype)
{
    Workbench bench;
    Eval *e = open_budget(&bench, false);
    Tensor *x = tensor_of(e, DTYPE_F16, (Shape){1, {1}}, three_quarters);
    assert_near(element_at(e, t_finish(e, t_add(e, x, x))->noise, 0),
                1.5 * 1.5 * (U32 * U32 + U16 * U16) / 3);
    ck_assert_ptr_null(t_finish(e, t_neg(e, t_transpose(e, x, 0, 0)))->noise);
    ck_assert(element_at(e, t_finish(e, t_mul(e, x, t_int(e, 4)))->noise, 0) == 0);
    record_free(&e->record);
}
END_TEST

START_TEST(a_scalar_is_rounded_only_if_it_must_be)
{
    Workbench bench;
    Eval *e = open_budget(&bench, false);
    ck_assert_ptr_null(t_cast(e, t_scalar(e, 0.5), DTYPE_F16)->noise);
    assert_near(element_at(e, t_cast(e, t_scalar(e, 0.1), DTYPE_F16)->noise, 0),
                pow(0.1 * U16, 2) / 3);
    ck_assert(!e->seen.lost_constant);
    t_cast(e, t_scalar(e, 1e-12), DTYPE_F16);
    ck_assert(e->seen.lost_constant);
    record_free(&e->record);
}
END_TEST

START_TEST(sums_and_products_have_one_rule)
{
    const double terms = 800, term = 0.75 * 0.75, total = terms * term;
    const double plain = U32 * U32 * terms * (terms * term * term + total * total) / 6;
    const double drift = _i ? pow(U32 * term * terms * terms / 2 / 8, 2) : 0;
    Workbench bench;
    Eval *e = open_budget(&bench, _i);
    Tensor *row = tensor_of(e, DTYPE_F32, (Shape){2, {1, 800}}, three_quarters);
    Tensor *squares = t_without_noise(e, t_mul(e, row, row));
    double by_product = element_at(e, t_matmul(e, row, t_transpose(e, row, 0, 1))->noise, 0);
    assert_near(by_product, plain + drift);
    // These two add up the partial sums one by one, and not by the trapezoid rule.
    double stepwise = plain + drift * pow((terms + 1) / terms, 2);
    assert_near(element_at(e, t_sum(e, squares, 1U << 1)->noise, 0), stepwise);
    assert_near(element_at(e, t_running_sum(e, squares)->noise, 799), stepwise);
    record_free(&e->record);
}
END_TEST

START_TEST(softmax_shares_its_noise_between_numerator_and_denominator)
{
    Workbench bench;
    Eval *e = open_budget(&bench, false);
    Tensor *x = with_variance(e, tensor_of(e, DTYPE_F32, (Shape){1, {2}}, ramp), 1e-4);
    double p =
        1 / (1 + exp(1)); // of two, it is a sigmoid of the difference, whose slope is p·(1 - p)
    assert_near(element_at(e, math_softmax(e, x, (Softmax){1U << 0})->noise, 0),
                pow(p * (1 - p), 2) * 2e-4);
    record_free(&e->record);
}
END_TEST

START_TEST(a_tie_may_fall_either_way_and_then_nothing_can_be_judged)
{
    Workbench bench;
    Eval *e = open_budget(&bench, false);
    Tensor *x = with_variance(e, tensor_of(e, DTYPE_F32, (Shape){1, {2}}, ramp), 1e-4);
    Tensor *below = t_less(e, x, t_scalar(e, 0.3)), *as_number = t_cast(e, below, DTYPE_F32);
    ck_assert(element_at(e, below->noise, 0) == 1 && element_at(e, below->noise, 1) == 0);
    ck_assert(isinf(element_at(e, as_number->noise, 0)) && element_at(e, as_number->noise, 1) == 0);
    record_free(&e->record);
}
END_TEST

void add_noise_tests(TCase *tests)
{
    tcase_add_test(tests, each_slope_is_its_functions_derivative);
    tcase_add_test(tests, a_result_is_rounded_at_working_precision_and_then_to_its_dtype);
    tcase_add_test(tests, a_scalar_is_rounded_only_if_it_must_be);
    tcase_add_loop_test(tests, sums_and_products_have_one_rule, 0, 2);
    tcase_add_test(tests, softmax_shares_its_noise_between_numerator_and_denominator);
    tcase_add_test(tests, a_tie_may_fall_either_way_and_then_nothing_can_be_judged);
}
