// Gives a Document what only the invocation knows, and chooses its writer.
#include "api/commands/document.h"

#include "api/options/again.h"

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
    if (call->format == FORMAT_JSON) {
        *out = document->json;
        document->json = (Text){0};
    } else if (document_is_page(document)) {
        (call->format == FORMAT_HTML ? report_html : report_junit)(out, document);
    } else {
        (call->format == FORMAT_MARKDOWN ? report_markdown : report_text)(out, document);
    }
}

ExitCode write_document(Invocation *call, Document *document, ExitCode code)
{
    Text text = {0};
    put_document(&text, call, document, code);
    return write_result(call, &text) ? code : EXIT_ERROR;
}
