// What a report says of a change's weights: which nodes read them, and what each new one is of the
// old ones. A binding is told from the inside out, in the order in which a pass would do it.
#include "ir/recipe.h"
#include "report/diff_report.h"
#include "report/json.h"

// A hunk has a few lines for these, and JSON has them all. An attention's weights are four.
enum { MOST_READERS = 2, MOST_DERIVATIONS = 4, MOST_PIECES = 6 };

static int rank_of(const Binding *binding)
{
    if (binding->kind == BINDING_KEY || binding->kind == BINDING_RESHAPE)
        return binding->numbers.rank;
    int rank = rank_of(binding->operands.items[0]);
    for (int i = 0; i < binding->subscript.count; i++)
        rank -= binding->subscript.ranges[i].is_index;
    return rank;
}

// "rows 0 to 63 of ", if it takes one plain run of one axis.
static bool put_run(Text *out, const Subscript *subscript, int rank)
{
    const AxisRange *run = NULL;
    int axis = 0;
    for (int i = 0; i < subscript->count; i++) {
        const AxisRange *range = &subscript->ranges[i];
        if (!range->is_index && !range->start && range->end == INT64_MAX && range->stride == 1)
            continue;
        if (run || range->is_index || range->stride != 1 || range->start < 0 ||
            range->end <= range->start || range->end == INT64_MAX)
            return false;
        run = range;
        axis = subscript_axis(subscript, i, rank);
    }
    if (!run)
        return false;
    text_format(out, "%s %lld to %lld",
                rank == 1  ? "elements"
                : rank > 2 ? "places"
                : axis     ? "columns"
                           : "rows",
                (long long)run->start, (long long)run->end - 1);
    if (rank > 2)
        text_format(out, " along axis %d", axis);
    text_add(out, " of ");
    return true;
}

// What a permute or a reshape does to its operand.
static void put_layout(Text *out, const Binding *binding)
{
    const Shape *numbers = &binding->numbers;
    if (binding->kind == BINDING_PERMUTE && numbers->rank == 2 && numbers->dims[0] == 1) {
        text_add(out, "transposed");
        return;
    }
    text_add(out,
             binding->kind == BINDING_PERMUTE ? "with its axes in the order [" : "reshaped to [");
    for (int i = 0; i < numbers->rank; i++)
        text_format(out, "%s%lld", i ? "," : "", (long long)numbers->dims[i]);
    text_add(out, "]");
}

static bool is_layout(const Binding *binding)
{
    return binding->kind == BINDING_PERMUTE || binding->kind == BINDING_RESHAPE;
}

static void put_binding(Text *out, const Binding *binding, const double *scales);

// In parentheses, if it has commas of its own.
static void put_part(Text *out, const Binding *binding, double scale)
{
    bool is_plain = binding->kind == BINDING_KEY || binding->kind == BINDING_SLICE;
    text_add(out, is_plain ? "" : "(");
    put_binding(out, binding, NULL);
    text_add(out, is_plain ? "" : ")");
    if (scale != 1)
        text_format(out, " times %.9g", scale);
}

// A layout that all the pieces have is said once.
static void put_pieces(Text *out, const Binding *joined, const double *scales)
{
    const Binding *const *pieces = joined->operands.items;
    size_t count = joined->operands.count;
    bool share_layout = is_layout(pieces[0]);
    EACH (piece, joined->operands)
        share_layout &= (*piece)->kind == pieces[0]->kind &&
                        shapes_equal(&(*piece)->numbers, &pieces[0]->numbers);
    for (size_t i = 0; i < MIN(count, MOST_PIECES); i++) {
        text_add(out, !i ? "" : i + 1 == count ? " and " : ", ");
        put_part(out, share_layout ? pieces[i]->operands.items[0] : pieces[i],
                 scales ? scales[i] : 1);
    }
    if (count > MOST_PIECES)
        text_format(out, " and %zu more", count - MOST_PIECES);
    if (share_layout) {
        text_add(out, ", each ");
        put_layout(out, pieces[0]);
        text_add(out, ",");
    }
    if (joined->kind == BINDING_SUM)
        text_add(out, " summed");
    else
        text_format(out, " joined along axis %lld", (long long)joined->numbers.dims[0]);
}

static void put_binding(Text *out, const Binding *binding, const double *scales)
{
    const Binding *operand = binding->operands.count ? binding->operands.items[0] : NULL;
    if (!operand && starts_with(binding->key, COMPUTED_PREFIX)) {
        text_add(out, "what a pass computed");
    } else if (!operand) {
        text_format(out, "%%%s", binding->key);
    } else if (is_layout(binding)) {
        put_binding(out, operand, NULL);
        text_add(out, ", ");
        put_layout(out, binding);
    } else if (binding->kind == BINDING_SLICE) {
        if (!put_run(out, &binding->subscript, rank_of(operand))) {
            subscript_print(out, &binding->subscript);
            text_add(out, " of ");
        }
        put_part(out, operand, 1);
    } else {
        put_pieces(out, binding, scales);
        return;
    }
    if (scales)
        text_format(out, ", times %.9g", scales[0]);
}

static const char *derivation_words(Arena *arena, const Derivation *derivation)
{
    Text text = {0};
    put_binding(&text, derivation->binding, derivation->scales);
    if (derivation->cast_from)
        text_format(&text, ", cast from %s", dtype_name(derivation->cast_from));
    return text_finish(&text, arena);
}

static const Nodes *readers_of(const Change *change)
{
    return change->b.readers.count ? &change->b.readers : &change->a.readers;
}

static void put_readers(Text *out, const Nodes *readers)
{
    for (size_t i = 0; list_goes_on(out, "read by ", i, readers->count, MOST_READERS); i++) {
        const Node *reader = readers->items[i];
        const Value *result = node_result(reader);
        put(out, "%s%s", result ? "%" : "", result ? result->label : reader->op);
        if (i && reader->line && same(reader->line, readers->items[i - 1]->line))
            continue;
        if (reader->scope && reader->scope->class_name[0])
            put(out, " in %s", reader->scope->class_name);
        if (reader->line)
            put(out, " at %s", reader->line);
    }
    if (readers->count)
        text_add(out, "\n");
}

const char *change_note(Arena *arena, const Change *change)
{
    Text text = {0};
    const char *detail = change_detail(arena, change);
    if (detail)
        put_line(&text, "%s", detail);
    size_t count = change->derivations.count;
    for (size_t i = 0; i < MIN(count, MOST_DERIVATIONS); i++)
        put_line(&text, "new %%%s = %s", change->derivations.items[i].weight->label,
                 derivation_words(arena, &change->derivations.items[i]));
    if (count > MOST_DERIVATIONS)
        put_line(&text, "and %s made of old ones",
                 counted(count - MOST_DERIVATIONS, "more weight"));
    put_readers(&text, readers_of(change));
    if (!text.length)
        return NULL;
    text.chars[--text.length] = '\0';
    return text_finish(&text, arena);
}

static void add_derivation(Arena *arena, cJSON *entry, const Derivation *derivation)
{
    Text recipe = {0};
    binding_print(&recipe, derivation->binding);
    json_add_string(entry, "name", derivation->weight->name);
    json_add_string(entry, "text", derivation_words(arena, derivation));
    json_add_string(entry, "recipe", text_finish(&recipe, arena));
    add_if_set(entry, "cast_from",
               derivation->cast_from ? dtype_name(derivation->cast_from) : NULL);
    cJSON *scales = derivation->scales ? json_add_array(entry, "scales") : NULL;
    for (size_t i = 0; scales && i < derivation_piece_count(derivation); i++)
        json_add_double(scales, NULL, derivation->scales[i]);
}

void add_weight_facts(Arena *arena, cJSON *entry, const Change *change)
{
    const Nodes *readers = readers_of(change);
    cJSON *list = readers->count ? json_add_array(entry, "readers") : NULL;
    EACH (reader, *readers) {
        cJSON *item = json_add_object(list, NULL);
        json_add_string(item, "name", node_result(*reader) ? node_result(*reader)->name : NULL);
        add_if_set(item, "module", (*reader)->scope ? (*reader)->scope->path : NULL);
        add_if_set(item, "line", (*reader)->line);
    }
    list = change->derivations.count ? json_add_array(entry, "weights") : NULL;
    EACH (derivation, change->derivations)
        add_derivation(arena, json_add_object(list, NULL), derivation);
}
