// Each test runs on each backend, and holds it against a plain loop. Small whole numbers keep every
// expected value exact.
#include "runtime/cpu/panels.h"
#include "runtime/cuda/cuda_backend.h"
#include "tests/unit/suites.h"
#include "tests/unit/workbench.h"

// The last two need a GPU, or the stand-in driver.
enum { ON_FAST_PATHS, ON_PLAIN_BODIES, ON_GPU, ON_GPU_IN_SMALL_BLOCKS, PLACE_COUNT };

static Eval *open_on(Workbench *bench, int place)
{
    static const Warnings IGNORED = {0};
    Eval *e =
        workbench_open(bench, place == ON_PLAIN_BODIES ? cpu_plain_backend(2) : cpu_backend(2),
                       (Rules){.mode = MODE_VALUES});
    if (place < ON_GPU)
        return e;
    Backend *gpu = (Backend *)cuda_open(0, &bench->backend, &IGNORED, &e->record.error);
    ck_assert_msg(gpu, "%s", e->record.error.text);
    if (place == ON_GPU_IN_SMALL_BLOCKS)
        gpu->block_elements = 2000;
    e->record.backend = gpu;
    return e;
}

static void close_on(Workbench *bench, int place)
{
    const Backend *backend = bench->eval.record.backend;
    ck_assert((backend->host != NULL) == (place >= ON_GPU)); // it did not go to the host
    record_free(&bench->eval.record);
    mirrors_clear(&bench->mirrors);
    if (backend->host)
        cuda_close(backend);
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
#define ASSERT_EACH(e, x, i, expected)                                                     \
    do {                                                                                   \
        Expr *actual = (x);                                                                \
        int64_t wrong = 0, total = shape_count(&actual->shape);                            \
        View elements;                                                                     \
        ck_assert(record_compute(&(e)->record, &actual, 1) &&                              \
                  array_fetch(&actual->array, &elements, &(e)->record.error));             \
        for (int64_t i = 0; i < total; i++)                                                \
            wrong += cell_as_double(view_get(&elements, i), elements.dtype) != (expected); \
        ck_assert_msg(total > 0 && wrong == 0, "%s", #x);                                  \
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
    close_on(&bench, _i);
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
    close_on(&bench, _i);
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
    Expr *wide_left = MAP(r, FN_COPY, left); // doubles, which are multiplied where they lie
    Expr *swapped = expr_matmul(r, expr_transpose(r, MAP(r, FN_COPY, right), 0, 1),
                                expr_transpose(r, wide_left, 1, 2));
    ASSERT_EACH(e, expr_matmul(r, wide_left, right), i, dot(i, 1));
    ASSERT_EACH(e, expr_transpose(r, swapped, 1, 2), i, dot(i, 1));
    Expr *beyond_f32 = tensor_of(e, DTYPE_F32, (Shape){2, {ROWS, DEPTH}}, tiny_wiggle)->value;
    ASSERT_EACH(e, expr_matmul_squares(r, beyond_f32, right), i, ldexp(dot(i, 2), -180));
    close_on(&bench, _i);
}
END_TEST

// The product takes only the fastest that this processor has.
START_TEST(each_width_of_vector_multiplies_panels)
{
    static _Alignas(64) double left[2 * PATCH_ROWS * LEFT_STRIDE],
        right[PANEL_DEPTH * RIGHT_STRIDE], sums[2 * PATCH_ROWS * RIGHT_STRIDE];
    static _Alignas(64) float narrow_left[COUNT_OF(left)], narrow_right[COUNT_OF(right)];
    for (size_t i = 0; i < COUNT_OF(left); i++)
        left[i] = narrow_left[i] = (float)(i % 7);
    for (size_t i = 0; i < COUNT_OF(right); i++)
        right[i] = narrow_right[i] = (float)(i % 11);
    PanelSize extent = {PATCH_ROWS + 1, 37, PATCH_COLUMNS + 3};
    for (const PanelLoops *loops = PANEL_LOOPS; loops < PANEL_LOOPS + PANEL_LOOP_COUNT; loops++) {
        if (!loops->is_supported())
            continue;
        memset(sums, 0, sizeof sums);
        loops->of_doubles(left, right, sums, extent);
        loops->of_floats(narrow_left, narrow_right, sums, extent);
        for (int i = 0; i < extent.rows * extent.columns; i++) {
            int row = i / extent.columns, column = i % extent.columns, sum = 0;
            for (int k = 0; k < extent.depth; k++)
                sum += (row * LEFT_STRIDE + k) % 7 * ((k * RIGHT_STRIDE + column) % 11);
            ck_assert_double_eq(sums[row * RIGHT_STRIDE + column], 2 * sum);
        }
    }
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
    close_on(&bench, _i);
}
END_TEST

enum { LONG_ROW = 200003 }; // a device takes three stages over it

static double count_up(int64_t i)
{
    return (double)i;
}

static double triangle(int64_t n)
{
    return (double)n * (double)(n + 1) / 2;
}

START_TEST(a_long_row_is_summed_and_scanned_whole)
{
    Workbench bench;
    Eval *e = open_on(&bench, _i);
    Record *r = &e->record;
    Expr *x = tensor_of(e, DTYPE_I32, (Shape){2, {2, LONG_ROW}}, count_up)->value;
    Expr *pairs = MAP(r, FN_FROM_INT, expr_reshape(r, x, &(Shape){2, {LONG_ROW, 2}}));
    ASSERT_EACH(e, expr_reduce(r, FN_INT_ADD, x, 1U << 1), i,
                triangle((i + 1) * LONG_ROW - 1) - triangle(i * LONG_ROW - 1));
    ASSERT_EACH(e, expr_reduce(r, FN_ADD, pairs, 1U << 0), i,
                2 * triangle(LONG_ROW - 1) + (double)(i * LONG_ROW));
    ASSERT_EACH(e, expr_running_sum(r, x), i,
                triangle(i) - (i < LONG_ROW ? 0 : triangle(LONG_ROW - 1)));
    ASSERT_EACH(e, expr_arg_max(r, x), i, LONG_ROW - 1);
    close_on(&bench, _i);
}
END_TEST

START_TEST(repeated_indices_are_scattered_in_order)
{
    Workbench bench;
    Eval *e = open_on(&bench, _i);
    Record *r = &e->record;
    Expr *updates = tensor_of(e, DTYPE_F32, (Shape){2, {1000, 2}}, count_up)->value;
    Expr *places = MAP(r, FN_AND, expr_iota(r, &(Shape){2, {1000, 1}}), expr_int(r, 7));
    Expr *indices = expr_broadcast(r, places, &updates->shape);
    Expr *zeros = expr_broadcast(r, expr_float(r, 0), &(Shape){2, {8, 2}});
    ASSERT_EACH(e, expr_scatter(r, zeros, indices, updates, 0, FN_COPY), i, (double)(1984 + i));
    ASSERT_EACH(e, expr_scatter(r, zeros, indices, updates, 0, FN_ADD), i,
                16 * triangle(124) + (double)(125 * i));
    close_on(&bench, _i);
}
END_TEST

// Far into its memory, backwards, and with two elements to a byte.
START_TEST(part_of_a_packed_tensor_is_read_from_the_right_place)
{
    Workbench bench;
    Eval *e = open_on(&bench, _i);
    Expr *x = tensor_of(e, DTYPE_U4, (Shape){1, {1001}}, count_up)->value;
    ASSERT_EACH(e, MAP(&e->record, FN_COPY, expr_slice(&e->record, x, 0, 998, 100, -3)), i,
                (double)((998 - 3 * i) % 16));
    ASSERT_EACH(e, MAP(&e->record, FN_COPY, expr_slice(&e->record, x, 0, 801, 9, 1)), i,
                (double)((801 + i) % 16));
    ASSERT_EACH(e, MAP(&e->record, FN_COPY, x), i, (double)(i % 16));
    close_on(&bench, _i);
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
    close_on(&bench, _i);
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
    close_on(&bench, _i);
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
    ck_assert_int_eq(score.beyond[TAIL_MARKS - 1], 2);
    close_on(&bench, _i);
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
    Eval *e = open_on(&bench, ON_FAST_PATHS);
    bench.backend.allocate = refuse;
    Expr *x = expr_iota(&e->record, &(Shape){1, {1000000000}});
    ck_assert(!record_compute(&e->record, &x, 1));
    ck_assert_str_eq(e->record.error.text, "there is not enough memory for a tensor of 8.0 GB");
    record_free(&e->record);
}
END_TEST

void add_kernel_tests(TCase *tests)
{
    int places = cuda_census().devices ? PLACE_COUNT : ON_GPU;
    tcase_add_loop_test(tests, a_map_reads_any_dtype_and_strides, 0, places);
    tcase_add_loop_test(tests, a_chain_too_long_for_one_kernel_is_split, 0, places);
    tcase_add_loop_test(tests, matmul_spans_several_panels, 0, places);
    tcase_add_loop_test(tests, reductions_and_scans_follow_their_axes, 0, places);
    tcase_add_loop_test(tests, a_long_row_is_summed_and_scanned_whole, 0, places);
    tcase_add_loop_test(tests, repeated_indices_are_scattered_in_order, 0, places);
    tcase_add_loop_test(tests, part_of_a_packed_tensor_is_read_from_the_right_place, 0, places);
    tcase_add_loop_test(tests, sorting_is_stable_and_groups_equal_keys, 0, places);
    tcase_add_loop_test(tests, an_index_out_of_range_is_an_error, 0, places);
    tcase_add_loop_test(tests, a_score_counts_each_failure, 0, places);
    tcase_add_test(tests, a_failed_allocation_is_an_error);
    tcase_add_test(tests, each_width_of_vector_multiplies_panels);
}
