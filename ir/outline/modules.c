// Each node's path makes its module and those above it. A weight counts towards the innermost
// module that has all of its users, so one that is shared is counted once.
#include "ir/outline/modules.h"

#include "ir/walk.h"

// It is made, with those above it, if it is new.
static Module *module_at(Arena *arena, Map *by_path, Module *root, const char *path)
{
    Module *module = map_get(by_path, path);
    if (module)
        return module;
    module = root;
    for (const char *part = path; *part;) {
        size_t length = module->depth + 1 < MAX_MODULE_DEPTH ? strcspn(part, ".") : strlen(part);
        const char *key = arena_substring(arena, path, (size_t)(part - path) + length);
        Module *child = map_get_or_new(arena, by_path, key, sizeof *child);
        if (!child->name) {
            *child = (Module){key + (part - path), "", module, module->depth + 1};
            PUSH(arena, module->children, child);
        }
        module = child;
        part += length + (part[length] == '.');
    }
    return module;
}

// The innermost module that has both.
static Module *common_module(Module *a, Module *b)
{
    while (a != b)
        if (a->depth > b->depth)
            a = a->parent;
        else
            b = b->parent;
    return a;
}

Module *module_tree(Arena *arena, const Model *model)
{
    Module *root = arena_copy(arena, &(Module){"", ""}, sizeof *root);
    Module **owners = NEW_ARRAY(arena, Module *, model->value_count); // the innermost with all uses
    Map by_path = {0};
    for (size_t place = 0; place < model->graph->nodes.count; place++) {
        const Node *node = model->graph->nodes.items[place];
        Module *own = module_at(arena, &by_path, root, node->scope ? node->scope->path : "");
        if (node->scope && node->scope->class_name[0])
            own->class_name = node->scope->class_name;
        PUSH(arena, own->nodes, place);
        EACH_OPERAND (operand, node)
            owners[operand->id] =
                owners[operand->id] ? common_module(owners[operand->id], own) : own;
        for (Module *module = own; module; module = module->parent)
            module->node_count++;
    }
    EACH (weight, model->graph->weights) {
        const Shape *shape = &(*weight)->type.shape;
        Module *module = owners[(*weight)->id] ? owners[(*weight)->id] : root;
        for (; module && shape_is_static(shape); module = module->parent)
            module->parameters += shape_count(shape);
    }
    return root;
}
