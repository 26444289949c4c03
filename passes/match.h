// The pattern matcher. A pass is a list of rules, each a pattern and what to do where it is found.
//
//     add(a, b)     a node of that kind in ir/schema/; if it commutes, with operands either way
//     x             any value; a name that is repeated must be the same one
//     d=sub(x, y)   names what the pattern after it matches
//     0.5           that constant, or what it rounds to in the node's dtype
//     #eps          any constant number, by a name
//     cast?(x)      that node, or else its operand alone
//     a|b, (a|b)    either
//
// The nodes that a pattern spells out must have no users outside it, and be no outputs.
// A value whose Usage has an `original` also matches whatever that does.
#pragma once

#include "passes/emit.h"

enum { MAX_CAPTURES = 24, MAX_MATCHED_NODES = 32 };

typedef struct Match {
    Rewriter *rw;
    void *context;              // the caller's, in match_value
    Arg captures[MAX_CAPTURES]; // each under its name in the pattern
    size_t capture_count;
    const Node *nodes[MAX_MATCHED_NODES]; // the root first
    size_t node_count;
} Match;

typedef struct Rule {
    const char *pattern;
    // Returns false, having changed nothing, to decline. Another way to match is then tried.
    bool (*rewrite)(Rewriter *rw, Match *m);
    bool shares; // the nodes under the root may have other users, for whom they stay
} Rule;

// Sweeps the model once, and gives each node to the first rule that takes it. The last rule is {0}.
void apply_rules(PassRun *run, const Rule *rules);

// Outside a sweep: fills `m`, which has its `rw`, with the first way in which the pattern matches
// at `root` that `accepts` takes, if that is set. The nodes may have other users. `pattern` is a
// literal.
bool match_value(Match *m, const char *pattern, Value *root, bool (*accepts)(Rewriter *, Match *));
// The value itself, unless it is a copy.
Value *original_of(const Rewriter *rw, Value *value);

// NULL if the name is in a part that did not match, or does not stand for a value.
Value *matched(const Match *m, const char *name);
// `fallback` if the name is in a part that did not match.
double matched_number(const Match *m, const char *name, double fallback);
// How often the matched nodes use `value`.
int64_t matched_uses(const Match *m, const Value *value);

// Gives a name a new meaning, for match_emit.
void match_bind(Match *m, const char *name, Arg arg);
// Adds the nodes that a pattern of kinds, names and numbers spells. The numbers get `dtype`.
Value *match_emit(Match *m, DType dtype, const char *formula);
