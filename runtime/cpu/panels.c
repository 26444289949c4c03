// This file alone may fuse a product with its sum. Each sum takes its terms in order, so processors
// that fuse give the same result, whatever the width of their vectors.
#include "runtime/cpu/panels.h"

#include "ir/base/arena.h"

#define UNROLLED _Pragma("GCC unroll 8")

// A patch is PATCH_ROWS by `vectors` of `bytes` each, and stays in registers along the whole depth.
// clang-format off
// NOLINTBEGIN(bugprone-macro-parentheses): a type cannot have them
#define PANEL_LOOP(name, Real, bytes, vectors)                                                  \
    static void name(const Real *left, const Real *right, double *sums, PanelSize size)          \
    {                                                                                           \
        enum { LANES = (bytes) / sizeof(Real), WIDTH = LANES * (vectors) };                     \
        typedef Real Vector __attribute__((vector_size(bytes)));                                \
        typedef double Sums __attribute__((vector_size(LANES * sizeof(double)), aligned(16)));  \
        for (ptrdiff_t column = 0; column < size.columns; column += WIDTH)                    \
            for (ptrdiff_t row = 0; row < size.rows; row += PATCH_ROWS) {                     \
                Vector patch[PATCH_ROWS][vectors] = {{{0}}};                                    \
                for (ptrdiff_t k = 0; k < size.depth; k++) {                                  \
                    const Vector *factors = (const Vector *)(right + k * RIGHT_STRIDE + column);\
                    UNROLLED for (int i = 0; i < PATCH_ROWS; i++)                               \
                        UNROLLED for (int j = 0; j < (vectors); j++)                            \
                            patch[i][j] += left[(row + i) * LEFT_STRIDE + k] * factors[j];      \
                }                                                                               \
                UNROLLED for (int i = 0; i < PATCH_ROWS; i++)                                   \
                    UNROLLED for (int j = 0; j < (vectors); j++)                                \
                        ((Sums *)(sums + (row + i) * RIGHT_STRIDE + column))[j] +=              \
                            __builtin_convertvector(patch[i][j], Sums);                         \
            }                                                                                   \
    }
// NOLINTEND(bugprone-macro-parentheses)

#ifdef __x86_64__
__attribute__((target("avx512f"))) PANEL_LOOP(doubles_by_avx512, double, 64, 4)
__attribute__((target("avx512f"))) PANEL_LOOP(floats_by_avx512, float, 64, 4)
__attribute__((target("avx2,fma"))) PANEL_LOOP(doubles_by_avx2, double, 32, 2)
__attribute__((target("avx2,fma"))) PANEL_LOOP(floats_by_avx2, float, 32, 2)

static bool has_avx512(void)
{
    return __builtin_cpu_supports("avx512f");
}

static bool has_avx2(void)
{
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}
#endif

PANEL_LOOP(doubles_anywhere, double, 16, 2)
PANEL_LOOP(floats_anywhere, float, 16, 2)
// clang-format on

static bool always(void)
{
    return true;
}

const PanelLoops PANEL_LOOPS[] = {
#ifdef __x86_64__
    {has_avx512, doubles_by_avx512, floats_by_avx512},
    {has_avx2, doubles_by_avx2, floats_by_avx2},
#endif
    {always, doubles_anywhere, floats_anywhere},
};
const size_t PANEL_LOOP_COUNT = COUNT_OF(PANEL_LOOPS);
