// What `extract` says of the case that it wrote, on the terminal and in the folder's README.
#pragma once

#include "judge/extract/case.h"

typedef struct ExtractReport {
    const Case *extracted;
    const char *folder;
    const char *source;        // the model's path
    const Judgement *original; // in the whole model
    bool has_capture;          // or else the reference runtime stood in for one
    bool tried_to_minimize;
    const Window *kept;      // for each axis; NULL unless it was cut down
    const char *check_flags; // that the folder cannot hold, each after a space
    // Read back from the folder.
    const Model *model;
    const CheckReport *check;
} ExtractReport;

// Whether the folder is judged as the whole model was.
bool extract_reproduces(const ExtractReport *report);
void report_extract_text(Text *out, const ExtractReport *report);
void report_extract_readme(Text *out, const ExtractReport *report);
