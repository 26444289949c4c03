// The reports of `show`.
#pragma once

#include "ir/tensorio/ggml_types.h"
#include "ir/tensorio/tensor_set.h"
#include "report/document.h"
#include "runtime/statistics.h"

typedef struct ShownTensor {
    int64_t step;
    const char *name;
    const Data *data;
    bool is_measured;      // its elements are there, and are real numbers
    Statistics statistics; // zeroed unless it is measured
    bool in_detail;        // with its values and its histogram
    ValueHistogram histogram;
} ShownTensor;

typedef struct Showing {
    VEC(ShownTensor) tensors;
    size_t steps;
    Omissions omissions;
} Showing;

void document_of_showing(Document *document, const Showing *showing);
void json_of_show(Document *document, const Showing *showing);
