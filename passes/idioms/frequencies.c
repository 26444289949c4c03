// Fits a rotary embedding's base to its tables. Each pair's frequency is the angle between two
// positions' rows, and every further row that is read must follow from it. The base is then the
// shortest decimal that gives all of those frequencies, within what rounding can have done to them.
#include "passes/idioms/recogniser.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

// Enough for a table of 512 positions, and far less work than a layer.
enum { MOST_ELEMENTS = 1 << 16 };
// A frequency is made in f32, as a power whose exponent is rounded: ln(base) ulps, and a few more.
static const double ERROR_OF_A_POWER = 32 * FLT_EPSILON;
// Any two frequencies have a base, and YaRN and Llama 3 leave at least a quarter of theirs alone.
enum { FEWEST_UNSCALED = 3 };

typedef struct Frequency {
    double angle, error;
} Frequency;

typedef struct Tables {
    Probed cos, sin;
    int64_t pairs;
    bool is_interleaved;
    double unit; // the relative error of a stored element
} Tables;

static Probed read_table(Recogniser *r, const Value *value, bool of_sines)
{
    // On the meta device the frequencies are absent, but any will show which way the tables turn.
    Probe probe = {USUAL_PROBE_SIZE, .most_elements = MOST_ELEMENTS, .makes_up_vectors = true,
                   .reads_imaginary = of_sines};
    Probed table = probe_value(&r->prober, value, &probe);
    if (!table.elements || table.rows > 1)
        return table;
    // One token is decoded, so the second row is that of the next position.
    probe.first_position = 1;
    Probed next = probe_value(&r->prober, value, &probe);
    size_t size = (size_t)table.columns * sizeof(double);
    if (!next.elements || next.columns != table.columns ||
        !memcmp(next.elements, table.elements, size))
        return (Probed){0};
    double *both = NEW_ARRAY(&r->prober.arena, double, 2 * table.columns);
    memcpy(both, table.elements, size);
    memcpy(both + table.columns, next.elements, size);
    table.elements = both;
    table.rows = 2;
    return table;
}

// `member` is 0 or 1.
static double entry(const Tables *t, const Probed *table, int64_t row, int64_t pair, int member)
{
    int64_t column = table->columns == t->pairs ? pair
                     : t->is_interleaved        ? 2 * pair + member
                                                : pair + member * t->pairs;
    return table->elements[row * table->columns + column];
}

// The amplitude of the tables. NaN unless they hold one angle for both members of each pair.
static double amplitude_of(const Tables *t)
{
    double amplitude = hypot(t->cos.elements[0], t->sin.elements[0]);
    for (int64_t row = 0; row < t->cos.rows; row++)
        for (int64_t j = 0; j < t->pairs; j++) {
            double c = entry(t, &t->cos, row, j, 0), s = entry(t, &t->sin, row, j, 0);
            if (c != entry(t, &t->cos, row, j, 1) || s != entry(t, &t->sin, row, j, 1) ||
                !(fabs(hypot(c, s) - amplitude) <= 4 * t->unit * amplitude))
                return NAN;
        }
    return amplitude;
}

// From one row to the next. An angle is rounded in proportion to its size, and so to its position.
static Frequency step_at(const Tables *t, int64_t row, int64_t pair)
{
    double c0 = entry(t, &t->cos, row, pair, 0), s0 = entry(t, &t->sin, row, pair, 0);
    double c1 = entry(t, &t->cos, row + 1, pair, 0), s1 = entry(t, &t->sin, row + 1, pair, 0);
    double angle = atan2(s1 * c0 - c1 * s0, c1 * c0 + s1 * s0);
    double subnormal = t->cos.coarsest == DTYPE_F16 ? 0x1p-24 : 0;
    return (Frequency){angle, 2 * t->unit * (fabs(s0 * c0) + fabs(s1 * c1)) + subnormal +
                                  fabs(angle) *
                                      (t->unit + ERROR_OF_A_POWER + 2 * FLT_EPSILON * (double)row)};
}

static bool is_steady(const Tables *t, int64_t pair, Frequency first)
{
    for (int64_t row = 1; row + 1 < t->cos.rows; row++) {
        Frequency step = step_at(t, row, pair);
        if (fabs(step.angle - first.angle) > step.error + first.error)
            return false;
    }
    return first.angle > 0;
}

// The number with the fewest digits from `low` to `high`, or NaN if there is none.
static double roundest_between(double low, double high)
{
    if (!(low > 0 && low <= high && isfinite(high)))
        return NAN;
    for (int power = (int)floor(log10(high));; power--) {
        double scale = pow(10, abs(power)), middle = (low + high) / 2;
        double number = power < 0 ? round(middle * scale) / scale : round(middle / scale) * scale;
        if ((number >= low && number <= high) || power < DBL_MIN_10_EXP)
            return number;
    }
}

// The base that the first `count` frequencies have, all being slowed as the first is. May be NaN.
static double base_of(const Frequency *f, int64_t count, int64_t pairs, double slowdown)
{
    double low = 1, high = INFINITY;
    for (int64_t j = 1; j < count; j++) {
        double exponent = -(double)pairs / (double)j;
        low = fmax(low, pow((f[j].angle + f[j].error) * slowdown, exponent));
        high = fmin(high, pow(fmax(f[j].angle - f[j].error, 0) * slowdown, exponent));
    }
    return roundest_between(low, high);
}

static double slowdown_of(Frequency f, double plain)
{
    return roundest_between(plain / (f.angle + f.error), plain / (f.angle - f.error));
}

static void fit_base(const Frequency *f, int64_t pairs, RotaryConstants *rotary)
{
    double first = slowdown_of(f[0], 1);
    // A few numbers of 16 bits leave the base too loose to be worth stating.
    int64_t fewest = rotary->is_approximate ? pairs : MIN(pairs, FEWEST_UNSCALED);
    for (int64_t count = pairs; count >= fewest; count--) {
        double base = base_of(f, count, pairs, first);
        double last = count == pairs ? first
                                     : slowdown_of(f[pairs - 1],
                                                   pow(base, -(double)(pairs - 1) / (double)pairs));
        if (isnan(base) || isnan(last))
            continue;
        rotary->frequencies = count == pairs && first == 1 ? FREQUENCIES_PLAIN : FREQUENCIES_SCALED;
        rotary->base = base;
        rotary->first_slowdown = first;
        rotary->last_slowdown = last;
        return;
    }
}

static bool fit_tables(Recogniser *r, Value *cos, Value *sin, RotaryConstants *rotary)
{
    rotary->base = rotary->first_slowdown = rotary->last_slowdown = rotary->amplitude = NAN;
    Tables t = {read_table(r, cos, false), read_table(r, sin, true), rotary->size / 2,
                rotary->is_interleaved};
    if (!t.cos.elements || !t.sin.elements)
        return true;
    if (t.cos.rows != t.sin.rows || t.cos.columns != t.sin.columns ||
        (t.cos.columns != t.pairs && t.cos.columns != rotary->size))
        return false;
    t.unit = ldexp(1, -dtype_traits(t.cos.coarsest).mantissa_bits);
    double amplitude = amplitude_of(&t);
    // Tables that are swapped, or a sine that is negated, turn backwards.
    if (!(amplitude > 0) || step_at(&t, 0, 0).angle < 0)
        return false;
    if (t.cos.is_made_up || t.sin.is_made_up)
        return true;
    rotary->amplitude = roundest_between(amplitude * (1 - t.unit), amplitude * (1 + t.unit));
    rotary->is_approximate = t.cos.coarsest != DTYPE_F32;
    rotary->frequencies = FREQUENCIES_OTHER;
    Frequency *f = NEW_ARRAY(&r->prober.arena, Frequency, t.pairs);
    for (int64_t j = 0; j < t.pairs; j++) {
        f[j] = step_at(&t, 0, j);
        if (!is_steady(&t, j, f[j]))
            return true;
    }
    fit_base(f, t.pairs, rotary);
    return true;
}

typedef struct Fit {
    const Value *sin; // NULL until it is made
    RotaryConstants rotary;
    bool is_rotation;
} Fit;

bool fit_frequencies(Recogniser *r, Value *cos, Value *sin, RotaryConstants *rotary)
{
    cos = original_of(&r->rw, cos);
    sin = original_of(&r->rw, sin);
    Fit *fit = map_get_or_new_at(&r->rw.run->scratch, &r->tables, cos->id, sizeof *fit);
    if (fit->sin != sin || fit->rotary.size != rotary->size ||
        fit->rotary.is_interleaved != rotary->is_interleaved) {
        *fit = (Fit){sin, *rotary};
        fit->is_rotation = rotary->size > 0 && fit_tables(r, cos, sin, &fit->rotary);
    }
    *rotary = fit->rotary;
    return fit->is_rotation;
}
