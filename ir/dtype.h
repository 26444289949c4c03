// Element types, and what each floating-point one can hold.
#pragma once

#include "ir/base/portable.h"

// Numbered as ONNX numbers them.
typedef enum DType {
    DTYPE_UNKNOWN,
    DTYPE_F32,
    DTYPE_U8,
    DTYPE_I8,
    DTYPE_U16,
    DTYPE_I16,
    DTYPE_I32,
    DTYPE_I64,
    DTYPE_STRING,
    DTYPE_BOOL,
    DTYPE_F16,
    DTYPE_F64,
    DTYPE_U32,
    DTYPE_U64,
    DTYPE_C64,
    DTYPE_C128,
    DTYPE_BF16,
    DTYPE_F8E4M3FN,
    DTYPE_F8E4M3FNUZ,
    DTYPE_F8E5M2,
    DTYPE_F8E5M2FNUZ,
    DTYPE_U4,
    DTYPE_I4,
    DTYPE_F4E2M1,
    DTYPE_F8E8M0,
    DTYPE_U2,
    DTYPE_I2,
    DTYPE_F6E2M3,
    DTYPE_F6E3M2,
    DTYPE_COUNT
} DType;

typedef enum DTypeKind { KIND_OTHER, KIND_BOOL, KIND_UNSIGNED, KIND_SIGNED, KIND_FLOAT } DTypeKind;

// How a floating-point type spells what is not a finite number.
typedef enum Specials {
    SPECIALS_NONE,
    SPECIALS_IEEE,
    SPECIALS_ALL_ONES_IS_NAN,
    SPECIALS_MINUS_ZERO_IS_NAN
} Specials;

typedef struct DTypeTraits {
    DTypeKind kind;
    int bits;
    int mantissa_bits; // as stored, without the implied one
    int exponent_bias;
    Specials specials;
    double largest;
} DTypeTraits;

#define DTYPES(X)                                                               \
    X(UNKNOWN, "?", KIND_OTHER, 0, 0, 0, NONE, 0)                               \
    X(STRING, "string", KIND_OTHER, 0, 0, 0, NONE, 0)                           \
    X(C64, "c64", KIND_OTHER, 64, 0, 0, NONE, 0)                                \
    X(C128, "c128", KIND_OTHER, 128, 0, 0, NONE, 0)                             \
    X(BOOL, "bool", KIND_BOOL, 8, 0, 0, NONE, 1)                                \
    X(U2, "u2", KIND_UNSIGNED, 2, 0, 0, NONE, 3)                                \
    X(U4, "u4", KIND_UNSIGNED, 4, 0, 0, NONE, 15)                               \
    X(U8, "u8", KIND_UNSIGNED, 8, 0, 0, NONE, UINT8_MAX)                        \
    X(U16, "u16", KIND_UNSIGNED, 16, 0, 0, NONE, UINT16_MAX)                    \
    X(U32, "u32", KIND_UNSIGNED, 32, 0, 0, NONE, UINT32_MAX)                    \
    X(U64, "u64", KIND_UNSIGNED, 64, 0, 0, NONE, 0x1p64)                        \
    X(I2, "i2", KIND_SIGNED, 2, 0, 0, NONE, 1)                                  \
    X(I4, "i4", KIND_SIGNED, 4, 0, 0, NONE, 7)                                  \
    X(I8, "i8", KIND_SIGNED, 8, 0, 0, NONE, INT8_MAX)                           \
    X(I16, "i16", KIND_SIGNED, 16, 0, 0, NONE, INT16_MAX)                       \
    X(I32, "i32", KIND_SIGNED, 32, 0, 0, NONE, INT32_MAX)                       \
    X(I64, "i64", KIND_SIGNED, 64, 0, 0, NONE, 0x1p63)                          \
    X(F4E2M1, "f4e2m1", KIND_FLOAT, 4, 1, 1, NONE, 6)                           \
    X(F6E2M3, "f6e2m3", KIND_FLOAT, 6, 3, 1, NONE, 7.5)                         \
    X(F6E3M2, "f6e3m2", KIND_FLOAT, 6, 2, 3, NONE, 28)                          \
    X(F8E4M3FN, "f8e4m3fn", KIND_FLOAT, 8, 3, 7, ALL_ONES_IS_NAN, 448)          \
    X(F8E4M3FNUZ, "f8e4m3fnuz", KIND_FLOAT, 8, 3, 8, MINUS_ZERO_IS_NAN, 240)    \
    X(F8E5M2, "f8e5m2", KIND_FLOAT, 8, 2, 15, IEEE, 57344)                      \
    X(F8E5M2FNUZ, "f8e5m2fnuz", KIND_FLOAT, 8, 2, 16, MINUS_ZERO_IS_NAN, 57344) \
    X(F8E8M0, "f8e8m0", KIND_FLOAT, 8, 0, 128, ALL_ONES_IS_NAN, 0x1p127)        \
    X(F16, "f16", KIND_FLOAT, 16, 10, 15, IEEE, 65504)                          \
    X(BF16, "bf16", KIND_FLOAT, 16, 7, 127, IEEE, 0x1.fep127)                   \
    X(F32, "f32", KIND_FLOAT, 32, 23, 127, IEEE, 0x1.fffffep127)                \
    X(F64, "f64", KIND_FLOAT, 64, 52, 1023, IEEE, 0x1.fffffffffffffp1023)

// A switch and not an array, since a device cannot read the host's constants.
PORTABLE DTypeTraits dtype_traits(DType dtype)
{
#define X(id, name, kind, bits, mantissa, bias, specials, largest)                       \
    case DTYPE_##id: {                                                                   \
        DTypeTraits traits = {kind, bits, mantissa, bias, SPECIALS_##specials, largest}; \
        return traits;                                                                   \
    }
    switch (dtype) {
    default: DTYPES(X)
    }
#undef X
}

PORTABLE bool dtype_is_float(DType dtype)
{
    return dtype_traits(dtype).kind == KIND_FLOAT;
}

// Whether the runtime computes with it.
PORTABLE bool dtype_is_real(DType dtype)
{
    return dtype_traits(dtype).kind != KIND_OTHER;
}

PORTABLE bool dtype_is_integer(DType dtype)
{
    DTypeKind kind = dtype_traits(dtype).kind;
    return kind == KIND_SIGNED || kind == KIND_UNSIGNED;
}

PORTABLE bool dtype_is_complex(DType dtype)
{
    return dtype == DTYPE_C64 || dtype == DTYPE_C128;
}

// That of a complex number's two parts. Any other is its own.
PORTABLE DType dtype_part(DType dtype)
{
    return dtype == DTYPE_C64 ? DTYPE_F32 : dtype == DTYPE_C128 ? DTYPE_F64 : dtype;
}

const char *dtype_name(DType dtype);
// DTYPE_UNKNOWN for a name that is none.
DType dtype_named(const char *name);
// The bytes that `count` elements take when packed.
int64_t dtype_size(DType dtype, int64_t count);
