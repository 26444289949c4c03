// Computes a record. It decides which expressions get memory, fuses the other maps into their
// consumers, runs each that remains, and frees each buffer after its last use.
#include "runtime/record/internal.h"

typedef VEC(Expr *) Schedule;

static bool is_fused(const Expr *x)
{
    return !x->ready && !x->plan.stored;
}

// Stores operands, the largest first, until what is left fits in one program.
static void fit_program(Expr *x)
{
    for (;;) {
        Expr *largest = NULL;
        x->plan.ops = 1;
        x->plan.loads = 0;
        for (int i = 0; i < x->operand_count; i++) {
            Expr *operand = x->operands[i];
            x->plan.ops += is_fused(operand) ? operand->plan.ops : 1;
            x->plan.loads += is_fused(operand) ? operand->plan.loads : 1;
            if (is_fused(operand) && (!largest || operand->plan.ops > largest->plan.ops))
                largest = operand;
        }
        x->plan.loads = MAX(x->plan.loads, 1); // it may yet be stored, and then be a load itself
        if (!largest || (x->plan.ops <= MAX_MAP_OPS && x->plan.loads <= MAX_MAP_INPUTS))
            return;
        largest->plan.stored = true;
    }
}

// A call into libm costs more than storing its result for the next consumer.
static bool is_costly(const Expr *x)
{
    return x->kind == EXPR_MAP && (x->function >= FN_EXP || x->function == FN_POW);
}

static void plan(Record *r, Expr *x, Schedule *schedule)
{
    if (x->plan.round == r->rounds)
        return;
    x->plan = (Plan){.round = r->rounds,
                     .ops = 1,
                     .pinned = x->plan.pinned,
                     .stored = x->kind != EXPR_MAP && x->kind != EXPR_CONSTANT};
    if (x->ready)
        return;
    for (int i = 0; i < x->operand_count; i++) {
        Expr *operand = x->operands[i];
        plan(r, operand, schedule);
        bool may_fuse =
            x->kind == EXPR_MAP || x->kind == EXPR_CONCAT || (x->kind == EXPR_SCATTER && i == 0);
        operand->plan.stored |= !may_fuse || (operand->plan.consumers > 0 && is_costly(operand));
        operand->plan.consumers++;
    }
    if (x->kind == EXPR_MAP)
        fit_program(x);
    PUSH(&r->arena, *schedule, x);
}

static bool is_borrowed(const Expr *x)
{
    return x->kind == EXPR_VIEW && x->operand_count == 0;
}

static void release_operands(Expr *x)
{
    for (int i = 0; i < x->operand_count; i++) {
        Expr *operand = x->operands[i];
        if (--operand->plan.consumers > 0 || operand->plan.pinned || is_borrowed(operand))
            continue;
        if (operand->ready)
            array_release(&operand->array);
        else
            release_operands(operand);
        operand->ready = false;
    }
}

static void count_work(Record *r, const Expr *x)
{
    Meter *meter = r->shapes_only ? NULL : r->meter;
    if (!meter)
        return;
    meter->work += expr_work(x, &x->shape);
    if (meter->may_go_on && !meter->may_go_on(meter))
        error_set(&r->error, "it was interrupted");
}

bool record_compute(Record *r, Expr *const *roots, int count)
{
    for (int i = 0; i < count; i++)
        if (roots[i] && roots[i]->kind == EXPR_UNKNOWN)
            return false;
    if (r->has_large)
        tiles_compute(r, roots, count);
    Schedule schedule = {0};
    r->rounds++;
    for (int i = 0; i < count; i++)
        if (roots[i]) {
            plan(r, roots[i], &schedule);
            roots[i]->plan.stored = roots[i]->plan.pinned = true;
            // A later view of this one starts from the same operand, which must not be made again.
            if (roots[i]->kind == EXPR_VIEW && roots[i]->operand_count)
                roots[i]->operands[0]->plan.pinned = true;
        }
    EACH (next, schedule) {
        if (r->error.failed || !(*next)->plan.stored)
            continue;
        expr_run(r, *next);
        (*next)->ready = true;
        PUSH(&r->arena, r->computed, *next);
        release_operands(*next);
        count_work(r, *next);
    }
    return !r->error.failed;
}

// `allowance` counts down the expressions looked at, as one with shared operands is met many times.
static bool is_small_and_on_host(const Expr *x, int *allowance)
{
    if (x->ready)
        return !array_is_on_device(&x->array);
    if (--*allowance < 0 || x->kind == EXPR_UNKNOWN || x->kind == EXPR_MATMUL ||
        shape_count(&x->shape) > MAX_SHAPE_ELEMENTS)
        return false;
    for (int i = 0; i < x->operand_count; i++)
        if (!is_small_and_on_host(x->operands[i], allowance))
            return false;
    return true;
}

bool record_compute_to_read(Record *r, Expr *x)
{
    const Backend *device = r->backend;
    if (!device->host || !is_small_and_on_host(x, &(int){MAX_SHAPE_ELEMENTS}))
        return record_compute(r, &x, 1);
    r->backend = device->host;
    bool is_ready = record_compute(r, &x, 1);
    r->backend = device;
    return is_ready;
}

bool record_fetch(Record *r, Expr *x, View *elements)
{
    return record_compute_to_read(r, x) && array_fetch(&x->array, elements, &r->error);
}

bool record_score(Record *r, Expr *exact, Expr *variance, Expr *captured, Score *score)
{
    int64_t count = shape_is_static(&exact->shape) ? shape_count(&exact->shape) : 0;
    return record_score_within(r, exact, variance, captured, score_threshold(count), score);
}

bool record_score_within(Record *r, Expr *exact, Expr *variance, Expr *captured, double threshold,
                         Score *score)
{
    variance = expr_broadcast(r, variance ? variance : expr_float(r, 0), &exact->shape);
    Expr *operands[] = {exact, variance, captured};
    *score = (Score){.threshold = threshold};
    if (!r->error.failed && r->has_large && shape_count(&exact->shape) > 0 &&
        (record_finds_large(r, &exact->shape) || expr_involves_large(r, exact)))
        return tiles_score(r, operands, score);
    return record_compute(r, operands, COUNT_OF(operands)) && score_run(r, operands, score);
}

double record_element(Record *r, Expr *x, int64_t index)
{
    if (!r->error.failed && !x->ready && r->has_large)
        return tiles_element(r, x, index);
    Cell element = {0};
    return record_compute_to_read(r, x) && array_element(&x->array, index, &element, &r->error)
               ? cell_as_double(element, x->array.view.dtype)
               : NAN;
}

void record_free(Record *r)
{
    EACH (x, r->computed)
        array_release(&(*x)->array);
    arena_free(&r->arena);
}
