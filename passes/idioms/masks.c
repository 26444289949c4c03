// Says what an attention's mask leaves visible, by computing it for a sequence with no padding.
// Only the first head of the first batch is read, and of a large mask only its first and last rows.
#include "passes/idioms/recogniser.h"

enum { FIRST_MASK = 3 }; // among the operands
// From each end, so a mask of 256 tokens is read whole in one.
enum { MOST_ELEMENTS = 1 << 16 };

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

// Which patterns fit the rows that have been read.
typedef struct Fitting {
    MaskForm form;
    int64_t window;
    bool sees_all, sees_earlier, has_bias;
} Fitting;

// The last query stands at the last key, as it does after a cache.
static void fit_rows(Fitting *f, const Probed *mask)
{
    for (int64_t row = 0; row < mask->rows; row++) {
        int64_t own = mask->first_row + row + mask->columns - mask->all_rows;
        for (int64_t key = 0; key < mask->columns; key++) {
            double element = mask->elements[row * mask->columns + key];
            bool seen = is_seen(element, f->form);
            f->sees_all &= seen;
            f->sees_earlier &= seen == (key <= own && key > own - f->window);
            f->has_bias |= f->form == MASK_ADDS && seen && element != 0;
        }
    }
}

static Sight read_mask(Recogniser *r, const Value *value, MaskForm form)
{
    Probe probe = {USUAL_PROBE_SIZE, .most_elements = MOST_ELEMENTS, .reads_last_rows = true};
    Probed last = probe_value(&r->prober, value, &probe);
    if (!last.elements && last.is_dynamic) {
        probe.has_cache = true;
        last = probe_value(&r->prober, value, &probe);
    }
    // A window shows only in a sequence that is longer.
    if (last.elements && last.is_dynamic && last.telling_size > probe.size) {
        probe.size = last.telling_size;
        last = probe_value(&r->prober, value, &probe);
    }
    probe.reads_last_rows = false;
    Probed first = last.first_row ? probe_value(&r->prober, value, &probe) : last;
    if (!first.elements || !last.elements)
        return (Sight){true, .reads_input = last.reads_input};
    int64_t window = seen_in_last_row(&last, form);
    // One row that all queries share cannot tell a window from padding.
    Fitting f = {form, window, true, window > 0 && last.all_rows > 1 && last_dim(value, -2) != 1};
    fit_rows(&f, &first);
    fit_rows(&f, &last);
    return (Sight){true,
                   f.sees_all       ? SEES_ALL
                   : f.sees_earlier ? SEES_EARLIER
                                    : SEES_UNKNOWN,
                   f.sees_earlier && window < last.columns ? window : 0, f.has_bias,
                   last.reads_input};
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
