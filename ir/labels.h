// Readable names: layers.0.mlp.act.tanh for what the exporter called tanh_7.
#pragma once

#include "ir/graph.h"

// Labels every value. A result in a module is labelled by that module's path and its operator,
// counted within the module alone, so that an edit elsewhere leaves its label as it was. Other
// values keep their name, or the label that the reader suggested.
void model_label_values(Model *model);
// onnx.LayerNormalization gives layernormalization, and aten.__and__.Tensor gives and.
void label_add_operator(Text *label, const Model *model, const char *op);

static inline bool is_label_char(char c)
{
    return is_word_char(c) || c == '.';
}
