// The main graph as rows, each of which knows the rows that it reads.
#include "ir/text/ir_text.h"
#include "ir/walk.h"
#include "report/document.h"

const char *node_line(Arena *arena, const Model *model, const Node *node)
{
    Text line = {0};
    ir_print_node_line(&line, model, node);
    return text_finish(&line, arena);
}

const char *value_line(Arena *arena, const Model *model, const char *keyword, const Value *value)
{
    if (value->producer)
        return node_line(arena, model, value->producer);
    Text line = {0};
    ir_print_declaration_line(&line, model, keyword, value);
    return text_finish(&line, arena);
}

static Row *add_row(Listing *listing, const char *line, const Value *value, const char *op)
{
    Arena *arena = &listing->arena;
    Row row = {line, printable(arena, value->label), printable(arena, op),
               printable(arena, value->name)};
    PUSH(arena, listing->rows, row);
    return &listing->rows.items[listing->rows.count - 1];
}

static void add_declarations(Listing *listing, const Model *model, const char *keyword,
                             const Values *values)
{
    EACH (value, *values) {
        add_row(listing, value_line(&listing->arena, model, keyword, *value), *value, keyword);
        listing->row_of[(*value)->id] = listing->rows.count;
    }
}

static const char *place_of(Arena *arena, const Node *node)
{
    Text place = {0};
    put_source(&place, node);
    return printable_lines(arena, &place);
}

static void add_node(Listing *listing, const Model *model, const Node *node)
{
    Arena *arena = &listing->arena;
    const Value *named = node_result(node);
    Row *row = add_row(listing, node_line(arena, model, node), named ? named : &(Value){0},
                       arena_substring(arena, node->op, op_short_length(node->op)));
    row->place = place_of(arena, node);
    EACH_OPERAND (operand, node)
        if (listing->row_of[operand->id])
            PUSH(arena, row->operands, listing->row_of[operand->id] - 1);
    EACH_RESULT (result, node)
        listing->row_of[result->id] = listing->rows.count;
}

void listing_fill(Listing *listing, const Model *model)
{
    arena_free(&listing->arena);
    *listing = (Listing){0};
    listing->title = printable(&listing->arena, model->path);
    listing->row_of = NEW_ARRAY(&listing->arena, size_t, model->value_count);
    add_declarations(listing, model, "input", &model->graph->inputs);
    add_declarations(listing, model, "weight", &model->graph->weights);
    EACH (node, model->graph->nodes)
        add_node(listing, model, *node);
}

void entry_add_row(Document *document, Entry *entry, const Value *value)
{
    size_t number = value && document->listing.row_of ? document->listing.row_of[value->id] : 0;
    if (number)
        PUSH(&document->arena, entry->rows, number - 1);
}

Site *site_of(Arena *arena, const Model *model, const Value *value)
{
    Site site = {printable(arena, value->label), node_line(arena, model, value->producer),
                 place_of(arena, value->producer)};
    return arena_copy(arena, &site, sizeof site);
}
