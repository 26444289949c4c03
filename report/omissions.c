// Says what a result lacks.
#include "report/omissions.h"

#define VERDICT "incomplete"

enum { MOST_NAMES = 3 }; // on a line, which then has room for its reason

Groups document_add_omissions(Document *document, const Omissions *omissions, size_t step)
{
    Group entries = {0};
    EACH (omission, *omissions) {
        Entry *entry = document_add_gap(document, VERDICT, omission->name, omission->reason);
        entry->step = step;
        PUSH(&document->arena, entries, entry);
    }
    Groups groups = {0};
    group_entries(&document->arena, entries, &groups);
    return groups;
}

void put_omission(Text *out, const Group *alike)
{
    put_marked(out, YELLOW, VERDICT);
    for (size_t i = 0; list_goes_on(out, "  ", i, alike->count, MOST_NAMES); i++)
        put(out, "'%s'", alike->items[i]->name);
    put_line(out, ": %s", alike->items[0]->details);
}

void document_list_omissions(Document *document, const Omissions *omissions)
{
    Groups groups = document_add_omissions(document, omissions, 0);
    EACH (alike, groups)
        put_omission(document_add_block(document, (Block){BLOCK_TEXT}), *alike);
}

void put_omissions_briefly(Text *out, const Omissions *omissions)
{
    for (size_t i = 0; list_goes_on(out, "; " VERDICT ": ", i, omissions->count, MOST_NAMES); i++)
        put_marked(out, CODE, "'%s'", omissions->items[i].name);
}

void add_omissions(cJSON *list, const Omissions *omissions, const char *series, int64_t number)
{
    EACH (omission, *omissions) {
        cJSON *entry = json_add_object(list, NULL);
        if (series)
            json_add_int(entry, series, number);
        json_add_string(entry, "name", omission->name);
        json_add_string(entry, "reason", omission->reason);
    }
}
