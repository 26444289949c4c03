// Prints any model in the style of AutoDeploy's dumps, as nearly as that style can say it.
#include "ir/autodeploy/autodeploy.h"
#include "ir/autodeploy/reader.h"
#include "ir/text/ir_text.h"

enum { RULE_WIDTH = 80 };

typedef struct Module {
    const char *name;
    const Graph *graph;
} Module;

typedef struct Printer {
    Text *out;
    const Model *model;
    Arena arena;
    VEC(Module) modules; // a region joins them when its node is printed
    size_t nameless;     // nodes so far that have no result
} Printer;

static void put(Printer *p, const char *string)
{
    text_add(p->out, string);
}

static const char *name_of(Printer *p, const Value *value)
{
    bool is_python = p->model->dialect == DIALECT_FX && value->name[0] &&
                     !value->name[dump_name_length(value->name)];
    const char *name = is_python ? value->name : value->label;
    // In a list, where it has no %, it would read as a number.
    return is_digit(name[0]) ? arena_format(&p->arena, "_%s", name) : name;
}

static void put_dtype(Printer *p, DType dtype, const char *unknown)
{
    const char *name = dtype_spelt(dtype, SPELLING_TORCH);
    put(p, name ? name : dtype ? dtype_name(dtype) : unknown);
}

static bool is_tuple(const Type *type)
{
    return type->container && type->container[0] == '(';
}

static void print_type(Printer *p, const Type *type, const char *unknown)
{
    put(p, " : ");
    if (type->container) {
        put(p, strchr(type->container, ':') ? "" : "? : ");
        text_add_printable(p->out, type->container);
        return;
    }
    autodeploy_shape_print(p->out, &p->model->symbols, &type->shape);
    put(p, " : ");
    put_dtype(p, type->dtype, unknown);
}

static void print_operand(Printer *p, const Value *value)
{
    text_format(p->out, "%%%s", name_of(p, value));
    print_type(p, is_tuple(&value->type) ? &(Type){.container = "tuple"} : &value->type, "unknown");
}

static void print_data(Printer *p, const Data *data)
{
    Type type = data_type(data);
    put(p, "tensor(");
    type_print(p->out, &p->model->symbols, &type);
    if (ir_data_is_small(data))
        for (int64_t i = 0; i < shape_count(&type.shape); i++) {
            put(p, ", ");
            element_print(p->out, view_get(&data->view, i), type.dtype);
        }
    put(p, ")");
}

static void print_region(Printer *p, const Graph *region, bool in_list)
{
    Module module = {arena_format(&p->arena, "submod_%zu", p->modules.count), region};
    PUSH(&p->arena, p->modules, module);
    text_format(p->out, in_list ? "%s" : "%%%s : ? : unknown", module.name);
}

static void print_arg(Printer *p, const Arg *arg, bool in_list)
{
    switch (arg->kind) {
    case ARG_NONE: put(p, "None"); break;
    case ARG_BOOL: put(p, arg->integer ? "True" : "False"); break;
    case ARG_INT: text_add_int(p->out, arg->integer); break;
    case ARG_DTYPE: put_dtype(p, arg->dtype, "unknown"); break;
    case ARG_DATA: print_data(p, arg->data); break;
    case ARG_REGION: print_region(p, arg->region, in_list); break;
    case ARG_FLOAT:
        element_print(p->out, float_cell(arg->real), DIALECTS[p->model->dialect].float_dtype);
        break;
    case ARG_VALUE:
        if (in_list)
            put(p, name_of(p, arg->value));
        else
            print_operand(p, arg->value);
        break;
    case ARG_PARAMETER:
    case ARG_STRING:
        put(p, arg->kind == ARG_PARAMETER ? "$" : "");
        if (in_list)
            text_add_quoted(p->out, arg->string.chars, arg->string.length);
        else
            text_add_printable(p->out, arg->string.chars);
        break;
    case ARG_LIST:
        put(p, "[");
        EACH (item, arg->list) {
            put(p, item == arg->list.items ? "" : ", ");
            print_arg(p, item, true);
        }
        put(p, "]");
        break;
    }
}

// The style has no names for arguments. ONNX's attributes have no order, so they keep theirs.
static void print_call(Printer *p, const Node *node, const char *name)
{
    text_format(p->out, "%%%s = ", name);
    autodeploy_target_print(p->out, node->op);
    put(p, "(");
    EACH (arg, node->args) {
        put(p, arg == node->args.items ? "" : ", ");
        if (arg->name && arg->kind != ARG_REGION && p->model->dialect == DIALECT_ONNX) {
            text_add_printable(p->out, arg->name);
            put(p, "=");
        }
        print_arg(p, arg, false);
    }
    put(p, ")");
}

static void print_tuple_type(Printer *p, const Values *results)
{
    EACH (result, *results) {
        put(p, result == results->items ? " : (" : ", ");
        autodeploy_shape_print(p->out, &p->model->symbols,
                               *result ? &(*result)->type.shape : &TYPE_UNKNOWN.shape);
    }
    EACH (result, *results) {
        put(p, result == results->items ? ") : (" : ", ");
        put_dtype(p, *result ? (*result)->type.dtype : DTYPE_UNKNOWN, *result ? "unknown" : "None");
    }
    put(p, ")\n");
}

// As in FX, the node gives one tuple, and a getitem takes out each result.
static void print_several_results(Printer *p, const Node *node)
{
    const char *tuple = arena_format(&p->arena, "%s_tuple", name_of(p, node_result(node)));
    print_call(p, node, tuple);
    print_tuple_type(p, &node->outputs);
    for (size_t i = 0; i < node->outputs.count; i++) {
        const Value *result = node->outputs.items[i];
        if (!result)
            continue;
        text_format(p->out, "%%%s = <built-in function getitem>(%%%s : ? : tuple, %zu)",
                    name_of(p, result), tuple, i);
        print_type(p, &result->type, "N/A");
        put(p, "\n");
    }
}

static void print_node(Printer *p, const Node *node)
{
    const Value *result = node_result(node);
    if (result && node->outputs.count > 1) {
        print_several_results(p, node);
        return;
    }
    print_call(p, node,
               result ? name_of(p, result) : arena_format(&p->arena, "_none_%zu", p->nameless++));
    print_type(p, result ? &result->type : &(Type){.container = "NoneType"}, "N/A");
    put(p, "\n");
}

static void print_rule(Printer *p)
{
    put(p, "\n");
    for (int i = 0; i < RULE_WIDTH; i++)
        put(p, "=");
    put(p, "\n");
}

static void print_module(Printer *p, Module module)
{
    print_rule(p);
    put(p, "# GraphModule: ");
    text_add_printable(p->out, same(module.name, "main") ? "(root)" : module.name);
    print_rule(p);
    put(p, "\n");
    EACH (input, module.graph->inputs) {
        text_format(p->out, "%%%s", name_of(p, *input));
        print_type(p, &(*input)->type, "unknown");
        put(p, "\n");
    }
    EACH (node, module.graph->nodes)
        print_node(p, *node);
    put(p, "output ");
    EACH (output, module.graph->outputs)
        text_format(p->out, "%s%%%s", output == module.graph->outputs.items ? "" : ", ",
                    name_of(p, *output));
    put(p, "\n");
}

void autodeploy_print(Text *out, const Model *model)
{
    Text body = {0};
    Printer p = {.out = &body, .model = model};
    PUSH(&p.arena, p.modules, ((Module){model->graph->name, model->graph}));
    EACH (function, model->functions)
        PUSH(&p.arena, p.modules, ((Module){function->body->name, function->body}));
    for (size_t i = 0; i < p.modules.count; i++)
        print_module(&p, p.modules.items[i]);
    text_format(out, "# Transform: dump\n# Stage: irlens\n# GraphModules found: %zu\n\n",
                p.modules.count);
    text_add_bytes(out, body.chars, body.length);
    text_free(&body);
    arena_free(&p.arena);
}
