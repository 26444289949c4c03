// A node's result is labelled by its module and its operator, and any other value by its own name.
// Labels are claimed in the graph's order, and one that is taken gets a number. So each is unique
// in the model, and the same model always gets the same ones.
#include "ir/labels.h"

#include "ir/provenance.h"
#include "ir/walk.h"

#include <ctype.h>

typedef struct Labeller {
    Model *model;
    Arena scratch;
    Map taken;
    Text label; // the one being made
} Labeller;

// Slashes separate modules in the names that some exporters make.
static void add_sanitised(Text *label, const char *name)
{
    for (const char *c = name; *c; c++) {
        bool separates = *c == '/' || *c == '.';
        if (!separates)
            text_add_char(label, (char)(is_label_char(*c) ? *c : '_'));
        else if (label->length && label->chars[label->length - 1] != '.')
            text_add_char(label, '.');
    }
}

void label_add_operator(Text *label, const Model *model, const char *op)
{
    const char *dot = model->dialect == DIALECT_FX ? strchr(op, '.') : strrchr(op, '.');
    const char *word = dot ? dot + 1 : op;
    word += strspn(word, "_");
    size_t length = strcspn(word, ".");
    while (length && word[length - 1] == '_')
        length--;
    for (size_t i = 0; i < length; i++)
        text_add_char(label, (char)(is_word_char(word[i]) ? tolower(word[i]) : '_'));
}

static void claim(Labeller *l, Value *value)
{
    const char *wanted = l->label.length ? l->label.chars : "value";
    wanted = same(wanted, value->name) ? value->name : arena_string(&l->scratch, wanted);
    const char *label = map_claim_name(&l->scratch, &l->taken, wanted);
    value->label = label == value->name ? label : arena_string(&l->model->arena, label);
    l->label.length = 0;
}

static void label_by_name(Labeller *l, Value *value)
{
    add_sanitised(&l->label,
                  value->label ? value->label : weight_path_from_trace(&l->scratch, value->name));
    claim(l, value);
}

static void label_result(Labeller *l, const Node *node, size_t position)
{
    Value *value = node->outputs.items[position];
    if (!node->scope || !node->scope->path[0]) {
        label_by_name(l, value);
        return;
    }
    add_sanitised(&l->label, node->scope->path);
    add_sanitised(&l->label, ".");
    label_add_operator(&l->label, l->model, node->op);
    if (node->outputs.count > 1)
        text_format(&l->label, ".%zu", position);
    claim(l, value);
}

void model_label_values(Model *model)
{
    Labeller l = {.model = model};
    map_reserve(&l.scratch, &l.taken, model->value_count);
    EACH_GRAPH (graph, model) {
        EACH (input, graph->inputs)
            label_by_name(&l, *input);
        EACH (weight, graph->weights)
            label_by_name(&l, *weight);
        EACH (node, graph->nodes)
            for (size_t i = 0; i < (*node)->outputs.count; i++)
                if ((*node)->outputs.items[i])
                    label_result(&l, *node, i);
    }
    text_free(&l.label);
    arena_free(&l.scratch);
}
