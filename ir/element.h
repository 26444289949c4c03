// Loading and storing one element. This is the only code that knows how a dtype is encoded:
// everything else computes on cells.
#pragma once

#include "ir/dtype.h"

// An element in flight: `f` for every floating-point dtype, `i` for the others.
typedef union Cell {
    double f;
    int64_t i;
    uint64_t u;
} Cell;

PORTABLE Cell float_cell(double f)
{
    Cell cell;
    cell.f = f;
    return cell;
}

PORTABLE Cell int_cell(int64_t i)
{
    Cell cell;
    cell.i = i;
    return cell;
}

PORTABLE double cell_as_double(Cell cell, DType dtype)
{
    return dtype_is_float(dtype) ? cell.f : dtype == DTYPE_U64 ? (double)cell.u : (double)cell.i;
}

// The nearest value of a floating-point dtype, ties to even. Past its range that is an infinity,
// or NaN where it has none, or its largest value where it has neither.
PORTABLE double round_to_float(double x, DType dtype)
{
    if (dtype == DTYPE_F64 || isnan(x))
        return x;
    DTypeTraits traits = dtype_traits(dtype);
    if (x != 0 && isfinite(x)) {
        int exponent = ilogb(x) > 1 - traits.exponent_bias ? ilogb(x) : 1 - traits.exponent_bias;
        double step = ldexp(1.0, exponent - traits.mantissa_bits);
        x = rint(x / step) * step;
    }
    if (fabs(x) <= traits.largest)
        return x == 0 && traits.specials == SPECIALS_MINUS_ZERO_IS_NAN ? 0 : x;
    if (traits.specials == SPECIALS_IEEE || traits.specials == SPECIALS_NONE)
        return copysign(traits.specials == SPECIALS_IEEE ? (double)INFINITY : traits.largest, x);
    return copysign((double)NAN, x);
}

// What is left of `i` in an integer dtype.
PORTABLE int64_t wrap_to_int(int64_t i, DType dtype)
{
    DTypeTraits traits = dtype_traits(dtype);
    if (traits.kind == KIND_BOOL)
        return i != 0;
    if (traits.bits <= 0 || traits.bits >= 64)
        return i;
    int unused = 64 - traits.bits;
    uint64_t high = (uint64_t)i << unused;
    return traits.kind == KIND_SIGNED ? (int64_t)high >> unused : (int64_t)(high >> unused);
}

PORTABLE float float_from_bits(uint32_t bits)
{
    float f;
    memcpy(&f, &bits, sizeof f);
    return f;
}

// Without branches that stop a loop over it from vectorising.
PORTABLE double decode_f16(uint16_t code)
{
    uint32_t magnitude = code & 0x7FFFU, sign = (code & 0x8000U) << 16;
    uint32_t rebias = magnitude >= 0x7C00 ? 224U << 23 : 112U << 23;
    float normal = float_from_bits(sign | ((magnitude << 13) + rebias));
    float subnormal = (float)(int32_t)magnitude * float_from_bits(sign | 103U << 23);
    return magnitude < 0x400 ? subnormal : normal;
}

PORTABLE double decode_small_float(uint64_t code, DTypeTraits traits)
{
    uint64_t sign_bit = 1ULL << (traits.bits - 1), magnitude = code & (sign_bit - 1);
    uint64_t one = 1ULL << traits.mantissa_bits, mantissa = magnitude & (one - 1);
    int exponent = (int)(magnitude >> traits.mantissa_bits);
    double sign = code & sign_bit ? -1 : 1;
    if (traits.specials == SPECIALS_IEEE && (magnitude | (one - 1)) == sign_bit - 1)
        return copysign(mantissa ? (double)NAN : (double)INFINITY, sign);
    if ((traits.specials == SPECIALS_ALL_ONES_IS_NAN && magnitude == sign_bit - 1) ||
        (traits.specials == SPECIALS_MINUS_ZERO_IS_NAN && code == sign_bit))
        return copysign((double)NAN, sign);
    return sign * ldexp((double)(exponent ? one + mantissa : mantissa),
                        (exponent ? exponent : 1) - traits.exponent_bias - traits.mantissa_bits);
}

// `x` is already a value of the dtype.
PORTABLE uint64_t encode_small_float(double x, DTypeTraits traits)
{
    uint64_t sign_bit = 1ULL << (traits.bits - 1), one = 1ULL << traits.mantissa_bits;
    uint64_t sign = signbit(x) ? sign_bit : 0, infinity = sign_bit - one;
    if (isinf(x))
        return sign | infinity;
    if (isnan(x) && traits.specials == SPECIALS_IEEE)
        return sign | infinity | one >> 1;
    if (isnan(x))
        return traits.specials == SPECIALS_ALL_ONES_IS_NAN ? sign | (sign_bit - 1) : sign_bit;
    int exponent =
        x == 0 || ilogb(x) + traits.exponent_bias < 1 ? 1 : ilogb(x) + traits.exponent_bias;
    double steps = ldexp(fabs(x), traits.mantissa_bits + traits.exponent_bias - exponent);
    return sign | ((uint64_t)(exponent - 1) * one + (uint64_t)steps);
}

PORTABLE unsigned low_bits(int count)
{
    return count < 8 ? (1U << count) - 1 : 0xFF;
}

// On the host an element need not be aligned, as files do not see to that. On a device it is, and
// a copy would load it byte by byte.
#ifdef __CUDA_ARCH__
#define LOAD_INTO(code, address) ((code) = *(const decltype(code) *)(address))
#else
#define LOAD_INTO(code, address) memcpy(&(code), address, sizeof(code))
#endif

// Elements under a byte fill it from the low bits up. One of 6 bits may go on in the next.
PORTABLE uint64_t load_code(const void *base, int64_t index, int bits)
{
    const uint8_t *bytes = (const uint8_t *)base;
    uint64_t code64 = 0;
    uint32_t code32 = 0; // a copy into part of a wider integer would not vectorise
    uint16_t code16 = 0;
    switch (bits) {
    case 64: LOAD_INTO(code64, bytes + 8 * index); return code64;
    case 32: LOAD_INTO(code32, bytes + 4 * index); return code32;
    case 16: LOAD_INTO(code16, bytes + 2 * index); return code16;
    case 6: {
        const uint8_t *at = bytes + index * 6 / 8;
        unsigned shift = (unsigned)(index * 6 % 8);
        return (at[0] | (shift + 6 > 8 ? (unsigned)at[1] << 8 : 0U)) >> shift & low_bits(6);
    }
    default: return (uint64_t)(bytes[index * bits / 8] >> (index * bits % 8)) & low_bits(bits);
    }
}

PORTABLE void store_code(void *base, int64_t index, int bits, uint64_t code)
{
    uint8_t *at = (uint8_t *)base + index * bits / 8;
    switch (bits) {
    case 64: memcpy(at, &code, 8); break;
    case 32: memcpy(at, &code, 4); break;
    case 16: memcpy(at, &code, 2); break;
    default: {
        unsigned shift = (unsigned)(index * bits % 8), mask = low_bits(bits) << shift;
        *at = (uint8_t)((*at & ~mask) | (code << shift & mask));
        if (mask >> 8)
            at[1] = (uint8_t)((at[1] & ~(mask >> 8)) | (code << shift & mask) >> 8);
    }
    }
}

PORTABLE Cell element_load(const void *base, int64_t index, DType dtype)
{
    switch (dtype) {
    case DTYPE_F64:
    case DTYPE_I64: return int_cell((int64_t)load_code(base, index, 64));
    case DTYPE_F32: return float_cell(float_from_bits((uint32_t)load_code(base, index, 32)));
    case DTYPE_BF16: return float_cell(float_from_bits((uint32_t)load_code(base, index, 16) << 16));
    case DTYPE_F16: return float_cell(decode_f16((uint16_t)load_code(base, index, 16)));
    default: break;
    }
    DTypeTraits traits = dtype_traits(dtype);
    uint64_t code = load_code(base, index, traits.bits);
    if (dtype == DTYPE_F8E8M0)
        return float_cell(code == 0xFF ? (double)NAN : ldexp(1.0, (int)code - 127));
    return traits.kind == KIND_FLOAT ? float_cell(decode_small_float(code, traits))
                                     : int_cell(wrap_to_int((int64_t)code, dtype));
}

// Rounds or wraps `cell` to the dtype.
PORTABLE void element_store(void *base, int64_t index, DType dtype, Cell cell)
{
    DTypeTraits traits = dtype_traits(dtype);
    uint64_t code = cell.u;
    if (dtype == DTYPE_F32) {
        float narrow = (float)cell.f;
        memcpy(&code, &narrow, sizeof narrow);
    } else if (dtype == DTYPE_F8E8M0) {
        double power = round_to_float(fmax(cell.f, 0x1p-127), dtype);
        code = isnan(cell.f) || isnan(power) ? 0xFF : (uint64_t)(ilogb(power) + 127);
    } else if (traits.kind == KIND_FLOAT && dtype != DTYPE_F64) {
        code = encode_small_float(round_to_float(cell.f, dtype), traits);
    } else if (traits.kind == KIND_BOOL) {
        code = cell.i != 0;
    }
    store_code(base, index, traits.bits, code);
}
