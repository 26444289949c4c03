// What a report says of arithmetic that became narrower.
#include "report/diff_report.h"
#include "report/json.h"

static const struct {
    const char *key, *one, *many;
} NOUNS[ARITHMETIC_COUNT] = {
    [ARITHMETIC_NORM] = {"norms", "norm", "norms"},
    [ARITHMETIC_NORM_PART] = {"parts_of_norms", "norm", "norms"},
    [ARITHMETIC_SOFTMAX] = {"softmaxes", "softmax", "softmaxes"},
    [ARITHMETIC_REDUCTION] = {"reductions", "reduction", "reductions"},
    [ARITHMETIC_ROTARY] = {"rotaries", "rotary embedding", "rotary embeddings"},
    [ARITHMETIC_ACTIVATION] = {"activations", "activation", "activations"},
    [ARITHMETIC_PRODUCT] = {"products", "product", "products"},
    [ARITHMETIC_OTHER] = {"others", "node", "nodes"},
};

const char *demotion_words(Arena *arena, const Demotion *demotion)
{
    Text text = {0};
    size_t kinds = 0, total = 0;
    for (int kind = 0; kind < ARITHMETIC_COUNT; kind++) {
        kinds += demotion->counts[kind] > 0;
        total += demotion->counts[kind];
    }
    for (size_t kind = 0, listed = 0; kind < ARITHMETIC_COUNT; kind++) {
        size_t count = demotion->counts[kind];
        if (!count)
            continue;
        text_add(&text, !listed++ ? "" : listed == kinds ? " and " : ", ");
        text_add(&text, kind != ARITHMETIC_NORM_PART ? "" : count == 1 ? "part of " : "parts of ");
        text_format(&text, "%s %s%s", grouped(count),
                    kind == ARITHMETIC_OTHER && kinds > 1 ? "other " : "",
                    count == 1 ? NOUNS[kind].one : NOUNS[kind].many);
    }
    text_format(&text,
                total == 1 ? " now computes in %s, and was %s" : " now compute in %s, and were %s",
                dtype_name(demotion->to), dtype_name(demotion->from));
    return text_finish(&text, arena);
}

void put_demotions(Text *out, Arena *arena, const GraphDiff *diff)
{
    Demotions demotions = find_demotions(arena, diff);
    EACH (demotion, demotions) {
        put_marked(out, YELLOW, "%s", demotion_words(arena, demotion));
        text_add(out, ": first ");
        put_name_of_node(out, demotion->first);
        if (demotion->first->line)
            put(out, " at %s", demotion->first->line);
        text_add(out, "\n");
    }
}

void add_demotions(Arena *arena, cJSON *root, const Demotions *demotions)
{
    cJSON *list = demotions->count ? json_add_array(root, "narrower") : NULL;
    EACH (demotion, *demotions) {
        const Node *first = demotion->first;
        cJSON *entry = json_add_object(list, NULL);
        json_add_string(entry, "text", demotion_words(arena, demotion));
        json_add_string(entry, "from", dtype_name(demotion->from));
        json_add_string(entry, "to", dtype_name(demotion->to));
        json_add_string(entry, "first", node_result(first)->name);
        add_if_set(entry, "module",
                   first->scope && first->scope->path[0] ? first->scope->path : NULL);
        add_if_set(entry, "line", first->line);
        cJSON *counts = json_add_object(entry, "counts");
        for (int kind = 0; kind < ARITHMETIC_COUNT; kind++)
            if (demotion->counts[kind])
                json_add_int(counts, NOUNS[kind].key, (int64_t)demotion->counts[kind]);
    }
}
