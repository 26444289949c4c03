// Errors as a rule's own tool computes them. Polygraphy and MAX work in the tensors' precision,
// which decides the cases at a boundary, so each step here rounds as theirs does.
#pragma once

#include "judge/compare/tolerance.h"

// The elements outside the bound of Polygraphy's or MAX's rule, and what `needed` would hold them.
int64_t count_foreign_mismatches(const Operands *operands, const Criteria *rule, Bound *needed);
// The rule's statistic of the relative errors and of the absolute ones.
Bound reduce_errors(const Operands *operands, const Criteria *rule);
// For TEST_L2, TEST_COSINE, TEST_PSNR and TEST_SNR. Polygraphy takes `a` for the signal.
double polygraphy_figure(const Operands *operands, const Criteria *rule, Test test);

// NaN is over every limit.
static inline bool is_over(double error, double limit)
{
    return !(error <= limit);
}
