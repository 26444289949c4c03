// 64-bit digests of what a tensor holds and of what a node does.
// A capture holds one of its graph, which is made of node_digest, so that one must not change.
#pragma once

#include "ir/graph.h"

// The order matters.
static inline uint64_t digest_mix(uint64_t digest, uint64_t part)
{
    digest = (digest ^ (digest >> 29)) * UINT64_C(0xBF58476D1CE4E5B9) + part;
    digest = (digest ^ (digest >> 32)) * UINT64_C(0x9E3779B97F4A7C15);
    return (digest ^ (digest >> 31)) + 1;
}

// Takes NULL.
uint64_t string_digest(const char *string);
// The dtype, the shape and the elements, whatever the strides. Only the first two if the elements
// are absent. It reads every element on each call.
uint64_t data_digest(const Data *data);
// Its kind and what it holds, but not which value it is or what a region holds.
uint64_t arg_digest(const Arg *arg);
// The operator, the attributes in any order, the literal arguments, and where the operands, regions
// and results stand, but not which values they are or what the regions hold.
uint64_t node_digest(const Node *node);
// The same, whether an argument is given by name or by place, and a default spelt out or not.
uint64_t node_meaning_digest(const Node *node, int64_t opset);
// Where an argument stands in that digest: its place from 1, or a digest of a name that has none.
uint64_t arg_slot(const Node *node, const Arg *arg);
