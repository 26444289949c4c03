// Turns writes in place into new versions.
//
// Each value is a root, which owns storage, or a view made from its parent by one node. A write
// through a view needs no inverse of that node. The views are made again from the root's element
// positions, which says where each written element goes:
//
//     %slice = aten.slice(%y, ...)          %p  = irlens.positions(%y)
//     %add_ = aten.add_(%slice, 1)          %ps = aten.slice(%p, ...)
//                                           %y1 = irlens.put(%y, %ps, %add_)
//
// A view that is read after its root was written is made again from the root's new version.
#include "ir/ancestry.h"
#include "ir/fx/aliasing.h"
#include "ir/fx/writes.h"
#include "ir/schema/schema.h"
#include "ir/walk.h"

typedef struct Alias {
    Value *root;
    Value *parent;   // NULL for a root
    Node *maker;     // of a view; NULL for another name of all of its parent
    Value *latest;   // what a reader gets
    unsigned writes; // for a root, how many it has had; for a view, how many `latest` reflects
    unsigned doubts; // for a root, how many of them may not be writes at all
} Alias;

typedef struct Functionaliser {
    FxReader *r;
    Model *model;
    Graph *graph;
    Alias *aliases; // by id, for the values that the file had
    size_t original_count;
    Map names;
} Functionaliser;

static Alias *alias_of(Functionaliser *f, const Value *value)
{
    Alias *alias = &f->aliases[value->id];
    if (!alias->root)
        alias->root = alias->latest = (Value *)value;
    return alias;
}

static void record_view(Functionaliser *f, Value *view, Value *parent, Node *maker)
{
    Value *root = alias_of(f, parent)->root;
    f->aliases[view->id] = (Alias){root, parent, maker, view, alias_of(f, root)->writes};
}

static Value *add_result(Functionaliser *f, Node *node, const Value *like, const char *role)
{
    const char *name = arena_format(&f->model->arena, "%s.%s", like->name, role);
    Value *result = value_new(f->model, map_claim_name(&f->model->arena, &f->names, name));
    result->type = like->type;
    node_add_output(f->model, node, result);
    return result;
}

Node *fx_emit(Model *model, Graph *graph, const char *op, const Node *cause, Value *const *operands)
{
    Node *node = node_new(model, op);
    for (; operands && *operands; operands++)
        PUSH(&model->arena, node->args, arg_value(*operands));
    node->scope = cause->scope;
    node->line = cause->line;
    PUSH(&model->arena, graph->nodes, node);
    return node;
}

// Whether the view is another name for all of its parent.
static bool is_whole_parent(Functionaliser *f, const Value *view)
{
    const Node *maker = alias_of(f, view)->maker;
    return !maker || node_has_trait(maker, TRAIT_MAY_RETURN_ITSELF);
}

// Makes `view` again, from `source` in place of its parent.
static Value *remake_view(Functionaliser *f, const Value *view, Value *source, const char *role)
{
    const Node *maker = alias_of(f, view)->maker;
    if (is_whole_parent(f, view))
        return source;
    Node *node = fx_emit(f->model, f->graph, maker->op, maker, NULL);
    EACH (arg, maker->args)
        PUSH(&f->model->arena, node->args, *arg);
    Arg *tensors = fx_tensor_argument(node);
    if (tensors->kind == ARG_LIST)
        tensors->list.items =
            arena_copy(&f->model->arena, tensors->list.items, tensors->list.count * sizeof(Arg));
    Value *result = NULL;
    EACH (output, maker->outputs)
        if (*output == view)
            result = add_result(f, node, view, role);
        else
            node_add_output(f->model, node, NULL);
    fx_source_of(node, result)->value = source;
    if (result)
        result->type.dtype = source->type.dtype;
    return result;
}

// The views from the root's child down to `view`.
static Values lineage(Functionaliser *f, Value *view)
{
    size_t count = 0;
    for (const Value *link = view; alias_of(f, link)->parent; link = alias_of(f, link)->parent)
        count++;
    Values links = {NEW_ARRAY(&f->r->scratch, Value *, count), count, count};
    for (; count; view = alias_of(f, view)->parent)
        links.items[--count] = view;
    return links;
}

static Value *latest_version(Functionaliser *f, Value *value)
{
    if (value->id >= f->original_count)
        return value;
    unsigned writes = alias_of(f, alias_of(f, value)->root)->writes;
    if (alias_of(f, value)->writes != writes) {
        Values links = lineage(f, value);
        EACH (link, links) {
            Alias *alias = alias_of(f, *link);
            if (alias->writes != writes)
                alias->latest = remake_view(f, *link, alias_of(f, alias->parent)->latest, "reread");
            alias->writes = writes;
        }
    }
    return alias_of(f, value)->latest;
}

static Value *put_into_root(Functionaliser *f, Value *target, Value *content, const Node *cause)
{
    Value *root = alias_of(f, target)->root, *before = alias_of(f, root)->latest;
    Values links = lineage(f, target);
    bool covers_root = true;
    EACH (link, links)
        covers_root &= is_whole_parent(f, *link);
    if (covers_root)
        return content;

    Node *numbering =
        fx_emit(f->model, f->graph, "irlens.positions", cause, (Value *[]){before, NULL});
    Value *positions = add_result(f, numbering, root, "positions");
    positions->type.dtype = DTYPE_I64;
    EACH (link, links)
        positions = remake_view(f, *link, positions, "positions");

    Node *put = fx_emit(f->model, f->graph, "irlens.put", cause,
                        (Value *[]){before, positions, content, NULL});
    return add_result(f, put, root, "written");
}

static void record_write(Functionaliser *f, Value *target, Value *content, const Node *cause)
{
    Alias *written = alias_of(f, target), *root = alias_of(f, written->root);
    root->latest = put_into_root(f, target, content, cause);
    root->writes++;
    if (written != root) {
        written->latest = content;
        written->writes = root->writes;
    }
    // The result of a write is the tensor itself. Hanging it on the same parent, and not on the
    // target, keeps a long run of writes from becoming a long lineage.
    if (content->id < f->original_count) {
        Value *parent = written->parent && !written->maker ? written->parent : target;
        record_view(f, content, parent, NULL);
    }
}

static Node *emit_either(Functionaliser *f, const Value *original, Value *unwritten, Value *written,
                         const Node *cause)
{
    Node *either =
        fx_emit(f->model, f->graph, EITHER_OP, cause, (Value *[]){unwritten, written, NULL});
    add_result(f, either, original, "either");
    return either;
}

static void record_side_effect(Functionaliser *f, Node *node, Value *operand)
{
    Value *content = add_result(f, node, operand, "written");
    if (fx_writes_are_in_doubt(f->r, node)) {
        content = node_result(emit_either(f, operand, latest_version(f, operand), content, node));
        alias_of(f, alias_of(f, operand)->root)->doubts++;
    }
    record_write(f, operand, content, node);
}

static void functionalise_graph(Functionaliser *f, Graph *graph);

static void functionalise_node(Functionaliser *f, Node *node)
{
    if (node_operand(node, 0) && node_has_trait(node, TRAIT_ADDRESSES_STORAGE))
        fx_address_storage(f->r, node, alias_of(f, node_operand(node, 0))->root);
    Value *target = fx_written_operand(f->r, node);
    Values viewed = {0};
    EACH (output, node->outputs)
        PUSH(&f->r->scratch, viewed, *output ? fx_viewed_operand(f->r, *output) : NULL);
    Values side_effects = fx_side_effects(f->r, node);
    EACH_ARG (arg, node)
        if (arg->kind == ARG_VALUE)
            arg->value = latest_version(f, arg->value);
    PUSH(&f->model->arena, f->graph->nodes, node);

    for (size_t i = 0; i < viewed.count; i++)
        if (viewed.items[i])
            record_view(f, node->outputs.items[i], viewed.items[i], node);
    if (target && node_result(node))
        record_write(f, target, node_result(node), node);
    EACH (operand, side_effects)
        record_side_effect(f, node, *operand);
    EACH (arg, node->args)
        if (arg->kind == ARG_REGION)
            functionalise_graph(
                &(Functionaliser){f->r, f->model, .aliases = f->aliases, f->original_count},
                arg->region);
}

// Leaves a gap, since its place among the results says which operand it is of.
static void forget_result(const Value *result)
{
    Values *results = &result->producer->outputs;
    EACH (each, *results)
        if (*each == result)
            *each = NULL;
    while (results->count && !results->items[results->count - 1])
        results->count--;
}

// New versions are made at each write, and most are never read.
static void drop_unread_versions(const Functionaliser *f, Graph *graph)
{
    Arena scratch = {0};
    bool *used = NEW_ARRAY(&scratch, bool, f->model->value_count);
    values_mark(&graph->outputs, used);
    for (size_t i = graph->nodes.count; i-- > 0;) {
        const Node *node = graph->nodes.items[i];
        const Value *result = node_result(node);
        bool is_bookkeeping = result && result->id >= f->original_count &&
                              (starts_with(node->op, "irlens.") || fx_always_views(node) ||
                               node_has_trait(node, TRAIT_MAY_VIEW));
        if (!is_bookkeeping || used[result->id]) {
            node_mark_uses(node, used);
            continue;
        }
        graph->nodes.items[i] = NULL;
        if (same(node->op, EITHER_OP))
            forget_result(node->args.items[1].value);
    }
    graph_compact(graph);
    arena_free(&scratch);
}

static void functionalise_graph(Functionaliser *f, Graph *graph)
{
    f->graph = graph;
    Nodes original = graph->nodes;
    graph->nodes = (Nodes){0};
    EACH (node, original)
        functionalise_node(f, *node);
    EACH (output, graph->outputs)
        *output = latest_version(f, *output);
}

static void add_if_written(Functionaliser *f, const Value *source)
{
    const Alias *alias = alias_of(f, source);
    if (alias->writes != alias->doubts && !values_include(&f->graph->outputs, alias->latest))
        PUSH(&f->model->arena, f->graph->outputs, alias->latest);
}

// Autograd forbids a write to a parameter that is being trained, which spares most weights.
static void add_if_in_doubt(Functionaliser *f, Value *source)
{
    const Alias *alias = alias_of(f, source);
    if (!alias->writes || alias->writes != alias->doubts ||
        cJSON_IsTrue(json_get(f->r->metas.items[source->id], "requires_grad")))
        return;
    Node *either = emit_either(f, source, source, alias->latest, alias->latest->producer);
    PUSH(&f->model->arena, either->args, ((Arg){FOR_CALLER, ARG_BOOL, .integer = true}));
    PUSH(&f->model->arena, f->graph->outputs, node_result(either));
}

void fx_functionalise(FxReader *r, Graph *graph)
{
    Functionaliser f = {.r = r, .model = r->model, .original_count = r->model->value_count};
    f.aliases = NEW_ARRAY(&r->scratch, Alias, f.original_count);
    functionalise_graph(&f, graph);
    // The caller sees a write to an input or a buffer, so that is an output too.
    size_t listed = graph->outputs.count;
    const Graph sources = {.inputs = graph->inputs, .weights = graph->weights};
    EACH_VALUE (source, &sources)
        add_if_written(&f, source);
    EACH_VALUE (source, &sources)
        add_if_in_doubt(&f, source);
    r->model->signature.writes += graph->outputs.count - listed;
    EACH (function, r->model->functions)
        functionalise_graph(&(Functionaliser){r, r->model, .aliases = f.aliases, f.original_count},
                            function->body);
    EACH_GRAPH (each, r->model)
        drop_unread_versions(&f, each);
}
