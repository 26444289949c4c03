// The experiments of the search for a cause. A hook mutates one lowering as its node runs, and the
// evaluator computes what that reaches. Effort is counted here, from each node's profile.
#include "judge/explain/explainer.h"

#include "ir/ancestry.h"
#include "ir/schema/schema.h"
#include "ir/walk.h"
#include "runtime/interpreter/node_rules.h"

#include <assert.h>
#include <stdarg.h>
#include <stdio.h>

#define MOST_ELEMENTS_KEPT 0x1p25 // of 16 bytes each
#define COST_OF_A_VISIT 100.0     // to a node that is only looked at and restored
// Of that of the whole. It has few of the rows, but a product before the last reads all its weight.
#define COST_OF_A_SAMPLE (1.0 / 64)
// A row passes if no score in it is over 6. A fault of all rows may spare the first token's.
#define SQUARED_SCORE_OF_A_FAILING_ROW 36.0
#define MOST_FAILING_SHARE 0.8
enum { SHORTEST_ROW = 16 };    // a number could be fitted to fewer elements by chance
enum { MOST_OTHERS = 48 };     // those of several layers
#define LOOSEST_RESOLUTION 0.5 // of the value: a budget that is wider would bear out anything

bool guess_says(Guess *guess, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(guess->text, sizeof guess->text, format, arguments);
    va_end(arguments);
    return true;
}

static double size_of(const Tensor *x)
{
    return (double)shape_count(t_shape(x));
}

static void note_lowering(void *context, Eval *e, LoweringCall *invoked)
{
    NodeProfile *profile = context;
    profile->lowerings |= 1U << invoked->lowering;
    if (invoked->lowering == LOWERING_MATMUL || invoked->lowering == LOWERING_CONVOLUTION) {
        double depth = (double)t_dim(e, OPERAND(0), invoked->lowering == LOWERING_MATMUL ? -1 : 1);
        double columns = invoked->lowering == LOWERING_MATMUL
                             ? (double)t_dim(e, OPERAND(1), -1)
                             : size_of(OPERAND(1)) / fmax(depth, 1);
        profile->cost += size_of(OPERAND(1)) + COST_OF_A_TERM * size_of(OPERAND(0)) * columns;
    } else if (invoked->lowering == LOWERING_SOFTMAX || invoked->lowering == LOWERING_FUNCTION) {
        profile->cost += 4 * size_of(OPERAND(0));
    }
}

static Outcome profile_node(void *context, size_t place, Error *error)
{
    Explainer *ex = context;
    Frame *frame = ex->found->frame;
    const Node *node = ex->found->nodes.items[place];
    NodeProfile profile = {0};
    frame->rules.hook = &(Hook){note_lowering, &profile};
    Outcome outcome = frame_execute(frame, node, error);
    frame->rules.hook = NULL;
    EACH_RESULT (result, node) {
        const Held *held = outcome == OUTCOME_DONE ? frame->held[result->id] : NULL;
        double size = held ? (double)shape_count(&held->value.view.shape) : 0;
        profile.cost += size;
        ex->elements += !held || !held->deferred ? size : frame->is_lazy ? 0 : INFINITY;
    }
    profile.cost =
        COST_OF_A_NODE + profile.cost * (ex->coverage == COVERS_SAMPLE ? COST_OF_A_SAMPLE : 1);
    ex->effort += frame->is_lazy ? COST_OF_A_NODE : COST_OF_A_BUDGET * profile.cost;
    PUSH(&ex->arena, ex->nodes, profile);
    return ex->elements <= MOST_ELEMENTS_KEPT ? outcome : OUTCOME_UNSUPPORTED;
}

static Expr *as_floats(Record *r, const View *view)
{
    Expr *x = expr_array(r, &(Array){.view = *view});
    return x->is_float ? x : MAP(r, FN_FROM_INT, x);
}

static Expr *or_else(Record *r, Expr *x, Expr *otherwise)
{
    return MAP(r, FN_SELECT, MAP(r, FN_IS_FINITE, x), x, otherwise);
}

// A rounding of what was captured, which may be far larger than the exact value.
static Expr *rounding_of(const Explainer *ex, Eval *e, const View *captured)
{
    Record *r = &e->record;
    const Value *value = ex->found->value;
    Format stored = rules_storage_of(&e->rules, value, ex->evaluator.kept[value->id]->traits.dtype);
    return noise_rounded(e, or_else(r, as_floats(r, captured), expr_float(r, 0)),
                         expr_float(r, 1e-200), stored, 1);
}

static void find_weights(Explainer *ex)
{
    const Evidence *evidence = &ex->evidence;
    Eval e = frame_eval(ex->found->frame);
    Record *r = &e.record;
    Expr *weights = expr_float(r, 1), *zero = expr_float(r, 0);
    if (dtype_is_float(evidence->exact.dtype)) {
        weights = rounding_of(ex, &e, &evidence->captured);
        if (evidence->variance.base)
            weights = MAP(r, FN_ADD, weights, or_else(r, as_floats(r, &evidence->variance), zero));
    }
    Held held = held_computed(
        &e, t_exact(&e, expr_broadcast(r, weights, &evidence->exact.shape), DTYPE_F64));
    held_assign(&ex->weights, eval_failed(&e) ? NULL : &held);
    record_free(r);
}

static Expr *squared_scores(Record *r, Expr *exact, Expr *variance, const View *captured)
{
    Expr *error = MAP(r, FN_SUB, as_floats(r, captured), exact);
    return or_else(r, MAP(r, FN_DIV, MAP(r, FN_MUL, error, error), variance),
                   expr_float(r, INFINITY));
}

// With a last axis of 1.
static Expr *rows_that_fail(Record *r, Expr *squares)
{
    return MAP(r, FN_LESS, expr_float(r, SQUARED_SCORE_OF_A_FAILING_ROW),
               expr_reduce(r, FN_MAX, squares, 1U << (squares->shape.rank - 1)));
}

// A slight fault of all rows makes only a few fail, but leaves the others worse than right ones.
static void find_failing_rows(Explainer *ex)
{
    const Shape *shape = &ex->evidence.exact.shape;
    if (shape->rank < 2 || shape->dims[shape->rank - 1] < SHORTEST_ROW ||
        ex->coverage == COVERS_PASSING || !dtype_is_float(ex->evidence.exact.dtype))
        return;
    Eval e = frame_eval(ex->found->frame);
    Record *r = &e.record;
    Expr *squares = squared_scores(r, as_floats(r, &ex->evidence.exact),
                                   as_floats(r, &ex->weights->value.view), &ex->evidence.captured);
    Expr *fails = rows_that_fail(r, squares);
    Expr *spared = expr_reduce(r, FN_ADD, MAP(r, FN_SELECT, fails, expr_float(r, 0), squares), ~0U);
    double per_column =
        t_read_double(&e, t_exact(&e, spared, DTYPE_F64), 0) / (double)shape->dims[shape->rank - 1];
    Held held = held_computed(&e, t_exact(&e, fails, DTYPE_BOOL));
    ex->rows = shape_span(shape, 0, shape->rank - 1);
    for (int64_t row = 0; !eval_failed(&e) && row < ex->rows; row++)
        ex->failing_rows += view_get(&held.value.view, row).i != 0;
    if (ex->failing_rows && (double)ex->failing_rows < MOST_FAILING_SHARE * (double)ex->rows &&
        per_column <= HEALTHY_SCORE * HEALTHY_SCORE * (double)(ex->rows - ex->failing_rows))
        held_assign(&ex->failing, &held);
    record_free(r);
}

// The span's own value, but for the rows that fail. It releases `result`.
static Held *in_failing_rows(Explainer *ex, Held *result)
{
    Eval e = frame_eval(ex->found->frame);
    bool is_beyond_evidence = !shapes_equal(&result->value.view.shape, &ex->box.size);
    const View *captured = &ex->found->captured;
    Tensor *own =
        held_tensor(&e, is_beyond_evidence ? ex->evaluator.kept[ex->found->value->id] : ex->exact);
    Record *r = &e.record;
    Tensor *fails = held_tensor(&e, ex->failing), *changed = held_tensor(&e, result);
    if (is_beyond_evidence) {
        Expr *variance = noise_add(&e, t_noise(&e, own), rounding_of(ex, &e, captured));
        fails = t_exact(&e, rows_that_fail(r, squared_scores(r, own->value, variance, captured)),
                        DTYPE_BOOL);
    }
    Expr *noise = changed->noise ? MAP(r, FN_SELECT, fails->value, changed->noise,
                                       own->noise ? own->noise : expr_float(r, 0))
                                 : NULL;
    Held mixed = held_computed(
        &e,
        t_with(&e, changed, MAP(r, FN_SELECT, fails->value, changed->value, own->value), noise));
    held_assign(&result, eval_failed(&e) ? NULL : &mixed);
    record_free(r);
    return result;
}

double explainer_distance(Explainer *ex, const Held *result)
{
    if (!result)
        return INFINITY;
    Score score;
    Eval e = frame_eval(ex->found->frame);
    Record *r = &e.record;
    bool scored =
        record_score(r, as_floats(r, &result->value.view), as_floats(r, &ex->weights->value.view),
                     as_floats(r, &ex->evidence.captured), &score);
    record_free(r);
    return scored && isfinite(score.worst_squared) ? score.score_square_sum : INFINITY;
}

bool explainer_open(Explainer *ex, const Discrepancy *found, Coverage coverage, const Box *sample)
{
    assert((coverage == COVERS_SAMPLE) == (sample != NULL));
    *ex = (Explainer){.found = found, coverage, sample ? *sample : (Box){found->captured.shape}};
    ex->exact = found->compute(found->context, sample, coverage == COVERS_WHOLE || sample);
    Evidence *evidence = &ex->evidence;
    if (!ex->exact || !array_fetch(&ex->exact->value, &evidence->exact, &(Error){0}) ||
        !array_fetch(&ex->exact->noise, &evidence->variance, &(Error){0})) {
        held_assign(&ex->exact, NULL);
        return false;
    }
    evidence->captured = view_of_box(found->captured, &ex->box);
    evidence->input = sample ? NULL : found->input;
    ex->scan = scan_of(evidence);
    ex->was_scored = found->frame->is_scored;
    return true;
}

// An idiom that a captured value cuts through is not one lowering.
static void find_idioms_in_span(Explainer *ex, const size_t *places)
{
    for (size_t place = 0; place < ex->nodes.count; place++) {
        const Value *result = node_result(ex->found->nodes.items[place]);
        const Idiom *idiom = idiom_ending_at(ex->found->idioms, result);
        NodeProfile *profile = &ex->nodes.items[place];
        profile->is_in_idiom |=
            profile->lowerings & (1U << LOWERING_NORM | 1U << LOWERING_ATTENTION);
        if (!idiom)
            continue;
        profile->idiom = idiom;
        EACH (node, idiom->nodes) {
            size_t own = places[node_result(*node)->id];
            profile->idiom = own ? profile->idiom : NULL;
            profile->idiom_cost += own ? ex->nodes.items[own - 1].cost : 0;
        }
        EACH (node, idiom->nodes)
            if (profile->idiom)
                ex->nodes.items[places[node_result(*node)->id] - 1].is_in_idiom = true;
        Values sources = idiom_sources(&ex->arena, idiom);
        EACH (source, sources)
            evaluator_pin(&ex->evaluator, *source);
    }
}

static void note_other(Explainer *ex, Value *value)
{
    ex->is_activation[value->id] = true;
    if (values_include(&ex->others, value))
        return;
    PUSH(&ex->arena, ex->others, value);
    evaluator_pin(&ex->evaluator, value);
}

static bool is_part_of(const Explainer *ex, const Value *value, const Value *whole)
{
    const Held *part = ex->found->frame->held[value->id], *all = ex->found->frame->held[whole->id];
    return part && all && node_has_trait(value->producer, TRAIT_MOVES) &&
           values_include(&ex->others, whole) &&
           shape_count(&part->value.view.shape) < shape_count(&all->value.view.shape);
}

// An engine keeps what it captured, what products give, and the parts of that.
static void survey_span(Explainer *ex)
{
    const Nodes *nodes = &ex->found->nodes;
    size_t count = ex->found->frame->model->value_count,
           *places = NEW_ARRAY(&ex->arena, size_t, count);
    ex->is_activation = NEW_ARRAY(&ex->arena, bool, count);
    EACH (neighbour, ex->found->neighbours)
        note_other(ex, *neighbour);
    for (size_t place = 0; place < nodes->count; place++) {
        const Node *node = nodes->items[place];
        bool is_activation = false;
        EACH_OPERAND (operand, node) {
            bool is_float = dtype_is_float(operand->type.dtype);
            if (is_float && !operand->data && !places[operand->id])
                note_other(ex, operand);
            is_activation |=
                is_float && (ex->is_activation[operand->id] || node_has_trait(node, TRAIT_LOOKUP));
        }
        EACH_RESULT (result, node) {
            places[result->id] = place + 1;
            ex->is_activation[result->id] = is_activation;
            if (is_activation && ex->others.count < MOST_OTHERS &&
                (node_has_trait(node, TRAIT_PRODUCT) ||
                 (node_operand(node, 0) && is_part_of(ex, result, node_operand(node, 0)))))
                note_other(ex, result);
        }
    }
    find_idioms_in_span(ex, places);
}

void explainer_keep(Explainer *ex)
{
    Frame *frame = ex->found->frame;
    if (ex->evaluator.frame || !ex->found->nodes.count)
        return;
    Values ends = {(Value **)&ex->found->value, 1, 1};
    ex->evaluator = (Evaluator){frame, ex->found->nodes, ends, ex, profile_node};
    frame->is_scored = NEW_ARRAY(&ex->arena, bool, frame->model->value_count);
    frame->is_lazy = ex->coverage == COVERS_SAMPLE || ex->coverage == COVERS_SCREENED;
    if (evaluator_keep(&ex->evaluator, &(Error){0}) == OUTCOME_DONE)
        find_weights(ex);
    if (!ex->weights) {
        ex->nodes.count = 0;
        return;
    }
    survey_span(ex);
    find_failing_rows(ex);
    ex->distance = explainer_distance(ex, frame->is_lazy ? &(Held){.value.view = ex->evidence.exact}
                                                         : frame->held[ex->found->value->id]);
}

void explainer_close(Explainer *ex)
{
    ex->found->frame->is_scored = ex->was_scored;
    ex->found->frame->is_lazy = false;
    evaluator_free(&ex->evaluator);
    frame_drop_nodes(ex->found->frame, &ex->found->nodes);
    EACH (neighbour, ex->found->neighbours)
        frame_drop(ex->found->frame, *neighbour);
    held_assign(&ex->weights, NULL);
    held_assign(&ex->failing, NULL);
    held_assign(&ex->exact, NULL);
    view_note_read(&ex->found->captured);
    arena_free(&ex->arena);
}

typedef struct Running {
    Explainer *ex;
    Experiment *experiment;
    bool from_scratch; // the rules are not those of the kept results, so each node is run again
    bool is_at_site, is_affected;
    bool applied_here;
} Running;

static void mutate_lowering(void *context, Eval *e, LoweringCall *invoked)
{
    Running *run = context;
    const Hypothesis *hypothesis = run->experiment->hypothesis;
    if (run->is_at_site && hypothesis->mutate && invoked->lowering == hypothesis->lowering)
        run->applied_here |= hypothesis->mutate(e, invoked, &run->experiment->guess);
    if (run->experiment->relu_drops_nan && invoked->lowering == LOWERING_ACTIVATION &&
        *(Gate *)invoked->parameters == GATE_RELU)
        OPERAND(1) = math_thresholded_relu(e, OPERAND(0), 0);
    if (invoked->lowering == LOWERING_NODE && !run->applied_here && !run->is_affected)
        eval_fail(e, "nothing has changed, so nothing need be computed");
}

static bool have_like_literals(const Node *a, const Node *b)
{
    bool are_alike = same(a->op, b->op) && a->args.count == b->args.count;
    for (size_t i = 0; are_alike && i < a->args.count; i++) {
        const Arg *x = &a->args.items[i], *y = &b->args.items[i];
        are_alike = x->kind == y->kind && (x->kind == ARG_VALUE ? !x->value->data == !y->value->data
                                           : x->kind == ARG_FLOAT ? x->real == y->real
                                           : x->kind == ARG_INT   ? x->integer == y->integer
                                                                  : true);
    }
    return are_alike;
}

static bool runs_as_idiom(const NodeProfile *profile, const Hypothesis *hypothesis)
{
    return profile->idiom && idiom_lowerings(profile->idiom) & 1U << hypothesis->lowering;
}

bool explainer_has_site(const Explainer *ex, const Hypothesis *hypothesis, size_t site,
                        const Node *like)
{
    const NodeProfile *profile = &ex->nodes.items[site];
    return (profile->lowerings & 1U << hypothesis->lowering ||
            runs_as_idiom(profile, hypothesis)) &&
           (!like || have_like_literals(like, ex->found->nodes.items[site]));
}

// As the experiment has it, or else as the graph does.
static bool execute_edited(Running *run, const Node *node)
{
    Explainer *ex = run->ex;
    Frame *frame = ex->found->frame;
    Arena scratch = {0};
    NodeEdit edit = {&scratch, frame, *node, idiom_with(ex->found->idioms, node_result(node)),
                     &ex->others};
    edit.node.args = node_args_in_full(&scratch, node, model_opset(frame->model, "onnx"));
    run->applied_here = run->experiment->hypothesis->edit(&edit, &run->experiment->guess);
    bool computed =
        (run->applied_here || run->is_affected) &&
        (!edit.runs_after_original || frame_execute(frame, node, &(Error){0}) == OUTCOME_DONE) &&
        frame_execute(frame, run->applied_here ? &edit.node : node, &(Error){0}) == OUTCOME_DONE;
    arena_free(&scratch);
    return computed;
}

// Or gives what is only cast to that.
static bool gives_the_value(const Explainer *ex, const Node *node)
{
    const Value *value = ex->found->value;
    while (
        value && value->producer && value->producer != node &&
        (op_has_kind(value->producer->op, "cast") || op_has_kind(value->producer->op, "cast_like")))
        value = node_operand(value->producer, 0);
    return value == node_result(node);
}

static Impact run_node(void *context, size_t place, bool is_affected)
{
    Running *run = context;
    Explainer *ex = run->ex;
    Experiment *experiment = run->experiment, other;
    if (experiment->with && experiment->with->site == place) {
        other = *experiment->with;
        return run_node(&(Running){ex, &other, run->from_scratch}, place, is_affected);
    }
    Frame *frame = ex->found->frame;
    const Node *node = ex->found->nodes.items[place];
    const NodeProfile *profile = &ex->nodes.items[place];
    run->is_at_site = (experiment->site == place || experiment->site == EVERY_NODE) &&
                      explainer_has_site(ex, experiment->hypothesis, place, experiment->like);
    run->is_affected = is_affected || run->from_scratch;
    run->applied_here = false;
    ex->effort += COST_OF_A_VISIT;
    if (!run->is_at_site && !run->is_affected)
        return IMPACT_NONE;
    bool has_capture = gives_the_value(ex, node) && ex->coverage != COVERS_SAMPLE;
    experiment->guess.captured = has_capture ? &ex->evidence.captured : NULL;
    experiment->guess.exact = has_capture ? &ex->evidence.exact : NULL;
    frame->rules.hook = &(Hook){mutate_lowering, run};
    bool is_idiom = run->is_at_site && runs_as_idiom(profile, experiment->hypothesis),
         is_edited = run->is_at_site && experiment->hypothesis->edit;
    bool computed = is_edited  ? execute_edited(run, node)
                    : is_idiom ? idiom_execute(frame, profile->idiom, &(Error){0}) == OUTCOME_DONE
                               : frame_execute(frame, node, &(Error){0}) == OUTCOME_DONE;
    frame->rules.hook = NULL;
    double cost = is_idiom ? profile->idiom_cost : profile->cost;
    ex->effort += !computed            ? (is_edited && !run->applied_here ? 0 : COST_OF_A_NODE)
                  : frame->drops_noise ? cost
                                       : COST_OF_A_BUDGET * cost;
    if (!computed)
        return run->is_affected ? IMPACT_FAILED : IMPACT_NONE;
    if (experiment->with && run->is_at_site && !run->applied_here)
        return IMPACT_FAILED;
    return run->applied_here || run->is_affected ? IMPACT_CHANGED : IMPACT_NONE;
}

// Its result is whole unless the frame is lazy. For the caller to release.
static Held *rerun(Running run)
{
    Explainer *ex = run.ex;
    Frame *frame = ex->found->frame;
    const Experiment *experiment = run.experiment;
    size_t first = MIN(experiment->site, experiment->with ? experiment->with->site : EVERY_NODE);
    Held *result =
        evaluator_rerun(&ex->evaluator, run.from_scratch ? EVERY_NODE : first, run_node, &run);
    if (result && !shapes_equal(&result->value.view.shape, &ex->found->captured.shape))
        held_assign(&result, NULL);
    if (result && frame->is_lazy) {
        Held *whole = result;
        result = evaluator_part(frame, whole, &ex->box);
        held_assign(&whole, NULL);
    }
    return result && experiment->spares_right_rows ? in_failing_rows(ex, result) : result;
}

Held *explainer_run(Explainer *ex, Experiment *experiment)
{
    ex->found->frame->drops_noise = true;
    Held *result = rerun((Running){ex, experiment});
    ex->found->frame->drops_noise = false;
    return result;
}

double explainer_best_step(Explainer *ex, const Held *result, const Held *further)
{
    Eval e = frame_eval(ex->found->frame);
    Record *r = &e.record;
    Expr *here = as_floats(r, &result->value.view), *zero = expr_float(r, 0);
    Expr *slope = MAP(r, FN_SUB, as_floats(r, &further->value.view), here);
    Expr *error = MAP(r, FN_SUB, as_floats(r, &ex->evidence.captured), here);
    Expr *weighted = MAP(r, FN_DIV, slope, as_floats(r, &ex->weights->value.view));
    Expr *sums[] = {error, slope};
    for (size_t i = 0; i < COUNT_OF(sums); i++)
        sums[i] = expr_reduce(r, FN_ADD, or_else(r, MAP(r, FN_MUL, weighted, sums[i]), zero), ~0U);
    Expr *step = MAP(r, FN_DIV, sums[0], sums[1]);
    double found = record_compute(r, &step, 1) ? record_element(r, step, 0) : NAN;
    record_free(r);
    return found;
}

// An element that a mutation makes undecidable keeps the budget that it had, and so is not excused.
static Expr *budget_of(Eval *e, const Tensor *x, Expr *before)
{
    Record *r = &e->record;
    if (!t_is_float(x))
        return x->noise ? or_else(r, x->noise, expr_float(r, 0)) : NULL;
    Expr *own = t_noise(e, x);
    return own ? or_else(r, own, before) : before;
}

// Whether the capture is what a correct kernel may give for `result`, which is then released, and
// the budget is sharp enough to have shown otherwise.
static bool is_borne_out(Explainer *ex, Held *result)
{
    if (!result)
        return false;
    bool is_beyond_evidence = !shapes_equal(&result->value.view.shape, &ex->box.size);
    const View *captured = is_beyond_evidence ? &ex->found->captured : &ex->evidence.captured;
    Eval e = frame_eval(ex->found->frame);
    Record *r = &e.record;
    Tensor *x = held_tensor(&e, result);
    Expr *before =
        is_beyond_evidence ? rounding_of(ex, &e, captured) : as_floats(r, &ex->weights->value.view);
    Score s;
    bool is_scored = record_score(r, x->value, budget_of(&e, x, before),
                                  expr_array(r, &(Array){.view = *captured}), &s);
    record_free(r);
    held_assign(&result, NULL);
    return is_scored && !s.failed && !s.undecided && !(score_typical(&s) > HEALTHY_SCORE) &&
           !(s.error_square_sum > 0 &&
             s.threshold * sqrt(s.variance_sum / s.square_sum) > LOOSEST_RESOLUTION);
}

// The tight budget is tried first, as most kernels keep to it and it costs a fraction of the full.
static bool is_borne_out_by_either_budget(Explainer *ex, Experiment *experiment)
{
    Rules *rules = &ex->found->frame->rules, before = *rules;
    bool fits = false;
    for (int is_full = 0; is_full < 2 && !fits; is_full++) {
        rules->thorough = is_full;
        rules->terms = is_full ? before.terms | TERMS_OF_A_FAULTY_KERNEL
                               : before.terms & ~TERMS_OF_A_FAULTY_KERNEL;
        fits = is_borne_out(ex, rerun((Running){ex, experiment, .from_scratch = true}));
    }
    *rules = before;
    return fits;
}

bool explainer_confirms(Explainer *ex, Experiment *experiment)
{
    return ex->coverage == COVERS_SCREENED ? explainer_confirms_whole(ex, experiment)
           : ex->coverage == COVERS_SAMPLE ? is_borne_out_by_either_budget(ex, experiment)
                                           : is_borne_out(ex, rerun((Running){ex, experiment}));
}

bool explainer_confirms_whole(Explainer *ex, Experiment *experiment)
{
    assert(ex->found->frame->is_lazy);
    ex->found->frame->is_lazy = false;
    bool fits = is_borne_out_by_either_budget(ex, experiment);
    ex->found->frame->is_lazy = true;
    ex->was_misled |= !fits;
    return fits;
}
