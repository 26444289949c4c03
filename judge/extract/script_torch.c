// An FX case as Python: a line for each node. Nothing of the model's is written as code but the
// names of operators that irlens knows. All else becomes a string or a fresh identifier.
#include "ir/fx/fx.h"
#include "ir/fx/writes.h"
#include "ir/schema/schema.h"
#include "judge/extract/folder.h"
#include "judge/extract/script.h"

// Python's own, and those that the script uses.
static const char RESERVED[] =
    "False None True and as assert async await break class continue def del elif else except "
    "finally for from global if import in is lambda nonlocal not or pass raise return try while "
    "with yield __debug__ _ torch aten math operator float span stored DEVICE";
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
    Text *out;
    Arena arena;
    const char **variables; // by value id
    Map taken;
    Names regions; // the functions that the node being written has yet to pass
    int depth;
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

static void put(Script *s, const char *string)
{
    text_add(s->out, string);
}

static void put_string(Script *s, const char *chars, size_t length)
{
    put(s, "\"");
    for (size_t i = 0; i < length;) {
        uint32_t code = 0;
        size_t size = utf8_character(chars + i, length - i, &code);
        code = size ? code : (unsigned char)chars[i];
        if (code < ' ' || code > '~')
            text_format(s->out, "\\U%08x", (unsigned)code);
        else
            text_format(s->out, "%s%c", code == '"' || code == '\\' ? "\\" : "", (char)code);
        i += MAX(size, 1);
    }
    put(s, "\"");
}

static void put_lookup(Script *s, const char *table, const char *key)
{
    text_format(s->out, "%s[", table);
    put_string(s, key, strlen(key));
    put(s, "]");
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

static void put_new_variables(Script *s, const Values *values)
{
    EACH (value, *values) {
        put(s, value == values->items ? "" : ", ");
        put(s, *value ? s->variables[(*value)->id] = claim(s, (*value)->name) : "_");
    }
}

static void put_dtype(Script *s, DType dtype)
{
    static const char *const NAMES[DTYPE_COUNT] = {[DTYPE_BOOL] = "bool",
                                                   [DTYPE_U8] = "uint8",
                                                   [DTYPE_U16] = "uint16",
                                                   [DTYPE_U32] = "uint32",
                                                   [DTYPE_U64] = "uint64",
                                                   [DTYPE_I8] = "int8",
                                                   [DTYPE_I16] = "int16",
                                                   [DTYPE_I32] = "int32",
                                                   [DTYPE_I64] = "int64",
                                                   [DTYPE_F16] = "float16",
                                                   [DTYPE_BF16] = "bfloat16",
                                                   [DTYPE_F32] = "float32",
                                                   [DTYPE_F64] = "float64",
                                                   [DTYPE_C64] = "complex64",
                                                   [DTYPE_C128] = "complex128",
                                                   [DTYPE_F8E4M3FN] = "float8_e4m3fn",
                                                   [DTYPE_F8E4M3FNUZ] = "float8_e4m3fnuz",
                                                   [DTYPE_F8E5M2] = "float8_e5m2",
                                                   [DTYPE_F8E5M2FNUZ] = "float8_e5m2fnuz"};
    if (!NAMES[dtype])
        error_set(s->error, "PyTorch has no dtype %s", dtype_name(dtype));
    text_format(s->out, "torch.%s", NAMES[dtype] ? NAMES[dtype] : "");
}

// The IR keeps PyTorch's devices and enumerations as strings.
static void put_string_argument(Script *s, const Arg *arg)
{
    const char *word = arg->string.chars;
    if (same(arg->name, "device"))
        put(s, "DEVICE");
    else if (same(arg->name, "layout") && same(word, "strided"))
        put(s, "torch.strided");
    else if (same(arg->name, "memory_format") &&
             word_index("contiguous preserve channels_last channels_last_3d", word) >= 0)
        text_format(s->out, "torch.%s%s", word, starts_with(word, "channels") ? "" : "_format");
    else
        put_string(s, word, arg->string.length);
}

static void put_stored(Script *s, const Data *data)
{
    s->uses_weights = true;
    put_lookup(s, "stored", data->key ? data->key : "");
}

static void put_region(Script *s)
{
    if (s->regions.count) {
        put(s, *s->regions.items++);
        s->regions.count--;
    } else {
        error_set(s->error, "a script cannot pass a graph inside a list");
    }
}

static void put_argument(Script *s, const Arg *arg)
{
    switch (arg->kind) {
    case ARG_VALUE:
        if (arg->value->data)
            put_stored(s, arg->value->data);
        else
            put(s, s->variables[arg->value->id]);
        break;
    case ARG_BOOL: put(s, arg->integer ? "True" : "False"); break;
    case ARG_INT: text_add_int(s->out, arg->integer); break;
    case ARG_FLOAT:
        put(s, isfinite(arg->real) ? "" : "float(\"");
        element_print(s->out, float_cell(arg->real), DTYPE_F64);
        put(s, isfinite(arg->real) ? "" : "\")");
        break;
    case ARG_STRING: put_string_argument(s, arg); break;
    case ARG_DTYPE: put_dtype(s, arg->dtype); break;
    case ARG_DATA: put_stored(s, arg->data); break;
    case ARG_REGION: put_region(s); break;
    case ARG_LIST:
        put(s, "(");
        EACH (item, arg->list) {
            put(s, item == arg->list.items ? "" : ", ");
            put_argument(s, item);
        }
        put(s, arg->list.count == 1 ? ",)" : ")");
        break;
    default: put(s, "None");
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

static void put_arguments(Script *s, const Node *node)
{
    put(s, "(");
    EACH (arg, node->args) {
        bool by_name = arg->name && arg->name[0] && starts_with(node->op, "aten.");
        bool is_spelt = by_name && !same(as_identifier(&s->arena, arg->name), arg->name);
        put(s, arg == node->args.items ? "" : ", ");
        if (is_spelt) {
            put(s, "**{");
            put_string(s, arg->name, strlen(arg->name));
            put(s, ": ");
        } else if (by_name) {
            text_format(s->out, "%s=", arg->name);
        }
        put_argument(s, arg);
        put(s, operand_suffix(node, arg));
        put(s, is_spelt ? "}" : "");
    }
    put(s, ")");
}

// The two operators by which the reader makes a write through a view functional.
static void put_write(Script *s, const Node *node)
{
    const Arg *args = node->args.items;
    if (same(node->op, EITHER_OP) && node->args.count > 1) {
        put_argument(s, &args[1]);
    } else if (node->args.count == 3) {
        put_argument(s, &args[0]);
        put(s, ".put");
        put_arguments(s, &(Node){.op = "", .args = {node->args.items + 1, 2}});
    } else if (node->args.count == 1) {
        put(s, "torch.arange(");
        put_argument(s, &args[0]);
        put(s, ".numel(), device=DEVICE).view_as(");
        put_argument(s, &args[0]);
        put(s, ")");
    }
}

static void put_call(Script *s, const Node *node)
{
    const char *op = node->op;
    if (!schema_of(op)) {
        error_set(s->error, "a script cannot call %s, which irlens does not know", op);
    } else if (starts_with(op, "irlens.")) {
        put_write(s, node);
    } else {
        s->uses_math |= starts_with(op, "math.");
        s->uses_operator |= starts_with(op, "operator.");
        text_format(s->out, "%s%s",
                    starts_with(op, "aten.") || gives_python_number(node) ? "" : "torch.ops.", op);
        put_arguments(s, node);
    }
}

static void indent(Script *s)
{
    text_format(s->out, "%*s", 4 * s->depth, "");
}

static void put_function(Script *s, const char *name, const Graph *graph, bool gives_tuple);

static Names define_regions(Script *s, const Node *node)
{
    Names names = {0};
    EACH (arg, node->args) {
        if (arg->kind != ARG_REGION)
            continue;
        bool is_test = !names.count && same(node->op, "higher_order.while_loop");
        PUSH(&s->arena, names, claim(s, arg->region->name));
        put_function(s, names.items[names.count - 1], arg->region, !is_test);
        put(s, "\n");
    }
    return names;
}

static void put_node(Script *s, const Node *node)
{
    if (!node_result(node)) // an assertion
        return;
    s->regions = define_regions(s, node);
    bool gives_list = s->regions.count || fx_is_one_of(node->op, GIVE_LISTS) ||
                      same(node->op, "aten.where.default");
    bool unpacks_one = gives_list && node->outputs.count == 1;
    indent(s);
    put(s, unpacks_one ? "(" : "");
    put_new_variables(s, &node->outputs);
    put(s, unpacks_one ? ",) = " : " = ");
    put_call(s, node);
    put(s, "\n");
}

static void put_function(Script *s, const char *name, const Graph *graph, bool gives_tuple)
{
    indent(s);
    text_format(s->out, "def %s(", name);
    put_new_variables(s, &graph->inputs);
    put(s, "):\n");
    s->depth++;
    EACH (node, graph->nodes)
        put_node(s, *node);
    indent(s);
    put(s, gives_tuple ? "return (" : "return ");
    EACH (output, graph->outputs) {
        put(s, output == graph->outputs.items ? "" : ", ");
        put_argument(s, &(Arg){.kind = ARG_VALUE, .value = *output});
    }
    put(s, !gives_tuple ? "\n" : graph->outputs.count == 1 ? ",)\n" : ")\n");
    s->depth--;
}

static void put_run(Script *s, const Case *c)
{
    const char *name = case_value(c)->name;
    put(s, "\n\ncaptured = load_file(HERE / \"" CASE_CAPTURE "\", DEVICE)\n");
    if (s->uses_weights)
        put(s, "stored = load_file(HERE / \"" CASE_WEIGHTS "\", DEVICE)\n");
    DType autocast = settings_of(&c->capture, PRECISION_DECLARED).autocast;
    if (autocast) {
        put(s, "with torch.autocast(torch.device(DEVICE).type, ");
        put_dtype(s, autocast);
        put(s, "):\n    ");
    }
    put(s, "result = span(");
    const Values *inputs = &c->model->graph->inputs;
    EACH (input, *inputs) {
        put(s, input == inputs->items ? "" : ", ");
        put_lookup(s, "captured", (*input)->name);
        DType stored = tensor_set_find(&c->capture, (*input)->name)->view.dtype;
        if (stored != (*input)->type.dtype && stored != autocast) {
            put(s, ".to(");
            put_dtype(s, (*input)->type.dtype);
            put(s, ")");
        }
    }
    put(s, ")\n");
    put_lookup(s, "expected = load_file(HERE / \"" CASE_EXPECTED "\")", name);
    put_lookup(s, "\nactual = captured", name);
    put(s, "\n");
    put(s, TAIL);
}

bool script_for_torch(Text *out, const Case *c, Error *error)
{
    Text body = {0};
    Script s = {&body, .error = error};
    s.variables = NEW_ARRAY(&s.arena, const char *, c->model->value_count);
    put_function(&s, "span", c->model->graph, false);
    put_run(&s, c);
    text_format(out, HEAD, s.uses_math ? "import math\n" : "",
                s.uses_operator ? "import operator\n" : "");
    text_add(out, text_finish(&body, &s.arena));
    arena_free(&s.arena);
    return !error->failed;
}
