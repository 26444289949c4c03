// Turns one expression into kernel launches. What does not fit on a device runs on its host.
#include "runtime/record/internal.h"

// One attempt at an expression, on the record's present backend.
typedef struct Attempt {
    Record *r;
    bool failed;                  // for lack of memory, or because the device has failed
    Array inputs[MAX_MAP_INPUTS]; // kept until the next launch has been made
    int input_count;
} Attempt;

typedef struct Program {
    MapArgs args;
    unsigned id;
} Program;

// A ready operand, where the backend can read it.
static View input(Attempt *a, const Expr *x)
{
    Array *placed = &a->inputs[a->input_count++];
    *placed = (Array){.view = x->array.view};
    a->failed = a->failed || !array_place(&x->array, a->r->backend, a->r->mirrors, placed);
    return placed->view;
}

static Cell *allocate(Attempt *a, Array *array, bool is_float, const Shape *shape)
{
    Cell *cells = array_allocate(array, a->r->backend, is_float ? DTYPE_F64 : DTYPE_I64, shape);
    a->failed |= !cells;
    return cells;
}

static void launch(Attempt *a, Kernel kernel, const void *args, int64_t items)
{
    const Backend *backend = a->r->backend;
    a->failed = a->failed || (items > 0 && !backend->launch(backend, kernel, args, items));
    while (a->input_count) {
        Array *read = &a->inputs[--a->input_count];
        if (!read->buffer && !a->r->shapes_only)
            view_note_read(&read->view);
        array_release(read);
    }
}

static void read_back(Attempt *a, void *target, const void *source, size_t size)
{
    const Backend *backend = a->r->backend;
    if (a->failed)
        return;
    if (backend->host)
        a->failed = !backend->download(backend, target, source, size);
    else
        memcpy(target, source, size);
}

static uint8_t compile(Attempt *a, Program *program, Expr *x)
{
    if (x->plan.program == program->id)
        return x->plan.op;
    MapOp op = {.function = FN_CONSTANT, .constant = x->constant};
    if (x->kind != EXPR_CONSTANT && x->ready) {
        op = (MapOp){.function = FN_LOAD, .operands = {(uint8_t)a->input_count}};
        program->args.inputs[op.operands[0]] = view_coalesced(input(a, x));
    } else if (x->kind == EXPR_MAP) {
        op.function = (uint8_t)x->function;
        for (int i = 0; i < MIN(x->operand_count, MAX_ARITY); i++)
            op.operands[i] = compile(a, program, x->operands[i]);
        for (int i = MAX(x->operand_count, 1); i < MAX_ARITY; i++) // read, though not used
            op.operands[i] = op.operands[0];
    }
    x->plan.program = program->id;
    x->plan.op = op.slot = (uint8_t)program->args.op_count++;
    program->args.ops[op.slot] = op;
    return op.slot;
}

static void write_into(Attempt *a, Expr *x, const View *output)
{
    Program program = {.args.output = view_coalesced(*output), .id = ++a->r->programs};
    compile(a, &program, x);
    launch(a, KERNEL_MAP, &program.args, shape_count(&output->shape));
}

static void run_concat(Attempt *a, Expr *x)
{
    View window = x->array.view;
    for (int i = 0; i < x->operand_count; i++) {
        window.shape = x->operands[i]->shape;
        write_into(a, x->operands[i], &window);
        window.offset += window.shape.dims[x->axis] * window.strides[x->axis];
    }
}

static void run_along_rows(Attempt *a, Expr *x, Cell *output)
{
    const Shape *shape = &x->operands[0]->shape;
    RowArgs rows = {view_coalesced(input(a, x->operands[0])), shape_span(shape, 0, x->axis),
                    shape_span(shape, x->axis, shape->rank), 1, output};
    if (x->kind == EXPR_REDUCE)
        launch(a, KERNEL_REDUCE, &(ReduceArgs){rows, x->function, x->constant}, rows.rows);
    else if (x->kind == EXPR_SCAN)
        launch(a, KERNEL_SCAN, &(ScanArgs){rows}, rows.rows);
    else
        launch(a, KERNEL_SORT, &rows, rows.rows);
}

static void run_matmul(Attempt *a, Expr *x, Cell *output)
{
    MatmulArgs args = {input(a, x->operands[0]), input(a, x->operands[1]), x->squares, output};
    launch(a, KERNEL_MATMUL, &args, shape_count(&x->shape));
}

static void run_grouped_squares(Attempt *a, Expr *x, Cell *output)
{
    Expr *const *in = x->operands;
    int last = x->shape.rank - 1;
    GroupedArgs args = {input(a, in[0]).base,    input(a, in[1]).base,
                        input(a, in[2]).base,    input(a, in[3]).base,
                        x->shape.dims[last - 1], in[0]->shape.dims[last],
                        x->shape.dims[last],     output};
    launch(a, KERNEL_GROUPED_SQUARES, &args,
           shape_span(&x->shape, 0, last) *
               ((args.columns + GROUPED_COLUMNS - 1) / GROUPED_COLUMNS));
}

static void run_gather(Attempt *a, Expr *x, Cell *output, Cell *fault)
{
    View source = input(a, x->operands[0]);
    GatherArgs args = {source,
                       input(a, x->operands[1]),
                       {source.shape.dims[x->axis], source.strides[x->axis], fault},
                       output};
    args.source.shape = x->shape;
    args.source.strides[x->axis] = 0;
    views_coalesce((View *[]){&args.source, &args.indices}, 2);
    launch(a, KERNEL_GATHER, &args, shape_count(&x->shape));
}

static void run_scatter(Attempt *a, Expr *x, Cell *fault)
{
    const View *target = &x->array.view;
    int last = x->shape.rank - 1;
    write_into(a, x->operands[0], target);
    ScatterArgs args = {view_with_axes_swapped(*target, x->axis, last),
                        view_with_axes_swapped(input(a, x->operands[1]), x->axis, last),
                        view_with_axes_swapped(input(a, x->operands[2]), x->axis, last),
                        {target->shape.dims[x->axis], target->strides[x->axis], fault},
                        x->function};
    launch(a, KERNEL_SCATTER, &args, shape_span(&args.target.shape, 0, last));
}

static void run_indexed(Attempt *a, Expr *x, Cell *output)
{
    Array own = {0};
    ReadbackRoom *queued = readback_room(a->r->readback, a->r->backend);
    Cell *fault = queued ? &queued->index_flag : allocate(a, &own, false, &(Shape){0}),
         faulted = {0};
    if (!queued)
        write_into(a, expr_int(a->r, 0), &own.view);
    if (x->kind == EXPR_GATHER)
        run_gather(a, x, output, fault);
    else
        run_scatter(a, x, fault);
    if (!queued)
        read_back(a, &faulted, fault, sizeof faulted);
    array_release(&own);
    if (faulted.i)
        error_set(&a->r->error, "an index is outside the %lld entries that it indexes",
                  (long long)x->operands[0]->shape.dims[x->axis]);
}

static bool try_expr(Record *r, Expr *x)
{
    Attempt a = {r};
    const Shape *stored = x->kind == EXPR_CONSTANT ? &(Shape){0} : &x->shape;
    Cell *output = allocate(&a, &x->array, x->is_float, stored);
    if (!output)
        return false;
    switch (x->kind) {
    case EXPR_CONSTANT:
    case EXPR_MAP: write_into(&a, x, &x->array.view); break;
    case EXPR_CONCAT: run_concat(&a, x); break;
    case EXPR_REDUCE:
    case EXPR_SCAN:
    case EXPR_SORT: run_along_rows(&a, x, output); break;
    case EXPR_MATMUL: run_matmul(&a, x, output); break;
    case EXPR_GROUPED_SQUARES: run_grouped_squares(&a, x, output); break;
    case EXPR_GATHER:
    case EXPR_SCATTER: run_indexed(&a, x, output); break;
    case EXPR_UNKNOWN:
    case EXPR_VIEW: break;
    }
    x->array.view.shape = x->shape; // a constant has no strides
    if (a.failed)
        array_release(&x->array);
    return !a.failed;
}

// After `failures` attempts at a tensor of `shape`. False if there is nothing left to try.
static bool make_room(Record *r, int failures, const Shape *shape)
{
    if (backend_failed(r->backend))
        return FAIL(&r->error, "%s", r->backend->status->failure.text);
    if (!r->backend->host)
        return FAIL(&r->error, "there is not enough memory for a tensor of %.1f GB",
                    (double)shape_count(shape) * sizeof(Cell) / 1e9);
    mirrors_clear(r->mirrors);
    if (failures > 1) {
        r->backend->status->crowded_out++;
        r->backend = r->backend->host;
    }
    return true;
}

void expr_run(Record *r, Expr *x)
{
    if (x->kind == EXPR_VIEW) {
        Array source = array_share(&x->operands[0]->array);
        x->array.buffer = source.buffer;
        x->array.view.base = source.view.base;
        return;
    }
    for (int failures = 1; !try_expr(r, x) && make_room(r, failures, &x->shape);)
        failures++;
}

static bool try_score(Record *r, Expr *const operands[3], Score *score)
{
    Attempt a = {r};
    Array result = {0};
    ReadbackRoom *later = readback_room(r->readback, r->backend);
    bool queued = later && r->readback->count < MAX_READBACK_SCORES;
    Score *room =
        queued ? &later->scores[r->readback->count]
               : (Score *)allocate(&a, &result, false, &(Shape){1, {sizeof(Score) / sizeof(Cell)}});
    ScoreArgs args = {view_coalesced(input(&a, operands[0])),
                      view_coalesced(input(&a, operands[1])),
                      view_coalesced(input(&a, operands[2])),
                      shape_count(&operands[0]->shape),
                      1,
                      !operands[0]->is_float,
                      score->threshold,
                      room};
    launch(&a, KERNEL_SCORE, &args, 1);
    if (!queued)
        read_back(&a, score, room, sizeof *score);
    else if (!a.failed)
        r->readback->targets[r->readback->count++] = score;
    array_release(&result);
    return !a.failed;
}

bool score_run(Record *r, Expr *const operands[3], Score *score)
{
    for (int failures = 1;
         !try_score(r, operands, score) && make_room(r, failures, &operands[0]->shape);)
        failures++;
    return !r->error.failed;
}
