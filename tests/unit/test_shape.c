#include "ir/type.h"
#include "tests/unit/suites.h"

static const char *const FORMULAS[][2] = {
    {"seq * batch", "batch*seq"},
    {"(a + b) * (a - b)", "a*a-b*b"},
    {"768*batch*seq // (12*batch*seq)", "64"},
    {"(2*h + 3) // 2", "h+1"},
    {"(past + seq) * 64 // (past + seq)", "64"},
    {"(h - 1) // 2 + 1", "floordiv(h-1,2)+1"},
    {"n - n", "0"},
    {"-7 // 2", "-4"},
    {"? * 3", "?"},
    {"9223372036854775807 * 2", "?"},
    {"n - 9223372036854775807 - 1", "?"},
    {"Max(n, -9223372036854775807 - 1)", "?"},
    {"Add(Mul(Integer(2), Symbol('s7', positive=True, integer=True)), Integer(-1))", "2*s7-1"},
    {"Max(Integer(1), Pow(Symbol('s0'), Integer(2)))", "Max(1,s0*s0)"},
};

START_TEST(sizes_simplify_and_read_back)
{
    Arena arena = {0};
    Symbols symbols = {.arena = &arena};
    Dim dim = 0, again = 0;
    ck_assert(dim_parse(&symbols, FORMULAS[_i][0], &dim));
    Text text = {0};
    dim_print(&text, &symbols, dim);
    ck_assert_str_eq(text.chars, FORMULAS[_i][1]);
    ck_assert(dim_parse(&symbols, text.chars, &again) && again == dim);
    text_free(&text);
    arena_free(&arena);
}
END_TEST

START_TEST(malformed_sizes_are_refused)
{
    Arena arena = {0};
    Symbols symbols = {.arena = &arena};
    char deep[4000] = "";
    memset(deep, '(', sizeof deep - 1);
    const char *formulas[] = {"",  "a +", "(a", "a b", "3x", "f(", "f(x=1)", "99999999999999999999",
                              deep};
    for (size_t i = 0; i < COUNT_OF(formulas); i++)
        ck_assert_msg(!dim_parse(&symbols, formulas[i], &(Dim){0}), "accepted: %.20s", formulas[i]);
    arena_free(&arena);
}
END_TEST

START_TEST(a_reshape_copies_only_when_it_must)
{
    int64_t elements[24];
    for (int i = 0; i < 24; i++)
        elements[i] = i;
    // A [2,3,4] tensor with its last axis moved to the front.
    const View permuted = {elements, DTYPE_I64, {3, {4, 2, 3}}, 0, {1, 12, 4}};
    const Shape viewable[] = {{2, {4, 6}}, {4, {2, 2, 1, 6}}, {3, {4, 3, 2}}},
                not_viewable[] = {{1, {24}}, {2, {8, 3}}};
    for (size_t i = 0; i < COUNT_OF(viewable); i++) {
        View view = permuted;
        ck_assert(view_reshape(&view, &viewable[i]));
        for (int at = 0; at < 24; at++)
            ck_assert_int_eq(view_get(&view, at).i, at / 6 + at % 6 * 4);
    }
    for (size_t i = 0; i < COUNT_OF(not_viewable); i++) {
        View view = permuted;
        ck_assert(!view_reshape(&view, &not_viewable[i]));
    }
}
END_TEST

START_TEST(a_zero_size_does_not_hide_an_overflow)
{
    ck_assert(shape_validate(&(Shape){2, {0, 1 << 30}}, &(Error){0}));
    ck_assert(!shape_validate(&(Shape){3, {INT64_C(1) << 40, INT64_C(1) << 40, 0}}, &(Error){0}));
}
END_TEST

void add_shape_tests(TCase *tests)
{
    tcase_add_loop_test(tests, sizes_simplify_and_read_back, 0, COUNT_OF(FORMULAS));
    tcase_add_test(tests, malformed_sizes_are_refused);
    tcase_add_test(tests, a_reshape_copies_only_when_it_must);
    tcase_add_test(tests, a_zero_size_does_not_hide_an_overflow);
}
