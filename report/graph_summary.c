// The module tree, with what each module holds.
#include "ir/functions.h"
#include "ir/outline/modules.h"
#include "ir/text/ir_text.h"
#include "ir/walk.h"
#include "report/graph_views.h"
#include "report/phrases.h"

typedef struct OperatorCount {
    const char *op;
    int64_t count;
} OperatorCount;

typedef struct Operators {
    Arena arena;
    Map by_name;
    VEC(OperatorCount *) tallies;
} Operators;

static void count_operator(Operators *o, const Node *node)
{
    OperatorCount *tally = map_get_or_new(&o->arena, &o->by_name, node->op, sizeof *tally);
    tally->op = node->op;
    if (!tally->count++)
        PUSH(&o->arena, o->tallies, tally);
}

static int commonest_first(const void *left, const void *right)
{
    const OperatorCount *a = *(OperatorCount *const *)left, *b = *(OperatorCount *const *)right;
    return a->count != b->count ? ORDER_OF(b->count, a->count) : strcmp(a->op, b->op);
}

// Ends the line, and frees `o`.
static void put_operators(Text *out, const char *opening, Operators *o)
{
    SORT(o->tallies, commonest_first);
    EACH (tally, o->tallies) {
        const char *op = (*tally)->op;
        put(out, "%s%s %.*s", tally == o->tallies.items ? opening : ", ", grouped((*tally)->count),
            (int)op_short_length(op), op);
    }
    text_add(out, "\n");
    arena_free(&o->arena);
}

static void put_own_operators(Text *out, const Model *model, const Module *module)
{
    Operators own = {0};
    EACH (place, module->nodes)
        count_operator(&own, model->graph->nodes.items[*place]);
    put_operators(out,
                  !module->parent          ? "; outside them: "
                  : module->children.count ? "; its own: "
                                           : ": ",
                  &own);
}

static void put_children(Text *out, const Model *model, const Module *parent, int depth);

// All but its name.
static const char *describe(Arena *arena, const Model *model, const Module *module, int depth)
{
    Text text = {0};
    if (module->class_name[0])
        put(&text, " (%s)", module->class_name);
    put(&text, "  %s", counted(module->node_count, "node"));
    if (module->parameters)
        put(&text, ", %s", counted(module->parameters, "parameter"));
    put_own_operators(&text, model, module);
    put_children(&text, model, module, depth);
    return text_finish(&text, arena);
}

static bool numbers_follow(const Module *a, const Module *b)
{
    int64_t first = 0, second = 0;
    return parse_int(a->name, &first) && parse_int(b->name, &second) && first < second &&
           first + 1 == second;
}

// Numbered siblings that read the same are said once.
static void put_children(Text *out, const Model *model, const Module *parent, int depth)
{
    if (parent->depth >= depth)
        return;
    Arena scratch = {0};
    size_t count = parent->children.count;
    Module *const *children = parent->children.items;
    const char **texts = NEW_ARRAY(&scratch, const char *, count);
    for (size_t i = 0; i < count; i++)
        texts[i] = describe(&scratch, model, children[i], depth);
    for (size_t i = 0, last = 0; i < count; i = ++last) {
        while (last + 1 < count && numbers_follow(children[last], children[last + 1]) &&
               same(texts[i], texts[last + 1]))
            last++;
        put(out, "%*s%s", 2 * children[i]->depth, "", children[i]->name);
        if (last > i)
            text_format(out, "..%s, each of %zu", children[last]->name, last + 1 - i);
        text_add(out, texts[i]);
    }
    arena_free(&scratch);
}

static void put_values(Text *out, const Model *model, const char *keyword, const Values *values)
{
    EACH (value, *values) {
        ir_print_declaration_line(out, model, keyword, *value);
        text_add(out, "\n");
    }
}

void report_graph_summary(Text *out, const Model *model, int depth)
{
    Arena arena = {0};
    const Graph *graph = model->graph;
    const Module *root = module_tree(&arena, model);
    put(out, "%s: %s", graph->name, counted(root->node_count, "node"));
    int64_t nested = (int64_t)model_node_count(model) - root->node_count;
    if (nested)
        put(out, " and %s in regions and functions", grouped(nested));
    put_line(out, ", %s in %s", counted(root->parameters, "parameter"),
             counted(graph->weights.count, "weight"));
    if (depth) {
        put_values(out, model, "input", &graph->inputs);
        put_values(out, model, "output", &graph->outputs);
        Operators all = {0};
        Model own = model_without_references(&arena, model);
        EACH_GRAPH (each, &own)
            EACH (node, each->nodes)
                count_operator(&all, *node);
        put_operators(out, "operators: ", &all);
    }
    if (depth && root->children.count) {
        text_add(out, "\nmodules");
        put_own_operators(out, model, root);
        put_children(out, model, root, depth);
    }
    arena_free(&arena);
}
