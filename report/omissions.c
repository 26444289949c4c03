// Says what a result lacks.
#include "report/omissions.h"
#include "report/document.h"
#include "report/phrases.h"

#define VERDICT "incomplete"

enum { MOST_NAMES = 3 }; // on a line, which then has room for its reason

static void put_names(Text *out, const Omission *omissions, size_t count)
{
    for (size_t i = 0; i < MIN(count, MOST_NAMES); i++)
        put_quoted(out, i ? ", " : "", omissions[i].name);
    put_unnamed(out, count, MOST_NAMES);
}

size_t put_omissions(Text *out, const Omissions *omissions, bool color, size_t most)
{
    Arena scratch = {0};
    Map by_reason = {0};
    VEC(Omissions *) groups = {0};
    EACH (omission, *omissions) {
        Omissions *group = map_get(&by_reason, omission->reason);
        if (!group) {
            group = NEW(&scratch, Omissions);
            map_put(&scratch, &by_reason, omission->reason, group);
            PUSH(&scratch, groups, group);
        }
        PUSH(&scratch, *group, *omission);
    }
    size_t shown = MIN(groups.count, most);
    for (size_t i = 0; i < shown; i++) {
        put_colored(out, color, YELLOW, VERDICT);
        text_add(out, "  ");
        put_names(out, groups.items[i]->items, groups.items[i]->count);
        text_add(out, ": ");
        text_add_printable(out, groups.items[i]->items[0].reason);
        text_add(out, "\n");
    }
    arena_free(&scratch);
    return groups.count - shown;
}

void put_omissions_briefly(Text *out, const Omissions *omissions)
{
    text_add(out, omissions->count ? "; " VERDICT ": " : "");
    put_names(out, omissions->items, omissions->count);
}

void add_omissions(cJSON *list, const Omissions *omissions, const int64_t *step)
{
    EACH (omission, *omissions) {
        cJSON *entry = json_add_object(list, NULL);
        if (step)
            json_add_int(entry, "step", *step);
        json_add_string(entry, "name", omission->name);
        json_add_string(entry, "reason", omission->reason);
    }
}

void document_add_omissions(Document *document, const Omissions *omissions, size_t step)
{
    EACH (omission, *omissions) {
        Entry *entry = document_add(document, TONE_GAP, VERDICT, omission->name);
        entry->step = step;
        entry->topic = TOPIC_OMISSION;
        entry->group = entry->details = printable(&document->arena, omission->reason);
    }
}
