// A few milliseconds of work that reaches every kernel of a device, held against its host. It is
// there for what tests without a GPU cannot see: the compiler, the driver and the device's libm.
#include "runtime/device/device.h"
#include "runtime/record/record.h"

#define TOLERANCE 1e-12 // relative; a libm is good to a few units in the last place

// A row is long enough to be shared between lanes.
enum { ROWS = 3, WIDTH = 70, COUNT = ROWS * WIDTH };

typedef struct Samples {
    float numbers[COUNT]; // small and whole, so that sums are exact in any order
    uint8_t bytes[WIDTH * sizeof(Cell)];
} Samples;

typedef VEC(Expr *) Parts;

static Expr *borrowed(Record *r, const void *elements, DType dtype, Shape shape)
{
    return expr_array(r, &(Array){.view = view_packed(elements, dtype, &shape)});
}

static Expr *numbers(Record *r, const Samples *samples)
{
    return borrowed(r, samples->numbers, DTYPE_F32, (Shape){2, {ROWS, WIDTH}});
}

static Expr *integers(Record *r, Expr *x)
{
    return MAP(r, FN_TO_INT, x, expr_int(r, DTYPE_I64));
}

// One list of doubles.
static Expr *joined(Record *r, Expr *const *parts, size_t count)
{
    Expr **flat = NEW_ARRAY(&r->arena, Expr *, count);
    for (size_t i = 0; i < count; i++) {
        Expr *part = expr_rows(r, parts[i], ~0U);
        flat[i] = part->is_float ? part : MAP(r, FN_FROM_INT, part);
    }
    return expr_concat(r, flat, (int)count, 0);
}

static Expr *dtypes(Record *r, const Samples *samples)
{
    Parts parts = {0};
    for (DType dtype = 0; dtype < DTYPE_COUNT; dtype++) {
        if (!dtype_is_real(dtype))
            continue;
        Expr *decoded = borrowed(r, samples->bytes, dtype, (Shape){1, {WIDTH}});
        if (decoded->is_float)
            decoded = MAP(r, FN_ROUND_TO, MAP(r, FN_MUL, decoded, expr_float(r, 1.1)),
                          expr_int(r, dtype));
        PUSH(&r->arena, parts, decoded);
    }
    return joined(r, parts.items, parts.count);
}

static Expr *functions(Record *r, const Samples *samples)
{
    Expr *x = expr_slice(r, numbers(r, samples), 0, 0, 1, 1);
    Parts parts = {0};
    PUSH(&r->arena, parts, MAP(r, FN_POW, x, MAP(r, FN_DIV, x, expr_float(r, 2))));
    for (Function function = FN_EXP; function < FUNCTION_COUNT; function++)
        PUSH(&r->arena, parts, MAP(r, function, x, x));
    return joined(r, parts.items, parts.count);
}

static Expr *reductions(Record *r, const Samples *samples)
{
    Expr *x = numbers(r, samples), *tall = expr_reshape(r, x, &(Shape){2, {WIDTH, ROWS}});
    Expr *parts[] = {expr_reduce(r, FN_ADD, x, 1U << 1), expr_reduce(r, FN_ADD, tall, 1U << 0),
                     expr_arg_max(r, x), expr_running_sum(r, x), expr_sort_order(r, x)};
    return joined(r, parts, COUNT_OF(parts));
}

static Expr *products(Record *r, const Samples *samples)
{
    Expr *x = numbers(r, samples), *tall = expr_reshape(r, x, &(Shape){2, {WIDTH, ROWS}});
    Expr *parts[] = {expr_matmul(r, x, tall), expr_matmul_squares(r, x, expr_transpose(r, x, 0, 1)),
                     expr_matmul(r, integers(r, x), integers(r, tall)),
                     expr_grouped_squares(r, x, x, tall)};
    return joined(r, parts, COUNT_OF(parts));
}

static Expr *indexing(Record *r, const Samples *samples)
{
    Expr *x = numbers(r, samples), *places = integers(r, MAP(r, FN_ABS, x));
    Expr *parts[] = {
        expr_gather(r, x, places, 1), expr_scatter(r, x, places, x, 1, FN_COPY),
        expr_scatter(r, x, expr_slice(r, places, 1, 0, ROWS, 1), expr_float(r, 1), 1, FN_ADD)};
    return joined(r, parts, COUNT_OF(parts));
}

static Expr *scoring(Record *r, const Samples *samples)
{
    Expr *x = numbers(r, samples);
    Score s;
    record_score(r, MAP(r, FN_ADD, x, x), expr_float(r, 0.25), x, &s);
    Expr *parts[] = {expr_int(r, s.failed),         expr_int(r, s.worst_failure),
                     expr_int(r, s.summed),         expr_float(r, s.worst_squared),
                     expr_float(r, s.variance_sum), expr_float(r, s.score_square_sum)};
    return joined(r, parts, COUNT_OF(parts));
}

typedef struct Probe {
    const char *subject;
    Expr *(*build)(Record *r, const Samples *samples);
} Probe;

static const Probe PROBES[] = {{"dtypes", dtypes},         {"scalar functions", functions},
                               {"reductions", reductions}, {"matrix products", products},
                               {"indexing", indexing},     {"scoring", scoring}};

static bool compute(Record *r, const Probe *probe, const Samples *samples, View *results)
{
    Expr *x = probe->build(r, samples);
    return record_compute(r, &x, 1) && array_fetch(&x->array, results, &r->error);
}

static bool agree(const View *actual, const View *expected, const char *subject, Error *error)
{
    for (int64_t i = 0; i < shape_count(&expected->shape); i++) {
        double got = view_get(actual, i).f, wanted = view_get(expected, i).f;
        if (got != wanted && !(isnan(got) && isnan(wanted)) &&
            !(fabs(got / wanted - 1) <= TOLERANCE))
            return FAIL(error,
                        "it fails its self-test of %s, giving %.17g where the CPU gives %.17g",
                        subject, got, wanted);
    }
    return true;
}

bool device_self_test(const Backend *device, Error *error)
{
    Samples samples;
    for (int i = 0; i < COUNT; i++)
        samples.numbers[i] = (float)((i + 1) * 7919 % 23 - 11);
    for (size_t i = 0; i < sizeof samples.bytes; i++)
        samples.bytes[i] = (uint8_t)(i * 167 + i / 7 + 61);

    Mirrors mirrors = {0};
    for (size_t i = 0; i < COUNT_OF(PROBES) && !error->failed; i++) {
        Record ours = {device, &(Symbols){0}, &mirrors}, hosts = {device->host, ours.symbols};
        View actual, expected;
        if (!compute(&ours, &PROBES[i], &samples, &actual) ||
            !compute(&hosts, &PROBES[i], &samples, &expected))
            error_set(error, "%s", (ours.error.failed ? ours : hosts).error.text);
        else if (ours.backend != device)
            error_set(error, "it has almost no free memory");
        else
            agree(&actual, &expected, PROBES[i].subject, error);
        record_free(&hosts);
        record_free(&ours);
    }
    mirrors_clear(&mirrors);
    return !error->failed;
}
