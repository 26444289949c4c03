// The parsed form of the operators' tables, which only this folder sees.
#pragma once

#include "ir/schema/schema.h"

typedef struct Default {
    bool exists;
    bool repeats; // `value` is a list whose one item stands for any number of its like
    Arg value;
} Default;

typedef struct Parameter {
    const char *name;
    bool alters_kind, gives_only_type, is_updated, enables_updates;
    int64_t since; // the opset from which `later` holds, or 0 if `initial` always does
    Default initial, later;
} Parameter;

struct Schema {
    struct {
        const Parameter *items;
        size_t count;
    } parameters;
    int places; // how many of the parameters can be given by place
    bool is_variadic;
    Dialect dialect;
    const char *op;   // the first of its row
    const char *kind; // or NULL
    uint64_t traits;  // a bit for each
};

// embed.cmake makes these of the text files.
extern const char ONNX_SCHEMAS[], ATEN_SCHEMAS[], FAMILIES_SCHEMAS[];

// NULL unless a row has exactly this name.
const Schema *schema_listed(const char *op);
// Those that all overloads of an ATen operator have, a bit for each.
uint64_t family_traits(const char *op);
