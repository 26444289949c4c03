// A title is a change's subject, then the words of its form, then what it was before and after.
#include "report/diff_words.h"

#include "ir/signature.h"
#include "report/phrases.h"

#include <stdlib.h>

enum { MOST_PHRASES = 3 }; // a summary is one line of a history

static const char *const PREDICATES[FORM_COUNT] = {
    [FORM_ARGUMENTS] = " ",
    [FORM_MOVED] = " moved to another graph",
    [FORM_LOST_OPERAND] = " lost an operand",
    [FORM_GAINED_OPERAND] = " gained an operand",
    [FORM_OPERANDS_SWAPPED] = " has its operands swapped",
    [FORM_OTHER_OPERAND] = " reads another value",
    [FORM_OTHER_OPERANDS] = " reads other values",
    [FORM_TIED] = " has its weight tied to another",
    [FORM_TYPE] = " type: ",
    [FORM_ADDED] = " added",
    [FORM_REMOVED] = " removed",
    [FORM_REORDERED] = "s reordered",
    [FORM_LOST_DEFAULT] = " lost its default",
    [FORM_GAINED_DEFAULT] = " gained a default",
    [FORM_NAME_TAKEN] = "'s name went to another",
    [FORM_TRANSPOSED] = " transposed",
    [FORM_RESHAPED] = " reshaped",
    [FORM_OTHER_SHAPE] = " changed shape",
    [FORM_CAST] = " cast",
    [FORM_OTHER_DTYPE] = " changed",
    [FORM_OTHER_ELEMENTS] = " changed",
    [FORM_MERGED] = " merged as a duplicate",
    [FORM_DUPLICATED] = " duplicated",
};

static bool is_of_a_weight(const Change *change)
{
    return change->kind == CHANGE_WEIGHT || change->form == FORM_MERGED ||
           change->form == FORM_DUPLICATED;
}

static void put_op(Text *out, const char *op)
{
    text_format(out, "%.*s", (int)op_short_length(op), op);
}

// Short, and without the names of values.
static void put_arg(Text *out, Dialect dialect, const Arg *arg)
{
    switch (arg->kind) {
    case ARG_NONE: text_add(out, "none"); break;
    case ARG_VALUE: text_add(out, "a value"); break;
    case ARG_REGION: text_add(out, "a graph"); break;
    case ARG_DATA: text_add(out, "a tensor"); break;
    case ARG_BOOL: text_add(out, arg->integer ? "true" : "false"); break;
    case ARG_INT: text_add_int(out, arg->integer); break;
    case ARG_DTYPE: text_add(out, dtype_name(arg->dtype)); break;
    case ARG_FLOAT: element_print(out, float_cell(arg->real), DIALECTS[dialect].float_dtype); break;
    case ARG_STRING:
    case ARG_PARAMETER:
        text_add(out, arg->kind == ARG_PARAMETER ? "$" : "");
        text_add_quoted(out, arg->string.chars, MIN(arg->string.length, TELLING_CHARACTERS));
        text_add(out, arg->string.length > TELLING_CHARACTERS ? "..." : "");
        break;
    case ARG_LIST:
        text_add(out, "[");
        for (size_t i = 0; i < MIN(arg->list.count, TELLING_ITEMS); i++) {
            text_add(out, i ? ", " : "");
            put_arg(out, dialect, &arg->list.items[i]);
        }
        text_add(out, arg->list.count > TELLING_ITEMS ? ", ...]" : "]");
        break;
    }
}

static void put_arguments(Text *out, Dialect dialect, const Change *change)
{
    EACH (argument, change->arguments) {
        const Arg *a = argument->a, *b = argument->b;
        text_add(out, argument > change->arguments.items ? ", " : "");
        if (argument->name)
            text_format(out, "%s: ", argument->name);
        else
            text_format(out, "argument %zu: ", argument->place);
        if (a)
            put_arg(out, dialect, a);
        text_add(out, a ? " → " : "unset → ");
        if (!b || (a && a->kind == ARG_DATA && b->kind == ARG_DATA))
            text_add(out, b ? "another" : "unset");
        else
            put_arg(out, dialect, b);
    }
    if (change->has_other_results)
        text_add(out, change->arguments.count ? ", other results" : "other results");
}

// "onnx.Reshape + onnx.Gemm" if there are at most `most_named`, or else "7 nodes".
static void put_nodes(Text *out, const Nodes *nodes, size_t most_named, bool counts_one)
{
    if (nodes->count > most_named) {
        text_format(out, "%zu nodes", nodes->count);
        return;
    }
    text_add(out, nodes->count == 1 && counts_one ? "1 " : "");
    EACH (node, *nodes) {
        text_add(out, node > nodes->items ? " + " : "");
        put_op(out, (*node)->op);
    }
}

static void put_rewrite(Text *out, const Change *change)
{
    const Nodes *a = &change->a.nodes, *b = &change->b.nodes;
    bool counts_one = change->kind != CHANGE_OPERATOR;
    put_nodes(out, a->count ? a : b, 1, counts_one);
    if (a->count && b->count) {
        text_add(out, " became ");
        put_nodes(out, b, TELLING_OPERATORS, counts_one);
    } else {
        text_add(out, a->count ? " removed" : b->count ? " added" : "a region changed");
    }
}

static void put_fact(Text *out, const Model *model, ChangeForm form, const Fact *fact)
{
    if (form == FORM_TYPE)
        type_print(out, &model->symbols, &fact->value->type);
    else if (form == FORM_RANGE)
        range_print(out, fact->range);
    else if (form == FORM_OPSET)
        text_add_int(out, fact->version);
    else
        text_add(out, fact->clause[0] ? fact->clause : "nothing");
}

static void put_predicate(Text *out, const GraphDiff *diff, const Change *change)
{
    ChangeForm form = change->form;
    const Fact *a = &change->a.fact, *b = &change->b.fact;
    text_add(out, PREDICATES[form] ? PREDICATES[form] : "");
    if (form == FORM_ARGUMENTS) {
        put_arguments(out, diff->a->dialect, change);
    } else if (form == FORM_CAST || form == FORM_OTHER_DTYPE) {
        text_format(out, " from %s to %s", dtype_name(a->data->view.dtype),
                    dtype_name(b->data->view.dtype));
    } else if (form == FORM_TYPE || form == FORM_RANGE || form == FORM_OPSET ||
               form == FORM_CLAUSE) {
        put_fact(out, diff->a, form, a);
        text_add(out, " → ");
        put_fact(out, diff->b, form, b);
    }
}

static void put_subject(Text *out, const GraphDiff *diff, const Change *change)
{
    const char *subject = change->subject;
    size_t count = change->a.nodes.count;
    switch (change->form) {
    case FORM_NODES: put_rewrite(out, change); break;
    case FORM_FOLDED:
        text_format(out, "%zu node%s folded into a weight", count, plural((int64_t)count));
        break;
    case FORM_WEIGHTS_SWAPPED: text_add(out, "two weights swapped"); break;
    case FORM_RANGE: text_format(out, "range of %s: ", subject ? subject : "an input"); break;
    case FORM_OPSET: text_format(out, "opset %s: ", subject); break;
    case FORM_CLAUSE: text_format(out, "%s: ", subject); break;
    case FORM_DIALECT:
        text_add(out, diff->a->dialect == DIALECT_FX ? "an FX graph became an ONNX one"
                                                     : "an ONNX graph became an FX one");
        break;
    case FORM_ADDED:
    case FORM_REMOVED:
        if (subject)
            text_format(out, "function %s", subject);
        else if (change->kind == CHANGE_ADDED || change->kind == CHANGE_REMOVED)
            text_add(out, "unused weight");
        else
            text_add(out, change_kind_name(change->kind));
        break;
    default:
        if (subject)
            put_op(out, subject);
        else
            text_add(out, is_of_a_weight(change) ? "weight" : change_kind_name(change->kind));
    }
}

const char *change_title(Arena *arena, const GraphDiff *diff, const Change *change)
{
    Text text = {0};
    put_subject(&text, diff, change);
    put_predicate(&text, diff, change);
    return text_finish(&text, arena);
}

void put_small_tensor(Text *out, const View *view)
{
    text_add(out, view->shape.rank ? "[" : "");
    for (int64_t i = 0; i < shape_count(&view->shape); i++) {
        text_add(out, i ? ", " : "");
        element_print(out, view_get(view, i), view->dtype);
    }
    text_add(out, view->shape.rank ? "]" : "");
}

static void put_operand(Text *out, const Fact *source)
{
    text_add(out, source->value ? "%" : source->is_graph ? "a graph" : "nothing");
    text_add(out, source->value ? source->value->label : "");
}

const char *change_detail(Arena *arena, const Change *change)
{
    const Fact *a = &change->a.fact, *b = &change->b.fact;
    const Movement *moved = &change->movement;
    Text text = {0};
    if (change->form == FORM_WEIGHTS_SWAPPED) {
        text_format(&text, "what read %%%s now reads the elements of %%%s, and the reverse",
                    a->value->label, b->value->label);
    } else if (change->form == FORM_TIED) {
        text_format(&text, "what read %%%s now shares %%%s", a->value->label, b->was->label);
    } else if (change->form != FORM_TYPE && (a->value || a->is_graph || b->value || b->is_graph)) {
        put_operand(&text, a);
        text_add(&text, " → ");
        if (!a->value || !b->value || !same(a->value->label, b->value->label))
            put_operand(&text, b);
        else if (b->was)
            text_format(&text, "what was %%%s, and has that name now", b->was->label);
        else
            text_add(&text, "a new value of that name");
    } else if (change->kind == CHANGE_WEIGHT && data_is_small(a->data) && data_is_small(b->data)) {
        put_small_tensor(&text, &a->data->view);
        text_add(&text, " → ");
        put_small_tensor(&text, &b->data->view);
    } else if (moved->count) {
        put(&text, "%s of %s elements differ; max abs %.3g, relative L2 %.3g",
            grouped(moved->changed), grouped(moved->count), moved->max_abs, moved->relative_l2);
    }
    return text.length ? text_finish(&text, arena) : NULL;
}

const char *change_in_full(Arena *arena, const GraphDiff *diff, const Change *change)
{
    const char *title = change_title(arena, diff, change), *detail = change_detail(arena, change);
    return detail ? arena_format(arena, "%s: %s", title, detail) : title;
}

// The changes that have one gist.
typedef struct Phrase {
    const Change *first;
    size_t count;
} Phrase;

static int by_count(const void *left, const void *right)
{
    const Phrase *a = left, *b = right;
    return a->count != b->count ? ORDER_OF(b->count, a->count) : ORDER_OF(a->first, b->first);
}

static void put_phrase(Text *out, const GraphDiff *diff, const Phrase *phrase)
{
    bool counts_first = is_of_a_weight(phrase->first);
    if (counts_first)
        text_format(out, "%zu weight%s", phrase->count, plural((int64_t)phrase->count));
    else
        put_subject(out, diff, phrase->first);
    put_predicate(out, diff, phrase->first);
    if (!counts_first && phrase->count > 1)
        text_format(out, " ×%zu", phrase->count);
}

const char *diff_summary(Arena *arena, const GraphDiff *diff)
{
    size_t count = diff->changes.count, rest = count;
    if (!count)
        return diff->elsewhere ? "no change in this part" : "no change";
    Arena scratch = {0};
    Phrase *phrases = NEW_ARRAY(&scratch, Phrase, count);
    EACH (change, diff->changes) {
        Phrase *phrase = &phrases[change->first_of_gist];
        *phrase = (Phrase){&diff->changes.items[change->first_of_gist], phrase->count + 1};
    }
    qsort(phrases, count, sizeof *phrases, by_count);
    Text text = {0};
    Demotions demotions = find_demotions(&scratch, diff);
    EACH (demotion, demotions)
        text_format(&text, "%s; ", demotion_words(&scratch, demotion));
    for (size_t i = 0; i < MOST_PHRASES && rest; rest -= phrases[i++].count) {
        text_add(&text, i ? "; " : "");
        put_phrase(&text, diff, &phrases[i]);
    }
    if (rest)
        text_format(&text, "; %zu other change%s", rest, plural((int64_t)rest));
    arena_free(&scratch);
    return text_finish(&text, arena);
}
