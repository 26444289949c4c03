// The tensor library that lowerings are written in.
//
// A Tensor is an exact value together with its noise: the variance of the rounding error that a
// correct kernel may have in each element. Both are expressions in one record. Each function here
// states the noise rule of one primitive, so an operator gets its budget from its formula.
//
// Memory belongs to the Eval, and errors are sticky, so no result needs checking.
#pragma once

#include "runtime/record/record.h"

// What a number is rounded to. It has no bits when there is no rounding.
typedef struct Format {
    int bits;    // of precision, with the implied one
    DType range; // has the exponents of this dtype
} Format;

typedef enum Mode {
    MODE_SHAPES, // types alone, and the elements of small tensors
    MODE_VALUES, // each node's result is rounded to its dtype
    MODE_BUDGET  // nothing is rounded; the noise says what rounding could have done
} Mode;

typedef struct Hook Hook;
typedef struct Chooser Chooser;
typedef struct Rerun Rerun;
typedef struct NodeRules NodeRules;

// A further term of the budget: a way of computing that some correct kernels have, and that errs
// more than the operator needs to. judge/score/terms.c says when each is taken.
typedef enum BudgetTerm {
    TERM_ROUNDED_CHIRP,    // a Fourier transform goes by a chirp whose angle is rounded
    TERM_ADDED_STEPS,      // a range adds its step over and over
    TERM_STORED_SCALING,   // rounding to decimals stores the scaled value in 16 bits
    TERM_WHOLE_LEVELS,     // a softmax is quantised by the whole part of 1/scale
    TERM_OVERFLOWED_MASK,  // attention scales its mask, so that finfo.min becomes minus infinity
    TERM_FINITE_MASK,      // attention adds the lowest f16 where a boolean mask hides a key
    TERM_STORED_DEVIATION, // a norm stores its mean and its inverse deviation in its operand's
                           // dtype
    TERM_STORED_VARIANCE,  // likewise its mean and its variance
    TERM_FUSED_PRODUCT,    // a sum reads a product before the rounding that it is handed out with
    TERM_FP8_SUM,          // FP8 products are added in few bits, a short run at a time
    TERM_FAST_FP8_SUM,     // likewise, all the way along
    TERM_SPLIT_SUM,        // a sum is made in parts, each of which is rounded to 16 bits
    TERM_SLIDING_TOTAL,    // LRN slides one total along the channels
    TERM_NARROW_PARTIALS,  // a product, a fold, a loss or a grid keeps partial results in 16 bits
    TERM_LONG_TOTAL,       // a long scan, scatter or count is rounded to the dtype as it grows
    TERM_ONE_PASS,         // a norm takes its variance as E[x²] - E[x]²
    TERM_OWN_CONSTANTS,    // it computes for itself what the graph has folded into a weight
    TERM_OWN_WEIGHTS,      // likewise, where another tool has folded it and left no mark
    TERM_OWN_FREQUENCIES,  // a port works out the frequencies of its sines and cosines itself
    TERM_REGROUPED_SUM,    // a port adds three or more tensors in another order
    TERM_UNSEEN_CASTS,     // under autocast, the model casts to 16 bits where its export shows f32
    TERM_F16_ACCUMULATOR,  // a product keeps its sum in f16, as the capture says that it may
    TERM_ANY_ORDER,      // a sum takes its terms in an order that keeps those of one sign together
    TERM_FAST_INTRINSIC, // exp, sin and cos first scale their argument, and round that
    TERM_COUNT
} BudgetTerm;

// How a kernel is taken to work. All but the mode apply to MODE_BUDGET alone.
typedef struct Rules {
    Mode mode;
    Format storage;            // floats that are declared finer are really kept in this
    Format operands;           // a matmul or a convolution first rounds its operands to this
    int narrow_accumulator;    // sums are rounded as they are stored, once in this many terms
    int narrow_block;          // likewise, but in fact and not as noise: see in_order.h
    bool narrow_counts;        // and so is the count of what a scatter averages
    bool stores_scores;        // attention rounds its scores as it does its result
    bool limited_range;        // what is too large for its format is infinite
    bool doubles_overflow;     // an exponential that is too large even for a double is infinite
    bool wide_numbers;         // but a plain number keeps the range of the working precision
    bool thorough;             // with the costly terms, which matter only to what would fail
    bool spreads_non_finite;   // as far as a kernel may: a mask is added, and does not select
    unsigned terms;            // a bit for each that the kernels have
    bool counts_empty_rows;    // of each softmax
    bool takes_other_branch;   // at each If
    bool settles_steps;        // a step that is a tie gets one answer, and not noise: see ties.h
    Chooser *chooser;          // picks the answer at each tie, if it is set
    const Hook *hook;          // changes what the shared lowerings do, if it is set
    Rerun *rerun;              // makes the errors that the noise only describes, if it is set
    const NodeRules *by_value; // what each node has besides, if it is set
} Rules;

// The shared lowerings, each with the parameters and then the operands of its LoweringCall.
typedef enum Lowering {
    LOWERING_MATMUL,       // none; left, right
    LOWERING_CONVOLUTION,  // Windows; input, weight
    LOWERING_SUM,          // none; terms along the last axis, or the left and right factors of them
    LOWERING_BIAS,         // none; the bias of a product or a norm
    LOWERING_ATTENTION,    // Attention; query, key, value, mask, first query
    LOWERING_ROTATION,     // Rotation
    LOWERING_SOFTMAX_AXES, // Axes; input
    LOWERING_SOFTMAX,      // Axes; input, result
    LOWERING_LOG_SOFTMAX,  // likewise
    LOWERING_LOG_SUM_EXP,  // likewise
    LOWERING_NORM,         // Norm; input, mean, variance, gain, bias
    LOWERING_VARIANCE,     // its correction, a double
    LOWERING_POOL,         // Windows
    LOWERING_AVERAGE,      // likewise
    LOWERING_RESIZE,       // Resize; input
    LOWERING_ACTIVATION,   // Gate; input, result
    LOWERING_FUNCTION,     // Function; likewise
    LOWERING_CODES,        // Grid; the steps that are rounded to codes
    LOWERING_BLOCKS, // the axis, an int; a scale or a zero point, with an entry for each block
    LOWERING_STEP,   // none: a step that may be a tie gets one answer
    LOWERING_ORDER,  // none: elements are ranked
    LOWERING_NODE    // Call; the first result of any node
} Lowering;

// A lowering as it runs. A hook may change its parameters, and replace its operands.
typedef struct LoweringCall {
    Lowering lowering;
    void *parameters;
    struct Tensor **operands[5];
} LoweringCall;

// How much goes into totals of a 16-bit dtype.
typedef struct NarrowWork {
    double terms;    // of sums, products, scans and scatters
    double products; // the terms of matrix products
} NarrowWork;

// What an evaluation met on its way.
typedef struct Observations {
    unsigned lowerings;  // a bit for each Lowering that has run
    unsigned terms;      // likewise for each BudgetTerm that would have mattered
    Dim smallest_lookup; // the fewest entries that an index went into; 0 if none did
    bool lost_constant;  // a constant that is not zero is zero in its format
    int64_t empty_rows;  // those in which a softmax got nothing but minus infinity
    NarrowWork narrow;
} Observations;

// The evaluation of one node.
typedef struct Eval {
    Record record;
    Rules rules;
    bool is_lazy; // only a part of the result will be asked for, so it is better not settled
    const View *engines_result; // the node's one result as an engine gave it, if that is known
    bool lacks_parameter;       // shapes alone did not give one, so an error may be no fault of the
                                // model's
    Observations seen;
} Eval;

typedef struct Tensor {
    Expr *value;
    // NULL when it is exact. For a discrete dtype, the square of the distance that an open tie
    // allows. An element whose noise is not finite cannot be judged.
    Expr *noise;
    DType dtype;
    // The elements may be rounded copies of those that the next kernel really gets. That is noise
    // to arithmetic, and none to what only moves them.
    Format copy;
    bool unrounded;  // comes from arithmetic, and has yet to be rounded to its dtype
    bool weak;       // a plain number, which takes the dtype of what it meets
    bool constant;   // is a weight or a literal
    bool is_product; // so a kernel may fuse its multiplication into a sum
    bool from_fp8; // is FP8 codes, widened and perhaps scaled, which a kernel may take as they are
} Tensor;

// Is shown each shared lowering as it runs. A cause is tried by changing one thing there.
struct Hook {
    void (*apply)(void *context, Eval *e, LoweringCall *invoked);
    void *context;
};

typedef struct Ints {
    int count;
    Dim *items;
} Ints;

// eval.c. Each failure returns a tensor that is safe to go on with.
PRINTF_LIKE(3, 4) Tensor *eval_stop(Eval *e, ErrorKind kind, const char *format, ...);
#define eval_fail(e, ...) eval_stop(e, ERROR_INVALID, __VA_ARGS__)
#define eval_unsupported(e, ...) eval_stop(e, ERROR_UNSUPPORTED, __VA_ARGS__)
#define eval_undetermined(e, ...) eval_stop(e, ERROR_UNDETERMINED, __VA_ARGS__)
// Runtimes differ on what this means. It can be run in one way, but not judged.
void eval_disputed(Eval *e, const char *what);
bool eval_failed(const Eval *e);
// Whether the kernel is taken to have it. Notes that it matters.
bool eval_has_term(Eval *e, BudgetTerm term);
// Notes that a shared lowering runs, and shows it to the hook.
void eval_invoke(Eval *e, LoweringCall invoked);
// The same for one that has made `result` of `x`. Returns that, or what the hook put in its place.
Tensor *eval_invoke_result(Eval *e, Lowering lowering, void *parameters, Tensor *x, Tensor *result);
// Checks an axis that may count from the end, and gives it from the front. 0 after an error.
int eval_axis(Eval *e, int64_t axis, int rank);
Axes eval_axes(Eval *e, Ints axes, int rank);
Shape eval_shape(Eval *e, Ints dims);

static inline Axes axes_from(int first, int rank)
{
    return (1U << rank) - (1U << first);
}

static inline const Shape *t_shape(const Tensor *x)
{
    return &x->value->shape;
}

static inline int t_rank(const Tensor *x)
{
    return x->value->shape.rank;
}

static inline bool t_is_float(const Tensor *x)
{
    return x->value->is_float;
}

Dim t_dim(Eval *e, const Tensor *x, int axis);
Dim t_count(Eval *e, const Tensor *x, Axes axes);

// Sources. t_scalar and t_int are weak.
Tensor *t_exact(Eval *e, Expr *value, DType dtype);
Tensor *t_data(Eval *e, const View *view);
Tensor *t_unknown(Eval *e, DType dtype, const Shape *shape);
Tensor *t_scalar(Eval *e, double value);
Tensor *t_int(Eval *e, Dim value);
Tensor *t_full(Eval *e, DType dtype, const Shape *shape, double value);
Tensor *t_ints(Eval *e, Ints values);
Tensor *t_iota(Eval *e, const Shape *shape);

// The elements of a small tensor, for those that are parameters. In MODE_SHAPES an integer that
// is not known is DIM_UNKNOWN.
Ints t_read_ints(Eval *e, Tensor *x);
double t_read_double(Eval *e, Tensor *x, int64_t index);
// For the few operators that fit no primitive: record_fetch of the exact elements. The noise is the
// caller's care.
bool t_fetch(Eval *e, Tensor *x, View *elements);
// A new exact tensor, whose `*cells` the caller fills in. They are NULL after an error.
Tensor *t_on_host(Eval *e, DType dtype, const Shape *shape, Cell **cells);
// For what decides a shape or a branch. The node is undetermined if an element of `x` is a tie.
void t_require_certain(Eval *e, Tensor *x, const char *what);
// Computes `x` now, so that what it was made from is freed before more is made.
Tensor *t_settle(Eval *e, Tensor *x);

// movement.c. It adds no noise. An axis may count from the end.
Tensor *t_reshape(Eval *e, Tensor *x, const Shape *shape);
Tensor *t_broadcast(Eval *e, Tensor *x, const Shape *shape);
Tensor *t_permute(Eval *e, Tensor *x, Ints order);
Tensor *t_transpose(Eval *e, Tensor *x, int64_t a, int64_t b);
Tensor *t_slice(Eval *e, Tensor *x, int axis, Dim start, Dim count, int64_t step);
Tensor *t_windows(Eval *e, Tensor *x, int axis, Dim count, int64_t stride, Dim size,
                  int64_t dilation);
// Drops `axes`, which have size 1; or inserts them, counted in the result.
Tensor *t_squeeze(Eval *e, Tensor *x, Axes axes);
Tensor *t_unsqueeze(Eval *e, Tensor *x, Axes axes);
// Merges axes [from, to) into one, or splits one into two.
Tensor *t_merge_axes(Eval *e, Tensor *x, int from, int to);
Tensor *t_split_axis(Eval *e, Tensor *x, int axis, Dim outer, Dim inner);
Tensor *t_concat(Eval *e, Tensor *const *parts, int count, int64_t axis);
Tensor *t_where(Eval *e, Tensor *condition, Tensor *a, Tensor *b);
// Indices are from 0, and have the shape of `x` on the other axes.
Tensor *t_gather(Eval *e, Tensor *x, Tensor *indices, int axis);
// `combine` is FN_COPY, FN_ADD, FN_MUL, FN_MAX or FN_MIN.
Tensor *t_scatter(Eval *e, Tensor *x, Tensor *indices, Tensor *updates, int axis, Function combine);
// Extends a row-major position by an index, maybe negative, into an axis of `extent`.
Tensor *t_index_into(Eval *e, Tensor *position, Tensor *index, Dim extent);

// arithmetic.c. Operands broadcast. The result has the dtype of the first that is not weak.
Tensor *t_add(Eval *e, Tensor *a, Tensor *b);
Tensor *t_sub(Eval *e, Tensor *a, Tensor *b);
Tensor *t_mul(Eval *e, Tensor *a, Tensor *b);
// Integers round towards zero.
Tensor *t_div(Eval *e, Tensor *a, Tensor *b);
// With the sign of `a`, as C's fmod has; and with that of `b`, as Python's % has.
Tensor *t_remainder(Eval *e, Tensor *a, Tensor *b);
Tensor *t_modulo(Eval *e, Tensor *a, Tensor *b);
// A count that is negative or too large shifts every bit out.
Tensor *t_shift_left(Eval *e, Tensor *x, Tensor *count);
Tensor *t_shift_right(Eval *e, Tensor *x, Tensor *count);
Tensor *t_pow(Eval *e, Tensor *base, Tensor *exponent);
Tensor *t_neg(Eval *e, Tensor *x);
Tensor *t_abs(Eval *e, Tensor *x);

// curves.c: the functions of libm.
// One of SMOOTH_FUNCTIONS.
Tensor *t_apply(Eval *e, Function function, Tensor *x);
Tensor *t_atan2(Eval *e, Tensor *y, Tensor *x);
Tensor *t_hypot(Eval *e, Tensor *a, Tensor *b);

// discrete.c: what can fall either way when an input is within its noise of a boundary.
Tensor *t_less(Eval *e, Tensor *a, Tensor *b);
Tensor *t_less_equal(Eval *e, Tensor *a, Tensor *b);
Tensor *t_equal(Eval *e, Tensor *a, Tensor *b);
Tensor *t_is_nan(Eval *e, Tensor *x);
// Unlike x < 0, true of -0.
Tensor *t_sign_bit(Eval *e, Tensor *x);
// The same bits, as another dtype of their width.
Tensor *t_bit_cast(Eval *e, Tensor *x, DType dtype);
Tensor *t_not(Eval *e, Tensor *x);
// FN_AND, FN_OR or FN_XOR.
Tensor *t_bitwise(Eval *e, Function function, Tensor *a, Tensor *b);
Tensor *t_maximum(Eval *e, Tensor *a, Tensor *b);
Tensor *t_minimum(Eval *e, Tensor *a, Tensor *b);
// FN_FLOOR, FN_CEIL, FN_TRUNC, or FN_RINT for ties to even. An integer stays as it is.
Tensor *t_round_whole(Eval *e, Function function, Tensor *x);
// These keep `axes`, with size 1. t_arg_max merges them, and drops the merged axis. It gives the
// first of the greatest, and leaves the others that may win to math_contest.
Tensor *t_max(Eval *e, Tensor *x, Axes axes);
Tensor *t_arg_max(Eval *e, Tensor *x, Axes axes);

// rounding.c
// Converts to `dtype`, as an operator that casts does.
Tensor *t_cast(Eval *e, Tensor *x, DType dtype);
// Has arithmetic take `x` as a floating-point `dtype`, without rounding it to that.
Tensor *t_treat_as(Eval *e, Tensor *x, DType dtype);
// The same for an integer or a small float, whose ties become noise where they would be undecided.
Tensor *t_from_quantised(Eval *e, Tensor *x, DType dtype);
// A point inside an operator at which some real kernels round to the dtype.
Tensor *t_may_round(Eval *e, Tensor *x);
// The same point, in a budget that takes the kernel to round there: the value itself is rounded.
Tensor *t_really_round(Eval *e, Tensor *x, Format format);
// The rounding of a node's result.
Tensor *t_finish(Eval *e, Tensor *x);

// sums.c. Reduced axes stay, with size 1.
Tensor *t_sum(Eval *e, Tensor *x, Axes axes);
Tensor *t_mean(Eval *e, Tensor *x, Axes axes);
// A bias. A kernel may start a sum of `terms` from it, and so round it that many times.
Tensor *t_sum_start(Eval *e, Tensor *x, Dim terms);
// Along the last axis.
Tensor *t_running_sum(Eval *e, Tensor *x);
// Both have two axes or more.
Tensor *t_matmul(Eval *e, Tensor *a, Tensor *b);

// products.c: of many factors, and otherwise as the sums.
Tensor *t_product(Eval *e, Tensor *x, Axes axes);
Tensor *t_running_product(Eval *e, Tensor *x);
