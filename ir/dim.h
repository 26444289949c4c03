// Sizes that are known, symbolic or unknown, with the arithmetic that shapes need.
//
// A Dim is a plain integer unless it lies in a reserved range that no real size or index reaches.
// So a small i64 tensor can hold a shape, symbols and all, and be sliced or gathered as it is.
#pragma once

#include "ir/base/map.h"
#include "ir/base/text.h"

typedef int64_t Dim;

#define DIM_UNKNOWN (-INT64_C(0x5D1A000000000000))

// The symbolic sizes of one model, each a polynomial in named sizes. Equal ones share a Dim.
typedef struct Symbols {
    Arena *arena;
    VEC(struct Polynomial *) polynomials;
    Map by_text;
} Symbols;

static inline bool dim_is_known(Dim dim)
{
    return dim > DIM_UNKNOWN || dim < DIM_UNKNOWN - UINT32_MAX;
}

// Whether the two are certainly different sizes.
static inline bool dims_conflict(Dim a, Dim b)
{
    return a != b && dim_is_known(a) && dim_is_known(b);
}

// A character that a name cannot hold becomes '_'.
Dim dim_named(Symbols *symbols, const char *name);
// A function that is kept as it is written, such as max(a,b).
Dim dim_call(Symbols *symbols, const char *function, const Dim *arguments, int count);

// What overflows, or grows past any use, is unknown.
Dim dim_add(Symbols *symbols, Dim a, Dim b);
Dim dim_sub(Symbols *symbols, Dim a, Dim b);
Dim dim_mul(Symbols *symbols, Dim a, Dim b);
// Rounds down.
Dim dim_div(Symbols *symbols, Dim a, Dim b);
Dim dim_ceil_div(Symbols *symbols, Dim a, Dim b);
// One of the two if their difference is a number, and otherwise Min(a,b) or Max(a,b).
Dim dim_min(Symbols *symbols, Dim a, Dim b);
Dim dim_max(Symbols *symbols, Dim a, Dim b);

// For a formula, taking its names as sizes: -1 if every term is negative, 0 if only a constant
// keeps it from being so, and otherwise 1.
int dim_likely_sign(const Symbols *symbols, Dim dim);

// Replaces each name with the size that `size_of` gives for it.
Dim dim_substitute(Symbols *symbols, Dim dim, Dim (*size_of)(void *, const char *), void *context);

void dim_print(Text *out, const Symbols *symbols, Dim dim);
// What that prints, for a size that is not known. It lasts as long as the symbols do.
const char *dim_formula(const Symbols *symbols, Dim dim);
// Gives `to`, which has no sizes yet, those of `from` as the same Dims. It borrows them.
void symbols_share(Symbols *to, const Symbols *from);
// Reads what dim_print writes, ordinary infix, and the sympy expressions of PyTorch.
bool dim_parse(Symbols *symbols, const char *text, Dim *dim);
