// Filling a Document, and what its writers all ask of one.
#include "report/document.h"

bool document_is_page(const Document *document)
{
    return document->options.format == FORMAT_HTML || document->options.format == FORMAT_JUNIT;
}

Entry *document_add(Document *document, Tone tone, const char *verdict, const char *name)
{
    Entry *entry = NEW(&document->arena, Entry);
    *entry = (Entry){tone, verdict, printable(&document->arena, name), .measures = {NAN, NAN}};
    PUSH(&document->arena, document->entries, entry);
    return entry;
}

Entry *document_add_gap(Document *document, const char *verdict, const char *name,
                        const char *reason)
{
    Entry *entry = document_add(document, TONE_GAP, verdict, name);
    entry->group = entry->details = printable(&document->arena, reason);
    return entry;
}

const char *printable(Arena *arena, const char *string)
{
    if (!string)
        return NULL;
    Text text = {0};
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
    entry->cause_noun = cause_noun(cause);
    entry->cause_class = cause_kind_name(cause->kind);
    entry->cause = printable(&document->arena, cause->text);
    entry->precision = cause->precision;
    entry->group = entry->cause_in_full =
        cause->precision
            ? arena_format(&document->arena, "%s If that is meant, pass --precision %s.",
                           entry->cause, precision_name(cause->precision))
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

Mark color_of_tone(Tone tone, Mark neutral)
{
    const Mark colors[TONE_COUNT] = {ALARM, YELLOW, YELLOW, neutral, GREEN};
    return colors[tone];
}

void put_tally(Text *out, const char *start, Tally tally, Mark neutral)
{
    text_format(out, "%s%s ", start, grouped(tally.count));
    put_marked(out, color_of_tone(tally.tone, neutral), "%s", tally.verdict);
}

void put_entry_cause(Text *out, const Entry *entry)
{
    if (entry->cause)
        put_line(out, "  %s: %s. %s", entry->cause_noun, entry->cause_class, entry->cause);
}

void put_signed(Text *out, Mark color, const char *sign, Lines lines, size_t first)
{
    for (size_t i = first; i < lines.count; i++) {
        put_marked(out, color, "%s%s", sign, lines.items[i]);
        text_add_char(out, '\n');
    }
}

void put_entry_name(Text *out, const Document *document, const Entry *entry)
{
    put_marked(out, CODE, "%s", entry->name);
    if (document->steps.count > 1)
        put(out, " (%s %lld)", document->series, (long long)document->steps.items[entry->step]);
}

void put_entry_details(Text *out, const Entry *entry)
{
    put_lines_after(out, "", entry->details);
    put_lines_after(out, "", entry->extent);
    put_lines_after(out, "", entry->advice);
}

void put_entry_in_full(Text *out, const Document *document, const Entry *entry)
{
    put_lines_after(out, "", entry->subject);
    if (entry->rows.count && !entry->hunks.count) {
        const Row *row = &document->listing.rows.items[entry->rows.items[entry->rows.count - 1]];
        put_lines_after(out, "", row->text);
        put_lines_after(out, "", row->place);
    }
    put_entry_details(out, entry);
    if (entry->cause)
        put_line(out, "%s: %s. %s", entry->cause_noun, entry->cause_class, entry->cause_in_full);
    if (entry->site) {
        text_format(out, "the cause fits only this node:\n  %s\n", entry->site->text);
        put_lines_after(out, "  ", entry->site->place);
    }
    put_lines_after(out, "", entry->next);
    EACH (hunk, entry->hunks) {
        put_lines_after(out, "", hunk->title);
        put_signed(out, PLAIN, "- ", hunk->before, 0);
        put_signed(out, PLAIN, "+ ", hunk->after, 0);
        put_lines_after(out, "", hunk->note);
    }
}

void document_free(Document *document)
{
    EACH (block, document->blocks)
        text_free(&(*block)->text);
    arena_free(&document->listing.arena);
    arena_free(&document->arena);
}
