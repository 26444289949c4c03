// The idioms of a transformer that a main graph holds, fused or spelled out, in ONNX or in FX.
//
// This is a view: it changes nothing in the model, and gives plain data. A constant that it states
// has been read from the graph or verified against it. What is only nearly an idiom is none, and a
// size or a number that cannot be known is DIM_UNKNOWN or NaN.
#pragma once

#include "ir/graph.h"

typedef enum IdiomKind {
    IDIOM_RMS_NORM,
    IDIOM_LAYER_NORM,
    IDIOM_ROTARY,
    IDIOM_ATTENTION,
    IDIOM_GATED_MLP,
    IDIOM_ACTIVATION, // one that is spelled out, and is in no gated MLP
    IDIOM_KIND_COUNT
} IdiomKind;

// Its operands are the input, the gain and the bias. It is over the last axes.
typedef struct NormConstants {
    double epsilon;
    int axes;
    double gain_offset; // is added to the gain, as Gemma's 1 is
} NormConstants;

typedef enum Frequencies {
    FREQUENCIES_UNKNOWN, // the tables come from inputs, or from weights that are absent
    FREQUENCIES_PLAIN,   // pair j of n turns by base^(-j/n) from one position to the next
    FREQUENCIES_SCALED,  // they are those of `base`, but slowed
    FREQUENCIES_OTHER    // no base fits them
} Frequencies;

// Its operands are the input, the cosines, the sines, and the positions if it looks those up
// itself. A complex table is one operand.
typedef struct RotaryConstants {
    bool is_interleaved; // a pair is two neighbours, and not one element from each half
    int64_t size;        // how many elements of a head it turns
    Frequencies frequencies;
    double base;
    bool is_approximate;                  // the base was fitted to numbers of 16 bits
    double first_slowdown, last_slowdown; // of the fastest pair and of the slowest; 1 if plain
    double amplitude;                     // of the tables, which is 1 but under YaRN
} RotaryConstants;

typedef enum Visibility {
    SEES_UNKNOWN, // the mask cannot be computed, or has another pattern
    SEES_ALL,
    SEES_EARLIER // causal: a query sees its own key, and those before it
} Visibility;

// Its operands are the queries, the keys, the values and up to two masks.
typedef struct AttentionConstants {
    Dim heads, kv_heads, head_size;
    double scale;
    double soft_cap;          // 0 for none
    Visibility visibility;    // when nothing is padded, and positions count up from 0
    int64_t window;           // the most keys that a causal query sees; 0 for no limit
    bool has_transposed_keys; // as a product takes them
    bool has_bias;            // the mask also adds to the scores that it leaves
    bool has_input_mask;      // the mask depends on an input's elements, as one for padding does
} AttentionConstants;

typedef enum MlpActivation { MLP_RELU, MLP_SILU, MLP_GELU, MLP_GELU_TANH } MlpActivation;

// One projection may give both the gate and what it multiplies, and is then both operands.
typedef enum GatePacking { PACKED_APART, PACKED_GATE_FIRST, PACKED_UP_FIRST } GatePacking;

// A gated MLP's operands are the input and the weights of the gate, up and down projections, and
// then their biases. An activation has only its input, and no width.
typedef struct MlpConstants {
    MlpActivation activation;
    Dim width;
    GatePacking packing;
} MlpConstants;

enum { MAX_IDIOM_OPERANDS = 7 };

typedef struct Idiom {
    IdiomKind kind;
    Nodes nodes;                         // in execution order. No node is in two idioms.
    const Node *core;                    // the one whose module and source line stand for the idiom
    Value *operands[MAX_IDIOM_OPERANDS]; // NULL for one that it lacks
    Value *result;
    bool is_fused; // `core` does all but some casts and repeats, and may take further operands
    // What it computes in: a norm's statistic, an attention's softmax, or else its products. A
    // fused node gives the dtype that its operator is defined to use.
    DType dtype;
    union {
        NormConstants norm;
        RotaryConstants rotary;
        AttentionConstants attention;
        MlpConstants mlp;
    };
} Idiom;

typedef VEC(Idiom) Idioms;

// In the order of their results. The model's types should have been inferred.
Idioms find_idioms(Arena *arena, const Model *model);
// "rms_norm", "layer_norm", "rotary", "attention", "gated_mlp" or "activation".
const char *idiom_name(IdiomKind kind);
// Whether its result is its first operand, as that of a clone or of a cast to the same dtype is.
bool node_is_copy(const Node *node);
