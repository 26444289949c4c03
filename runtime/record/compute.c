// Computes a record. It decides which expressions get memory, fuses the other maps into their
// consumers, launches a kernel for each that remains, and frees each buffer after its last use.
#include "runtime/record/record.h"

#include <stdlib.h>

typedef VEC(Expr *) Schedule;

typedef struct Program {
    MapArgs args;
    int input_count;
    unsigned id;
} Program;

Array array_share(const Array *array)
{
    if (array->buffer)
        array->buffer->users++;
    return *array;
}

void array_release(Array *array)
{
    Buffer *buffer = array->buffer;
    if (buffer && --buffer->users == 0) {
        buffer->backend->release(buffer->backend, buffer->cells);
        free(buffer);
    }
    array->buffer = NULL;
    array->view.base = NULL;
}

static Cell *allocate(Record *r, Expr *x, int64_t count)
{
    Cell *cells = r->backend->allocate(r->backend, (size_t)count * sizeof(Cell));
    if (!cells) {
        error_set(&r->error, "there is not enough memory for a tensor of %.1f GB",
                  (double)count * sizeof(Cell) / 1e9);
        return NULL;
    }
    x->array.buffer = memory_resize(NULL, sizeof(Buffer));
    *x->array.buffer = (Buffer){r->backend, cells, 1};
    x->array.view = view_packed(cells, x->is_float ? DTYPE_F64 : DTYPE_I64, &x->shape);
    return cells;
}

Expr *expr_ints(Record *r, const Dim *items, int count)
{
    Expr *owner = expr_unknown(r, &(Shape){1, {count}}, false);
    Cell *cells = r->error.failed ? NULL : allocate(r, owner, count);
    if (!cells)
        return owner;
    PUSH(&r->arena, r->computed, owner);
    for (int i = 0; i < count; i++) {
        cells[i].i = items[i];
        owner->array.symbolic |= r->shapes_only && !dim_is_known(items[i]);
    }
    return expr_array(r, &owner->array);
}

static void launch(Record *r, Kernel kernel, const void *args, int64_t items)
{
    if (items > 0)
        r->backend->launch(r->backend, kernel, args, items);
}

static bool is_fused(const Expr *x)
{
    return !x->ready && !x->plan.stored;
}

// Stores operands, the largest first, until what is left fits in one program.
static void fit_program(Expr *x)
{
    for (;;) {
        Expr *largest = NULL;
        x->plan.steps = 1;
        x->plan.loads = 0;
        for (int i = 0; i < x->operand_count; i++) {
            Expr *operand = x->operands[i];
            x->plan.steps += is_fused(operand) ? operand->plan.steps : 1;
            x->plan.loads += is_fused(operand) ? operand->plan.loads : 1;
            if (is_fused(operand) && (!largest || operand->plan.steps > largest->plan.steps))
                largest = operand;
        }
        x->plan.loads = MAX(x->plan.loads, 1); // it may yet be stored, and then be a load itself
        if (!largest || (x->plan.steps <= MAX_MAP_STEPS && x->plan.loads <= MAX_MAP_INPUTS))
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
                     .steps = 1,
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

static uint8_t compile(Program *program, Expr *x)
{
    if (x->plan.program == program->id)
        return x->plan.step;
    MapStep step = {.function = FN_CONSTANT, .constant = x->constant};
    if (x->kind != EXPR_CONSTANT && x->ready) {
        step = (MapStep){.function = FN_LOAD, .operands = {(uint8_t)program->input_count}};
        program->args.inputs[program->input_count++] = x->array.view;
    } else if (x->kind == EXPR_MAP) {
        step.function = (uint8_t)x->function;
        for (int i = 0; i < MIN(x->operand_count, MAX_ARITY); i++)
            step.operands[i] = compile(program, x->operands[i]);
    }
    x->plan.program = program->id;
    x->plan.step = (uint8_t)program->args.step_count++;
    program->args.steps[x->plan.step] = step;
    return x->plan.step;
}

static void write_into(Record *r, Expr *x, const View *output)
{
    Program program = {.args.output = *output, .id = ++r->programs};
    compile(&program, x);
    launch(r, KERNEL_MAP, &program.args, shape_count(&x->shape));
}

static void run_concat(Record *r, Expr *x)
{
    View window = x->array.view;
    for (int i = 0; i < x->operand_count; i++) {
        window.shape = x->operands[i]->shape;
        write_into(r, x->operands[i], &window);
        window.offset += window.shape.dims[x->axis] * window.strides[x->axis];
    }
}

static void run_along_rows(Record *r, Expr *x, Kernel kernel, Cell *output)
{
    const View *input = &x->operands[0]->array.view;
    ReduceArgs args = {{*input, shape_span(&input->shape, x->axis, input->shape.rank), output},
                       x->function,
                       x->constant};
    launch(r, kernel, &args, shape_span(&input->shape, 0, x->axis)); // RowArgs is its first member
}

static void run_grouped_squares(Record *r, Expr *x, Cell *output)
{
    Expr *const *in = x->operands;
    int last = x->shape.rank - 1;
    GroupedArgs args = {in[0]->array.view.base,  in[1]->array.view.base,
                        in[2]->array.view.base,  in[3]->array.view.base,
                        x->shape.dims[last - 1], in[0]->shape.dims[last],
                        x->shape.dims[last],     output};
    launch(r, KERNEL_GROUPED_SQUARES, &args,
           shape_span(&x->shape, 0, last) *
               ((args.columns + GROUPED_COLUMNS - 1) / GROUPED_COLUMNS));
}

static View with_axis_last(View view, int axis)
{
    View moved = view;
    int last = view.shape.rank - 1;
    moved.shape.dims[axis] = view.shape.dims[last];
    moved.shape.dims[last] = view.shape.dims[axis];
    moved.strides[axis] = view.strides[last];
    moved.strides[last] = view.strides[axis];
    return moved;
}

static void run_indexed(Record *r, Expr *x, Cell *output)
{
    Cell fault = {0};
    const View *indices = &x->operands[1]->array.view;
    View indexed = x->kind == EXPR_GATHER ? x->operands[0]->array.view : x->array.view;
    IndexedAxis axis = {indexed.shape.dims[x->axis], indexed.strides[x->axis], &fault};
    if (x->kind == EXPR_GATHER) {
        indexed.shape = x->shape;
        indexed.strides[x->axis] = 0;
        GatherArgs args = {indexed, *indices, axis, output};
        views_coalesce((View *[]){&args.source, &args.indices}, 2);
        launch(r, KERNEL_GATHER, &args, shape_count(&x->shape));
    } else {
        write_into(r, x->operands[0], &indexed);
        ScatterArgs args = {with_axis_last(indexed, x->axis), with_axis_last(*indices, x->axis),
                            with_axis_last(x->operands[2]->array.view, x->axis), axis, x->function};
        launch(r, KERNEL_SCATTER, &args, shape_span(&args.target.shape, 0, x->shape.rank - 1));
    }
    if (fault.i)
        error_set(&r->error, "an index is outside the %lld entries that it indexes",
                  (long long)axis.extent);
}

static void run(Record *r, Expr *x)
{
    if (x->kind == EXPR_VIEW) {
        Array source = array_share(&x->operands[0]->array);
        x->array.buffer = source.buffer;
        x->array.view.base = source.view.base;
        return;
    }
    Cell *output = allocate(r, x, x->kind == EXPR_CONSTANT ? 1 : shape_count(&x->shape));
    if (!output)
        return;
    switch (x->kind) {
    case EXPR_CONSTANT:
        *output = x->constant;
        memset(x->array.view.strides, 0, sizeof x->array.view.strides);
        break;
    case EXPR_MAP: write_into(r, x, &x->array.view); break;
    case EXPR_CONCAT: run_concat(r, x); break;
    case EXPR_REDUCE: run_along_rows(r, x, KERNEL_REDUCE, output); break;
    case EXPR_ARG_MAX: run_along_rows(r, x, KERNEL_ARG_MAX, output); break;
    case EXPR_SCAN: run_along_rows(r, x, KERNEL_SCAN, output); break;
    case EXPR_SORT: run_along_rows(r, x, KERNEL_SORT, output); break;
    case EXPR_MATMUL:
        launch(r, KERNEL_MATMUL,
               &(MatmulArgs){x->operands[0]->array.view, x->operands[1]->array.view, x->squares,
                             output},
               shape_count(&x->shape));
        break;
    case EXPR_GROUPED_SQUARES: run_grouped_squares(r, x, output); break;
    case EXPR_GATHER:
    case EXPR_SCATTER: run_indexed(r, x, output); break;
    case EXPR_UNKNOWN:
    case EXPR_VIEW: break;
    }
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

bool record_compute(Record *r, Expr *const *roots, int count)
{
    for (int i = 0; i < count; i++)
        if (roots[i] && roots[i]->kind == EXPR_UNKNOWN)
            return false;
    Schedule schedule = {0};
    r->rounds++;
    for (int i = 0; i < count; i++)
        if (roots[i]) {
            plan(r, roots[i], &schedule);
            roots[i]->plan.stored = roots[i]->plan.pinned = true;
        }
    EACH (next, schedule) {
        if (r->error.failed || !(*next)->plan.stored)
            continue;
        run(r, *next);
        (*next)->ready = true;
        PUSH(&r->arena, r->computed, *next);
        release_operands(*next);
    }
    return !r->error.failed;
}

bool record_score(Record *r, Expr *exact, Expr *variance, const View *captured, Score *score)
{
    variance = expr_broadcast(r, variance ? variance : expr_float(r, 0), &exact->shape);
    *score = (Score){0};
    if (!record_compute(r, (Expr *[]){exact, variance}, 2))
        return false;
    int64_t count = shape_count(&exact->shape), chunks = (count + SCORE_CHUNK - 1) / SCORE_CHUNK;
    ScoreArgs args = {exact->array.view, variance->array.view,
                      *captured,         count,
                      !exact->is_float,  NEW_ARRAY(&r->arena, Score, (size_t)chunks)};
    launch(r, KERNEL_SCORE, &args, chunks);
    for (int64_t i = 0; i < chunks; i++)
        score_merge(score, &args.scores[i]);
    return true;
}

void record_free(Record *r)
{
    EACH (x, r->computed)
        array_release(&(*x)->array);
    arena_free(&r->arena);
}
