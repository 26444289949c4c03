#include "ir/fx/writes.h"

enum { UNWRITTEN, WRITTEN }; // the operands of an `either`

typedef struct Bypass {
    Arg *operand;
    Value *written;
} Bypass;

static bool is_either(const Node *node)
{
    return node && same(node->op, EITHER_OP) && node->args.count > WRITTEN &&
           node->args.items[UNWRITTEN].kind == ARG_VALUE &&
           node->args.items[WRITTEN].kind == ARG_VALUE;
}

static void find_writer(void *context, Graph *graph)
{
    const Node **writer = context;
    for (size_t i = 0; i < graph->nodes.count && !*writer; i++)
        if (is_either(graph->nodes.items[i]))
            *writer = graph->nodes.items[i]->args.items[WRITTEN].value->producer;
}

const Node *model_doubtful_writer(const Model *model)
{
    const Node *writer = NULL;
    if (model->dialect == DIALECT_FX)
        model_each_graph(model, find_writer, (void *)&writer);
    return writer;
}

void assume_caller_sees_no_write(Assumption *assumption, Model *model)
{
    Values *outputs = &model->graph->outputs;
    assumption->model = model;
    assumption->output_count = outputs->count;
    while (outputs->count && is_either(outputs->items[outputs->count - 1]->producer) &&
           node_arg(outputs->items[outputs->count - 1]->producer, FOR_CALLER))
        outputs->count--;
    assumption->write_count = model->signature.writes;
    model->signature.writes -=
        MIN(model->signature.writes, assumption->output_count - outputs->count);
}

static void bypass_writes(void *context, Graph *graph)
{
    Assumption *assumption = context;
    EACH (node, graph->nodes) {
        if (!is_either(*node))
            continue;
        Arg *operands = (*node)->args.items;
        PUSH(&assumption->arena, assumption->bypasses,
             ((Bypass){&operands[WRITTEN], operands[WRITTEN].value}));
        operands[WRITTEN].value = operands[UNWRITTEN].value;
    }
}

void assume_nothing_is_written(Assumption *assumption, Model *model)
{
    assume_caller_sees_no_write(assumption, model);
    model_each_graph(model, bypass_writes, assumption);
}

void assumption_end(Assumption *assumption)
{
    EACH (bypass, assumption->bypasses)
        bypass->operand->value = bypass->written;
    assumption->model->graph->outputs.count = assumption->output_count;
    assumption->model->signature.writes = assumption->write_count;
    arena_free(&assumption->arena);
    *assumption = (Assumption){0};
}

const char *doubt_text(Arena *arena, const Node *writer)
{
    size_t length =
        strlen(writer->op) - (ends_with(writer->op, ".default") ? strlen(".default") : 0);
    return arena_format(arena, "the file does not say which operands %.*s writes", (int)length,
                        writer->op);
}
