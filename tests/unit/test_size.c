// Tiles and interruptions, where a tiny block and a counting watcher reach what a real run cannot.
#include "ir/text/ir_text.h"
#include "judge/check/check.h"
#include "tests/unit/suites.h"
#include "tests/unit/workbench.h"

static double position(int64_t i)
{
    return (double)i;
}

// Each level doubles the parts of the first that a tile would need.
START_TEST(shifted_slices_do_not_multiply_without_end)
{
    enum { LEVELS = 18, KEPT = 500, LENGTH = (1 << LEVELS) + KEPT - 1 };
    Workbench bench;
    Eval *e = workbench_open(&bench, cpu_backend(1), (Rules){.mode = MODE_VALUES});
    Record *r = &e->record;
    bench.backend.block_elements = 64;
    Expr *x = MAP(r, FN_COPY, tensor_of(e, DTYPE_F32, (Shape){1, {LENGTH}}, position)->value);
    for (int64_t shift = 1 << (LEVELS - 1); shift > 0; shift /= 2) {
        Dim count = x->shape.dims[0] - shift;
        x = MAP(r, FN_MAX, expr_slice(r, x, 0, 0, count, 1), expr_slice(r, x, 0, shift, count, 1));
    }
    ck_assert_double_eq(element_at(e, x, KEPT - 1), LENGTH - 1);
    record_free(r);
}
END_TEST

START_TEST(what_cannot_be_cut_is_visited_once)
{
    Workbench bench;
    Eval *e = workbench_open(&bench, cpu_backend(1), (Rules){.mode = MODE_VALUES});
    Record *r = &e->record;
    bench.backend.block_elements = 64;
    Expr *large = MAP(r, FN_COPY, tensor_of(e, DTYPE_F32, (Shape){1, {1000}}, position)->value);
    Expr *x = expr_reduce(r, FN_MAX, large, 1U);
    for (int level = 0; level < 40; level++)
        x = MAP(r, FN_ADD, x, x);
    ck_assert_double_eq(element_at(e, x, 0), ldexp(999, 40));
    record_free(r);
}
END_TEST

static bool counts_down(void *context, double (*share_done)(void *), void *walk)
{
    (void)share_done;
    (void)walk;
    int *left = context;
    return (*left)-- > 0;
}

static void add_floats(TensorSet *set, const char *name, DType dtype, Shape shape,
                       const double *values)
{
    void *elements = NULL;
    tensor_set_add(set, name, data_new(&set->arena, dtype, &shape, &elements));
    for (int64_t i = 0; i < shape_count(&shape); i++)
        element_store(elements, i, dtype, float_cell(values[i]));
}

// The mask overflows harmlessly in its first row, and its second is empty by the graph's own doing.
START_TEST(an_interruption_leaves_each_verdict_as_it_is_or_unchecked)
{
    static const char TEXT[] = "irlens 1 onnx opset onnx 20 graph g { input %m: f32[2,2] "
                               "%c = onnx.Cast(%m, to=10) %y = onnx.Softmax(%c) "
                               "%n = onnx.Neg(%m) output %y output %n }";
    Model *model = model_new("test", DIALECT_ONNX);
    Error error = {0};
    ck_assert_msg(
        ir_parse(model, (Bytes){(const uint8_t *)TEXT, strlen(TEXT)}, (WeightFiles){0}, &error),
        "%s", error.text);
    TensorSet capture = {.path = "capture"};
    const double mask[] = {0, -1e30, -INFINITY, -INFINITY};
    add_floats(&capture, "m", DTYPE_F32, (Shape){2, {2, 2}}, mask);
    add_floats(&capture, "c", DTYPE_F16, (Shape){2, {2, 2}}, mask);
    add_floats(&capture, "n", DTYPE_F32, (Shape){1, {3}}, mask);
    const Verdict verdicts[] = {VERDICT_OK, VERDICT_WRONG};

    Backend backend = cpu_backend(1);
    for (int allowed = 0, left = -1; left < 0; allowed++) {
        left = allowed;
        backend.watcher = (Watcher){counts_down, &left};
        CheckReport report = {0};
        model_check(model, &capture, &backend, (CheckOptions){0}, &report);
        ck_assert_uint_eq(report.values.count, COUNT_OF(verdicts));
        for (size_t i = 0; i < COUNT_OF(verdicts); i++) {
            Verdict verdict = report.values.items[i].verdict;
            ck_assert_msg(verdict == verdicts[i] || (left < 0 && verdict == VERDICT_UNCHECKED),
                          "value %zu is %s after %d steps", i, verdict_name(verdict), allowed);
        }
        check_report_free(&report);
    }
    tensor_set_free(&capture);
    model_free(model);
}
END_TEST

void add_size_tests(TCase *tests)
{
    tcase_add_test(tests, an_interruption_leaves_each_verdict_as_it_is_or_unchecked);
    tcase_add_test(tests, what_cannot_be_cut_is_visited_once);
    tcase_add_test(tests, shifted_slices_do_not_multiply_without_end);
}
