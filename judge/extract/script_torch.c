// An FX case as Python: a line for each node. Nothing of the model's is written as code but the
// names of operators that irlens knows. All else becomes a string or a fresh identifier.
//
// An expression is returned as a string in the script's arena, and a statement is added to its
// text.
#include "ir/functions.h"
#include "ir/fx/fx.h"
#include "ir/fx/writes.h"
#include "ir/schema/schema.h"
#include "ir/spelling.h"
#include "ir/walk.h"
#include "judge/extract/folder.h"
#include "judge/extract/script.h"

#include <assert.h>

#define FLEX_ATTENTION "higher_order.flex_attention"
enum { FLEX_OPTIONS = 6 }; // the place of an argument that the IR keeps as a list of pairs

// Python's own, and those that the script uses.
static const char RESERVED[] =
    "False None True and as assert async await break class continue def del elif else except "
    "finally for from global if import in is lambda nonlocal not or pass raise return try while "
    "with yield __debug__ _ torch aten math operator float dict span stored DEVICE";
static const char GIVE_LISTS[] =
    "split split_with_sizes chunk unbind tensor_split hsplit vsplit dsplit unsafe_split "
    "unsafe_split_with_sizes unsafe_chunk split_copy split_with_sizes_copy unbind_copy "
    "broadcast_tensors meshgrid nonzero_numpy";

static const char HEAD[] = "\"\"\"Runs the case in PyTorch: python " CASE_SCRIPT " [DEVICE]\"\"\"\n"
                           "\n"
                           "%s%simport sys\n"
                           "from pathlib import Path\n"
                           "\n"
                           "import torch\n"
                           "from safetensors.torch import load_file\n"
                           "\n"
                           "HERE = Path(__file__).parent\n"
                           "DEVICE = sys.argv[1] if len(sys.argv) > 1 else \"cpu\"\n"
                           "aten = torch.ops.aten\n"
                           "\n"
                           "\n";

static const char TAIL[] =
    "\n"
    "for title, got in [(\"actual, as captured\", actual), (\"this run\", result)]:\n"
    "    got = torch.as_tensor(got).cpu()\n"
    "    if got.shape != expected.shape or not got.numel():\n"
    "        print(f\"{title}: shape {list(got.shape)}, expected {list(expected.shape)}\")\n"
    "        continue\n"
    "    wide = torch.complex128 if expected.is_complex() else torch.float64\n"
    "    got, want = got.to(wide), expected.to(wide)\n"
    "    error = (got - want).abs().masked_fill((got == want) | (got.isnan() & want.isnan()), 0)\n"
    "    at = tuple(map(int, torch.unravel_index(error.argmax(), error.shape)))\n"
    "    print(f\"{title}: largest error {error[at]:.3g} at {list(at)}: \", end=\"\")\n"
    "    print(f\"got {got[at].item():.9g}, expected {want[at].item():.9g}\")\n";

typedef VEC(const char *) Names;

typedef struct Script {
    Text body;
    Arena arena;
    const char **variables; // by value id
    Map taken, references;
    int depth;       // of the calls of references
    Names functions; // those that the node being written has yet to pass
    bool uses_math, uses_operator, uses_weights;
    Error *error;
} Script;

bool gives_python_number(const Node *node)
{
    return word_index("aten.sym_size.int aten.sym_numel.default aten.item.default "
                      "aten._local_scalar_dense.default",
                      node->op) >= 0 ||
           starts_with(node->op, "operator.") || starts_with(node->op, "math.") ||
           starts_with(node->op, "torch.");
}

static const char *joined(Script *s, Names items)
{
    Text text = {0};
    EACH (item, items)
        text_format(&text, "%s%s", item == items.items ? "" : ", ", *item);
    return text_finish(&text, &s->arena);
}

static const char *tuple(Script *s, Names items)
{
    return arena_format(&s->arena, "(%s%s)", joined(s, items), items.count == 1 ? "," : "");
}

static const char *string_literal(Script *s, const char *chars, size_t length)
{
    Text text = {0};
    for (size_t i = 0; i < length;) {
        uint32_t code = 0;
        size_t size = utf8_character(chars + i, length - i, &code);
        code = size ? code : (unsigned char)chars[i];
        if (code < ' ' || code > '~')
            text_format(&text, "\\U%08x", (unsigned)code);
        else
            text_format(&text, "%s%c", code == '"' || code == '\\' ? "\\" : "", (char)code);
        i += MAX(size, 1);
    }
    return arena_format(&s->arena, "\"%s\"", text_finish(&text, &s->arena));
}

static const char *lookup(Script *s, const char *table, const char *key)
{
    return arena_format(&s->arena, "%s[%s]", table, string_literal(s, key, strlen(key)));
}

static const char *as_identifier(Arena *arena, const char *name)
{
    bool needs_prefix = !name[0] || is_digit(name[0]);
    char *word = arena_format(arena, "%s%s", needs_prefix ? "v" : "", name);
    for (char *c = word; *c; c++)
        if (!is_word_char(*c))
            *c = '_';
    return word_index(RESERVED, word) >= 0 ? arena_format(arena, "%s_", word) : word;
}

static const char *claim(Script *s, const char *name)
{
    return map_claim_name(&s->arena, &s->taken, as_identifier(&s->arena, name));
}

static Names new_variables(Script *s, const Values *values)
{
    Names names = {0};
    EACH (value, *values)
        PUSH(&s->arena, names,
             *value ? s->variables[(*value)->id] = claim(s, (*value)->name) : "_");
    return names;
}

static const char *dtype_literal(Script *s, DType dtype)
{
    const char *name = dtype_spelt(dtype, SPELLING_TORCH);
    if (!name)
        error_set(s->error, "PyTorch has no dtype %s", dtype_name(dtype));
    return name ? name : "";
}

static const char *float_literal(Script *s, double number)
{
    Text text = {0};
    element_print(&text, float_cell(number), DTYPE_F64);
    const char *digits = text_finish(&text, &s->arena);
    return isfinite(number) ? digits : arena_format(&s->arena, "float(\"%s\")", digits);
}

// The IR keeps PyTorch's devices and enumerations as strings.
static const char *string_argument(Script *s, const Arg *arg)
{
    const char *word = arg->string.chars;
    if (same(arg->name, "device"))
        return "DEVICE";
    if (same(arg->name, "layout") && same(word, "strided"))
        return "torch.strided";
    if (same(arg->name, "memory_format") &&
        word_index("contiguous preserve channels_last channels_last_3d", word) >= 0)
        return arena_format(&s->arena, "torch.%s%s", word,
                            starts_with(word, "channels") ? "" : "_format");
    return string_literal(s, word, arg->string.length);
}

static const char *stored(Script *s, const Data *data)
{
    s->uses_weights = true;
    return lookup(s, "stored", data->key ? data->key : "");
}

static const char *operand(Script *s, const Value *value)
{
    return value->data ? stored(s, value->data) : s->variables[value->id];
}

static const char *argument(Script *s, const Arg *arg)
{
    Names items = {0};
    switch (arg->kind) {
    case ARG_VALUE: return operand(s, arg->value);
    case ARG_BOOL: return arg->integer ? "True" : "False";
    case ARG_INT: return arena_format(&s->arena, "%lld", (long long)arg->integer);
    case ARG_FLOAT: return float_literal(s, arg->real);
    case ARG_STRING: return string_argument(s, arg);
    case ARG_DTYPE: return dtype_literal(s, arg->dtype);
    case ARG_DATA: return stored(s, arg->data);
    case ARG_REGION:
        assert(s->functions.count);
        s->functions.count--;
        return *s->functions.items++;
    case ARG_LIST:
        EACH (item, arg->list)
            PUSH(&s->arena, items, argument(s, item));
        return tuple(s, items);
    default: return "None";
    }
}

// Nothing in the IR aliases or has strides, and in PyTorch both can matter.
static const char *operand_suffix(const Node *node, const Arg *arg)
{
    bool is_first = arg == node->args.items;
    if (arg->kind != ARG_VALUE)
        return "";
    if ((is_first && op_writes_in_place(node->op)) || same(arg->name, "out"))
        return ".clone()";
    bool needs_order =
        fx_is_one_of(node->op, "view _unsafe_view view_as view_as_complex as_strided");
    return is_first && needs_order && arg->value->producer ? ".contiguous()" : "";
}

static const char *arguments(Script *s, const Node *node)
{
    Names items = {0};
    EACH (arg, node->args) {
        const char *name = arg->name && starts_with(node->op, "aten.") ? arg->name : "";
        const char *item =
            arena_format(&s->arena, "%s%s", argument(s, arg), operand_suffix(node, arg));
        if (same(node->op, FLEX_ATTENTION) && arg - node->args.items == FLEX_OPTIONS)
            item = arena_format(&s->arena, "dict(%s)", item);
        if (same(as_identifier(&s->arena, name), name))
            item = arena_format(&s->arena, "%s=%s", name, item);
        else if (name[0])
            item =
                arena_format(&s->arena, "**{%s: %s}", string_literal(s, name, strlen(name)), item);
        PUSH(&s->arena, items, item);
    }
    return joined(s, items);
}

// The operators by which the reader makes a write through a view functional.
static const char *functional_write(Script *s, const Node *node)
{
    if (same(node->op, EITHER_OP) && node->args.count > 1)
        return argument(s, &node->args.items[1]);
    const char *base = node->args.count ? argument(s, node->args.items) : "";
    if (same(node->op, ONLY_IF_OP))
        return base;
    if (node->args.count == 3)
        return arena_format(&s->arena, "%s.put(%s)", base,
                            arguments(s, &(Node){.op = "", .args = {node->args.items + 1, 2}}));
    return arena_format(&s->arena, "torch.arange(%s.numel(), device=DEVICE).view_as(%s)", base,
                        base);
}

static const char *call(Script *s, const Node *node)
{
    const char *op = node->op;
    if (!schema_of(op))
        error_set(s->error, "a script cannot call %s, which irlens does not know", op);
    if (starts_with(op, "irlens."))
        return functional_write(s, node);
    s->uses_math |= starts_with(op, "math.");
    s->uses_operator |= starts_with(op, "operator.");
    bool is_in_scope = starts_with(op, "aten.") || gives_python_number(node);
    return arena_format(&s->arena, "%s%s(%s)", is_in_scope ? "" : "torch.ops.", op,
                        arguments(s, node));
}

static void put_function(Script *s, int indent, const char *name, const Graph *graph,
                         bool gives_tuple);

// The operator itself is defined in code that the script cannot import.
static void put_reference(Script *s, int indent, const Node *node, const LocalFunction *function)
{
    const char *name = claim(s, arena_format(&s->arena, "%s_reference", node->op));
    if (++s->depth > MAX_NESTING)
        error_set(s->error, "calls nest more than %d deep, which is the limit", MAX_NESTING);
    if (!s->error->failed)
        put_function(s, indent, name, function->body, true);
    s->depth--;
    Node plain = {.op = "", .args = call_operands(&s->arena, function, node)};
    text_format(&s->body, "\n%*s%s, *_ = %s(%s)\n", indent, "",
                joined(s, new_variables(s, &node->outputs)), name, arguments(s, &plain));
}

// Each graph among its arguments is first defined as a function.
static void put_node(Script *s, int indent, const Node *node)
{
    const LocalFunction *function = function_called(&s->references, node);
    if (function && !schema_of(node->op)) {
        put_reference(s, indent, node, function);
        return;
    }
    Names functions = {0};
    EACH_ARG (arg, node) {
        if (arg->kind != ARG_REGION)
            continue;
        bool is_bare = same(node->op, FLEX_ATTENTION) ||
                       (!functions.count && same(node->op, "higher_order.while_loop"));
        PUSH(&s->arena, functions, claim(s, arg->region->name));
        put_function(s, indent, functions.items[functions.count - 1], arg->region, !is_bare);
        text_add(&s->body, "\n");
    }
    s->functions = functions;
    bool gives_list = functions.count || fx_is_one_of(node->op, GIVE_LISTS) ||
                      same(node->op, "aten.where.default");
    Names results = new_variables(s, &node->outputs);
    text_format(&s->body, "%*s%s = %s\n", indent, "",
                gives_list && results.count == 1 ? tuple(s, results) : joined(s, results),
                call(s, node));
}

static void put_function(Script *s, int indent, const char *name, const Graph *graph,
                         bool gives_tuple)
{
    text_format(&s->body, "%*sdef %s(%s):\n", indent, "", name,
                joined(s, new_variables(s, &graph->inputs)));
    EACH (node, graph->nodes)
        if (node_result(*node)) // an assertion has none
            put_node(s, indent + 4, *node);
    Names results = {0};
    EACH (output, graph->outputs)
        PUSH(&s->arena, results, operand(s, *output));
    text_format(&s->body, "%*sreturn %s\n", indent + 4, "",
                gives_tuple ? tuple(s, results) : joined(s, results));
}

static void put_run(Script *s, const Case *c)
{
    text_add(&s->body, "\n\ncaptured = load_file(HERE / \"" CASE_CAPTURE "\", DEVICE)\n");
    if (s->uses_weights)
        text_add(&s->body, "stored = load_file(HERE / \"" CASE_WEIGHTS "\", DEVICE)\n");
    DType autocast = settings_of(&c->capture, PRECISION_DECLARED).autocast;
    if (autocast)
        text_format(&s->body, "with torch.autocast(torch.device(DEVICE).type, %s):\n    ",
                    dtype_literal(s, autocast));
    Names inputs = {0};
    EACH (input, c->model->graph->inputs) {
        const char *tensor = lookup(s, "captured", (*input)->name);
        DType dtype = tensor_set_find(&c->capture, (*input)->name)->view.dtype;
        if (dtype != (*input)->type.dtype && dtype != autocast)
            tensor = arena_format(&s->arena, "%s.to(%s)", tensor,
                                  dtype_literal(s, (*input)->type.dtype));
        PUSH(&s->arena, inputs, tensor);
    }
    const char *name = case_value(c)->name;
    text_format(&s->body, "result = span(%s)\nexpected = %s\nactual = %s\n%s", joined(s, inputs),
                lookup(s, "load_file(HERE / \"" CASE_EXPECTED "\")", name),
                lookup(s, "captured", name), TAIL);
}

bool script_for_torch(Text *out, const Case *c, Error *error)
{
    Script s = {.error = error};
    s.variables = NEW_ARRAY(&s.arena, const char *, c->model->value_count);
    functions_index(&s.arena, &s.references, c->model);
    put_function(&s, 0, "span", c->model->graph, false);
    put_run(&s, c);
    text_format(out, HEAD, s.uses_math ? "import math\n" : "",
                s.uses_operator ? "import operator\n" : "");
    text_add(out, text_finish(&s.body, &s.arena));
    arena_free(&s.arena);
    return !error->failed;
}
