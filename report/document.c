// Filling a Document, and what its writers all ask of one.
#include "report/document.h"

Entry *document_add(Document *document, Tone tone, const char *verdict, const char *name)
{
    Entry *entry = NEW(&document->arena, Entry);
    *entry = (Entry){tone, verdict, printable(&document->arena, name), .measures = {NAN, NAN}};
    PUSH(&document->arena, document->entries, entry);
    return entry;
}

const char *printable(Arena *arena, const char *string)
{
    if (!string)
        return NULL;
    Text text = {0};
    text_add(&text, "");
    text_add_printable(&text, string);
    return text_finish(&text, arena);
}

const char *printable_lines(Arena *arena, Text *text)
{
    Text lines = {0};
    char *rest = NULL;
    for (char *line = text->length ? strtok_r(text->chars, "\n", &rest) : NULL; line;
         line = strtok_r(NULL, "\n", &rest)) {
        text_add(&lines, lines.length ? "\n" : "");
        text_add_printable(&lines, line + strspn(line, " "));
    }
    text_free(text);
    return lines.chars ? text_finish(&lines, arena) : NULL;
}

void entry_set_cause(Document *document, Entry *entry, const Cause *cause)
{
    if (!cause->kind)
        return;
    entry->cause_class = cause_kind_name(cause->kind);
    entry->cause = printable(&document->arena, cause->text);
    entry->precision = cause->precision;
    entry->group = entry_cause_in_full(&document->arena, entry);
}

const char *entry_cause_in_full(Arena *arena, const Entry *entry)
{
    return entry->precision ? arena_format(arena, "%s If that is meant, pass --precision %s.",
                                           entry->cause, precision_name(entry->precision))
                            : entry->cause;
}

Tone tone_of_verdict(Verdict verdict)
{
    return verdict_is_finding(verdict)    ? TONE_FINDING
           : verdict == VERDICT_UNCHECKED ? TONE_GAP
           : verdict == VERDICT_OK        ? TONE_OK
                                          : TONE_NEUTRAL;
}

Tone document_tone(const Document *document)
{
    bool has[TONE_COUNT] = {0};
    EACH (entry, document->entries)
        has[(*entry)->tone] = true;
    return has[TONE_FINDING]                             ? TONE_FINDING
           : has[TONE_CHANGE] && !document->changes_pass ? TONE_CHANGE
           : has[TONE_GAP]                               ? TONE_GAP
           : has[TONE_OK]                                ? TONE_OK
                                                         : TONE_NEUTRAL;
}

const char *document_status(const Document *document)
{
    static const char *const WORDS[] = {"Failed", "Changed", "Incomplete", "Not judged", "Passed"};
    return WORDS[document_tone(document)];
}

void group_entries(Arena *arena, Group entries, Groups *groups)
{
    Map by_key = {0};
    EACH (entry, entries) {
        const char *key = (*entry)->group;
        Group *group = key ? map_get(&by_key, key) : NULL;
        if (!group) {
            group = NEW(arena, Group);
            PUSH(arena, *groups, group);
        }
        if (key)
            map_put(arena, &by_key, key, group);
        PUSH(arena, *group, *entry);
    }
}

Group document_entries(Arena *arena, const Document *document, Topic topic, size_t step)
{
    Group entries = {0};
    EACH (entry, document->entries)
        if ((*entry)->topic == topic && (step == SIZE_MAX || (*entry)->step == step))
            PUSH(arena, entries, *entry);
    return entries;
}

Groups document_groups(Arena *arena, const Document *document)
{
    Groups groups = {0};
    for (Tone tone = 0; tone <= TONE_GAP; tone++) {
        Group entries = {0};
        EACH (entry, document->entries)
            if ((*entry)->tone == tone)
                PUSH(arena, entries, *entry);
        group_entries(arena, entries, &groups);
    }
    return groups;
}

void document_add_tally(Document *document, const char *verdict, Tone tone, size_t count)
{
    if (count)
        PUSH(&document->arena, document->overview.tallies, ((Tally){verdict, tone, count}));
}

Tallies document_tallies(Arena *arena, const Document *document)
{
    Tallies tallies = {0};
    for (Tone tone = 0; tone < TONE_COUNT; tone++)
        EACH (entry, document->entries) {
            if ((*entry)->tone != tone)
                continue;
            size_t i = 0;
            while (i < tallies.count && !same(tallies.items[i].verdict, (*entry)->verdict))
                i++;
            if (i == tallies.count)
                PUSH(arena, tallies, ((Tally){(*entry)->verdict, tone}));
            tallies.items[i].count++;
        }
    return tallies;
}

static void put_hunk(Text *out, const Hunk *hunk, const char *indent)
{
    put_lines_after(out, indent, hunk->title);
    EACH (line, hunk->before)
        text_format(out, "%s- %s\n", indent, *line);
    EACH (line, hunk->after)
        text_format(out, "%s+ %s\n", indent, *line);
    put_lines_after(out, indent, hunk->note);
}

void put_step_of(Text *out, const Document *document, const Entry *entry)
{
    if (document->steps.count > 1)
        text_format(out, " (step %lld)", (long long)document->steps.items[entry->step]);
}

void put_entry_details(Text *out, const Entry *entry, const char *indent)
{
    put_lines_after(out, indent, entry->details);
    put_lines_after(out, indent, entry->extent);
    put_lines_after(out, indent, entry->advice);
}

void put_entry_in_full(Text *out, const Document *document, const Entry *entry, const char *indent)
{
    put_lines_after(out, indent, entry->subject);
    if (entry->rows.count && !entry->hunks.count) {
        const Row *row = &document->listing.rows.items[entry->rows.items[entry->rows.count - 1]];
        put_lines_after(out, indent, row->text);
        put_lines_after(out, indent, row->place);
    }
    put_entry_details(out, entry, indent);
    Arena scratch = {0};
    if (entry->cause)
        text_format(out, "%scause: %s. %s\n", indent, entry->cause_class,
                    entry_cause_in_full(&scratch, entry));
    arena_free(&scratch);
    if (entry->site) {
        text_format(out, "%sthe cause fits only this node:\n%s  %s\n", indent, indent,
                    entry->site->text);
        if (entry->site->place)
            text_format(out, "%s  %s\n", indent, entry->site->place);
    }
    put_lines_after(out, indent, entry->next);
    EACH (hunk, entry->hunks)
        put_hunk(out, hunk, indent);
}

void document_free(Document *document)
{
    arena_free(&document->listing.arena);
    arena_free(&document->arena);
}
