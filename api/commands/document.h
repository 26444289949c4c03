// What the commands that make a Document share.
#pragma once

#include "api/invocation.h"
#include "report/document.h"

// Whether --format is one that is written from a Document for every command.
bool wants_document(const Invocation *call);
typedef void (*Layout)(Text *out, const Document *document, TextStyle style);

// In the format chosen, and frees it. `code` is what the command will exit with. A layout may be
// NULL if the command does not come here for that format.
void put_document(Text *out, Invocation *call, Document *document, ExitCode code, Layout text,
                  Layout markdown);
