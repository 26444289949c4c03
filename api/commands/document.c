// Gives a Document what only the invocation knows, and chooses its writer.
#include "api/commands/document.h"

#include "api/options/again.h"

static void (*const WRITERS[])(Text *out,
                               Document *document) = {[FORMAT_TEXT] = report_text,
                                                      [FORMAT_JSON] = report_json,
                                                      [FORMAT_MARKDOWN] = report_markdown,
                                                      [FORMAT_HTML] = report_html,
                                                      [FORMAT_JUNIT] = report_junit};

static void release_document(void *document)
{
    document_free(document);
}

Document *document_for(Invocation *call)
{
    Document *document = invocation_own(call, sizeof *document, release_document);
    document->options =
        (ReportOptions){(ReportFormat)call->format, wants_color(call),      call->quiet, call->all,
                        call->max_tokens,           command_unlimited(call)};
    document->kind = call->command->name;
    return document;
}

void put_document(Text *out, Invocation *call, Document *document, ExitCode code)
{
    document->gaps_pass = call->allow_partial && code != EXIT_INCOMPLETE;
    // Whatever made the command incomplete, the report must not look like a pass.
    if (code == EXIT_INCOMPLETE && document_tone(document) != TONE_GAP)
        document_add(document, TONE_GAP, "incomplete", "the whole")->details = document->headline;
    WRITERS[call->format](out, document);
}

ExitCode write_document(Invocation *call, Document *document, ExitCode code)
{
    Text text = {0};
    put_document(&text, call, document, code);
    return write_result(call, &text) ? code : EXIT_ERROR;
}
