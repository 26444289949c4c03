// A record is an expression over the primitives, built first and computed afterwards. Nothing runs
// until it is asked for, a view moves no data, and a chain of maps becomes one kernel.
//
// Errors are sticky. After one, each constructor returns an expression that is unknown, so a
// formula needs no checks. A constructor that takes one expression gives NULL for NULL.
#pragma once

#include "ir/type.h"
#include "runtime/record/readback.h"
#include "runtime/record/threshold.h"

typedef enum ExprKind {
    EXPR_UNKNOWN, // has a shape, and no elements
    EXPR_CONSTANT,
    EXPR_VIEW, // of its operand, or of an array if it has none
    EXPR_MAP,
    EXPR_CONCAT,
    EXPR_REDUCE,
    EXPR_SCAN,
    EXPR_SORT,
    EXPR_MATMUL,
    EXPR_GROUPED_SQUARES,
    EXPR_GATHER,
    EXPR_SCATTER
} ExprKind;

typedef uint32_t Axes; // a bit for each

// compute.c's notes on an expression.
typedef struct Plan {
    unsigned round;
    unsigned program;
    int consumers;
    int ops, loads; // at most this many in the map that computes it
    uint8_t op;     // its place in the program being written
    bool stored;    // gets memory, and is not fused into its consumers
    bool pinned;
} Plan;

typedef struct Expr {
    ExprKind kind;
    bool is_float;
    bool ready;   // `array` holds its elements
    bool squares; // for a matmul
    Shape shape;
    struct Expr **operands;
    int operand_count;
    int axis;
    Axes reduced;
    Function function;
    Cell constant;
    Array array; // before a view is ready, its layout within its operand
    Plan plan;
    unsigned survey; // the round in which tiles.c found the next
    bool involves_large;
} Expr;

// Counts work, in elements: what is computed, or by a record of shapes alone what would be.
typedef struct Meter {
    double work;
    bool (*may_go_on)(struct Meter *meter); // is asked after each kernel, if it is set
} Meter;

// Set the first six, and zero the rest, to make one.
typedef struct Record {
    const Backend *backend; // a device gives way to its host when its memory runs out
    Symbols *symbols;
    Mirrors *mirrors;   // needed only on a device
    bool shapes_only;   // computes only what is small enough to be a shape
    Meter *meter;       // may be NULL
    Readback *readback; // if it is set, a device's scores and index checks wait there
    bool is_tile, has_large;
    Arena arena;
    Error error;
    VEC(Expr *) computed, copies;
    unsigned rounds, programs;
} Record;

enum { MAX_SHAPE_ELEMENTS = 256 }; // far more than any list of sizes or pads, and still no work

void record_free(Record *r);
// Whether a tensor of this shape is better computed in tiles.
bool record_finds_large(const Record *r, const Shape *shape);
// Makes each of `roots` ready, skipping NULLs. False if one is unknown, or on an error.
bool record_compute(Record *r, Expr *const *roots, int count);
// The same for one that the host is about to read. If it is small, and made of what the host has,
// no device is troubled.
bool record_compute_to_read(Record *r, Expr *x);
// The same, and gives its elements where the host can read them.
bool record_fetch(Record *r, Expr *x, View *elements);
// Holds `captured` against `exact`, which has its shape. `variance` may be NULL. Large ones are
// not ready afterwards. If the record has a readback, `score` may be filled in by that.
bool record_score(Record *r, Expr *exact, Expr *variance, Expr *captured, Score *score);
// The same, where the threshold is a tolerance, and does not follow from the number of elements.
bool record_score_within(Record *r, Expr *exact, Expr *variance, Expr *captured, double threshold,
                         Score *score);
// One element, as a double. NaN after an error.
double record_element(Record *r, Expr *x, int64_t index);

// Sources.
Expr *expr_unknown(Record *r, const Shape *shape, bool is_float);
// Borrows `array`, which must outlast the record.
Expr *expr_array(Record *r, const Array *array);
// Takes a share of `array`, for as long as the record lasts.
Expr *expr_sharing(Record *r, const Array *array);
Expr *expr_float(Record *r, double value);
Expr *expr_int(Record *r, int64_t value);
// Its elements are for the caller to write at `*cells`, which is NULL after an error.
Expr *expr_on_host(Record *r, const Shape *shape, bool is_float, Cell **cells);
Expr *expr_ints(Record *r, const Dim *items, int count);
// Each element's row-major position.
Expr *expr_iota(Record *r, const Shape *shape);

// Views. An axis is in range, and counts from the front.
Expr *expr_reshape(Record *r, Expr *x, const Shape *shape);
Expr *expr_broadcast(Record *r, Expr *x, const Shape *shape);
// Axis i of the result is axis order[i] of `x`.
Expr *expr_permute(Record *r, Expr *x, const int *order);
Expr *expr_transpose(Record *r, Expr *x, int a, int b);
Expr *expr_slice(Record *r, Expr *x, int axis, Dim start, Dim count, int64_t step);
// `axis` then counts windows, and a new last axis runs through each.
Expr *expr_windows(Record *r, Expr *x, int axis, Dim count, int64_t stride, Dim size,
                   int64_t dilation);
// Moves `axes` to the end, and merges them into one.
Expr *expr_rows(Record *r, Expr *x, Axes axes);

// Applies `function` to operands that broadcast.
#define MAP(r, function, ...) expr_map(r, function, (Expr *[MAX_ARITY]){__VA_ARGS__})
Expr *expr_map(Record *r, Function function, Expr *const operands[MAX_ARITY]);
Expr *expr_concat(Record *r, Expr *const *parts, int count, int axis);

// Reduced axes stay, with size 1. `combine` is a sum, a maximum or a minimum.
Expr *expr_reduce(Record *r, Function combine, Expr *x, Axes axes);
// These three work along the last axis. NaN is the greatest, and the first of equals wins.
Expr *expr_arg_max(Record *r, Expr *x);
Expr *expr_running_sum(Record *r, Expr *x);
Expr *expr_sort_order(Record *r, Expr *x);

// Both have two axes or more, and the others broadcast.
Expr *expr_matmul(Record *r, Expr *left, Expr *right);
// The sum of the squares of the terms that expr_matmul would add.
Expr *expr_matmul_squares(Record *r, Expr *left, Expr *right);
// The same, after adding up the terms whose elements of `left` have equal `keys`.
Expr *expr_grouped_squares(Record *r, Expr *left, Expr *keys, Expr *right);

// `indices` has the shape of `x` on every other axis, and so has `updates`.
Expr *expr_gather(Record *r, Expr *x, Expr *indices, int axis);
Expr *expr_scatter(Record *r, Expr *x, Expr *indices, Expr *updates, int axis, Function combine);

// The shape that both broadcast to.
Shape record_broadcast(Record *r, const Shape *a, const Shape *b);
// The product of dims[from..to).
Dim record_span(Record *r, const Shape *shape, int from, int to);
