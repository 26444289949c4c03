// Common subexpressions: a node that repeats an earlier one is replaced by it. Equal small weights
// are merged first, since exporters write a new one for each use.
#include "ir/schema/schema.h"
#include "ir/text/ir_text.h"
#include "ir/walk.h"
#include "passes/pass.h"

typedef struct Eliminator {
    PassRun *run;
    Value **replacements; // by value id
    bool *is_output;      // of a graph, whose names must stay
} Eliminator;

static void spell_data(Text *key, const Data *data)
{
    const View *view = &data->view;
    if (!data_is_readable(data) || shape_count(&view->shape) > MAX_INLINE_ELEMENTS) {
        text_format(key, "%p", (const void *)data);
        return;
    }
    text_add(key, dtype_name(view->dtype));
    shape_print(key, NULL, &view->shape);
    for (int64_t i = 0; i < shape_count(&view->shape); i++)
        text_format(key, "%lld,", (long long)view_get(view, i).i);
}

static void spell_arg(Text *key, const Arg *arg)
{
    text_add_char(key, ' ');
    if (arg->name)
        text_add_quoted(key, arg->name, strlen(arg->name));
    text_add_char(key, (char)('a' + arg->kind));
    switch (arg->kind) {
    case ARG_NONE: break;
    case ARG_VALUE: text_add_int(key, (int64_t)arg->value->id); break;
    case ARG_BOOL:
    case ARG_INT:
    case ARG_FLOAT: text_add_int(key, arg->integer); break; // a float by its bits
    case ARG_STRING:
    case ARG_PARAMETER: text_add_quoted(key, arg->string.chars, arg->string.length); break;
    case ARG_DTYPE: text_add_int(key, arg->dtype); break;
    case ARG_DATA: spell_data(key, arg->data); break;
    case ARG_REGION: text_format(key, "%p", (void *)arg->region); break;
    case ARG_LIST: text_add_int(key, (int64_t)arg->list.count); break;
    }
}

// Equal for nodes that compute the same results.
static const char *node_key(Arena *arena, const Node *node)
{
    Text key = {0};
    EACH (output, node->outputs)
        text_add_char(&key, *output ? '+' : '-');
    text_add(&key, node->op);
    EACH_ARG (arg, node)
        spell_arg(&key, arg);
    return text_finish(&key, arena);
}

static void merge_weights(Eliminator *el, Graph *graph)
{
    Arena *scratch = &el->run->scratch;
    Map first_by_key = {0};
    size_t kept = 0;
    EACH (weight, graph->weights) {
        Text spelling = {0};
        spell_data(&spelling, (*weight)->data);
        const char *key = text_finish(&spelling, scratch);
        Value *first = map_get(&first_by_key, key);
        if (first && !el->is_output[(*weight)->id]) {
            el->replacements[(*weight)->id] = first;
            pass_changed(el->run, (*weight)->label);
        } else {
            map_put(scratch, &first_by_key, key, *weight);
            graph->weights.items[kept++] = *weight;
        }
    }
    graph->weights.count = kept;
}

static void eliminate_in_graph(Eliminator *el, Graph *graph)
{
    Arena *scratch = &el->run->scratch;
    Map first_by_key = {0};
    values_mark(&graph->outputs, el->is_output);
    merge_weights(el, graph);
    EACH (slot, graph->nodes) {
        Node *node = *slot;
        EACH_USE (use, node)
            if (el->replacements[(*use)->id])
                *use = el->replacements[(*use)->id];
        if (!node_result(node) || !node_is_repeatable(node))
            continue;
        const char *key = node_key(scratch, node);
        const Node *first = map_get(&first_by_key, key);
        if (!first || node_has_marked_result(node, el->is_output)) {
            map_put(scratch, &first_by_key, key, first ? first : node);
            continue;
        }
        for (size_t i = 0; i < node->outputs.count; i++)
            if (node->outputs.items[i])
                el->replacements[node->outputs.items[i]->id] = first->outputs.items[i];
        pass_changed_node(el->run, node);
        *slot = NULL;
    }
    graph_compact(graph);
}

static void cse(PassRun *run)
{
    size_t count = run->model->value_count;
    Eliminator el = {run, NEW_ARRAY(&run->scratch, Value *, count),
                     NEW_ARRAY(&run->scratch, bool, count)};
    EACH_GRAPH (graph, run->model)
        eliminate_in_graph(&el, graph);
}

const Pass CSE_PASS = {"cse", "replaces a node or a small weight that repeats an earlier one",
                       "merged", cse};
