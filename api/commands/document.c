// Finishing a Document with what only the invocation knows, and choosing its writer.
#include "api/commands/document.h"

#include "api/options/again.h"

bool wants_document(const Invocation *call)
{
    return call->format == FORMAT_HTML || call->format == FORMAT_JUNIT;
}

void put_document(Text *out, Invocation *call, Document *document, ExitCode code, Layout text,
                  Layout markdown)
{
    // Whatever made the command incomplete, the report must not look like a pass.
    if (code == EXIT_INCOMPLETE && document_tone(document) != TONE_GAP)
        document_add(document, TONE_GAP, "incomplete", "the whole")->details = document->headline;
    document->kind = call->command->name;
    document->command = printable(&document->arena, command_again(call));
    document->gaps_pass = call->allow_partial && code != EXIT_INCOMPLETE;
    if (wants_document(call))
        (call->format == FORMAT_HTML ? report_html : report_junit)(out, document);
    else
        (call->format == FORMAT_MARKDOWN ? markdown : text)(
            out, document,
            (TextStyle){wants_color(call), call->quiet, call->all, call->max_tokens});
    document_free(document);
}
