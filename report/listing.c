// The main graph as rows, each of which knows the rows that it reads.
#include "ir/text/ir_text.h"
#include "report/document.h"

static Row *add_row(Listing *listing, Text *line, const Value *value, const char *op)
{
    Arena *arena = &listing->arena;
    Row row = {printable_lines(arena, line), printable(arena, value->label), printable(arena, op),
               printable(arena, value->name)};
    PUSH(arena, listing->rows, row);
    return &listing->rows.items[listing->rows.count - 1];
}

static void add_declarations(Listing *listing, const Model *model, const char *keyword,
                             const Values *values)
{
    EACH (value, *values) {
        Text line = {0};
        ir_print_declaration_line(&line, model, keyword, *value);
        add_row(listing, &line, *value, keyword);
        listing->row_of[(*value)->id] = listing->rows.count;
    }
}

static void add_operand(void *context, Value **use)
{
    Listing *listing = context;
    size_t number = listing->row_of[(*use)->id];
    if (number)
        PUSH(&listing->arena, listing->rows.items[listing->rows.count - 1].operands, number - 1);
}

static const char *place_of(Arena *arena, const Node *node)
{
    Text place = {0};
    if (node->scope && node->scope->class_name[0])
        text_format(&place, "in %s", node->scope->class_name);
    if (node->line)
        text_format(&place, "%sat %s", place.length ? " " : "", node->line);
    const char *shown = printable(arena, place.chars);
    text_free(&place);
    return shown;
}

static void add_node(Listing *listing, const Model *model, const Node *node)
{
    Text line = {0};
    ir_print_node_line(&line, model, node);
    const char *op = arena_substring(&listing->arena, node->op, op_short_length(node->op));
    const Value *result = node_result(node);
    add_row(listing, &line, result ? result : &(Value){0}, op)->place =
        place_of(&listing->arena, node);
    node_each_use(node, add_operand, listing);
    EACH (output, node->outputs)
        if (*output)
            listing->row_of[(*output)->id] = listing->rows.count;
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
    Text line = {0};
    ir_print_node_line(&line, model, value->producer);
    Site site = {printable(arena, value->label), printable_lines(arena, &line),
                 place_of(arena, value->producer)};
    return arena_copy(arena, &site, sizeof site);
}
