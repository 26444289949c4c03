// Rotary tables that were generated with other constants: another base, other positions, or without
// the scaling of their frequencies.
//
// A table of angles is positions times frequencies, and both are read from the table itself, so it
// does not matter how the graph makes it. The angles are the operand of a sine or a cosine; or, if
// a rotation takes finished tables, they are unwound from those, from the slowest pair to the
// fastest.
#include "judge/explain/hypothesis.h"
#include "judge/explain/patterns.h"
#include "runtime/ops/math/heads.h"
#include "runtime/tensor/noise.h"

#include <stdio.h>
#include <stdlib.h>

enum { MOST_ANGLES = 1 << 21, ROUNDINGS_OF_AN_ANGLE = 16 }; // the second as a variance
// Frequencies that are nearer than this are one. It is several roundings of a table in bf16.
#define SAME_FREQUENCY 0.02

typedef struct Angles {
    Shape shape;
    int64_t rows, columns, pairs;
    double *positions;   // by row
    double *frequencies; // by column
    double *depths;      // likewise: j/n for the pair j of n
    double base, amplitude;
    bool is_interleaved; // the rotation that takes them
} Angles;

static double angle_between(double from, double to)
{
    return remainder(to - from, 2 * M_PI);
}

// The step from the first row to the next that differs, which is taken for one position.
static bool find_frequencies(Angles *a, const double *angles, bool are_wound)
{
    const double *next = angles;
    while (next < angles + a->rows * a->columns &&
           !memcmp(next, angles, (size_t)a->columns * sizeof *next))
        next += a->columns;
    bool has_step = next < angles + a->rows * a->columns;
    for (int64_t c = 0; c < a->columns; c++)
        a->frequencies[c] = !has_step   ? angles[c] / angles[0]
                            : are_wound ? angle_between(angles[c], next[c])
                                        : next[c] - angles[c];
    return has_step || !are_wound;
}

// Each column says a little more exactly than the slower ones did where the row is.
static double position_of(const Angles *a, const double *row, bool is_wound)
{
    double position = 0;
    for (int64_t c = is_wound ? a->columns : 1; c-- > 0;)
        position += (is_wound ? angle_between(position * a->frequencies[c], row[c]) : row[c]) /
                    a->frequencies[c];
    return fabs(position - rint(position)) < 0.25 ? rint(position) : position;
}

// The fastest pairs give the base, as a scaling leaves those alone. Each slower one that agrees
// with them gives it more exactly.
static bool find_base(Angles *a, bool is_coarse)
{
    double fastest = a->frequencies[0], second = 0;
    for (int64_t c = 0; c < a->columns; c++) {
        double own = a->frequencies[c];
        if (!(own > 0 && own <= fastest))
            return false;
        second = own < (1 - SAME_FREQUENCY) * fastest ? fmax(second, own) : second;
    }
    int64_t copies = 0;
    for (int64_t c = 0; c < a->columns; c++)
        copies += a->frequencies[c] > second;
    a->pairs = a->columns / MAX(copies, 1);
    for (int64_t c = 0; c < a->columns; c++) {
        bool are_neighbours = copies > 1 && a->frequencies[1] > second;
        a->depths[c] = (double)(are_neighbours ? c / copies : c % a->pairs) / (double)a->pairs;
    }
    a->base = pow(fastest / second, (double)a->pairs);
    for (int64_t c = 1; c < a->columns && a->depths[c] >= a->depths[c - 1]; c++) {
        if (fabs(a->frequencies[c] / fastest * pow(a->base, a->depths[c]) - 1) > SAME_FREQUENCY)
            break;
        a->base = a->depths[c] > 0 ? pow(fastest / a->frequencies[c], 1 / a->depths[c]) : a->base;
    }
    a->base = round_to_digits(a->base, is_coarse ? 2 : 4);
    return second > 0 && a->base > 2 && isfinite(a->base);
}

// `y` is NULL if `x` has the angles themselves, and otherwise they are its sines.
static bool read_angles(Eval *e, Tensor *x, Tensor *y, Angles *a)
{
    View first, second;
    *a = (Angles){*t_shape(x), .amplitude = 1};
    int64_t count = shape_count(&a->shape);
    if (!t_is_float(x) || a->shape.rank < 1 || count < 2 || count > MOST_ANGLES ||
        !t_fetch(e, t_without_noise(e, x), &first) ||
        (y && !t_fetch(e, t_without_noise(e, y), &second)))
        return false;
    Arena *arena = &e->record.arena;
    a->columns = a->shape.dims[a->shape.rank - 1];
    a->rows = count / a->columns;
    a->positions = NEW_ARRAY(arena, double, (size_t)a->rows);
    a->frequencies = NEW_ARRAY(arena, double, (size_t)a->columns);
    a->depths = NEW_ARRAY(arena, double, (size_t)a->columns);
    double *angles = NEW_ARRAY(arena, double, (size_t)count);
    for (int64_t i = 0; i < count; i++)
        angles[i] =
            y ? atan2(view_get(&second, i).f, view_get(&first, i).f) : view_get(&first, i).f;
    a->amplitude = y ? hypot(view_get(&first, 0).f, view_get(&second, 0).f) : 1;
    if (!find_frequencies(a, angles, y) || !find_base(a, dtype_traits(x->dtype).bits <= 16))
        return false;
    for (int64_t row = 0; row < a->rows; row++)
        a->positions[row] = position_of(a, angles + row * a->columns, y);
    return true;
}

static Tensor *angles_as_tensor(Eval *e, const Angles *a)
{
    Cell *cells;
    Tensor *x = t_on_host(e, DTYPE_F32, &a->shape, &cells);
    int64_t columns = a->shape.dims[a->shape.rank - 1];
    for (int64_t i = 0; !eval_failed(e) && i < a->rows * columns; i++)
        cells[i].f = a->positions[i / columns] * a->frequencies[i % columns];
    return t_with(e, x, x->value,
                  noise_rounded(e, x->value, NULL, format_of(DTYPE_F32), ROUNDINGS_OF_AN_ANGLE));
}

static Tensor *table_like(Eval *e, Function function, Tensor *angles, double amplitude,
                          const Tensor *like)
{
    return t_cast(e, t_finish(e, t_mul(e, t_apply(e, function, angles), t_scalar(e, amplitude))),
                  like->dtype);
}

typedef bool Regeneration(Angles *a, Guess *guess);

static bool regenerate(Eval *e, LoweringCall *invoked, Guess *guess, Regeneration *change)
{
    Angles a;
    if (invoked->lowering == LOWERING_FUNCTION) {
        Function function = *(Function *)invoked->parameters;
        if ((function != FN_SIN && function != FN_COS) || !read_angles(e, OPERAND(0), NULL, &a) ||
            !change(&a, guess))
            return false;
        OPERAND(1) = t_apply(e, function, angles_as_tensor(e, &a));
        return true;
    }
    Rotation *rotation = invoked->parameters;
    Tensor *tables[] = {rotation->cos, rotation->sin};
    for (int i = 0; rotation->positions && i < 2; i++)
        tables[i] = math_take(e, tables[i], rotation->positions, 0);
    if (!read_angles(e, tables[0], tables[1], &a))
        return false;
    a.is_interleaved = rotation->interleaved;
    if (!change(&a, guess))
        return false;
    Tensor *angles = angles_as_tensor(e, &a);
    *rotation = (Rotation){table_like(e, FN_COS, angles, a.amplitude, tables[0]),
                           table_like(e, FN_SIN, angles, a.amplitude, tables[1]),
                           .interleaved = rotation->interleaved};
    return true;
}

// A base is a round number, such as 500,000.
static const char *grouped(char text[static 32], double number)
{
    if (number >= 1e15 || number < 1000) {
        snprintf(text, 32, "%.6g", number);
        return text;
    }
    char *start = text + 31;
    *start = '\0';
    int digits = 0;
    for (int64_t rest = (int64_t)rint(number); rest; rest /= 10, digits++) {
        if (digits && digits % 3 == 0)
            *--start = ',';
        *--start = DECIMAL_DIGITS[rest % 10];
    }
    return start;
}

static bool with_another_base(Angles *a, Guess *guess)
{
    double base = guess_number(guess, a->base);
    for (int64_t c = 0; c < a->columns; c++)
        a->frequencies[c] *= pow(base / a->base, -a->depths[c]);
    return base > 1 && guess_says(guess, "The rotary base is %s, where the graph has %s.",
                                  grouped((char[32]){0}, base), grouped((char[32]){0}, a->base));
}

// A scaling may reach the fastest pairs too, so the base is fitted.
static bool with_no_scaling(Angles *a, Guess *guess)
{
    bool is_scaled = false;
    double base = guess_number(guess, a->base);
    for (int64_t c = 0; c < a->columns; c++) {
        is_scaled |= fabs(a->frequencies[c] * pow(a->base, a->depths[c]) - 1) > SAME_FREQUENCY;
        a->frequencies[c] = pow(base, -a->depths[c]);
    }
    a->amplitude = 1;
    return is_scaled && base > 1 &&
           guess_says(guess,
                      "The rotary frequencies are those of the base %s alone, where the graph "
                      "scales them.",
                      grouped((char[32]){0}, base));
}

static bool shift_positions(Angles *a, Guess *guess, Dim by)
{
    for (int64_t row = 0; row < a->rows; row++)
        a->positions[row] += (double)by;
    return guess_says(guess, "Each token is turned for a position that is %lld too %s.",
                      llabs((long long)by), by > 0 ? "high" : "low");
}

static bool with_positions_shifted(Angles *a, Guess *guess)
{
    enum {
        FURTHEST = 32
    }; // beyond that the fast pairs hide the way, and the shift must be read off
    return shift_positions(a, guess, guess_whole(guess, 0, -FURTHEST, FURTHEST));
}

// Adds how each pair of the row is turned from what it should be, as a complex number, if any is.
static void add_turns(const Angles *a, const Guess *guess, int64_t start, double (*turns)[2])
{
    double error = 0, size = 0;
    for (int pass = 0; pass < 2 && (!pass || error > SAME_FREQUENCY * SAME_FREQUENCY * size);
         pass++)
        for (int64_t pair = 0; pair < a->pairs; pair++) {
            int64_t first = start + (a->is_interleaved ? 2 * pair : pair),
                    second = first + (a->is_interleaved ? 1 : a->pairs);
            double x = view_get(guess->exact, first).f, y = view_get(guess->exact, second).f,
                   u = view_get(guess->captured, first).f, v = view_get(guess->captured, second).f;
            error += (u - x) * (u - x) + (v - y) * (v - y);
            size += x * x + y * y;
            turns[pair][0] += pass * (x * u + y * v);
            turns[pair][1] += pass * (x * v - y * u);
        }
}

static bool with_positions_read_off(Angles *a, Guess *guess)
{
    enum { MOST_PAIRS = 256 };
    const View *captured = guess->captured;
    if (!captured || !dtype_is_float(captured->dtype) || a->pairs != a->columns ||
        a->pairs > MOST_PAIRS)
        return false;
    double turns[MOST_PAIRS][2] = {0}, angles[MOST_PAIRS] = {0};
    int64_t width = captured->shape.dims[captured->shape.rank - 1],
            count = shape_count(&captured->shape);
    for (int64_t start = 0; start < count && width >= 2 * a->pairs; start += width)
        add_turns(a, guess, start, turns);
    for (int64_t pair = 0; pair < a->pairs; pair++)
        angles[pair] = atan2(turns[pair][1], turns[pair][0]);
    double by = rint(position_of(a, angles, true));
    return fabs(by) >= 1 && fabs(by) < INT32_MAX && shift_positions(a, guess, (Dim)by);
}

static bool with_positions_scaled(Angles *a, Guess *guess)
{
    double factor = guess_number(guess, 1);
    for (int64_t row = 0; row < a->rows; row++)
        a->positions[row] *= factor;
    return guess_says(guess, "Each rotary angle is %.4g times what it should be.", factor);
}

static bool with_no_turn(Angles *a, Guess *guess)
{
    memset(a->positions, 0, (size_t)a->rows * sizeof *a->positions);
    return guess_says(guess, "Nothing is turned, as if every position were 0.");
}

// Only a rotation can pair its features otherwise.
static bool with_fewer_pairs(Angles *a, Guess *guess)
{
    int64_t pairs = a->pairs >> (1 + guess_choice(guess, 2));
    for (int64_t c = 0; c < pairs; c++)
        a->frequencies[c] = pow(a->base, -(double)c / (double)pairs);
    a->shape.dims[a->shape.rank - 1] = pairs;
    return pairs && guess_says(guess, "It turns only the first %lld of %lld features.",
                               2 * (long long)pairs, 2 * (long long)a->pairs);
}

#define REGENERATING(name)                                         \
    static bool name(Eval *e, LoweringCall *invoked, Guess *guess) \
    {                                                              \
        return regenerate(e, invoked, guess, with_##name);         \
    }

REGENERATING(another_base)
REGENERATING(no_scaling)
REGENERATING(positions_shifted)
REGENERATING(positions_read_off)
REGENERATING(positions_scaled)
REGENERATING(no_turn)
REGENERATING(fewer_pairs)

#define CHECK_THE_BASE "Check that rope_theta is read, and is that of this kind of layer."
#define CHECK_THE_SCALING "Check that rope_scaling is read, and applied once."
#define CHECK_THE_POSITIONS "Check the positions that the kernel gets, and the offset for a cache."

const Hypothesis ANGLES[] = {
    {CAUSE_OPERAND, LOWERING_ROTATION, no_turn,
     "Check that the rotated tensor is the one that is used."},
    {CAUSE_ATTRIBUTE, LOWERING_ROTATION, no_scaling, CHECK_THE_SCALING, SCANNED, .is_shared = true},
    {CAUSE_ATTRIBUTE, LOWERING_ROTATION, another_base, CHECK_THE_BASE, SCANNED, .is_shared = true},
    {CAUSE_ATTRIBUTE, LOWERING_ROTATION, fewer_pairs, "Check partial_rotary_factor.",
     .is_shared = true},
    {CAUSE_ATTRIBUTE, LOWERING_ROTATION, positions_shifted, CHECK_THE_POSITIONS, SWEPT},
    {CAUSE_ATTRIBUTE, LOWERING_ROTATION, positions_read_off, CHECK_THE_POSITIONS,
     .reads_capture = true},
    {CAUSE_ATTRIBUTE, LOWERING_ROTATION, positions_scaled, CHECK_THE_SCALING, SCANNED,
     .is_shared = true},
    {CAUSE_ATTRIBUTE, LOWERING_FUNCTION, no_scaling, CHECK_THE_SCALING, SCANNED, .is_shared = true},
    {CAUSE_ATTRIBUTE, LOWERING_FUNCTION, another_base, CHECK_THE_BASE, SCANNED, .is_shared = true},
    {CAUSE_ATTRIBUTE, LOWERING_FUNCTION, positions_shifted, CHECK_THE_POSITIONS, SWEPT,
     .is_shared = true},
    {CAUSE_ATTRIBUTE, LOWERING_FUNCTION, positions_scaled, CHECK_THE_SCALING, SCANNED,
     .is_shared = true},
    {0},
};
