// Builds the outline in one pass in execution order, so each vertex comes after all that it reads.
// A pass each way then digests every vertex's surroundings from those of its neighbours.
#include "ir/diff/outline.h"

#include "ir/diff/diff.h"
#include "ir/functions.h"
#include "ir/schema/schema.h"

#include <stdlib.h>

typedef struct Builder {
    Arena *arena;
    Outline outline;
    const uint64_t *identities;
    size_t first_index;
    int64_t opset;     // ONNX's
    Edge *definitions; // by value id: the source and the port
    VEC(Edge) pending; // the operands of the vertices that are being made, innermost last
} Builder;

static int by_slot(const void *a, const void *b)
{
    return ORDER_OF(((const Edge *)a)->slot, ((const Edge *)b)->slot);
}

static const Edge *vertex_operand(const Vertex *vertex, uint64_t slot)
{
    return bsearch(&(Edge){slot}, vertex->operands.items, vertex->operands.count, sizeof(Edge),
                   by_slot);
}

uint64_t edge_place(const Edge *edge)
{
    return edge->user->commutes && edge->slot == SLOT_SECOND ? SLOT_FIRST : edge->slot;
}

Map vertices_by_name(Arena *arena, const Vertices *vertices)
{
    Map by_name = {0};
    EACH (vertex, *vertices)
        if ((*vertex)->value)
            map_put(arena, &by_name, (*vertex)->value->name, *vertex);
    return by_name;
}

// Each sign that two edges bring the same thing outweighs all the weaker ones, on both operands.
static int agreement(const Edge *x, const Edge *y)
{
    const Vertex *a = x->source, *b = y->source;
    bool is_alike = a->content == b->content;
    const bool signs[] = {a->partner == b && x->port == y->port,
                          a->partner == b,
                          is_alike &&
                              a->around[UPSTREAM].exact[WHOLE] == b->around[UPSTREAM].exact[WHOLE],
                          is_alike,
                          a->label == b->label,
                          a->op == b->op};
    int score = 0;
    for (size_t i = 0; i < COUNT_OF(signs); i++)
        score = 3 * score + signs[i];
    return score;
}

const Edge *like_operand(const Vertex *other, const Edge *edge)
{
    const Edge *straight = vertex_operand(other, edge->slot);
    if (!other->commutes || !edge->user->commutes || edge_place(edge) != SLOT_FIRST)
        return straight;
    uint64_t across = SLOT_FIRST + SLOT_SECOND - edge->slot;
    const Edge *sibling = vertex_operand(edge->user, across),
               *crossed = vertex_operand(other, across);
    return agreement(edge, crossed) + agreement(sibling, straight) >
                   agreement(edge, straight) + agreement(sibling, crossed)
               ? crossed
               : straight;
}

const Edge *facing_edge(const Edge *edge)
{
    return edge->user->partner ? like_operand(edge->user->partner, edge) : NULL;
}

static bool is_distinctive(const Data *data)
{
    return data && data_is_readable(data) && data->view.dtype != DTYPE_I64 &&
           shape_count(&data->view.shape) > 1;
}

// Its operands are the pending edges from `first` on.
static Vertex *add_vertex(Builder *b, Vertex pattern, size_t first)
{
    Vertex *vertex = arena_copy(b->arena, &pattern, sizeof pattern);
    vertex->op = digest_mix(vertex->kind, vertex->node ? string_digest(vertex->node->op) : 0);
    vertex->content = vertex->label = digest_mix(vertex->op, vertex->label + vertex->place);
    vertex->operands.items = NEW_ARRAY(b->arena, Edge, b->pending.count - first);
    for (size_t i = first; i < b->pending.count; i++)
        vertex->operands.items[vertex->operands.count++] = b->pending.items[i];
    SORT(vertex->operands, by_slot);
    vertex->commutes = pattern.commutes && vertex_operand(vertex, SLOT_FIRST) &&
                       vertex_operand(vertex, SLOT_SECOND);
    EACH (edge, vertex->operands) {
        edge->user = vertex;
        edge->next_use = edge->source->uses;
        edge->source->uses = edge;
        if (edge->source->kind == VERTEX_WEIGHT) {
            vertex->content += digest_mix(edge_place(edge), edge->source->label);
            vertex->is_weighted |= edge->source->identity || is_distinctive(edge->source->data);
        }
    }
    b->pending.count = first;
    vertex->index = b->first_index + b->outline.vertices.count;
    PUSH(b->arena, b->outline.vertices, vertex);
    return vertex;
}

static void add_weight(Builder *b, Value *value, const Data *data)
{
    Vertex weight = {VERTEX_WEIGHT, .value = value, .data = data};
    weight.identity = b->identities ? b->identities[value->id] : 0;
    weight.label = (data ? data_digest(data) : 0) + weight.identity;
    b->definitions[value->id].source = add_vertex(b, weight, b->pending.count);
}

static void tie(Builder *b, uint64_t slot, Vertex *source)
{
    PUSH(b->arena, b->pending, ((Edge){slot, source}));
}

// A weight is added where it is first read, so that a change to it is listed there.
static void read_value(Builder *b, uint64_t slot, Value *value)
{
    const Edge *definition = &b->definitions[value->id];
    if (!definition->source)
        add_weight(b, value, value->data);
    PUSH(b->arena, b->pending,
         ((Edge){slot, definition->source, .value = value, .port = definition->port}));
}

bool node_is_constant(const Node *node)
{
    return same(node->op, "onnx.Constant");
}

const Data *constant_node_data(Arena *arena, const Node *node)
{
    if (!node_is_constant(node) || node->args.count != 1 || node->outputs.count != 1 ||
        !node_result(node))
        return NULL;
    const Arg *arg = node->args.items;
    if (arg->kind == ARG_DATA)
        return arg->data;
    bool is_list = arg->kind == ARG_LIST, is_float = arg->name && strstr(arg->name, "float");
    const Arg *items = is_list ? arg->list.items : arg;
    Shape shape = {is_list, {is_list ? (int64_t)arg->list.count : 0}};
    void *elements = NULL;
    const Data *data = data_new(arena, is_float ? DTYPE_F32 : DTYPE_I64, &shape, &elements);
    for (int64_t i = 0; i < shape_count(&shape); i++) {
        if (items[i].kind != (is_float ? ARG_FLOAT : ARG_INT))
            return NULL;
        element_store(elements, i, data->view.dtype,
                      is_float ? float_cell(items[i].real) : int_cell(items[i].integer));
    }
    return data;
}

static void add_graph(Builder *b, const Graph *graph, Node *signature, const uint64_t *slot);

static void read_arg(Builder *b, const Arg *arg, uint64_t slot)
{
    if (arg->kind == ARG_VALUE)
        read_value(b, slot, arg->value);
    else if (arg->kind == ARG_REGION)
        add_graph(b, arg->region, NULL, &slot);
    else if (arg->kind == ARG_LIST)
        for (size_t i = 0; i < arg->list.count; i++)
            read_arg(b, &arg->list.items[i], digest_mix(slot, i));
}

static void add_node(Builder *b, Node *node, Vertex *home)
{
    const Data *constant = constant_node_data(b->arena, node);
    if (constant) {
        add_weight(b, node_result(node), constant);
        return;
    }
    size_t first = b->pending.count;
    if (home)
        tie(b, SLOT_HOME, home);
    EACH (arg, node->args)
        read_arg(b, arg, arg_slot(node, arg));
    Vertex pattern = {VERTEX_NODE, .commutes = node_commutes(node, b->opset), .node = node,
                      .value = node_result(node), .label = node_meaning_digest(node, b->opset)};
    Vertex *vertex = add_vertex(b, pattern, first);
    for (size_t port = 0; port < node->outputs.count; port++)
        if (node->outputs.items[port])
            b->definitions[node->outputs.items[port]->id] = (Edge){.source = vertex, .port = port};
}

static Vertex *add_end(Builder *b, VertexKind kind, Vertex *home, const Values *list, size_t place)
{
    size_t first = b->pending.count;
    Vertex end = {kind, .place = place, .home = home, .value = list->items[place]};
    tie(b, SLOT_HOME, home);
    if (kind == VERTEX_OUTPUT)
        read_value(b, SLOT_HOME + 1, end.value);
    else
        end.data = end.value->data;
    Vertex *vertex = add_vertex(b, end, first);
    if (home == b->outline.vertices.items[0])
        PUSH(b->arena, *(kind == VERTEX_INPUT ? &b->outline.inputs : &b->outline.outputs), vertex);
    return vertex;
}

// A function has a `signature`. A region has the `slot` at which its owner reads it.
static void add_graph(Builder *b, const Graph *graph, Node *signature, const uint64_t *slot)
{
    Vertex pattern = {VERTEX_GRAPH, .node = signature,
                      .label = signature ? node_digest(signature) : 0};
    Vertex *home = add_vertex(b, pattern, b->pending.count);
    if (slot)
        tie(b, *slot, home);
    for (size_t i = 0; i < graph->inputs.count; i++)
        b->definitions[graph->inputs.items[i]->id].source =
            add_end(b, VERTEX_INPUT, home, &graph->inputs, i);
    EACH (node, graph->nodes)
        add_node(b, *node, slot || signature ? home : NULL);
    for (size_t i = 0; i < graph->outputs.count; i++) {
        Vertex *output = add_end(b, VERTEX_OUTPUT, home, &graph->outputs, i);
        if (slot)
            tie(b, digest_mix(~*slot, i), output);
    }
    EACH (weight, graph->weights)
        if (!b->definitions[(*weight)->id].source)
            add_weight(b, *weight, (*weight)->data);
}

// Adds to `sum` the neighbour at the other end of `edge`, and what lies beyond it.
static void add_neighbour(Surroundings *sum, const Edge *edge, const Vertex *neighbour,
                          Direction way)
{
    const Surroundings *beyond = &neighbour->around[way];
    uint64_t link = digest_mix(edge_place(edge), edge->port);
    uint64_t loose = link + neighbour->op, exact = link + neighbour->content;
    for (int level = 0; level <= WHOLE; level++) {
        int from = level == WHOLE ? WHOLE : level - 1;
        sum->loose[level] += (uint32_t)digest_mix(loose, level ? beyond->loose[from] : 0);
        sum->exact[level] += (uint32_t)digest_mix(exact, level ? beyond->exact[from] : 0);
    }
}

static void digest_surroundings(Outline *outline)
{
    EACH (vertex, outline->vertices)
        EACH (edge, (*vertex)->operands)
            if (edge->source->kind != VERTEX_WEIGHT)
                add_neighbour(&(*vertex)->around[UPSTREAM], edge, edge->source, UPSTREAM);
    for (size_t i = outline->vertices.count; i-- > 0;) {
        const Vertex *vertex = outline->vertices.items[i];
        EACH (edge, vertex->operands)
            add_neighbour(&edge->source->around[DOWNSTREAM], edge, vertex, DOWNSTREAM);
        outline->fingerprint += digest_mix(vertex->content + vertex->around[UPSTREAM].exact[WHOLE],
                                           vertex->around[DOWNSTREAM].exact[WHOLE]);
    }
}

Outline outline_of(Arena *arena, const Model *model, const Model *other, const uint64_t *identities,
                   size_t first_index)
{
    Builder b = {arena,
                 {model},
                 identities,
                 first_index,
                 model_opset(model, "onnx"),
                 NEW_ARRAY(arena, Edge, model->value_count)};
    add_graph(&b, model->graph, NULL, NULL);
    EACH (function, model->functions) {
        if (function->kind != FUNCTION_OWN && !model_has_function_like(other, function))
            continue;
        Node signature = {function->body->name, .args = function->parameters};
        add_graph(&b, function->body, arena_copy(arena, &signature, sizeof signature), NULL);
    }
    digest_surroundings(&b.outline);
    return b.outline;
}
