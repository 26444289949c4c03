// What the commands that write HTML and JUnit share.
#pragma once

#include "api/invocation.h"
#include "report/document.h"

// Whether --format is one that is written from a Document for every command.
bool wants_document(const Invocation *call);
// As HTML, JUnit or Markdown, and frees it. `code` is what the command will exit with.
void put_document(Text *out, Invocation *call, Document *document, ExitCode code);
