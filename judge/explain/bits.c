// What the last bits of the captured elements say.
//
// Equal values round alike, and a constant that is rounded moves its near neighbours alike. So a
// share is taken over values that differ within their first eight bits, and needs many of those.
#include "judge/explain/patterns.h"

enum { SAMPLES = 1 << 15, FEWEST_KINDS = 256, KINDS = 1 << 16, FEWEST_ELEMENTS = 16 };
#define NEARLY_ALL 0.97
#define MOST_ALSO_ROUNDED 0.7 // half of the values that are cut off would round to the same

typedef double (*Cut)(double);

static double keep_bits(double x, int bits, Cut cut)
{
    int exponent = 0;
    double mantissa = frexp(x, &exponent);
    return ldexp(cut(ldexp(mantissa, bits)), exponent - bits);
}

static int bits_of(DType dtype)
{
    return dtype_traits(dtype).mantissa_bits + 1;
}

int bits_in_use(const View *view)
{
    int64_t count = shape_count(&view->shape);
    int bits = 1;
    EACH_SPREAD (i, count, SAMPLES) {
        if (bits >= bits_of(view->dtype))
            break;
        double x = element_of(view, i);
        while (isfinite(x) && keep_bits(x, bits, trunc) != x)
            bits++;
    }
    return bits;
}

// Of the elements for which there is a choice.
static double share_cut_from(const View *exact, const View *captured, int bits, Cut cut)
{
    if (dtype_is_float(exact->dtype) && bits >= bits_of(exact->dtype))
        return NAN;
    bool seen[KINDS] = {0};
    int64_t count = shape_count(&exact->shape), kinds = 0, agreeing = 0;
    double least_normal = ldexp(1, 1 - dtype_traits(captured->dtype).exponent_bias);
    EACH_SPREAD (i, count, SAMPLES) {
        double x = element_of(exact, i);
        if (!(fabs(x) >= least_normal && fabs(x) < 0x1p127) || keep_bits(x, bits, trunc) == x)
            continue;
        uint64_t kind = encode_small_float(round_to_float(x, DTYPE_BF16), dtype_traits(DTYPE_BF16));
        if (seen[kind % KINDS])
            continue;
        seen[kind % KINDS] = true;
        kinds++;
        agreeing += keep_bits(x, bits, cut) == element_of(captured, i);
    }
    return kinds >= FEWEST_KINDS ? (double)agreeing / (double)kinds : NAN;
}

double share_rounded_from(const View *exact, const View *captured)
{
    return share_cut_from(exact, captured, bits_of(captured->dtype), rint);
}

static bool is_within_a_step(const PairScan *scan, int bits)
{
    for (int64_t i = 0; i < scan->count; i++) {
        Point p = scan_at(scan, i);
        p.reach += ldexp(fabs(p.exact), 1 - bits);
        if (point_score(p) > SCORE_LIMIT)
            return false;
    }
    return true;
}

// A factor just below 1 lowers most elements by a step too, as a rounded constant may.
static bool is_only_scaled(const PairScan *scan, int bits)
{
    double ratios = 0, used = 0, as_cut = 0, as_scaled = 0;
    for (int pass = 0; pass < 2; pass++)
        EACH_SPREAD (i, scan->count, SAMPLES) {
            Point p = scan_at(scan, i);
            if (!isnormal(p.captured / p.exact))
                continue;
            if (pass == 0) {
                ratios += p.captured / p.exact;
                used++;
            } else {
                as_cut += keep_bits(p.exact, bits, trunc) == p.captured;
                as_scaled += keep_bits(p.exact * ratios / used, bits, rint) == p.captured;
            }
        }
    return as_scaled > NEARLY_ALL * as_cut;
}

Cause pattern_of_truncation(Arena *arena, const PairScan *scan)
{
    const View *exact = &scan->flat.exact, *captured = &scan->flat.captured;
    if (!dtype_is_float(exact->dtype) || !dtype_is_float(captured->dtype))
        return (Cause){0};
    int bits = bits_in_use(captured);
    if (!(share_cut_from(exact, captured, bits, trunc) >= NEARLY_ALL) ||
        share_cut_from(exact, captured, bits, rint) > MOST_ALSO_ROUNDED ||
        is_only_scaled(scan, bits) || !is_within_a_step(scan, bits))
        return (Cause){0};
    return (Cause){
        CAUSE_ROUNDING,
        arena_format(arena,
                     "The elements are the exact ones cut off after %d bits, towards zero. Round "
                     "to nearest: dropping the low bits makes every result too small.",
                     bits)};
}

Cause pattern_of_lost_bits(Arena *arena, const PairScan *scan)
{
    const View *exact = &scan->flat.exact, *captured = &scan->flat.captured;
    if (!dtype_is_float(exact->dtype) || !dtype_is_float(captured->dtype) ||
        scan->count < FEWEST_ELEMENTS)
        return (Cause){0};
    int bits = bits_in_use(captured);
    if (bits < 3 || bits >= bits_in_use(exact) || bits >= bits_of(captured->dtype) ||
        !is_within_a_step(scan, bits))
        return (Cause){0};
    const char *like = bits == bits_of(DTYPE_BF16)  ? ", as in bf16"
                       : bits == bits_of(DTYPE_F16) ? ", as in f16 or TF32"
                                                    : "";
    return (Cause){CAUSE_PRECISION, arena_format(arena,
                                                 "The elements are right to %d bits%s, and have no "
                                                 "more. Look for a cast to a narrower dtype.",
                                                 bits, like)};
}
