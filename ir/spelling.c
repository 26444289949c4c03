// One table, with a row for each dtype and a column for each program. An entry is NULL where a
// program has no name for the dtype.
#include "ir/spelling.h"

#include "ir/base/text.h"

// PyTorch has 4-bit floats only in pairs, which is another dtype than ours.
static const char *const NAMES[DTYPE_COUNT][SPELLING_COUNT] = {
    [DTYPE_BOOL] = {"torch.bool", "torch.BoolStorage", "BOOL", "b1"},
    [DTYPE_U2] = {"torch.uint2"},
    [DTYPE_U4] = {"torch.uint4"},
    [DTYPE_U8] = {"torch.uint8", "torch.ByteStorage", "U8", "u1"},
    [DTYPE_U16] = {"torch.uint16", NULL, "U16", "u2"},
    [DTYPE_U32] = {"torch.uint32", NULL, "U32", "u4"},
    [DTYPE_U64] = {"torch.uint64", NULL, "U64", "u8"},
    [DTYPE_I2] = {"torch.int2"},
    [DTYPE_I4] = {"torch.int4"},
    [DTYPE_I8] = {"torch.int8", "torch.CharStorage", "I8", "i1"},
    [DTYPE_I16] = {"torch.int16", "torch.ShortStorage", "I16", "i2"},
    [DTYPE_I32] = {"torch.int32", "torch.IntStorage", "I32", "i4"},
    [DTYPE_I64] = {"torch.int64", "torch.LongStorage", "I64", "i8"},
    [DTYPE_F4E2M1] = {NULL, NULL, "F4"},
    [DTYPE_F6E2M3] = {NULL, NULL, "F6_E2M3"},
    [DTYPE_F6E3M2] = {NULL, NULL, "F6_E3M2"},
    [DTYPE_F8E4M3FN] = {"torch.float8_e4m3fn", NULL, "F8_E4M3"},
    [DTYPE_F8E4M3FNUZ] = {"torch.float8_e4m3fnuz", NULL, "F8_E4M3FNUZ"},
    [DTYPE_F8E5M2] = {"torch.float8_e5m2", NULL, "F8_E5M2"},
    [DTYPE_F8E5M2FNUZ] = {"torch.float8_e5m2fnuz", NULL, "F8_E5M2FNUZ"},
    [DTYPE_F8E8M0] = {"torch.float8_e8m0fnu", NULL, "F8_E8M0"},
    [DTYPE_F16] = {"torch.float16", "torch.HalfStorage", "F16", "f2"},
    [DTYPE_BF16] = {"torch.bfloat16", "torch.BFloat16Storage", "BF16"},
    [DTYPE_F32] = {"torch.float32", "torch.FloatStorage", "F32", "f4"},
    [DTYPE_F64] = {"torch.float64", "torch.DoubleStorage", "F64", "f8"},
    [DTYPE_C64] = {"torch.complex64", "torch.ComplexFloatStorage", "C64", "c8"},
    [DTYPE_C128] = {"torch.complex128", "torch.ComplexDoubleStorage", NULL, "c16"},
};

const char *dtype_spelt(DType dtype, Spelling spelling)
{
    return NAMES[dtype][spelling];
}

DType dtype_spelt_as(const char *name, Spelling spelling)
{
    for (DType dtype = 0; dtype < DTYPE_COUNT; dtype++)
        if (same(NAMES[dtype][spelling], name))
            return dtype;
    return DTYPE_UNKNOWN;
}
