// What the parts of the FX reader share.
#pragma once

#include "ir/base/json.h"
#include "ir/base/zip.h"
#include "ir/fx/fx.h"

typedef struct FxReader {
    Model *model;
    Arena scratch;    // the JSON and the lookup tables; gone when reading ends
    const Zip *zip;   // NULL for a JSON file
    const char *root; // the archive's top folder with its slash, in the zip or unpacked; or NULL
    Map payloads;     // the description of each stored tensor, by its path in the module
    VEC(const cJSON *) metas; // each value's TensorMeta, by id; NULL where it has none
    bool is_functional;       // the program's verifier lets no operator write
    Map custom_calls;         // the JSON of each node whose operator we do not know, by its address
    Error *error;
} FxReader;

// meta.c: PyTorch's descriptions of types.
DType fx_read_dtype(FxReader *r, const cJSON *code);
Type fx_read_type(FxReader *r, const cJSON *meta);
// The type with the strides and offset that PyTorch gave it, as Dims. `base` is NULL.
View fx_read_layout(FxReader *r, const cJSON *meta);

// archive.c: the parameter, buffer or constant at `path`. Absent if it is not stored.
Data *fx_read_weight(FxReader *r, const char *path, const Type *type);

// read.c
// A union is an object with one member, whose key says which it is.
const cJSON *fx_variant(const cJSON *json);
// The name in a reference to a tensor, a symbolic number or an object; NULL for anything else.
const char *fx_referenced_name(const cJSON *item);
const char *fx_operator_name(FxReader *r, const char *target);
bool fx_read_program(FxReader *r, const cJSON *program);

// effects.c: appends the node, out of its wrapper if it has a side effect.
void fx_add_node(FxReader *r, Graph *graph, Node *node);

// ranges.c and calling.c: the model's signature.
void fx_read_ranges(FxReader *r, const cJSON *program);
void fx_read_calling(FxReader *r, const cJSON *program);

// samples.c: notes where the sample inputs would be, and reads nothing.
void fx_note_samples(FxReader *r, const char *member, const cJSON *specs);

// storage.c: for a node that addresses storage. `root` owns that of its first operand.
void fx_address_storage(FxReader *r, Node *node, Value *root);

// regions.c
void fx_purify_regions(FxReader *r);

// functionalise.c
// Appends a node that comes from the same place in the source as `cause`. NULL ends `operands`.
Node *fx_emit(Model *model, Graph *graph, const char *op, const Node *cause,
              Value *const *operands);
// Regions must have been purified.
void fx_functionalise(FxReader *r, Graph *graph);
