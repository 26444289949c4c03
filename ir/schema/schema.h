// What is known of an operator without running it: its parameters, their defaults, its kind and its
// traits. The differ, the passes, the trials and the adapters all ask here, so they cannot
// disagree.
//
// The facts stand in onnx.txt and aten.txt, a row for the operators that share all of them:
//
//     [aten]
//     add.Tensor add.Scalar (self other !alpha=1.0) kind=add commutes adds
//
// Before the parentheses are the names, within the namespace above them. An ATen name without an
// overload is that of `.default`. After them, to the end of the line, are the kind and the traits.
// Between them are the parameters, in order:
//
//     *             any number of operands, which have no names
//     |             those that follow cannot be given by place
//     !name         unless this one is left out or at its default, the node is not of its kind
//     ~name         only the shape or the dtype of this operand is read
//     &name         this operand is updated in place, and is no result
//     ?name         but only if this flag is true
//     name=1        the default. One that is written as a float is met by an integer too.
//     name=[1...]   a list of any length, whose items are all this
//     name=1@13=-1  another default holds from that opset on. Either may be empty, for no default.
//
// families.txt gives traits to every overload of an ATen operator, whether or not it has a row.
//
// The tables are parsed once, into memory that is never written again. An operator that has no row
// has no defaults, no kind and no traits but its family's, so that nothing is assumed of it.
#pragma once

#include "ir/graph.h"

enum { OLDEST_ONNX_OPSET = 7, NEWEST_ONNX_OPSET = 29 };

#define TRAITS(X)                                                                                 \
    X(VIEWS, "views")                         /* its results share storage with its operand */    \
    X(MAY_VIEW, "may_view")                   /* they do where the strides allow */               \
    X(MAY_RETURN_ITSELF, "may_return_itself") /* when there is nothing to change */               \
    X(ADDRESSES_STORAGE, "addresses_storage") /* and not its operand's elements */                \
    X(NARROWED, "narrowed")                   /* autocast casts its operands down to its dtype */ \
    X(WIDENED, "widened")                     /* or up to f32, on a GPU or on the CPU */          \
    X(RECURRENT, "recurrent")                 /* a layer or its cell */                           \
    X(SEQUENTIAL, "sequential")               /* such a layer, which walks along a sequence */    \
    X(UNIQUE, "unique")                       /* its later results are indices and counts */      \
    X(MOVES, "moves")     /* its results are its data operands' elements, at most cast */         \
    X(ADDS, "adds")       /* so minus infinity stays minus infinity */                            \
    X(SOFTMAX, "softmax") /* it ignores a score or a mask's element that is minus infinity */     \
    X(RANKS, "ranks")     /* it picks by size, and leaves open where a NaN ranks */               \
    X(RANDOM, "random")                                                                           \
    X(UNDEFINED, "undefined")   /* any elements are right */                                      \
    X(COMPLEX, "complex")       /* its adapter takes complex operands as they are */              \
    X(COMMUTES, "commutes")     /* its first two operands can be exchanged */                     \
    X(PRODUCT, "product")       /* a matmul or a convolution, which uses all of its weight */     \
    X(POLYNOMIAL, "polynomial") /* on floats, in its operands' elements */                        \
    X(LOOKUP, "lookup")         /* it reads only the entries that its other operands choose */    \
    X(ATTENTION, "attention")   /* so it holds a softmax */                                       \
    X(STRIDED, "strided")       /* it steps over an axis, with or without a stride being given */ \
    X(MASKING, "masking")       /* it may stand between a mask and its softmax */                 \
    X(FINITENESS, "finiteness") /* it tells NaN or an infinity from a number */                   \
    X(EQUALITY, "equality")     /* it tests whether its operands are equal, or are not */         \
    X(DIVIDES, "divides") /* a quotient or a remainder, which on sizes is a stride spelt out */   \
    X(NONNEGATIVE, "nonnegative") /* its first result is never below 0 */                         \
    X(SQUASHES, "squashes")       /* that lies between -1 and 1 */                                \
    X(BETWEEN, "between")         /* that lies between its first argument's least and greatest */ \
    X(LABELLED, "labelled")       /* a loss, for which one label outside the classes is valid */

#define X(id, word) TRAIT_##id,
typedef enum Trait { TRAITS(X) } Trait;
#undef X

typedef struct Schema Schema;

// NULL for an operator that has no row, which is just one that irlens cannot run. One that writes
// in place has its functional form's.
const Schema *schema_of(const char *op);
// How many arguments may be given by place.
int schema_places(const Schema *schema);

// Whether it writes its result into its first operand, as aten.add_.Tensor does.
bool op_writes_in_place(const char *op);
// For such an operator of ATen's, spells the one that does not write. False for any other.
enum { OP_CAPACITY = 128 };
bool op_functional_form(const char *op, char functional[static OP_CAPACITY]);
bool op_has_parameter(const char *op, const char *name);
// The first of its parameters that is among `names`, which have spaces between; or else `names`.
const char *op_spelling(const char *op, const char *names);
// What holds when the argument is left out, at the model's ONNX opset. NULL if that is not one
// literal, or is none. `names` may be several spellings of the parameter, with spaces between.
const Arg *op_default(const char *op, const char *names, int64_t opset);

// A kind is a word for the operators that do one thing, in ONNX and in ATen, as in a pattern.
bool op_has_kind(const char *op, const char *kind);
// The first of that kind in the dialect's table, which is what a new node takes. May be NULL.
const char *op_of_kind(const char *kind, Dialect dialect);

// The place among the parameters of one of the node's arguments, or -1 if it stands for none.
int node_place_of(const Node *node, const Arg *arg);
// Its name, be it given by name or by place. May be NULL.
const char *node_name_of(const Node *node, const Arg *arg);
// The argument for this parameter, be it given by name or by place. NULL if it is left out.
const Arg *node_given(const Node *node, const char *name);
// Its arguments, and after them by name each that it leaves at a default. They live in `arena`.
Args node_args_in_full(Arena *arena, const Node *node, int64_t opset);
// Whether a name and a place are two spellings of one argument. In ONNX they are not: one is an
// attribute and the other an operand.
bool node_names_are_places(const Node *node);
// Whether the node means the same without an argument `name` as with `arg` for it.
bool node_defaults_to(const Node *node, const char *name, const Arg *arg, int64_t opset);
// Whether it has no argument that takes it out of its kind, as an alpha of 2 does an add.
bool node_is_plain(const Node *node, int64_t opset);
// Whether its first two operands can be exchanged, given its other arguments.
bool node_commutes(const Node *node, int64_t opset);
bool node_has_trait(const Node *node, Trait trait);
// Whether it writes into this argument without returning it, as a batch norm in training does.
bool node_updates(const Node *node, const Arg *arg);
// Whether it is known to give the same results whenever it gets the same operands.
bool node_is_repeatable(const Node *node);
// The operand of which it reads only the shape or the dtype, or NULL.
const Arg *node_type_operand(const Node *node);
