// The nodes are visited from the last to the first, so a norm is found with its gain before it
// could be without. Patterns look through what only copies a value or changes its precision, which
// exporters put anywhere.
#include "passes/idioms/recogniser.h"

#include "ir/schema/schema.h"

#include <math.h>

const char *idiom_name(IdiomKind kind)
{
    static const char *const NAMES[IDIOM_KIND_COUNT] = {"rms_norm",  "layer_norm", "rotary",
                                                        "attention", "gated_mlp",  "activation"};
    return NAMES[kind];
}

void idiom_add_match(Recogniser *r, Idiom *idiom, const Match *m)
{
    for (size_t i = 0; i < m->node_count; i++)
        PUSH(r->arena, idiom->nodes, (Node *)m->nodes[i]);
}

const Node *idiom_add_producer(Recogniser *r, Idiom *idiom, Value *value)
{
    for (; value->producer; value = node_operand(value->producer, 0)) {
        PUSH(r->arena, idiom->nodes, value->producer);
        if (!usage_of(&r->rw, value)->original)
            break;
    }
    return value->producer;
}

// A cast to fewer bits than these is quantisation, which is not to be overlooked.
static bool is_working_float(DType dtype)
{
    return dtype_is_float(dtype) && dtype_traits(dtype).bits >= 16;
}

static bool is_cast(const Node *node)
{
    return op_has_kind(node->op, "cast") || op_has_kind(node->op, "cast_like");
}

bool node_is_copy(const Node *node)
{
    const Value *x = node_operand(node, 0), *y = node_result(node);
    if (!x || !y || y != node->outputs.items[0])
        return false;
    if (is_cast(node))
        return same_dtype(x, y);
    if (op_has_kind(node->op, "dropout"))
        return node_is_repeatable(node);
    // ONNX's Slice may also run backwards.
    if (op_has_kind(node->op, "reshape") || op_has_kind(node->op, "expand") ||
        same(node->op, "aten.slice.Tensor"))
        return same_shape(&x->type.shape, &y->type.shape);
    return op_has_kind(node->op, "identity");
}

static void note_copies(Rewriter *rw)
{
    EACH (node, rw->graph->nodes) {
        Value *x = node_operand(*node, 0), *y = node_result(*node);
        if (node_is_copy(*node) || (x && y && is_cast(*node) && is_working_float(x->type.dtype) &&
                                    is_working_float(y->type.dtype)))
            usage_of(rw, y)->original = original_of(rw, x);
    }
}

// Of the copies, only a cast back to the module's own dtype is the last node of an idiom.
static bool may_end_idiom(const Rewriter *rw, const Node *node)
{
    if (!node->outputs.count || !node->outputs.items[0])
        return false;
    const Value *y = node->outputs.items[0], *x = node_operand(node, 0);
    return !usage_of(rw, y)->original ||
           (dtype_traits(y->type.dtype).bits < dtype_traits(x->type.dtype).bits && x->producer &&
            x->producer->scope == node->scope);
}

static bool recognise(Recogniser *r, Value *result, Idiom *idiom)
{
    static bool (*const RECOGNISERS[])(Recogniser *, Idiom *) = {
        recognise_norm, recognise_rotary, recognise_attention, recognise_gated_mlp,
        recognise_activation};
    for (size_t i = 0; i < COUNT_OF(RECOGNISERS); i++) {
        *idiom = (Idiom){.result = result};
        if (RECOGNISERS[i](r, idiom))
            return true;
    }
    return false;
}

// Leaves the idiom the nodes that no later one has, each once.
static void claim_nodes(Idiom *idiom, bool *is_claimed, const Tracer *tracer)
{
    Node **nodes = idiom->nodes.items;
    size_t kept = 0;
    for (size_t i = 0; i < idiom->nodes.count; i++) {
        Node *node = nodes[i];
        size_t place = tracer->places[node_result(node)->id], at = kept;
        if (is_claimed[place])
            continue;
        is_claimed[place] = true;
        for (kept++; at > 0 && tracer->places[node_result(nodes[at - 1])->id] > place; at--)
            nodes[at] = nodes[at - 1];
        nodes[at] = node;
    }
    idiom->nodes.count = kept;
}

static Idioms search_graph(Recogniser *r)
{
    Arena *scratch = &r->rw.run->scratch;
    const Nodes *nodes = &r->rw.graph->nodes;
    Tracer tracer = tracer_for(scratch, r->rw.model);
    bool *is_claimed = NEW_ARRAY(scratch, bool, nodes->count + 1); // by the tracer's places
    Idioms backwards = {0}, idioms = {0};
    for (size_t place = nodes->count; place > 0; place--) {
        const Node *node = nodes->items[place - 1];
        Idiom idiom;
        if (is_claimed[place] || !may_end_idiom(&r->rw, node) ||
            !recognise(r, node->outputs.items[0], &idiom) ||
            is_claimed[tracer.places[node_result(idiom.core)->id]])
            continue;
        claim_nodes(&idiom, is_claimed, &tracer);
        PUSH(scratch, backwards, idiom);
    }
    for (size_t i = backwards.count; i-- > 0;)
        PUSH(r->arena, idioms, backwards.items[i]);
    return idioms;
}

Idioms find_idioms(Arena *arena, const Model *model)
{
    // A probe adds symbolic sizes, which this copy keeps from the model.
    Model own = *model;
    PassRun run = {&own};
    own.symbols = (Symbols){&run.scratch};
    symbols_share(&own.symbols, &model->symbols);
    Recogniser r = {arena, rewriter_of(&run)};
    Idioms idioms = {0};
    if (!r.rw.is_onnx || r.rw.opset >= OLDEST_ONNX_OPSET) {
        note_copies(&r.rw);
        prober_open(&r.prober, &own);
        idioms = search_graph(&r);
        prober_close(&r.prober);
    }
    arena_free(&run.scratch);
    return idioms;
}
