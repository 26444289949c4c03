#include "ir/outline/modules.h"

typedef struct Builder {
    Arena *arena;
    Module *root, *current;
    Map by_path;
    Module **owners; // by value id: the innermost module that has all its uses
} Builder;

static Module *module_at(Builder *b, const char *path)
{
    Module *module = map_get(&b->by_path, path);
    if (module)
        return module;
    module = b->root;
    for (const char *part = path; *part;) {
        size_t length = module->depth + 1 < MAX_MODULE_DEPTH ? strcspn(part, ".") : strlen(part);
        const char *key = arena_substring(b->arena, path, (size_t)(part - path) + length);
        Module *child = map_get(&b->by_path, key);
        if (!child) {
            child = NEW(b->arena, Module);
            *child = (Module){key + (part - path), "", module, module->depth + 1};
            PUSH(b->arena, module->children, child);
            map_put(b->arena, &b->by_path, key, child);
        }
        module = child;
        part += length + (part[length] == '.');
    }
    return module;
}

static void note_use(void *context, Value **use)
{
    Builder *b = context;
    Module **owner = &b->owners[(*use)->id], *user = b->current;
    *owner = *owner ? *owner : user;
    while (*owner != user)
        if ((*owner)->depth > user->depth)
            *owner = (*owner)->parent;
        else
            user = user->parent;
}

Module *module_tree(Arena *arena, const Model *model)
{
    Builder b = {arena, NEW(arena, Module),
                 .owners = NEW_ARRAY(arena, Module *, model->value_count)};
    *b.root = (Module){"", ""};
    for (size_t place = 0; place < model->graph->nodes.count; place++) {
        const Node *node = model->graph->nodes.items[place];
        b.current = module_at(&b, node->scope ? node->scope->path : "");
        if (node->scope && node->scope->class_name[0])
            b.current->class_name = node->scope->class_name;
        PUSH(arena, b.current->nodes, place);
        for (Module *module = b.current; module; module = module->parent)
            module->node_count++;
        node_each_use(node, note_use, &b);
    }
    EACH (weight, model->graph->weights) {
        const Shape *shape = &(*weight)->type.shape;
        Module *module = b.owners[(*weight)->id] ? b.owners[(*weight)->id] : b.root;
        for (; module && shape_is_static(shape); module = module->parent)
            module->parameters += shape_count(shape);
    }
    return b.root;
}
