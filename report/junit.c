// A test case for each entry, and a suite for each step. A CI system shows a skipped case as no
// failure, so a gap is an error unless it has been excused.
#include "report/document.h"
#include "report/phrases.h"

typedef enum Result { FAILURE, ERROR, SKIPPED, PASSED, RESULT_COUNT } Result;

static Result result_of(const Document *document, const Entry *entry)
{
    const Result results[TONE_COUNT] = {FAILURE, document->changes_pass ? SKIPPED : FAILURE,
                                        document->gaps_pass ? SKIPPED : ERROR, SKIPPED, PASSED};
    return results[entry->tone];
}

static void put_attribute(Text *out, const char *name, const char *value)
{
    text_format(out, " %s=\"", name);
    put_markup_text(out, value);
    text_add_char(out, '"');
}

// Of the entries of `*step`, or of all if that is NULL.
static void put_counts(Text *out, const Document *document, const size_t *step)
{
    size_t counts[RESULT_COUNT] = {0}, total = 0;
    EACH (entry, document->entries)
        if (!step || (*entry)->step == *step) {
            counts[result_of(document, *entry)]++;
            total++;
        }
    text_format(out, " tests=\"%zu\" failures=\"%zu\" errors=\"%zu\" skipped=\"%zu\">\n", total,
                counts[FAILURE], counts[ERROR], counts[SKIPPED]);
}

static void put_message(Text *out, Arena *scratch, const Entry *entry)
{
    const char *why = entry->cause ? entry->cause_in_full : entry->details;
    if (same(entry->cause_noun, "pattern"))
        why = arena_format(scratch, "pattern: %s", why);
    why = why ? why : entry->subject ? entry->subject : entry->group;
    put_attribute(
        out, "message",
        why ? arena_format(scratch, "%s: %.*s", entry->verdict, (int)strcspn(why, "\n"), why)
            : entry->verdict);
}

static void put_case(Text *out, const Document *document, const char *suite, const Entry *entry)
{
    static const char *const ELEMENTS[] = {"failure", "error", "skipped"};
    Result result = result_of(document, entry);
    text_add(out, "    <testcase");
    put_attribute(out, "classname", suite);
    put_attribute(out, "name", entry->name);
    if (result == PASSED) {
        text_add(out, "/>\n");
        return;
    }
    Arena scratch = {0};
    text_format(out, ">\n      <%s", ELEMENTS[result]);
    if (result != SKIPPED)
        put_attribute(out, "type", entry->verdict);
    put_message(out, &scratch, entry);
    text_add_char(out, '>');
    Text body = {0};
    put_entry_in_full(&body, document, entry);
    put_markup_text(out, text_finish(&body, &scratch));
    text_format(out, "</%s>\n    </testcase>\n", ELEMENTS[result]);
    arena_free(&scratch);
}

static void put_suite(Text *out, const Document *document, size_t step)
{
    Text name = {0};
    text_format(&name, "irlens.%s", document->kind);
    if (document->steps.count > 1)
        text_format(&name, ".%s%lld", document->series, (long long)document->steps.items[step]);
    text_add(out, "  <testsuite");
    put_attribute(out, "name", name.chars);
    put_counts(out, document, &step);
    EACH (entry, document->entries)
        if ((*entry)->step == step)
            put_case(out, document, name.chars, *entry);
    text_add(out, "    <system-out>");
    const char *lines[] = {document->options.command, document->headline, document->notes};
    for (size_t i = 0; i < COUNT_OF(lines) && lines[i]; i++) {
        put_markup_text(out, lines[i]);
        text_add_char(out, '\n');
    }
    text_add(out, "</system-out>\n  </testsuite>\n");
    text_free(&name);
}

void report_junit(Text *out, Document *document)
{
    text_add(out, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"irlens\"");
    put_counts(out, document, NULL);
    for (size_t step = 0; step < MAX(document->steps.count, 1); step++)
        put_suite(out, document, step);
    text_add(out, "</testsuites>\n");
}
