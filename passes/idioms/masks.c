// Says what an attention's mask leaves visible, by computing it for a sequence with no padding. Of
// a large mask, rows are read that are evenly spread, and only the first batch's first head is
// read.
#include "passes/idioms/recogniser.h"

enum { FIRST_MASK = 3 }; // among the operands
// A mask of 512 tokens is read whole.
enum { MOST_ELEMENTS = 1 << 18 };

typedef struct Sight {
    bool is_read;
    Visibility visibility;
    int64_t window;
    bool has_bias, reads_input;
} Sight;

static bool is_seen(double element, MaskForm form)
{
    return form == MASK_ADDS ? element > HIDDEN_SCORE : (element != 0) == (form == MASK_SHOWS);
}

static int64_t seen_in_last_row(const Probed *mask, MaskForm form)
{
    int64_t count = 0;
    for (int64_t key = 0; key < mask->columns; key++)
        count += is_seen(mask->elements[(mask->rows - 1) * mask->columns + key], form);
    return count;
}

// The last query stands at the last key, as it does after a cache.
static Sight sight_of(const Probed *mask, MaskForm form)
{
    Sight sight = {true, .reads_input = mask->reads_input};
    int64_t window = seen_in_last_row(mask, form);
    bool sees_all = true, sees_earlier = window > 0;
    for (int64_t row = 0; row < mask->rows; row++) {
        int64_t own = mask->first_row + row * mask->row_step + mask->columns - mask->all_rows;
        for (int64_t key = 0; key < mask->columns; key++) {
            double element = mask->elements[row * mask->columns + key];
            bool seen = is_seen(element, form);
            sees_all &= seen;
            sees_earlier &= seen == (key <= own && key > own - window);
            sight.has_bias |= form == MASK_ADDS && seen && element != 0;
        }
    }
    // One row that all queries share cannot tell a window from padding.
    sees_earlier &= mask->all_rows > 1;
    sight.visibility = sees_all ? SEES_ALL : sees_earlier ? SEES_EARLIER : SEES_UNKNOWN;
    sight.window = sight.visibility == SEES_EARLIER && window < mask->columns ? window : 0;
    return sight;
}

static Sight read_mask(Recogniser *r, const Value *value, MaskForm form)
{
    Probe probe = {USUAL_PROBE_SIZE, .most_elements = MOST_ELEMENTS, .spreads_rows = true};
    Probed mask = probe_value(&r->prober, value, &probe);
    // A window shows only in a sequence that is longer.
    if (mask.elements && mask.is_dynamic && mask.telling_size > probe.size) {
        probe.size = mask.telling_size;
        mask = probe_value(&r->prober, value, &probe);
    }
    // The rows are the heads' if all queries share one.
    bool has_queries = mask.all_rows == 1 || last_dim(value, -2) != 1;
    Sight sight = mask.elements ? sight_of(&mask, form) : (Sight){true};
    if (!has_queries && sight.visibility == SEES_EARLIER)
        return (Sight){true};
    return sight;
}

void read_masks(Recogniser *r, Idiom *attention, const Mask *masks, int count, bool is_causal)
{
    AttentionConstants *a = &attention->attention;
    a->visibility = is_causal ? SEES_EARLIER : SEES_ALL;
    for (int i = 0; i < count; i++) {
        const Value *value = original_of(&r->rw, masks[i].value);
        Sight *sight =
            map_get_or_new_at(&r->rw.run->scratch, &r->masks,
                              value->id * (MASK_HIDES + 1) + masks[i].form, sizeof *sight);
        if (!sight->is_read)
            *sight = read_mask(r, value, masks[i].form);
        attention->operands[FIRST_MASK + i] = masks[i].value;
        if (a->visibility != SEES_UNKNOWN && sight->visibility != SEES_ALL)
            a->visibility = sight->visibility;
        if (sight->window && (!a->window || sight->window < a->window))
            a->window = sight->window;
        a->has_bias |= sight->has_bias;
        a->has_input_mask |= sight->reads_input;
    }
}
