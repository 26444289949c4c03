#include "ir/data.h"
#include "tests/unit/suites.h"

#include <stdlib.h>

static const DType SMALL_FLOATS[] = {
    DTYPE_F16,        DTYPE_BF16,   DTYPE_F8E4M3FN, DTYPE_F8E4M3FNUZ, DTYPE_F8E5M2,
    DTYPE_F8E5M2FNUZ, DTYPE_F8E8M0, DTYPE_F4E2M1,   DTYPE_F6E2M3,     DTYPE_F6E3M2};

// From the definitions of the formats.
static const struct {
    DType dtype;
    uint64_t code;
    double value;
} KNOWN[] = {
    {DTYPE_F16, 0x3C00, 1},
    {DTYPE_F16, 0x7BFF, 65504},
    {DTYPE_F16, 0x8001, -0x1p-24},
    {DTYPE_F16, 0xFC00, -INFINITY},
    {DTYPE_BF16, 0x4049, 3.140625},
    {DTYPE_F8E4M3FN, 0x7E, 448},
    {DTYPE_F8E4M3FN, 0x01, 0x1p-9},
    {DTYPE_F8E4M3FNUZ, 0x7F, 240},
    {DTYPE_F8E5M2, 0x7B, 57344},
    {DTYPE_F8E5M2FNUZ, 0x01, 0x1p-17},
    {DTYPE_F8E8M0, 0x00, 0x1p-127},
    {DTYPE_F4E2M1, 0xF, -6},
    {DTYPE_I4, 0x8, -8},
    {DTYPE_U2, 0x3, 3},
};

START_TEST(known_codes_decode)
{
    DType dtype = KNOWN[_i].dtype;
    ck_assert(cell_as_double(element_load(&KNOWN[_i].code, 0, dtype), dtype) == KNOWN[_i].value);
}
END_TEST

START_TEST(every_code_survives_storing_and_printing)
{
    DType dtype = SMALL_FLOATS[_i];
    int mismatches = 0;
    for (uint64_t code = 0; code < (uint64_t)ldexp(1, dtype_traits(dtype).bits); code++) {
        Cell cell = element_load(&code, 0, dtype);
        uint64_t stored = 0;
        element_store(&stored, 0, dtype, cell);
        Text text = {0};
        element_print(&text, cell, dtype);
        if (isnan(cell.f))
            mismatches += !isnan(element_load(&stored, 0, dtype).f);
        else
            mismatches +=
                stored != code || round_to_float(strtod(text.chars, NULL), dtype) != cell.f;
        text_free(&text);
    }
    ck_assert_int_eq(mismatches, 0);
}
END_TEST

START_TEST(rounding_is_to_nearest_even)
{
    ck_assert(round_to_float(2049, DTYPE_F16) == 2048);
    ck_assert(round_to_float(2051, DTYPE_F16) == 2052);
    ck_assert(round_to_float(2049 + 0x1p-30, DTYPE_F16) == 2050); // by way of f32 it would be 2048
    ck_assert(round_to_float(65519.9, DTYPE_F16) == 65504);
    ck_assert(round_to_float(65520, DTYPE_F16) == INFINITY);
    ck_assert(round_to_float(0x1p-25, DTYPE_F16) == 0);
    ck_assert(isnan(round_to_float(465, DTYPE_F8E4M3FN)));
    ck_assert(round_to_float(0.1, DTYPE_F32) == 0.1F);
}
END_TEST

START_TEST(small_elements_fill_a_byte_from_the_low_bits)
{
    uint8_t bytes[8] = {0};
    for (int i = 0; i < 3; i++)
        element_store(bytes, i, DTYPE_I4, int_cell(i - 2));
    ck_assert_int_eq(bytes[0], 0xFE);
    ck_assert_int_eq(bytes[1], 0x00);
}
END_TEST

void add_element_tests(TCase *tests)
{
    tcase_add_loop_test(tests, known_codes_decode, 0, COUNT_OF(KNOWN));
    tcase_add_loop_test(tests, every_code_survives_storing_and_printing, 0, COUNT_OF(SMALL_FLOATS));
    tcase_add_test(tests, rounding_is_to_nearest_even);
    tcase_add_test(tests, small_elements_fill_a_byte_from_the_low_bits);
}
