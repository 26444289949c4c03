// An assumption changes the model in place: it points each `either` at the unwritten version, or
// leaves off the outputs that only a write gives. It notes what it changed, and assumption_end puts
// all of that back.
#include "ir/fx/writes.h"

#include "ir/walk.h"

enum { UNWRITTEN, WRITTEN }; // the operands of an `either`

typedef struct Bypass {
    Arg *operand;
    Value *written;
} Bypass;

static bool is_either(const Node *node)
{
    return node_operand(node, UNWRITTEN) && node_operand(node, WRITTEN) &&
           same(node->op, EITHER_OP);
}

const Node *model_doubtful_writer(const Model *model)
{
    EACH_GRAPH (graph, model)
        EACH (node, graph->nodes)
            if (is_either(*node) && node_operand(*node, WRITTEN)->producer)
                return node_operand(*node, WRITTEN)->producer;
    return NULL;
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

void assume_nothing_is_written(Assumption *assumption, Model *model)
{
    assume_caller_sees_no_write(assumption, model);
    EACH_GRAPH (graph, model)
        EACH (node, graph->nodes)
            if (is_either(*node)) {
                Arg *written = &(*node)->args.items[WRITTEN];
                PUSH(&assumption->arena, assumption->bypasses, ((Bypass){written, written->value}));
                written->value = node_operand(*node, UNWRITTEN);
            }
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
