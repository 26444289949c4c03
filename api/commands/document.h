// What the commands that make a report share.
#pragma once

#include "api/invocation.h"
#include "ir/outline/diff_part.h"

// An empty one with the invocation's options, which lasts as long as that does.
Document *document_for(Invocation *call);
// Gives the empty `out` the document in the format chosen. `code` is what the command found.
void put_document(Text *out, Invocation *call, Document *document, ExitCode code);
// The same, as the command's result. Returns `code`, unless the writing fails.
ExitCode write_document(Invocation *call, Document *document, ExitCode code);

// What --scope and --around ask `diff` for.
static inline DiffPart part_asked_for(const Invocation *call)
{
    return (DiffPart){{call->scopes.items, call->scopes.count},
                      {call->around.items, call->around.count}};
}
