// Finds a node's module, source line and FX node in what its exporter left: our own metadata,
// PyTorch's, or else the node's name.
#include "ir/onnx/reader.h"
#include "ir/provenance.h"

static const char *metadata(const Onnx__NodeProto *proto, const char *key)
{
    return onnx_entry(proto->metadata_props, proto->n_metadata_props, key);
}

// In a Python list such as ['', 'model', 'model.norm', 'mul_3'] the last entry is the FX node, and
// the one before it is the module.
typedef enum ScopeEntry { MODULE_ENTRY, NODE_ENTRY } ScopeEntry;

static const char *entry_of(Arena *arena, const char *list, ScopeEntry which)
{
    const char *entries[2] = {"", ""};
    // Python puts an entry in double quotes if it has single ones.
    for (const char *open = strpbrk(list, "'\""), *close = NULL;
         open && (close = strchr(open + 1, *open)); open = strpbrk(close + 1, "'\"")) {
        entries[0] = entries[1];
        entries[1] = arena_substring(arena, open + 1, (size_t)(close - open - 1));
    }
    return entries[which];
}

// "/layers/layers.0/attention/MatMul", from the TorchScript exporter, which repeats a container's
// name in its children's.
static const char *path_from_node_name(Arena *arena, const char *name)
{
    Text path = {0};
    for (const char *part = name + 1, *slash = NULL; (slash = strchr(part, '/'));
         part = slash + 1) {
        size_t length = (size_t)(slash - part);
        if (strncmp(part, slash + 1, length) == 0 && slash[1 + length] == '.')
            continue;
        text_add(&path, path.length ? "." : "");
        text_add_bytes(&path, part, length);
    }
    return text_finish(&path, arena);
}

// As we write one, which IR text relies on.
static bool is_source_line(Arena *arena, const char *text)
{
    int64_t number = 0;
    return parse_int(after_last(text, ':'), &number) &&
           ends_with(text, arena_format(arena, ":%lld", (long long)number));
}

void onnx_read_provenance(OnnxReader *r, const Onnx__NodeProto *proto, Node *node)
{
    const char *scopes = metadata(proto, "pkg.torch.onnx.name_scopes");
    const char *classes = or_empty(metadata(proto, "pkg.torch.onnx.class_hierarchy"));
    const char *trace = metadata(proto, "pkg.torch.onnx.stack_trace");
    const char *own_scope = metadata(proto, SCOPE_KEY), *own_line = metadata(proto, LINE_KEY);
    if (scopes)
        node->sources[0] =
            arena_string(&r->model->arena, entry_of(&r->scratch, scopes, NODE_ENTRY));
    if (own_scope)
        node->scope = model_scope(r->model, own_scope, or_empty(metadata(proto, CLASS_KEY)));
    else if (scopes)
        node->scope = scope_from_trace(r->model, entry_of(&r->scratch, scopes, MODULE_ENTRY),
                                       entry_of(&r->scratch, classes, MODULE_ENTRY));
    else if (node->name && node->name[0] == '/')
        node->scope = model_scope(r->model, path_from_node_name(&r->scratch, node->name), "");
    if (own_line && is_source_line(&r->scratch, own_line))
        node->line = model_intern(r->model, own_line);
    else if (trace)
        node->line = source_line_from_trace(r->model, trace);
}
