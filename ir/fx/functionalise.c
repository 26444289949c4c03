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
#include "ir/fx/fx.h"
#include "ir/fx/reader.h"

static const char ALWAYS_VIEWS[] =
    "view _unsafe_view view_as _reshape_alias transpose t permute swapaxes swapdims movedim "
    "moveaxis "
    "mT numpy_T slice select narrow unsqueeze squeeze expand expand_as broadcast_to alias detach "
    "lift_fresh split split_with_sizes chunk tensor_split unbind unflatten diagonal unfold "
    "as_strided";
static const char VIEWS_IF_STRIDES_ALLOW[] = "reshape reshape_as flatten ravel";
static const char ITSELF_IF_UNCHANGED[] = "contiguous to type_as dropout";
// These change a tensor's shape or flags, and none of its elements.
static const char VIEWS_IN_PLACE[] = "transpose_ t_ squeeze_ unsqueeze_ detach_ requires_grad_";

typedef struct Alias {
    Value *root;
    Value *parent;   // NULL for a root
    Node *maker;     // of a view; NULL for another name of all of its parent
    Value *latest;   // what a reader gets
    unsigned writes; // for a root, how many it has had; for a view, how many `latest` reflects
} Alias;

typedef struct Functionaliser {
    FxReader *r;
    Model *model;
    Graph *graph;
    Alias *aliases; // by id, for the values that the file had
    size_t original_count;
    Map names;
} Functionaliser;

static bool is_one_of(const char *op, const char *names)
{
    char word[64];
    return sscanf(op, "aten.%63[^.]", word) == 1 && word_index(names, word) >= 0;
}

bool fx_writes_in_place(const char *op)
{
    const char *name = strchr(op, '.');
    size_t length = name ? strcspn(++name, ".") : 0;
    if (length > 2 && starts_with(name, "__"))
        return is_one_of(op, "__iand__ __ior__ __ixor__ __ilshift__ __irshift__");
    return length && name[length - 1] == '_' && !starts_with(op, "operator.");
}

static Value *first_operand(const Node *node)
{
    return node->args.count && node->args.items[0].kind == ARG_VALUE ? node->args.items[0].value
                                                                     : NULL;
}

static bool has_row_major_strides(Functionaliser *f, const View *layout)
{
    Dim stride = 1;
    for (int axis = layout->shape.rank - 1; axis >= 0; axis--) {
        if (layout->shape.dims[axis] != 1 && layout->strides[axis] != stride)
            return false;
        stride = dim_mul(&f->model->symbols, stride, layout->shape.dims[axis]);
    }
    return true;
}

static bool is_flag_set(const Node *node, const char *name)
{
    const Arg *flag = node_arg(node, name);
    return flag && flag->kind == ARG_BOOL && flag->integer;
}

// Whether an operator that copies only when it must did not have to.
static bool shares_storage(Functionaliser *f, const Node *node, const Value *source,
                           const Value *result)
{
    bool reshapes = is_one_of(node->op, VIEWS_IF_STRIDES_ALLOW);
    const cJSON *before = f->r->metas.items[source->id], *after = f->r->metas.items[result->id];
    if ((!reshapes && !is_one_of(node->op, ITSELF_IF_UNCHANGED)) || !before || !after)
        return false;
    View from = fx_read_layout(f->r, before), to = fx_read_layout(f->r, after);
    if (!reshapes)
        return from.dtype == to.dtype && memcmp(from.strides, to.strides, sizeof to.strides) == 0 &&
               cJSON_Compare(json_get(before, "device"), json_get(after, "device"), true) &&
               !is_flag_set(node, "copy") && !is_flag_set(node, "train");
    bool measurable = shape_is_static(&from.shape) && shape_is_static(&to.shape) &&
                      shape_count(&from.shape) == shape_count(&to.shape);
    for (int axis = 0; axis < from.shape.rank; axis++)
        measurable &= from.strides[axis] >= 0 && from.strides[axis] <= INT32_MAX;
    return measurable ? view_reshape(&from, &to.shape) : has_row_major_strides(f, &from);
}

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

static Node *emit(Functionaliser *f, const char *op, const Node *cause)
{
    Node *node = node_new(f->model, op);
    node->scope = cause->scope;
    node->line = cause->line;
    PUSH(&f->model->arena, f->graph->nodes, node);
    return node;
}

// Makes `view` again, from `source` in place of its parent.
static Value *repeat_step(Functionaliser *f, const Value *view, Value *source, const char *role)
{
    const Node *maker = alias_of(f, view)->maker;
    if (!maker || is_one_of(maker->op, ITSELF_IF_UNCHANGED))
        return source;
    Node *node = emit(f, maker->op, maker);
    EACH (arg, maker->args)
        PUSH(&f->model->arena, node->args, *arg);
    node->args.items[0].value = source;
    Value *result = NULL;
    EACH (output, maker->outputs)
        if (*output == view)
            result = add_result(f, node, view, role);
        else
            node_add_output(f->model, node, NULL);
    if (result)
        result->type.dtype = source->type.dtype;
    return result;
}

// The views from the root's child down to `view`.
static Values lineage(Functionaliser *f, Value *view)
{
    size_t count = 0;
    for (const Value *step = view; alias_of(f, step)->parent; step = alias_of(f, step)->parent)
        count++;
    Values steps = {NEW_ARRAY(&f->r->scratch, Value *, count), count, count};
    for (; count; view = alias_of(f, view)->parent)
        steps.items[--count] = view;
    return steps;
}

static Value *latest_version(Functionaliser *f, Value *value)
{
    if (value->id >= f->original_count)
        return value;
    unsigned writes = alias_of(f, alias_of(f, value)->root)->writes;
    if (alias_of(f, value)->writes != writes) {
        Values steps = lineage(f, value);
        EACH (step, steps) {
            Alias *alias = alias_of(f, *step);
            if (alias->writes != writes)
                alias->latest = repeat_step(f, *step, alias_of(f, alias->parent)->latest, "reread");
            alias->writes = writes;
        }
    }
    return alias_of(f, value)->latest;
}

static void read_latest(void *context, Arg *arg)
{
    if (arg->kind == ARG_VALUE)
        arg->value = latest_version(context, arg->value);
}

static Value *put_into_root(Functionaliser *f, Value *target, Value *content, const Node *cause)
{
    Value *root = alias_of(f, target)->root, *before = alias_of(f, root)->latest;
    Values steps = lineage(f, target);
    bool covers_root = true;
    EACH (step, steps)
        covers_root &= !alias_of(f, *step)->maker ||
                       is_one_of(alias_of(f, *step)->maker->op, ITSELF_IF_UNCHANGED);
    if (covers_root)
        return content;

    Node *numbering = emit(f, "irlens.positions", cause);
    PUSH(&f->model->arena, numbering->args, arg_value(before));
    Value *positions = add_result(f, numbering, root, "positions");
    positions->type.dtype = DTYPE_I64;
    EACH (step, steps)
        positions = repeat_step(f, *step, positions, "positions");

    Node *put = emit(f, "irlens.put", cause);
    PUSH(&f->model->arena, put->args, arg_value(before));
    PUSH(&f->model->arena, put->args, arg_value(positions));
    PUSH(&f->model->arena, put->args, arg_value(content));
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

static Values functionalise_graph(Functionaliser *outer, Graph *graph);

// A region that wraps a block of code, such as no_grad, takes the node's last operands as its
// inputs. Each one that it writes becomes one more result.
static void lift_region_writes(Functionaliser *f, Node *node, const Arg *operands, Graph *region)
{
    Values written = functionalise_graph(f, region);
    if (!starts_with(node->op, "higher_order.wrap") || region->inputs.count > node->args.count)
        return;
    const Arg *passed = operands + node->args.count - region->inputs.count;
    for (size_t i = 0; i < region->inputs.count; i++)
        if (written.items[i] && passed[i].kind == ARG_VALUE) {
            while (node->outputs.count < region->outputs.count)
                node_add_output(f->model, node, NULL);
            PUSH(&f->model->arena, region->outputs, written.items[i]);
            record_write(f, passed[i].value, add_result(f, node, passed[i].value, "written"), node);
        }
}

static void functionalise_node(Functionaliser *f, Node *node)
{
    Value *source = first_operand(node), *result = node_result(node);
    const Arg *out = node_arg(node, "out");
    Value *target = out && out->kind == ARG_VALUE  ? out->value
                    : fx_writes_in_place(node->op) ? source
                                                   : NULL;
    const Arg *operands =
        arena_copy(&f->r->scratch, node->args.items, node->args.count * sizeof(Arg));
    node_each_arg(node, read_latest, f);
    PUSH(&f->model->arena, f->graph->nodes, node);

    if (source && result &&
        (is_one_of(node->op, ALWAYS_VIEWS) || is_one_of(node->op, VIEWS_IN_PLACE) ||
         shares_storage(f, node, source, result))) {
        EACH (output, node->outputs)
            if (*output)
                record_view(f, *output, source, node);
    } else if (target && result) {
        record_write(f, target, result, node);
    }
    EACH (arg, node->args)
        if (arg->kind == ARG_REGION)
            lift_region_writes(f, node, operands, arg->region);
}

// New versions are made at each write, and most are never read.
static void drop_unread_versions(void *context, Graph *graph)
{
    Functionaliser *f = context;
    Arena scratch = {0};
    bool *used = NEW_ARRAY(&scratch, bool, f->model->value_count);
    values_mark(&graph->outputs, used);
    for (size_t i = graph->nodes.count; i-- > 0;) {
        const Node *node = graph->nodes.items[i];
        const Value *result = node_result(node);
        if (result && result->id >= f->original_count && !used[result->id] &&
            !starts_with(node->op, "higher_order."))
            graph->nodes.items[i] = NULL;
        else
            node_mark_uses(node, used);
    }
    graph_compact(graph);
    arena_free(&scratch);
}

// Returns the last version of each input and then each weight, or NULL for one never written.
static Values functionalise_graph(Functionaliser *outer, Graph *graph)
{
    Functionaliser f = *outer;
    f.graph = graph;
    f.names = (Map){0};
    Nodes original = graph->nodes;
    graph->nodes = (Nodes){0};
    EACH (node, original)
        functionalise_node(&f, *node);
    EACH (output, graph->outputs)
        *output = latest_version(&f, *output);

    Values written = {0};
    for (size_t i = 0; i < graph->inputs.count + graph->weights.count; i++) {
        const Alias *alias =
            alias_of(&f, i < graph->inputs.count ? graph->inputs.items[i]
                                                 : graph->weights.items[i - graph->inputs.count]);
        PUSH(&f.r->scratch, written, alias->writes ? alias->latest : NULL);
    }
    return written;
}

void fx_functionalise(FxReader *r, Graph *graph)
{
    Functionaliser f = {.r = r, .model = r->model, .original_count = r->model->value_count};
    f.aliases = NEW_ARRAY(&r->scratch, Alias, f.original_count);
    // The caller sees a write to an input or a buffer, so that is an output too.
    Values written = functionalise_graph(&f, graph);
    EACH (version, written) {
        bool listed = !*version;
        EACH (output, graph->outputs)
            listed |= *output == *version;
        if (!listed)
            PUSH(&r->model->arena, graph->outputs, *version);
    }
    model_each_graph(r->model, drop_unread_versions, &f);
}
