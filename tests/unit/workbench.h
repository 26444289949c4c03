// A workbench for the tests of the runtime.
#pragma once

#include "runtime/cpu/cpu.h"
#include "runtime/tensor/noise.h"

typedef struct Workbench {
    Backend backend;
    Symbols symbols;
    Mirrors mirrors;
    Eval eval;
} Workbench;

// The caller calls record_free on the result's record.
static inline Eval *workbench_open(Workbench *bench, Backend backend, Rules rules)
{
    bench->backend = backend;
    bench->symbols = (Symbols){.arena = &bench->eval.record.arena};
    bench->mirrors = (Mirrors){0};
    bench->eval =
        (Eval){.record = {&bench->backend, &bench->symbols, &bench->mirrors}, .rules = rules};
    return &bench->eval;
}

static inline Tensor *tensor_of(Eval *e, DType dtype, Shape shape, double (*element)(int64_t))
{
    int64_t count = shape_count(&shape);
    void *elements = arena_alloc(&e->record.arena, (size_t)dtype_size(dtype, count), 1);
    for (int64_t i = 0; i < count; i++)
        element_store(elements, i, dtype,
                      dtype_is_float(dtype) ? float_cell(element(i))
                                            : int_cell((int64_t)element(i)));
    View view = view_packed(elements, dtype, &shape);
    return t_exact(e, expr_array(&e->record, &(Array){.view = view}), dtype);
}

// NaN if it cannot be computed.
static inline double element_at(Eval *e, Expr *x, int64_t index)
{
    return record_compute(&e->record, &x, 1) ? record_element(&e->record, x, index) : NAN;
}
