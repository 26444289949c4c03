// Each level leaves out the next least telling thing, and the text says what that was. The layers
// are compared whole at every level, so one that differs is always named.
#include "report/idiom_text.h"

#include "ir/functions.h"
#include "ir/outline/fold.h"
#include "ir/schema/schema.h"
#include "ir/walk.h"
#include "report/idiom_graph.h"
#include "report/phrases.h"
#include "report/tokens.h"

// What is shown from each level on.
typedef enum Detail {
    DETAIL_IDIOMS,      // those of one layer and those outside the layers, without their operands
    DETAIL_LAYERS,      // the layer's other nodes, but for its changes of layout
    DETAIL_DIFFERENCES, // the lines by which the other layers differ
    DETAIL_TYPES,
    DETAIL_ENDS,   // what is before and after the layers, with the inputs and the outputs
    DETAIL_LAYOUT, // reshapes and transposes
    DETAIL_ALL     // how the masks and the position tables are made
} Detail;

typedef struct IdiomText {
    Model model;
    const DumpStyle *style;
    bool *is_main;    // by value id: it comes from a float input or a matrix of weights
    bool *ends_idiom; // by value id. A fused node may be left as it is.
    Map functions;
    Detail detail;
    size_t landmarks_left;          // to be shown at the lowest level
    bool has_layers, has_attention; // among what the last text that was tried showed
} IdiomText;

// A custom operator with a body is an idiom that a compiler has named.
static bool is_landmark(const IdiomText *t, const Node *node)
{
    const Value *result = node_result(node);
    return (result && t->ends_idiom[result->id]) || map_get(&t->functions, node->op);
}

static bool is_attention(const Node *node)
{
    return node_is_idiom(node) ? ends_with(node->op, idiom_name(IDIOM_ATTENTION))
                               : node_has_trait(node, TRAIT_ATTENTION);
}

static bool *mark_main_path(Arena *arena, const Model *model)
{
    bool *marks = NEW_ARRAY(arena, bool, model->value_count);
    EACH (input, model->graph->inputs)
        marks[(*input)->id] = dtype_is_float((*input)->type.dtype);
    EACH (weight, model->graph->weights)
        marks[(*weight)->id] =
            dtype_is_float((*weight)->type.dtype) && (*weight)->type.shape.rank > 1;
    EACH (node, model->graph->nodes) {
        const Arg *typed = node_type_operand(*node);
        bool is_main = node_is_idiom(*node);
        EACH_ARG (arg, *node)
            is_main |= arg != typed && arg->kind == ARG_VALUE && marks[arg->value->id];
        EACH_RESULT (result, *node)
            marks[result->id] = is_main;
    }
    return marks;
}

static NodeShowing showing_of(void *context, const Node *node, bool is_repeated)
{
    IdiomText *t = context;
    const Value *result = node_result(node);
    if (t->detail == DETAIL_IDIOMS && (!is_landmark(t, node) || !t->landmarks_left))
        return COUNTED;
    t->has_layers |= is_repeated;
    t->has_attention |= is_attention(node);
    if (t->detail == DETAIL_IDIOMS) {
        t->landmarks_left--;
        return BARE;
    }
    if (!result || is_landmark(t, node) || t->detail == DETAIL_ALL)
        return SHOWN;
    if (!is_repeated && (t->detail < DETAIL_ENDS || !t->is_main[result->id]))
        return COUNTED;
    bool is_layout = op_has_kind(node->op, "reshape") || op_has_kind(node->op, "transpose");
    return is_layout && t->detail < DETAIL_LAYOUT && node_operand(node, 0) ? PRIMED : SHOWN;
}

// The first attention, which has the most to open up, or else the first landmark. May be NULL.
static const Node *node_to_open(const IdiomText *t)
{
    const Node *first = NULL;
    EACH (node, t->model.graph->nodes) {
        if (!is_landmark(t, *node) || !node_result(*node))
            continue;
        if (is_attention(*node))
            return *node;
        first = first ? first : *node;
    }
    return first;
}

static void put_notes(Text *out, const IdiomText *t)
{
    const DumpStyle *style = t->style;
    text_add(out, "// Each idiom.* stands for the nodes that compute it.");
    text_add(out, t->detail >= DETAIL_LAYERS && t->detail < DETAIL_LAYOUT
                      ? " %x' is %x reshaped or transposed.\n"
                      : "\n");
    const Node *node = node_to_open(t);
    if (node && node->scope && node->scope->path[0] && !style->cuts[0]) {
        text_format(out, "// One module's nodes: %s --scope ", style->command);
        text_add_shell_word(out, node->scope->path);
        text_add(out, "\n");
    } else if (node) {
        text_format(out, "// The nodes near a value: %s --around %%%s\n", style->command,
                    node_result(node)->label);
    }
    if (t->detail < DETAIL_LAYOUT)
        text_format(out, "// All, by idioms: %s%s --idioms\n", style->command, style->cuts);
    text_format(out, "// All: %s%s --fold\n", style->command, style->cuts);
}

static void put_text(Text *out, IdiomText *t, Detail level, size_t landmarks)
{
    t->detail = level;
    t->landmarks_left = landmarks;
    t->has_layers = t->has_attention = false;
    Printer p = {out, &t->model, .view = "idioms", .untyped = level < DETAIL_TYPES,
                 .operand_types = t->style->operand_types};
    print_abridged(&p, &(Abridgement){showing_of, t, .has_ends = level >= DETAIL_ENDS,
                                      .has_differences = level >= DETAIL_DIFFERENCES});
    arena_free(&p.arena);
    put_notes(out, t);
}

static void put_level(void *context, Text *out, size_t level)
{
    put_text(out, context, (Detail)level, SIZE_MAX);
}

// For layers that are not found to repeat, as where each has sizes of its own and no module.
static void put_first_landmarks(void *context, Text *out, size_t count)
{
    put_text(out, context, DETAIL_IDIOMS, count);
}

void report_idiom_text(Text *out, const Model *model, const DumpStyle *style)
{
    Arena arena = {0};
    IdiomText t = {model_by_idioms(&arena, model, &style->idioms), style};
    t.is_main = mark_main_path(&arena, &t.model);
    t.ends_idiom = NEW_ARRAY(&arena, bool, model->value_count);
    EACH (idiom, style->idioms) {
        t.ends_idiom[idiom->result->id] = true;
        t.ends_idiom[node_result(idiom->core)->id] |= idiom->is_fused;
    }
    functions_index(&arena, &t.functions, model);
    // This text is nearly all short dotted names, of which GPT-2's and SmolLM2's tokenizers make up
    // to 8% more tokens than the estimate.
    int64_t limit = style->max_tokens - style->max_tokens / 12;
    size_t level = fit_to_tokens(out, limit, DETAIL_ALL, put_level, &t);
    if (limit && estimate_tokens(out->chars, out->length) > limit) {
        text_free(out);
        size_t count =
            fit_to_tokens(out, limit, t.model.graph->nodes.count, put_first_landmarks, &t);
        text_free(out);
        put_first_landmarks(&t, out, count);
    }
    if (level < DETAIL_ENDS && !t.has_layers && !t.has_attention && !style->by_idioms)
        text_free(out);
    arena_free(&arena);
}
