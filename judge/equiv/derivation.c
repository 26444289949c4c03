// A digest of what a node does and of what it does that to, by which a node of B is known to be one
// of A's without being computed. It covers the node's subgraphs, and the function that it calls.
#include "ir/diff/digest.h"
#include "ir/functions.h"
#include "judge/equiv/pairing.h"

// Gives the body's own values their identities on the way.
static uint64_t of_body(Side *side, const Graph *body, int depth)
{
    if (depth > MAX_NESTING) // it cannot be run, and is like nothing else
        return digest_mix((uintptr_t)body, 0);
    for (size_t i = 0; i < body->inputs.count; i++)
        state_of(side, body->inputs.items[i])->identity = digest_mix((uint64_t)depth, i);
    EACH (weight, body->weights)
        state_of(side, *weight)->identity = weight_identity(*weight);
    uint64_t digest = body->inputs.count;
    EACH (node, body->nodes) {
        // Two random nodes on the same operands are not one, so each has its place in its digest.
        digest = digest_mix(digest, side_derivation(side, *node, depth));
        for (size_t i = 0; i < (*node)->outputs.count; i++)
            if ((*node)->outputs.items[i])
                state_of(side, (*node)->outputs.items[i])->identity = digest_mix(digest, i);
    }
    EACH (output, body->outputs)
        digest = digest_mix(digest, state_of(side, *output)->identity);
    return digest;
}

static uint64_t of_function(Side *side, const LocalFunction *function, int depth)
{
    const char *key = arena_format(&side->exact.arena, "%p", (const void *)function);
    uint64_t *known = map_get(&side->function_digests, key);
    if (known)
        return *known;
    // While it is being found, it is that of a function that calls itself.
    known = NEW(&side->exact.arena, uint64_t);
    *known = (uintptr_t)function;
    map_put(&side->exact.arena, &side->function_digests, key, known);
    uint64_t defaults = node_digest(&(Node){.args = function->parameters});
    return *known = digest_mix(defaults, of_body(side, function->body, depth + 1));
}

uint64_t side_derivation(Side *side, const Node *node, int depth)
{
    uint64_t digest = node_digest(node);
    const LocalFunction *function = function_called(&side->exact.functions, node);
    // A call is the same call whether or not a reference was given for it.
    if (function &&
        (function->kind == FUNCTION_OWN || map_get(&side->other->exact.functions, node->op)))
        digest = digest_mix(digest, of_function(side, function, depth));
    EACH_ARG (arg, node)
        if (arg->kind == ARG_VALUE)
            digest = digest_mix(digest, state_of(side, arg->value)->identity);
        else if (arg->kind == ARG_REGION)
            digest = digest_mix(digest ^ string_digest(arg->name),
                                of_body(side, arg->region, depth + 1));
    return digest;
}

uint64_t weight_identity(const Value *weight)
{
    return weight->data->view.base ? data_digest(weight->data)
                                   : digest_mix((uintptr_t)weight->data, 0);
}
