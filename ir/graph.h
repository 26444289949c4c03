// The IR: typed SSA values, nodes that keep their source operator, and nested regions.
//
// A Model owns everything in it, through its arena. Nodes are in execution order.
//
// A `message` is the ONNX message that a thing was read from, and otherwise empty. The writer
// copies from it what the IR has no place for, such as doc strings and metadata.
#pragma once

#include "ir/data.h"

enum { MAX_NESTING = 32 }; // of regions, and of lists in an argument

typedef struct Graph Graph;
typedef struct Node Node;

// Why a lenient reader gave a use a value that no graph defines.
typedef enum StandIn {
    STAND_IN_NONE,
    STAND_IN_UNDEFINED,
    STAND_IN_CYCLIC,
    STAND_IN_AMBIGUOUS
} StandIn;

typedef struct Value {
    size_t id;         // dense over the whole model, for side tables
    const char *name;  // in the source model; unique within its graph
    const char *label; // readable, and unique within the model
    Type type;
    Node *producer; // NULL for an input or a weight
    Data *data;     // a weight's content, or an input's default
    bool folded;    // a weight that a pass computed, which a framework may round otherwise
    StandIn stand_in;
    Bytes message;
} Value;

typedef enum ArgKind {
    ARG_NONE,
    ARG_VALUE,
    ARG_BOOL,
    ARG_INT,
    ARG_FLOAT,
    ARG_STRING,
    ARG_DTYPE,
    ARG_DATA,
    ARG_REGION,
    ARG_LIST,
    ARG_PARAMETER // in a function's body, stands for the call's attribute named by `string`
} ArgKind;

// An operand or an attribute. Positional ones have no name, and come first.
typedef struct Arg {
    const char *name;
    ArgKind kind;
    int onnx_type; // as a file declared it, or 0. An empty list, say, does not show its type.
    union {
        Value *value;
        int64_t integer; // for ARG_BOOL too
        double real;
        DType dtype;
        Data *data;
        Graph *region;
        struct {
            const char *chars; // NUL-terminated, but may hold NULs
            size_t length;
        } string;
        struct {
            struct Arg *items;
            size_t count;
        } list;
    };
} Arg;

typedef VEC(Arg) Args;
typedef VEC(Value *) Values;
typedef VEC(Node *) Nodes;

// The module that a node came from. Equal scopes are one object.
typedef struct Scope {
    const char *path;
    const char *class_name; // empty if unknown
} Scope;

struct Node {
    const char *op;   // with its namespace: onnx.Gemm, aten.linear.default
    const char *name; // NULL if it has none
    Args args;
    Values outputs;     // NULL for an optional one that is left out
    const Scope *scope; // NULL if unknown
    const char *line;   // file.py:66, or NULL
    // The node of an earlier graph that a pass or an exporter says it came from, and the one that
    // that came from, by their names. Either may be NULL. They are hints, and may be stale.
    const char *sources[2];
    Bytes message;
};

// The main graph, a function's body, or a region, which may use the values around it.
struct Graph {
    const char *name;
    Values inputs;
    Values weights;
    Nodes nodes;
    Values outputs;
    Bytes message;
};

typedef struct Opset {
    const char *domain; // "onnx" for the default one
    int64_t version;
} Opset;

// A reference says what an operator means. It was added to the model for judging, and is no part of
// what an engine runs.
typedef enum FunctionKind {
    FUNCTION_OWN,
    FUNCTION_REFERENCE, // in ONNX, where it is called like any other
    FUNCTION_TRACED     // a reference in FX, which is for some calls only: see ir/functions.h
} FunctionKind;

typedef struct LocalFunction {
    Graph *body;     // named as the operator that calls it
    Args parameters; // its attributes, each with its default or ARG_NONE
    FunctionKind kind;
} LocalFunction;

typedef VEC(LocalFunction) LocalFunctions;

// The values that a symbolic size may take, or an input that is one integer.
typedef struct SizeRange {
    const char *subject; // the size's formula, or the input's name
    bool is_input;
    int64_t least, most; // inclusive; INT64_MIN and INT64_MAX for no bound
} SizeRange;

typedef VEC(SizeRange) SizeRanges;

// Something else that callers depend on, such as the keys of the dict that is returned.
typedef struct Clause {
    const char *name, *text;
} Clause;

// ir/signature.h and ir/fx/samples.h read it.
typedef struct Signature {
    SizeRanges ranges;
    VEC(Clause) clauses;
    const struct SampleInputs *samples; // NULL unless it was read from a .pt2
    size_t writes; // how many outputs, at the end, are written to an input or a buffer and not
                   // returned
} Signature;

typedef enum Dialect { DIALECT_ONNX, DIALECT_FX } Dialect;

typedef struct DialectFacts {
    const char *name;      // as IR text, JSON and a capture's metadata spell it
    const char *framework; // that runs such a graph, as a capture names it
    DType float_dtype;     // of an argument that is a float
} DialectFacts;

extern const DialectFacts DIALECTS[DIALECT_FX + 1];

typedef struct Model {
    Arena arena;
    const char *path; // as the user gave it
    Dialect dialect;
    bool is_text;
    bool is_lenient; // its reader goes on past a broken structure, so it may not verify
    VEC(Opset) opsets;
    Graph *graph;
    LocalFunctions functions;
    VEC(const char *) files; // every file that it was read from
    Map spellings;           // how its text named each of the others, by absolute path
    Symbols symbols;
    Signature signature;
    size_t value_count; // ids are below this
    Map strings;
    Map scopes;
    const struct OnnxOrigin *onnx; // NULL unless it was read from ONNX
} Model;

// A model lies in its own arena, so arena_own can take the place of model_free.
Model *model_new(const char *path, Dialect dialect);
void model_free(Model *model);
// Maps a file that the model draws on, for as long as the model lasts.
bool model_map_file(Model *model, const char *path, Bytes *bytes, Error *error);
bool model_reads(const Model *model, const char *path);
const char *model_intern(Model *model, const char *string);
const Scope *model_scope(Model *model, const char *path, const char *class_name);
// The outputs that a call returns. They are the graph's own, and not a copy.
Values model_returned(const Model *model);
// 0 for a domain that the model does not import.
int64_t model_opset(const Model *model, const char *domain);

// These borrow their strings, which must last as long as the model.
Graph *graph_new(Model *model, const char *name);
Value *value_new(Model *model, const char *name);
Value *stand_in_new(Model *model, const char *name, StandIn why);
Node *node_new(Model *model, const char *op);
void node_add_output(Model *model, Node *node, Value *output);

Arg arg_value(Value *value);
Arg arg_string(const char *chars, size_t length);
Arg arg_list(Model *model, size_t count);
// NULL if the node has no argument of that name.
const Arg *node_arg(const Node *node, const char *name);
// The first output that is not left out, or NULL.
Value *node_result(const Node *node);
// The operator without a trailing ".default".
size_t op_short_length(const char *op);
// "%label = op", for messages.
const char *node_text(Arena *arena, const Node *node);
// Drops the nodes whose slot has been set to NULL.
void graph_compact(Graph *graph);
// Moves each input that has a default to the weights.
void graph_make_defaults_weights(Model *model, Graph *graph);

// In all of its graphs, but for its references.
size_t model_node_count(const Model *model);

// Marks are a side table by value id.
void values_mark(const Values *values, bool *marks);
void node_mark_uses(const Node *node, bool *marks);
bool node_has_marked_result(const Node *node, const bool *marks);
bool node_has_marked_use(const Node *node, const bool *marks);
// Marks every value that a marked result of `graph` is computed from.
void graph_mark_sources(const Graph *graph, bool *marks);
