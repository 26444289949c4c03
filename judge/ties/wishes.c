// Guessing an engine's order from what it gave. A wrong guess costs only time, as each is tried.
#include "judge/ties/searcher.h"

#define MOST_PAIRS_OF_SLICES 1e8 // about a second's worth, as most differ in their first element
// Random orders in which no new row fits, before the rest are given up. A row whose last place has
// two or three contenders fits one in three.
enum { PATIENCE = 12 };

// The choices from `first` to `end` are all that could share an option with one.
typedef struct Rivals {
    size_t first, end;
} Rivals;

static Rivals rivals_of(const TieSite *site, size_t choice)
{
    size_t reach = (size_t)site->most_options;
    return (Rivals){choice - MIN(choice, reach), MIN(choice + reach, site->count)};
}

static bool is_wished_by_rival(const TieSite *site, size_t choice)
{
    const Choice *own = &site->choices[choice];
    Rivals rivals = rivals_of(site, choice);
    for (size_t i = rivals.first; i < rivals.end; i++)
        if (site->wishes[i] == site->taken[choice] &&
            site->choices[i].first < own->first + own->count &&
            own->first < site->choices[i].first + site->choices[i].count)
            return true;
    return false;
}

// A choice wishes for the first option with which all of its elements fit, unless another in its
// row has. Returns whether any could have wished for two.
bool note_wishes(Searcher *s, TieSite *site)
{
    Arena scratch = {0};
    bool *owns = NEW_ARRAY(&scratch, bool, site->count),
         *misfits = NEW_ARRAY(&scratch, bool, site->count), is_ambiguous = false;
    for (int64_t i = 0; i < s->count; i++)
        if (site->owners[i] >= 0 && (size_t)site->owners[i] < site->count) {
            owns[site->owners[i]] = true;
            misfits[site->owners[i]] |= !fits_at(s, i);
        }
    for (size_t i = 0; i < site->count; i++) {
        if (!owns[i] || misfits[i] || site->wishes[i] == site->taken[i])
            continue;
        is_ambiguous |= site->wishes[i] != NO_WISH;
        if (site->wishes[i] == NO_WISH && !is_wished_by_rival(site, i))
            site->wishes[i] = site->taken[i];
    }
    arena_free(&scratch);
    return is_ambiguous;
}

// Whether the last attempt's slice at place `from` fits the observed one at `to`. The places lie
// along some axes of the value, after which there are `inner` elements.
static bool slices_fit(const Searcher *s, int64_t places, int64_t inner, int64_t from, int64_t to)
{
    for (int64_t start = 0; start < s->count; start += places * inner)
        for (int64_t i = 0; i < inner; i++)
            if (!fits_place(s, start + from * inner + i, start + to * inner + i))
                return false;
    return true;
}

// Each choice wishes for what a rival took, if the rival's slice is the one that it should have
// had.
static bool wish_by_slices(const Searcher *s, TieSite *site, int64_t inner)
{
    Arena scratch = {0};
    bool *is_used = NEW_ARRAY(&scratch, bool, site->count), found = true;
    for (size_t i = 0; i < site->count && found; i++) {
        const Choice *choice = &site->choices[i];
        Rivals rivals = rivals_of(site, i);
        found = false;
        for (size_t j = rivals.first; j < rivals.end && !found; j++) {
            const Choice *rival = &site->choices[j];
            int64_t option = rival->first + rival->own - choice->first;
            found = !is_used[j] && option >= 0 && option < choice->count &&
                    slices_fit(s, site->places, inner, rival->place, choice->place);
            is_used[j] |= found;
            site->wishes[i] = rival->taken;
        }
    }
    arena_free(&scratch);
    return found;
}

// As a rule an order picks slices, and each is then worked on alone. Another order gives the same
// slices in other places, so the first attempt alone shows which it was.
bool wishes_by_slices(Searcher *s)
{
    const Shape *shape = &s->observed->shape;
    bool any = false;
    EACH (site, s->attempts.sites) {
        bool found = false;
        int64_t inner = 1;
        bool is_tried = site->kind == TIE_ORDER &&
                        (double)site->count * (double)site->most_options <= MOST_PAIRS_OF_SLICES;
        for (int last = shape->rank - 1; last >= 0 && is_tried && !found; last--) {
            int64_t extent = 1;
            for (int axis = last; axis >= 0 && extent < site->places; axis--)
                extent *= shape->dims[axis];
            found = extent == site->places && wish_by_slices(s, site, inner);
            inner *= shape->dims[last];
        }
        for (size_t i = 0; i < site->count && !found; i++)
            site->wishes[i] = site->choices[i].taken;
        any |= found;
    }
    return any;
}

// If the elements are the one site's answers, at most moved or cast, they are its wishes too, and
// there is no need to try each option.
bool wishes_for_observed(Searcher *s)
{
    TieSite *site = s->attempts.sites.items;
    bool copies = s->attempts.sites.count == 1;
    for (site->turn = -1; copies && site->turn <= 1; site->turn++) {
        copies = attempt(&s->attempts, (TiePlan){ANSWER_PROBED});
        for (int64_t i = 0; i < s->count && copies; i++)
            copies = site->owners[i] == NO_OWNER ||
                     (site->owners[i] >= 0 && (size_t)site->owners[i] < site->count &&
                      cell_as_double(view_get(&s->attempts.exact, i), s->attempts.exact.dtype) ==
                          (double)site->taken[site->owners[i]]);
    }
    site->turn = 0;
    for (int64_t i = 0; i < s->count && copies; i++)
        if (site->owners[i] >= 0)
            site->wishes[site->owners[i]] = tie_wish_at(s->observed, i);
    return copies;
}

static bool row_fits(const Searcher *s, int64_t row, int64_t rows)
{
    for (int64_t i = row * (s->count / rows); i < (row + 1) * (s->count / rows); i++)
        if (!s->elements[i].fits)
            return false;
    return true;
}

// Each row that fits for the first time keeps what it took. Returns how many do.
static int64_t keep_fitting_rows(Searcher *s, int64_t rows, bool *is_found)
{
    int64_t found = 0;
    for (int64_t row = 0; row < rows; row++) {
        if (is_found[row] || !row_fits(s, row, rows))
            continue;
        is_found[row] = true;
        found++;
        EACH (site, s->attempts.sites)
            if (site->by_place)
                memcpy(site->kept + row * site->width, site->by_place + row * site->width,
                       (size_t)site->width * sizeof *site->kept);
    }
    return found;
}

// As where a router ranks the experts for each token, whose result then mixes all that it chose.
bool try_row_by_row(Searcher *s)
{
    Arena *arena = s->attempts.arena;
    int64_t rows = 0;
    EACH (site, s->attempts.sites) {
        int64_t own = site->places / site->width;
        if (site->kind != TIE_ORDER || own < 2 || s->count % own || (rows && own != rows))
            continue;
        rows = own;
        site->by_place = NEW_ARRAY(arena, int64_t, (size_t)site->places);
        site->kept = NEW_ARRAY(arena, int64_t, (size_t)site->places);
    }
    bool *is_found = NEW_ARRAY(arena, bool, (size_t)rows + 1);
    int64_t left = rows;
    for (int64_t turn = 0, idle = 0; left && idle < PATIENCE && can_afford(s, (double)turn);
         turn++) {
        if (try_orders(s, turn ? ANSWER_SHUFFLED : ANSWER_OWN, turn))
            return true;
        int64_t found = keep_fitting_rows(s, rows, is_found);
        idle = found ? 0 : idle + 1;
        left -= found;
    }
    return rows && !left && try_orders(s, ANSWER_KEPT, 0);
}
