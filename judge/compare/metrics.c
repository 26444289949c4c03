// Threads take blocks of a fixed size, and their totals are added in order. Within a strip, sums
// run in a fixed number of lanes, so the instruction set changes no figure either.
#include "judge/compare/metrics.h"

#include "ir/base/arena.h"
#include "ir/base/parallel.h"
#include "judge/compare/strip.h"
#include "runtime/cpu/fast_paths.h"

enum { LANES = 8, BLOCK = 1 << 19 };
enum { SUM_ERROR, SUM_ERROR_SQUARED, SUM_AA, SUM_BB, SUM_AB, SUM_COUNT };
enum { PEAK_ABS, PEAK_REL, PEAK_B, PEAK_ULPS, PEAK_ATOL, PEAK_RTOL, PEAK_COUNT };

typedef struct Job {
    Operands operands;
    Bound bound;
    double least_binade, greatest_binade, steps_in_binade; // of the dtype that ULPs are counted in
    struct Totals *blocks;
} Job;

// The figures of one strip.
typedef struct Figures {
    double sums[SUM_COUNT], peaks[PEAK_COUNT];
    int64_t mismatched, differing;
} Figures;

typedef struct Totals {
    long double sums[SUM_COUNT]; // for their range: the square of an f64 can leave a double's
    Extreme peaks[PEAK_COUNT];   // each `at` is where its strip starts
    Extreme wildest;             // the first NaN error, or else the first infinite one
    Metrics counts;              // only those that count elements are set
} Totals;

DType dtype_narrower(DType a, DType b)
{
    bool a_is_coarser = dtype_traits(a).mantissa_bits < dtype_traits(b).mantissa_bits;
    return dtype_is_float(a) && (a_is_coarser || !dtype_is_float(b)) ? a : b;
}

// Drops a NaN in `x`, such as 0/0.
static inline double larger(double x, double so_far)
{
    return x > so_far ? x : so_far;
}

// 1 over the power of two at or below `magnitude`, which is normal and below 2^1023.
static inline double inverse_binade(double magnitude)
{
    const uint64_t exponent = 0x7FFULL << 52, two_biases = 0x7FEULL << 52;
    return (Cell){.u = two_biases - (float_cell(magnitude).u & exponent)}.f;
}

// In one loop, so that the division and the wait for the next strip overlap the rest.
WIDELY_VECTORISED static Figures measure(const Job *job, const Strip *strip)
{
    double sums[SUM_COUNT][LANES] = {0}, peaks[PEAK_COUNT][LANES] = {0};
    int64_t mismatched[LANES] = {0}, differing[LANES] = {0};
    double rtol = job->bound.rtol, atol = job->bound.atol;
    for (int i = 0; i < STRIP; i += LANES) {
        strip_prefetch_next(strip, i);
#pragma omp simd
        for (int lane = 0; lane < LANES; lane++) {
            double a = strip->a[i + lane], b = strip->b[i + lane], error = strip->error[i + lane];
            sums[SUM_ERROR][lane] += error;
            sums[SUM_ERROR_SQUARED][lane] += error * error;
            sums[SUM_AA][lane] += a * a;
            sums[SUM_BB][lane] += b * b;
            sums[SUM_AB][lane] += a * b;

            double size = fabs(b), share = larger(rtol * size, 0);
            peaks[PEAK_ABS][lane] = larger(error, peaks[PEAK_ABS][lane]);
            peaks[PEAK_REL][lane] = larger(error / size, peaks[PEAK_REL][lane]);
            peaks[PEAK_B][lane] = larger(size, peaks[PEAK_B][lane]);
            peaks[PEAK_ATOL][lane] = larger(error - share, peaks[PEAK_ATOL][lane]);
            mismatched[lane] += error > atol + share;
            differing[lane] += error > 0;
        }
    }
    Figures figures = {0};
    for (int lane = 0; lane < LANES; lane++) {
        for (int sum = 0; sum < SUM_COUNT; sum++)
            figures.sums[sum] += sums[sum][lane];
        for (int peak = 0; peak < PEAK_COUNT; peak++)
            figures.peaks[peak] = larger(peaks[peak][lane], figures.peaks[peak]);
        figures.mismatched += mismatched[lane];
        figures.differing += differing[lane];
    }
    return figures;
}

// The two peaks that cost most. The relative error bounds both, so few strips can raise either.
static bool may_raise_costly_peaks(const Job *job, const Figures *figures, const Totals *totals)
{
    const double *peaks = figures->peaks;
    return 2 * peaks[PEAK_REL] > totals->peaks[PEAK_ULPS].value ||
           peaks[PEAK_B] > job->greatest_binade || job->bound.atol < 0 ||
           (peaks[PEAK_REL] > totals->peaks[PEAK_RTOL].value && peaks[PEAK_ABS] > job->bound.atol);
}

WIDELY_VECTORISED static void find_costly_peaks(const Job *job, const Strip *strip,
                                                Figures *figures)
{
    double ulps[LANES] = {0}, rtols[LANES] = {0}, atol = job->bound.atol;
    double least = job->least_binade, greatest = job->greatest_binade;
    for (int i = 0; i < STRIP; i += LANES)
#pragma omp simd
        for (int lane = 0; lane < LANES; lane++) {
            double size = fabs(strip->b[i + lane]), error = strip->error[i + lane];
            double binade = larger(MIN(size, greatest), least);
            ulps[lane] = larger(error * inverse_binade(binade), ulps[lane]);
            rtols[lane] = larger((error - atol) / size, rtols[lane]);
        }
    for (int lane = 0; lane < LANES; lane++) {
        figures->peaks[PEAK_ULPS] = larger(ulps[lane], figures->peaks[PEAK_ULPS]);
        figures->peaks[PEAK_RTOL] = larger(rtols[lane], figures->peaks[PEAK_RTOL]);
    }
}

static void note_wild_error(Extreme *wildest, Extreme found)
{
    if (!isnan(wildest->value) && !(found.value <= wildest->value))
        *wildest = found;
}

// Counts the elements that are not finite, and puts zeros in their place.
static void set_non_finite_aside(Strip *strip, Totals *totals)
{
    for (int64_t i = 0; i < strip->count; i++) {
        double a = strip->a[i], b = strip->b[i];
        if (isfinite(strip->error[i]))
            continue;
        totals->counts.in_a.nans += isnan(a) != 0;
        totals->counts.in_b.nans += isnan(b) != 0;
        totals->counts.in_a.infinities += isinf(a) != 0;
        totals->counts.in_b.infinities += isinf(b) != 0;
        if (a != b && !(isnan(a) && isnan(b))) {
            totals->counts.non_finite++;
            note_wild_error(&totals->wildest, (Extreme){strip->error[i], strip->first + i});
        }
        strip->a[i] = strip->b[i] = strip->error[i] = 0;
    }
}

// Whether no square can have overflowed or vanished.
static bool sums_are_in_range(const Job *job, const Figures *figures)
{
    if (job->operands.a.dtype != DTYPE_F64 && job->operands.b.dtype != DTYPE_F64)
        return true;
    for (int sum = figures->differing ? SUM_ERROR_SQUARED : SUM_AA; sum <= SUM_BB; sum++)
        if (figures->sums[sum] < 1e-280 || figures->sums[sum] > 1e280)
            return false;
    return true;
}

static void add_up_widely(const Strip *strip, long double *sums)
{
    for (int64_t i = 0; i < strip->count; i++) {
        long double a = strip->a[i], b = strip->b[i], error = strip->error[i];
        sums[SUM_ERROR] += error;
        sums[SUM_ERROR_SQUARED] += error * error;
        sums[SUM_AA] += a * a;
        sums[SUM_BB] += b * b;
        sums[SUM_AB] += a * b;
    }
}

static void note_peak(Extreme *peak, Extreme found)
{
    if (found.value > peak->value)
        *peak = found;
}

static void take_strip(const Job *job, Strip *strip, Totals *totals)
{
    Figures figures = measure(job, strip);
    if (!isfinite(figures.sums[SUM_ERROR])) {
        set_non_finite_aside(strip, totals);
        figures = measure(job, strip);
    }
    if (may_raise_costly_peaks(job, &figures, totals))
        find_costly_peaks(job, strip, &figures);
    if (sums_are_in_range(job, &figures))
        for (int sum = 0; sum < SUM_COUNT; sum++)
            totals->sums[sum] += figures.sums[sum];
    else
        add_up_widely(strip, totals->sums);
    for (int peak = 0; peak < PEAK_COUNT; peak++)
        note_peak(&totals->peaks[peak], (Extreme){figures.peaks[peak], strip->first});
    totals->counts.mismatched += figures.mismatched;
    totals->counts.differing += figures.differing;
    if (figures.differing)
        histogram_add(&totals->counts.histogram, strip->error, STRIP, figures.peaks[PEAK_ABS]);
}

static void take_block(void *context, int64_t first, int64_t end)
{
    const Job *job = context;
    Totals totals = {0};
    for (Strip strip = {.first = first}; strip_next(&strip, &job->operands, end);)
        take_strip(job, &strip, &totals);
    operands_release(&job->operands, first, end);
    job->blocks[first / BLOCK] = totals;
}

static void merge(Totals *totals, const Totals *next)
{
    for (int sum = 0; sum < SUM_COUNT; sum++)
        totals->sums[sum] += next->sums[sum];
    for (int peak = 0; peak < PEAK_COUNT; peak++)
        note_peak(&totals->peaks[peak], next->peaks[peak]);
    note_wild_error(&totals->wildest, next->wildest);
    totals->counts.in_a.nans += next->counts.in_a.nans;
    totals->counts.in_b.nans += next->counts.in_b.nans;
    totals->counts.in_a.infinities += next->counts.in_a.infinities;
    totals->counts.in_b.infinities += next->counts.in_b.infinities;
    totals->counts.non_finite += next->counts.non_finite;
    totals->counts.mismatched += next->counts.mismatched;
    totals->counts.differing += next->counts.differing;
    histogram_merge(&totals->counts.histogram, next->counts.histogram);
}

static Totals take_all(Job *job, int64_t count)
{
    Arena arena = {0};
    Totals totals = {0};
    job->blocks = NEW_ARRAY(&arena, Totals, (size_t)(count / BLOCK + 1));
    parallel_for(job->operands.threads, count, BLOCK, take_block, job);
    for (int64_t i = 0; i * BLOCK < count; i++)
        merge(&totals, &job->blocks[i]);
    arena_free(&arena);
    return totals;
}

// Finds a peak's element within its strip.
static Extreme locate(const Job *job, const Totals *totals, int peak, int64_t count)
{
    Extreme extreme = totals->peaks[peak];
    if (extreme.value == 0)
        return extreme;
    Strip strip = {.first = extreme.at};
    strip_next(&strip, &job->operands, count);
    int64_t i = 0;
    while (i + 1 < strip.count &&
           strip.error[i] / (peak == PEAK_REL ? fabs(strip.b[i]) : 1) != extreme.value)
        i++;
    return (Extreme){extreme.value, extreme.at + i};
}

static double cosine_of(const long double *sums)
{
    if (sums[SUM_AA] == 0 || sums[SUM_BB] == 0)
        return sums[SUM_AA] == sums[SUM_BB];
    return fmax(-1, fmin(1, (double)(sums[SUM_AB] / sqrtl(sums[SUM_AA] * sums[SUM_BB]))));
}

static double decibels(long double signal, long double noise)
{
    return noise == 0 ? INFINITY : (double)(10 * log10l(signal / noise));
}

static void spoil(Metrics *metrics, Extreme wildest)
{
    metrics->max_abs = metrics->max_rel = wildest;
    metrics->mean_abs = metrics->l2 = metrics->max_ulps = wildest.value;
    metrics->cosine = metrics->snr = metrics->psnr = NAN;
    metrics->needed = (Bound){INFINITY, INFINITY};
}

static Job job_for(const Operands *operands, Bound bound)
{
    Job job = {operands_coalesced(operands), bound, 1, 1, 1};
    DTypeTraits traits = dtype_traits(dtype_narrower(operands->a.dtype, operands->b.dtype));
    if (traits.kind == KIND_FLOAT) {
        job.least_binade = ldexp(1, 1 - traits.exponent_bias);
        job.greatest_binade = fmin(traits.largest, 0x1p1022);
        job.steps_in_binade = ldexp(1, traits.mantissa_bits);
    }
    return job;
}

Metrics metrics_within(const Operands *operands, Bound bound)
{
    Job job = job_for(operands, bound);
    int64_t count = shape_count(&operands->a.shape);
    Totals totals = take_all(&job, count);
    long double noise = totals.sums[SUM_ERROR_SQUARED], peak = totals.peaks[PEAK_B].value;
    Metrics metrics = totals.counts;
    metrics.count = count;
    metrics.max_abs = locate(&job, &totals, PEAK_ABS, count);
    metrics.max_rel = locate(&job, &totals, PEAK_REL, count);
    metrics.mean_abs = (double)(totals.sums[SUM_ERROR] / MAX(1, count));
    metrics.l2 = (double)sqrtl(noise);
    metrics.cosine = cosine_of(totals.sums);
    metrics.snr = decibels(totals.sums[SUM_BB], noise);
    metrics.psnr = decibels(peak * peak * count, noise);
    metrics.max_ulps = totals.peaks[PEAK_ULPS].value * job.steps_in_binade;
    metrics.mismatched += metrics.non_finite;
    metrics.needed = (Bound){totals.peaks[PEAK_RTOL].value, totals.peaks[PEAK_ATOL].value};
    if (metrics.non_finite)
        spoil(&metrics, totals.wildest);
    return metrics;
}

Metrics metrics_measure(const View *a, const View *b, int threads)
{
    return metrics_within(&(Operands){*a, *b, threads}, (Bound){0});
}

int metrics_bins(const Metrics *metrics, Bin *bins)
{
    const Histogram *histogram = &metrics->histogram;
    int64_t zeros = metrics->count - metrics->differing - metrics->non_finite;
    int64_t left = metrics->differing;
    int count = 0;
    if (zeros)
        bins[count++] = (Bin){0, 0, zeros};
    for (int k = DECADES; k >= 0 && left; k--) {
        int64_t above = k ? histogram->at_least[k - 1] : 0;
        if (above < metrics->differing)
            bins[count++] = (Bin){k < DECADES ? histogram->floors[k] : 0,
                                  pow(10, histogram->top - k), left - above};
        left = above;
    }
    if (metrics->non_finite)
        bins[count++] = (Bin){INFINITY, INFINITY, metrics->non_finite};
    return count;
}
